//! Keeps one server's flood of notifications or stderr from slowing the calls to other servers.
//!
//! They all share one thread, and the flooding process takes a core too. So while other calls come thick and fast,
//! a flood is read with rests, which its server feels as a slow reader. Nothing is dropped.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

/// More lines than this, with no new request to the server between them, are a flood.
const FREE_LINES: u64 = 10_000;
const LINES_BETWEEN_RESTS: u64 = 200;
/// With 1 ms, other calls were slower, probably as the kernel then sets its timer anew for each.
const REST: Duration = Duration::from_millis(10);
/// A lone call is over before a rest could help it.
const CALLS_WORTH_A_REST: u64 = 2;

/// Counts the calls that were sent to any upstream.
#[derive(Default)]
pub struct CallCount(AtomicU64);

/// One for each connection. Its readers share it.
#[derive(Default)]
pub struct Pace {
    /// Since it was last hurried.
    lines: AtomicU64,
    /// The [`CallCount`] at its own latest call, or when a rest was last considered.
    calls_seen: AtomicU64,
    hurried: Notify,
}

impl Pace {
    /// For each call to this connection.
    pub fn note_call(&self, calls: &CallCount) {
        self.calls_seen.store(calls.0.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    /// For each line. True if a rest is due.
    pub fn note_line(&self, calls: &CallCount) -> bool {
        let lines = self.lines.fetch_add(1, Ordering::Relaxed) + 1;
        if !lines.is_multiple_of(LINES_BETWEEN_RESTS) {
            return false;
        }
        let calls = calls.0.load(Ordering::Relaxed);
        let other_calls = calls.saturating_sub(self.calls_seen.swap(calls, Ordering::Relaxed));
        lines > FREE_LINES && other_calls >= CALLS_WORTH_A_REST
    }

    pub async fn rest(&self) {
        let _ = timeout(REST, self.hurried.notified()).await;
    }

    /// Something waits for the next lines. Any rest ends, and they count as no flood.
    pub fn hurry(&self) {
        if self.lines.swap(0, Ordering::Relaxed) > FREE_LINES {
            self.hurried.notify_waiters();
        }
    }
}
