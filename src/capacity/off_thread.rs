//! Does the work on a large message without holding up the thread that serves calls.

use std::sync::Arc;

use tokio::sync::Mutex;

/// Decoding more than this takes a millisecond or longer.
const SLOW_TO_DECODE: usize = 128 * 1024;

thread_local! {
    /// One piece of work at a time for each runtime: that bounds the copies, and leaves it a core.
    static LOCK: Arc<Mutex<()>> = Arc::default();
}

/// In the order of asking. If the process ends first, so does this wait.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let locked = LOCK.with(Arc::clone).lock_owned().await;
    let done = tokio::task::spawn_blocking(move || {
        let _locked = locked;
        work()
    });
    match done.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_shutdown)) => std::future::pending().await,
    }
}

/// For work that decodes `size` bytes. With few, it is done here and at once.
pub async fn off_thread_if_large<T: Send + 'static>(size: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if size > SLOW_TO_DECODE { Box::pin(off_thread(work)).await } else { work() }
}

/// Waits for all the work that was asked for so far.
pub async fn off_thread_work_done() {
    drop(LOCK.with(Arc::clone).lock().await);
}
