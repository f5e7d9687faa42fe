//! One task in this process's memory: its latest known state, and the way to change it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::{Mutex, watch};

use super::context::TaskContext;
use super::store::{OUTAGE_RETRY, Part, through_outage};
use super::{
    Departure, Failure, Inserted, Outcome, OwnerEvent, Phase, Progress, Reason, StoreError, Task, TaskEvent, TaskId,
    TaskNews, TaskStore, Time,
};
use crate::capacity::{Hold, SMALL};
use crate::protocol::{Message, Request, WeakRequest, shorten};

/// A task that this process runs or watches: its latest known state, and the way to change it.
///
/// Its run and the requests that wait for it share it, and it leaves memory with the last of them.
/// `state` can be read at any time. The lock on `persistence` is held across each change, with its
/// write to the store, so that this process's changes don't race each other.
pub struct LiveTask {
    pub id: TaskId,
    context: Arc<TaskContext<LiveTask>>,
    state: watch::Sender<Arc<Task>>,
    persistence: Mutex<Persistence>,
    /// The outcome, if the store was down when it came.
    unstored_outcome: OnceLock<Box<Outcome>>,
    /// Finds a request that is only stored while a host's request still has it.
    request_in_memory: WeakRequest,
    is_tracked: AtomicBool,
    /// Polls find the same damage again and again, and one line of log is enough.
    has_logged_damage: AtomicBool,
}

/// Whether the store has the task.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Persistence {
    MemoryOnly,
    /// An insert failed in a way that leaves open whether it was committed.
    Doubtful,
    /// The store is the authority, and memory a copy.
    Stored,
}

impl LiveTask {
    pub(super) fn new(context: Arc<TaskContext<Self>>, task: Task, persistence: Persistence) -> Arc<Self> {
        Arc::new(Self {
            id: task.id,
            context,
            request_in_memory: task.request.downgrade(),
            state: watch::Sender::new(Arc::new(task)),
            persistence: Mutex::new(persistence),
            unstored_outcome: OnceLock::new(),
            is_tracked: AtomicBool::new(false),
            has_logged_damage: AtomicBool::new(false),
        })
    }

    pub(super) fn track(self: &Arc<Self>) {
        if !self.is_tracked.swap(true, Ordering::Relaxed) {
            self.context.tracked.add(self.id, self, self.task().caller.clone());
        }
    }

