//! Waits for a store that is down.

use std::time::Duration;

use super::error::Result;

pub const OUTAGE_RETRY: Duration = Duration::from_millis(500);

/// Tries until it works. So an error is for good.
pub async fn through_outage<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    loop {
        match attempt().await {
            Err(error) if error.is_retryable() => {}
            result => return result,
        }
        // Boxed, so that a call which never gets here doesn't carry a timer.
        Box::pin(tokio::time::sleep(OUTAGE_RETRY)).await;
    }
}
