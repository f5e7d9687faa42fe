//! Reads the large parts of tasks back from the store, each within its caller's allowance.

use std::sync::Arc;
use std::time::Duration;

use super::allowances::Allowance;
use super::state::Proxy;
use crate::protocol::Request;
use crate::task::result::Results;
use crate::task::{LiveTask, StoreError, Task, through_outage};

/// Whoever waits for a result has it before it is read once more, for its pages.
const PAGES_DELAY: Duration = Duration::from_secs(1);

/// The task with its reply. Drop that before asking for another, whose room it may have.
pub async fn with_reply(proxy: &Proxy, task: Arc<Task>) -> Result<Arc<Task>, StoreError> {
    if task.only_stored.reply.is_none() {
        return Ok(task);
    }
    Box::pin(async {
        let room = proxy.allowances.hold(Allowance::Results, &task.caller, task.reply_size()).await;
        proxy.tasks.with_reply(task, room).await
    })
    .await
}

/// Like [`with_reply`], for a request that has no other way to the result. It waits out an outage.
pub(super) async fn await_reply(proxy: &Proxy, task: Arc<Task>) -> Arc<Task> {
    through_outage(|| with_reply(proxy, task.clone())).await.unwrap_or(task)
}

/// It waits out an outage, so the error is for good.
pub(super) async fn await_request(proxy: &Proxy, live: &LiveTask) -> Result<Request, StoreError> {
    let request = through_outage(|| find_request(proxy, live)).await?;
    // A running task whose store was deleted is stored again without its request.
    if request.text().is_empty() { Err(StoreError::lost_arguments()) } else { Ok(request) }
}

async fn find_request(proxy: &Proxy, live: &LiveTask) -> Result<Request, StoreError> {
    if let Some(request) = live.request() {
        return Ok(request);
    }
    let task = live.task();
    let size = task.only_stored.request.unwrap_or_default() as usize;
    let room = proxy.allowances.hold(Allowance::Reloads, &task.caller, size).await;
    proxy.tasks.load_request(task.id, room).await
}

/// Starts to store the chunks of a task that has just ended, if its result is large.
pub(super) fn prepare_pages(proxy: &Arc<Proxy>, task: Arc<Task>) {
    if !Results::needs_pages(&task) {
        return;
    }
    let proxy = proxy.clone();
    proxy.clone().tasks.pending_writes().spawn(async move {
        tokio::time::sleep(PAGES_DELAY).await;
        let id = task.id;
        let is_missing = proxy.tasks.results.stored_lines(id).await.is_ok_and(|lines| lines.is_none());
        if is_missing && let Some(reply) = with_reply(&proxy, task).await.ok().and_then(|task| task.reply.clone()) {
            proxy.tasks.results.prepare_pages(id, reply).await;
        }
    });
}
