//! Most calls are answered at once, and need none of what a slow one does. So a call that can go
//! straight out does, and becomes a [`Run`](super::run::Run) only if something else happens first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::metrics::Timing;
use super::{Call, Handoff, Proxy, Routed};
use crate::config::Action;
use crate::task::Outcome;
use crate::upstream::{Order, Sent, Server};

/// The longest that a call goes without timers of its own.
const PERIOD: Duration = Duration::from_millis(50);

/// A call that is with its upstream already. Dropping it cancels the call.
pub struct HeadStart {
    pub sent: Sent,
    pub at: Instant,
    pub timing: Option<Timing>,
}

/// One timer for all head starts, and none while there are no calls.
#[derive(Default)]
pub struct Pulse {
    beat: Notify,
    is_coming: AtomicBool,
}

impl Pulse {
    fn next(self: &Arc<Self>) -> impl Future<Output = ()> {
        if !self.is_coming.swap(true, Ordering::Relaxed) {
            let pulse = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(PERIOD).await;
                pulse.is_coming.store(false, Ordering::Relaxed);
                pulse.beat.notify_waiters();
            });
        }
        self.beat.notified()
    }
}

impl Proxy {
    /// The server, if a call would have to wait for nothing and its rules are still those in force.
    pub(super) fn ready_server(&self, Routed { route, upstream }: &Routed) -> Option<Arc<Server>> {
        let is_held = route.has_queue() || route.rules.action == Action::Approve;
        if is_held || !route.is_from(&self.context.config.load()) {
            return None;
        }
        upstream.server().filter(|server| server.has_room())
    }

    /// Sends an admitted call, unless it may have to wait for anything or has a deadline too near.
    pub(super) fn head_start(&self, routed: &Routed, call: &Call, handoff: Handoff) -> Option<HeadStart> {
        let route = &routed.route;
        let is_hurried = matches!(handoff, Handoff::After(threshold) if threshold < PERIOD)
            || route.rules.timeout.is_some_and(|timeout| timeout < PERIOD);
        if is_hurried {
            return None;
        }
        let server = self.ready_server(routed)?;
        let (request, profile) = (&*route.address(&call.request), &call.profile);
        let wants_progress = route.wants_progress(call.wants_progress);
        let order =
            Order { request, profile, party: call.party, wants_progress, prefers_task: false, remote_task: None };
        let (sent, at) = (server.send_ahead(&order)?, Instant::now());
        Some(HeadStart { sent, at, timing: self.metrics().map(|metrics| metrics.time(&route.target.upstream, at)) })
    }

    /// `None` if the call must go on as a run.
    pub(super) async fn quick_outcome(&self, start: &mut HeadStart) -> Option<Outcome> {
        let outcome = tokio::select! {
            biased;
            reply = start.sent.plain_reply() => Outcome::Reply(reply?),
            () = self.pulse.next() => return None,
        };
        start.timing.iter_mut().for_each(|timing| timing.ended(&outcome));
        Some(outcome)
    }
}
