//! A request that waits for a run: the race between the result and promotion.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::admission;
use super::call::{Call, Promotion};
use super::refusal::Refusal;
use super::state::Proxy;
use super::stored_parts::{await_reply, prepare_pages};
use crate::protocol::NotificationSink;
use crate::task::{LiveTask, Phase, Task, TaskEvent};

/// How often a promotion that the store refused is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// How a wait ended. Only after `Asked` can there be another.
pub enum Waited {
    /// The task has its reply, if there is one.
    Ended(Arc<Task>),
    /// The task is stored, and the request's hold on it passes to the handle, whenever that is given.
    Promoted,
    Refused(Refusal),
    /// Questions are open. The clock of `promote_after` starts again with the next wait.
    Asked,
}

/// Owned by the request. Dropping it before a reply cancels the call, unless someone else holds it.
pub struct Waiter {
    pub live: Arc<LiveTask>,
    proxy: Arc<Proxy>,
    promotion: Promotion,
    /// When the first wait counts as having begun.
    arrived: Option<Instant>,
    /// When it is promoted at the latest, even with a question open.
    latest: Option<Instant>,
    /// The store has refused a promotion.
    was_refused: bool,
    /// It is one of the task's `holders`.
    is_holding: bool,
    _sink: Arc<dyn NotificationSink>,
}

impl Waiter {
    pub(super) fn new(proxy: &Arc<Proxy>, live: Arc<LiveTask>, call: &Call) -> Self {
        proxy.runs.add_sink(live.id, &call.sink);
        Self {
            live,
            proxy: proxy.clone(),
            promotion: call.promotion,
            arrived: Some(call.arrived),
            latest: None,
            was_refused: false,
            is_holding: true,
            _sink: call.sink.clone(),
        }
    }

    pub fn promotion(&self) -> Promotion {
        self.promotion
    }

    /// For a request whose host gives up soon after `latest`.
    pub fn promote_by(&mut self, latest: Instant) {
        self.latest = Some(latest);
    }

    /// Lasts until the task must be promoted whatever it waits for, which may be for ever.
    pub async fn overdue(&self) {
        match self.latest {
            Some(latest) => sleep_until(latest).await,
            None => std::future::pending().await,
        }
    }

    /// Where several things have happened, the order is: a handle that was promised, the outcome, a
    /// question, and last a handle that is due.
    pub async fn wait(&mut self) -> Waited {
        if self.promotion == Promotion::Now {
            return self.promote().await.map_or_else(Waited::Refused, |()| Waited::Promoted);
        }
        let mut due = self.promotion.deadline(self.arrived.take().unwrap_or_else(Instant::now));
        due = due.map(|due| due.min(self.latest.unwrap_or(due)));
        let mut changes = self.live.watch();
        loop {
            let task = changes.borrow_and_update().clone();
            if task.has_ended() {
                self.is_holding = false;
                return Waited::Ended(Box::pin(await_reply(&self.proxy, task)).await);
            }
            if task.needs_input() && self.latest.is_none_or(|latest| Instant::now() < latest) {
                return Waited::Asked;
            }
            // A person takes longer than any threshold.
            let awaits_person = task.phase == Phase::AwaitingApproval && !self.was_refused;
            drop(task);
            if due.is_some_and(|due| awaits_person || due <= Instant::now()) {
                match self.promote().await {
                    Ok(()) => return Waited::Promoted,
                    Err(refusal) if !self.was_refused => self.warn_of(&refusal),
                    Err(_) => {}
                }
                self.was_refused = true;
                due = Some(Instant::now() + RETRY);
                self.latest = self.latest.map(|latest| latest.max(Instant::now() + RETRY));
                continue;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    async fn promote(&mut self) -> Result<(), Refusal> {
        if !self.live.task().listed {
            admission::store(&self.proxy, &self.live, true).await?;
        }
        self.is_holding = false;
        if let Some(metrics) = self.proxy.metrics() {
            metrics.promoted(&self.live.task().target.upstream);
        }
        Ok(())
    }

    /// Lists a task that has ended, so that its caller can come back for its result.
    pub async fn keep_result(&self) -> Result<(), Refusal> {
        if !self.live.task().listed {
            admission::store(&self.proxy, &self.live, true).await?;
            prepare_pages(&self.proxy, self.live.task());
        }
        Ok(())
    }

    fn warn_of(&self, refusal: &Refusal) {
        let cause = match refusal {
            Refusal::NoStore(error) => error.to_string(),
            other => other.to_string(),
        };
        let tool = &*self.live.task().target.tool;
        tracing::warn!(tool, "a slow call gets no handle, and stays synchronous: {cause}");
    }

    /// Keeps the call waiting while the client goes away to answer. Returns the task's
    /// round, which [`resume_call`](super::resume_call) needs. `None` if the call has ended meanwhile.
    pub async fn park(&mut self) -> Result<Option<u32>, Refusal> {
        let tasks = &self.proxy.tasks;
        let max_tasks = self.proxy.config().limits.max_tasks;
        tasks.track(&self.live);
        if tasks.holds_more_than(max_tasks, &self.live.task().caller) {
            return Err(Refusal::TooManyTasks(max_tasks));
        }
        // The answer may come to any replica. While the store is down, it must come to this one.
        if tasks.store().cluster.is_some() {
            let _ = admission::store(&self.proxy, &self.live, false).await;
        }
        if !self.live.update(TaskEvent::Park).await? {
            return Ok(None);
        }
        self.is_holding = false;
        Ok(Some(self.live.task().round))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if self.is_holding {
            self.live.leave();
        }
    }
}
