//! Gives a request that is not a row its tokio task, and acts on its cancel.

use std::sync::Arc;

use super::host_request::{HostRequest, MethodResult};
use super::hosts::Hosts;
use super::reply_to::ReplyTo;
use crate::protocol::{CancelReason, Response};
use crate::proxy::spawn_eagerly;

/// Starts `answer` here, and sends what it gives to `reply_to`.
pub fn spawn_answer<Answer>(request: HostRequest, reply_to: ReplyTo, answer: impl FnOnce(Arc<HostRequest>) -> Answer)
where
    Answer: Future<Output = MethodResult> + Send + 'static,
{
    let request = Arc::new(request);
    let reply_to = reply_to.deferred();
    let answer = answer(request.clone());
    let answered = request.clone();
    let cancelled = request.clone();
    let on_cancel = Box::new(move |reason| heed_cancel(&cancelled, reason));
    request.session.spawn_request(request.message.id(), request.serial, on_cancel, async move {
        let mut reply = answer.await.unwrap_or_else(Response::from);
        let room = answered.reply_room.take();
        if !room.is_empty() {
            reply = reply.holding(room);
        }
        reply_to.send(reply, answered.message.id());
    });
}

/// A time-out teaches the host's limit, and leaves a stored call running. Any other cancel stops it.
/// A call that is not stored yet is stopped by the drop of its waiter.
fn heed_cancel(request: &Arc<HostRequest>, reason: CancelReason) {
    if !request.message.is_tool_call() {
        return;
    }
    let host = request.host();
    let limit = Hosts::limit_met(&host, reason, request.arrived.elapsed());
    // The host's clock may have run since an earlier round.
    if let Some(limit) = limit.filter(|_| !request.continues_a_round()) {
        // To be safe a token is enough, but the user's word yields only to progress that was sent.
        let is_vouched_for = request.limits().configured().progress_extends == Some(true);
        let despite_progress = request.has_progress_token && (!is_vouched_for || request.sink().has_sent_progress());
        request.hosts().learn(&host, limit, despite_progress);
    }
    match request.held_task.get() {
        Some(live) if limit.is_some() => {
            let request = request.clone();
            let task = live.task();
            let writes = request.proxy().tasks.pending_writes().clone();
            spawn_eagerly(
                writes.track_future(async move { request.hosts().cut_offs.note(&task, &request.message).await }),
            );
        }
        Some(live) => live.leave(),
        None => {}
    }
}