    pub fn task(&self) -> Arc<Task> {
        self.state.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Task>> {
        self.state.subscribe()
    }

    /// `None` if it must be read from the store.
    pub fn request(&self) -> Option<Request> {
        let task = self.task();
        if task.only_stored.request.is_none() { Some(task.request.clone()) } else { self.request_in_memory.upgrade() }
    }

    /// The task, once it meets the condition.
    pub async fn when(&self, condition: impl Fn(&Task) -> bool) -> Arc<Task> {
        let met = self.watch().wait_for(|task| condition(task)).await.map(|task| task.clone());
        met.unwrap_or_else(|_| self.task())
    }

    /// The outcome of a call that has ended here, while the store can't take it. A request that
    /// never had a handle need not wait for the store.
    pub fn unstored_outcome(&self) -> Option<&Outcome> {
        self.unstored_outcome.get().map(Box::as_ref)
    }

    /// Whether this process should be running it.
    pub fn is_mine(&self, task: &Task) -> bool {
        !task.has_ended() && task.process() == Some(self.context.process)
    }

    /// Applies an event, to the stored task if there is one. Returns whether it changed anything.
    pub async fn update(&self, event: TaskEvent) -> Result<bool, StoreError> {
        let persistence = self.persistence.lock().await;
        if *persistence != Persistence::Stored {
            return Ok(self.update_in_memory(&event));
        }
        // Boxed, so that a call which never gets here doesn't carry this future's size.
        Box::pin(self.update_stored(&event)).await
    }

    fn update_in_memory(&self, event: &TaskEvent) -> bool {
        self.state.send_if_modified(|task| Arc::make_mut(task).apply(event, Time::now()))
    }

    /// Swaps in the next version, and starts over from the stored one if another process was first.
    async fn update_stored(&self, event: &TaskEvent) -> Result<bool, StoreError> {
        loop {
            let mut next = Task::clone(&self.task());
            if !next.apply(event, Time::now()) {
                return Ok(false);
            }
            next.version += 1;
            let next = Arc::new(next);
            if self.context.store.tasks.replace(next.clone()).await? {
                self.publish(next);
                return Ok(true);
            }
            if !self.reload().await? {
                self.restore(next).await?;
                return Ok(true);
            }
        }
    }

    /// The store has lost the task or its last changes, so what is in memory is all there is.
    async fn restore(&self, mut task: Arc<Task>) -> Result<(), StoreError> {
        if task.process() == Some(self.context.process) {
            let store = &self.context.store.tasks;
            let request = match self.request() {
                Some(request) => Some(request),
                None => store.part(self.id, Part::Request).await?.and_then(Message::into_request),
            };
            if request.is_none() && !task.has_ended() && task.phase != Phase::Sent {
                let message = "The call was not sent, because the task store has lost its arguments. Call again";
                let failure = Outcome::Failed(Failure::new(Reason::Unavailable, message));
                let ended = Arc::make_mut(&mut task);
                ended.apply(&self.as_owner(OwnerEvent::End(failure)), Time::now());
                ended.version += 1;
            }
            let whole = Task { request: request.unwrap_or_default(), ..Task::clone(&task) };
            store.insert(Arc::new(whole), u32::MAX).await?;
            tracing::warn!(task = %self.id, "the task store had lost the task, which is stored again");
        }
        self.publish(task);
        Ok(())
    }

    /// For an event that follows from what anyone can see, so that the next reader will find it again.
    pub(super) fn assume(&self, event: &TaskEvent) -> bool {
        self.update_in_memory(event)
    }

    /// Applies an event that must not be lost, waiting for the store if it is down. If the task can
    /// never be stored again, it changes in memory alone, so that its run and its waiters end.
    pub async fn update_until_stored(&self, event: TaskEvent) -> bool {
        let mut has_reported = false;
        loop {
            match self.update(event.clone()).await {
                Ok(changed) => return changed,
                Err(error) if !error.is_retryable() => return self.give_up_storing(&event, &error),
                Err(error) if !has_reported => {
                    has_reported = true;
                    self.report_outage(&event, &error);
                }
                Err(_) => {}
            }
            // Boxed, so that a call which never gets here doesn't carry a timer.
            Box::pin(tokio::time::sleep(OUTAGE_RETRY)).await;
        }
    }

    fn report_outage(&self, event: &TaskEvent, error: &StoreError) {
        tracing::error!(task = %self.id, "{error}; the change is held until the store is back");
        if let TaskEvent::Owner(_, OwnerEvent::End(outcome)) = event {
            self.show_unstored(outcome);
        }
    }

    /// The store has not taken the call's outcome.
    pub fn show_unstored(&self, outcome: &Outcome) {
        let _ = self.unstored_outcome.set(Box::new(outcome.clone()));
        let message = "The call has ended. Its outcome waits for the task store to work again";
        self.show_progress(Progress { message: Some(message.into()), ..Progress::default() });
    }

    fn give_up_storing(&self, event: &TaskEvent, error: &StoreError) -> bool {
        tracing::error!(task = %self.id, "{error}; the change can't be stored");
        match event {
            // Only the store can grant a claim: made in memory, it could run the call twice.
            TaskEvent::Claim(_) => false,
            // Someone else has written the task, perhaps to cancel it or to take it over.
            TaskEvent::Owner(_, OwnerEvent::Send { .. }) => {
                let failure = Failure::new(Reason::Unavailable, error.explain("The call was not sent"));
                self.update_in_memory(&self.as_owner(OwnerEvent::End(Outcome::Failed(failure))));
                false
            }
            _ => self.update_in_memory(event),
        }
    }

    /// Applies an event of the owner's that must not be lost.
    pub fn report(&self, event: OwnerEvent) -> impl Future<Output = bool> {
        self.update_until_stored(self.as_owner(event))
    }

    /// Marks an event as this process's, so that it counts only while this process is the owner.
    pub fn as_owner(&self, event: OwnerEvent) -> TaskEvent {
        TaskEvent::Owner(self.context.process, event)
    }

    /// Applies an event from where nothing can wait, such as a destructor.
    pub fn update_in_background(self: &Arc<Self>, event: TaskEvent) {
        let live = self.clone();
        self.context.pending_writes.spawn(async move { live.update_until_stored(event).await });
    }

    /// A request stops waiting for it, without a handle.
    pub fn leave(self: &Arc<Self>) {
        self.update_in_background(TaskEvent::Leave(Departure::random()));
    }

    /// Shows progress to this process at once. [`OwnerEvent::Progress`] stores it for the others.
    pub fn show_progress(&self, progress: Progress) {
        self.state.send_if_modified(|task| {
            let shown = !task.has_ended();
            if shown {
                Arc::make_mut(task).progress = Some(progress);
            }
            shown
        });
    }

    /// Makes sure that it is stored: as a task of its caller's if `listed`, else only so that
    /// other replicas can reach the call.
    pub async fn store(self: &Arc<Self>, listed: bool, max_tasks: u32) -> Result<Inserted, StoreError> {
        // Spawned, so that the write's result is noted even if the caller stops waiting.
        let live = self.clone();
        let stored = self.context.pending_writes.spawn(async move { live.insert(listed, max_tasks).await });
        stored.await.map_err(|cause| StoreError::unavailable(cause.to_string()).with_source(cause))?
    }

    async fn insert(self: &Arc<Self>, listed: bool, max_tasks: u32) -> Result<Inserted, StoreError> {
        let mut persistence = self.persistence.lock().await;
        if *persistence == Persistence::Stored {
            if listed {
                self.update_stored(&TaskEvent::List).await?;
            }
            return Ok(Inserted::Yes);
        }
        let task = self.task();
        let preview = shorten(task.arguments(), 120);
        let mut task = Task { listed, preview, ..Task::clone(&task) };
        // A small request stays in memory, and must not keep the room of a batch that it came in.
        if task.request.text().len() <= SMALL && !task.request.hold().is_empty() {
            task.request = task.request.holding(Hold::default());
        }
        let task = Arc::new(task);
        if self.context.store.cluster.is_some() {
            *persistence = Persistence::Doubtful;
        }
        self.track();
        let inserted = self.context.store.tasks.insert(task.clone(), max_tasks).await?;
        if inserted == Inserted::Yes {
            *persistence = Persistence::Stored;
            self.publish(task);
        } else {
            *persistence = Persistence::MemoryOnly;
        }
        Ok(inserted)
    }

    /// Reloads it unless it has reached `version` by itself, as it does after its own writes.
    pub(super) async fn catch_up(&self, version: i64) {
        let attempt = || async { if self.task().version < version { self.refresh().await } else { Ok(()) } };
        if let Err(error) = through_outage(attempt).await
            && !self.has_logged_damage.swap(true, Ordering::Relaxed)
        {
            tracing::error!(task = %self.id, "{error}");
        }
    }

    /// Reads what other processes have stored.
    pub(super) async fn refresh(&self) -> Result<(), StoreError> {
        let is_followed = *self.persistence.lock().await == Persistence::Stored && !self.task().has_ended();
        if is_followed && !self.reload().await? && self.is_mine(&self.task()) {
            let _changing = self.persistence.lock().await;
            // Once more, as a change may have stored it meanwhile.
            if !self.reload().await? {
                self.restore(self.task()).await?;
            }
        }
        Ok(())
    }

    /// False if the store no longer has it, or has gone back to an earlier version.
    async fn reload(&self) -> Result<bool, StoreError> {
        let known_version = self.task().version;
        let stored = self.context.store.tasks.get(self.id).await?;
        let Some(stored) = stored.filter(|stored| stored.version >= known_version) else { return Ok(false) };
        self.publish(Arc::new(stored));
        Ok(true)
    }

    /// Shows a stored version to those who watch, unless they have seen a later one. The owner sees each
    /// change here once, whoever has made it, and so it alone tells of them.
    pub(super) fn publish(&self, next: Arc<Task>) {
        let mut next = next.slimmed();
        let expiry = next.expires_at();
        let mut all_news = Vec::new();
        self.state.send_if_modified(|shown| {
            if next.version < shown.version {
                return false;
            }
            // The owner's progress is newer than any that was stored.
            if self.is_mine(&next) && self.is_mine(shown) && next.progress != shown.progress {
                Arc::make_mut(&mut next).progress.clone_from(&shown.progress);
            }
            if next.process() == Some(self.context.process) {
                all_news = TaskNews::between(shown, &next);
            }
            *shown = next;
            true
        });
        for news in all_news {
            self.context.tell(news);
        }
        if let Some(expiry) = expiry {
            self.context.expect_expiry(expiry);
        }
    }
}

impl Drop for LiveTask {
    fn drop(&mut self) {
        if self.is_tracked.load(Ordering::Relaxed) {
            self.context.tracked.remove(self.id, self.task().twin_key);
        }
        if *self.persistence.get_mut() == Persistence::Doubtful {
            tokio::spawn(void_doubtful_insert(self.context.store.tasks.clone(), self.task()));
        }
    }
}

/// Overwrites a task that may have been stored with a cancelled one that no one can find. A delete
/// would miss an insert that is still on its way.
async fn void_doubtful_insert(store: Arc<dyn TaskStore>, mut task: Arc<Task>) {
    let void = Arc::make_mut(&mut task);
    void.apply(&TaskEvent::Cancel { by: "lro".into() }, Time::now());
    void.listed = false;
    void.twin_key = None;
    void.reply = None;
    void.version += 1;
    if let Err(error) = through_outage(|| store.insert(task.clone(), u32::MAX)).await {
        tracing::error!(task = %task.id, "{error}");
    }
}
