//! Gets a run's outcome into its task, whatever state the store is in.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use tokio::time::{Instant, sleep, timeout};

use super::allowances::Allowance;
use super::call::ROUND_TTL;
use super::state::Proxy;
use crate::capacity::SMALL;
use crate::protocol::Response;
use crate::task::{Caller, Failure, LiveTask, OUTAGE_RETRY, Outcome, OwnerEvent, Reason, StoreErrorKind};

/// How long a large result that does not fit waits for room, if smaller writes do fit.
const ROOM_PATIENCE: Duration = Duration::from_secs(5);

/// A result waits for a store that is down. One that the store can never take fails its task.
pub async fn end_task(proxy: &Proxy, live: &LiveTask, outcome: Outcome) {
    let reply = match &outcome {
        Outcome::Reply(reply) if reply.text().len() > SMALL => reply,
        _ => {
            live.report(OwnerEvent::End(outcome)).await;
            return;
        }
    };
    let mut has_reported = false;
    let mut fit_since = Instant::now();
    while let Err(error) = live.update(live.as_owner(OwnerEvent::End(outcome.clone()))).await {
        if !std::mem::replace(&mut has_reported, true) {
            tracing::error!(task = %live.id, "{error}; the result is held until the store is back");
            live.show_unstored(&outcome);
            // If there is no room for that, its upstream waits, and nothing is lost.
            keep(proxy, &live.task().caller, reply);
        }
        let is_hopeless = match error.kind() {
            StoreErrorKind::Damaged => true,
            // This small write also shows others why the task goes on.
            StoreErrorKind::NoRoom if live.update(live.as_owner(OwnerEvent::Progress)).await.is_ok() => {
                fit_since.elapsed() >= ROOM_PATIENCE
            }
            _ => {
                fit_since = Instant::now();
                false
            }
        };
        if is_hopeless {
            let size = ByteSize(reply.text().len() as u64).display().si();
            let message = error.explain(&format!("The call has run, but its result of {size} can't be kept"));
            tracing::error!(task = %live.id, "{message}");
            let failure = Outcome::Failed(Failure::new(Reason::Interrupted, message));
            if live.update(live.as_owner(OwnerEvent::End(failure))).await.is_ok() {
                return;
            }
            if !error.is_retryable() {
                live.report(OwnerEvent::End(outcome)).await;
                return;
            }
        }
        sleep(OUTAGE_RETRY).await;
    }
}

/// A client that is away answering must still find the outcome, so this keeps it in memory if it can.
pub fn await_parked(proxy: &Proxy, live: Arc<LiveTask>) {
    let task = live.task();
    if task.parked > 0 && task.reply.as_ref().is_none_or(|reply| keep(proxy, &task.caller, reply)) {
        tokio::spawn(async move { timeout(ROUND_TTL, live.when(|task| task.parked == 0)).await });
    }
}

/// Moves a reply that will be in memory for long out of its upstream's way. False if there is no room.
fn keep(proxy: &Proxy, caller: &Caller, reply: &Response) -> bool {
    let share = || proxy.allowances.try_take(Allowance::Kept, caller, reply.text().len());
    reply.hold().is_empty() || share().map(|share| reply.hold().replace(share)).is_some()
}
