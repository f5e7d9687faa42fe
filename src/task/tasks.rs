//! Every task that this process runs or watches, over the store that has the rest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use super::context::TaskContext;
use super::live_task::Persistence;
use super::local_limiter::LocalLimiter;
use super::result::Results;
use super::{
    Caller, Cursor, Digest, Ending, Limiter, LiveTask, OnlyStored, Part, ProcessId, Query, Store, StoreError,
    StoreErrorKind, Task, TaskEvent, TaskId, TaskNews, Time,
};
use crate::capacity::Hold;
use crate::protocol::{Message, Request};

/// How long after a task is loaded it is read once more.
const RECHECK: Duration = Duration::from_millis(20);

/// The way to every task: it begins new ones, and finds others in memory or in the store.
///
/// A process has one, which the proxy, the commands and the background work share. It does not own
/// its tasks: a [`LiveTask`] lasts as long as a run or a request holds it. It has no lock of its
/// own; the registry of tracked tasks and the limiter have theirs.
pub struct Tasks {
    pub(super) context: Arc<TaskContext<LiveTask>>,
    pub results: Results,
    /// Unused on a cluster.
    local_limiter: LocalLimiter,
    /// Notified when a task is found to have lost its owner.
    orphan_seen: Notify,
}

impl Tasks {
    pub(super) fn new(store: Store, process: ProcessId) -> Self {
        let context = Arc::new(TaskContext::new(store, process));
        let results = Results::new(context.store.results.clone(), context.pending_writes.clone());
        Self { context, results, local_limiter: LocalLimiter::default(), orphan_seen: Notify::new() }
    }

    pub fn store(&self) -> &Store {
        &self.context.store
    }

    pub fn process(&self) -> ProcessId {
        self.context.process
    }

    /// Writes still on their way, which an exit waits for.
    pub fn pending_writes(&self) -> &TaskTracker {
        &self.context.pending_writes
    }

    /// Counts and queues: those of the cluster if the store has one, else this process's.
    pub fn limiter(&self) -> &dyn Limiter {
        match &self.store().cluster {
            Some(cluster) => &*cluster.limiter,
            None => &self.local_limiter,
        }
    }

    /// Makes a live task of a new call. It costs no lookup and no write, and nothing else can find it.
    pub fn begin(&self, task: Task) -> Arc<LiveTask> {
        LiveTask::new(self.context.clone(), task, Persistence::MemoryOnly)
    }

    /// Lets others in this process find a live task by its id, until it is dropped.
    pub fn track(&self, live: &Arc<LiveTask>) {
        live.track();
    }

    /// Whether more than `limit` of the caller's calls are tracked here.
    pub fn holds_more_than(&self, limit: u32, caller: &Caller) -> bool {
        self.context.tracked.holds_more_than(limit as usize, caller)
    }

    /// The unfinished call with this key, if there is one.
    pub async fn twin(&self, key: Digest) -> Result<Option<Arc<LiveTask>>, StoreError> {
        let Some(cluster) = &self.store().cluster else { return Ok(self.local_twin(key)) };
        match cluster.twins.twin(key).await? {
            Some(id) => self.open(id).await,
            None => Ok(None),
        }
    }

    fn local_twin(&self, key: Digest) -> Option<Arc<LiveTask>> {
        self.context.tracked.twin(key).filter(|live| live.is_mine(&live.task()))
    }

    /// Makes `live` the call that its equals in this process join. False if there is one already.
    pub fn offer_as_twin(&self, live: &Arc<LiveTask>, key: Digest) -> bool {
        let is_first = self.local_twin(key).is_none();
        if is_first {
            self.track(live);
            self.context.tracked.set_twin(key, live.id);
        }
        is_first
    }

    /// The task as it stands now, whoever runs it. `None` if it is unknown or has expired.
    pub async fn open(&self, id: TaskId) -> Result<Option<Arc<LiveTask>>, StoreError> {
        let live = match self.context.tracked.get(id) {
            Some(live) => match live.refresh().await {
                // The owner can answer for its task while the store is down.
                Err(error) if !live.is_mine(&live.task()) => return Err(error),
                _ => live,
            },
            None => {
                let Some(task) = self.store().tasks.get(id).await? else { return Ok(None) };
                self.make_live(task)
            }
        };
        self.check_owner(&live).await?;
        let expired = live.task().expires_at().is_some_and(|expiry| expiry <= Time::now());
        Ok(if expired { None } else { Some(live) })
    }

    /// A part of a task that is only stored. It keeps `room` for as long as it is in memory.
    async fn load(&self, id: TaskId, part: Part, room: Hold) -> Result<Option<Message>, StoreError> {
        let mut message = self.store().tasks.part(id, part).await?;
        if let Some(message) = &mut message {
            message.keep(room);
        }
        Ok(message)
    }

    pub async fn load_request(&self, id: TaskId, room: Hold) -> Result<Request, StoreError> {
        let request = self.load(id, Part::Request, room).await?;
        request.and_then(Message::into_request).ok_or_else(StoreError::lost_arguments)
    }

    /// The task with its reply, if that is only stored.
    pub async fn with_reply(&self, task: Arc<Task>, room: Hold) -> Result<Arc<Task>, StoreError> {
        if task.only_stored.reply.is_none() {
            return Ok(task);
        }
        let reply = match self.load(task.id, Part::Reply, room).await? {
            Some(Message::Response(reply)) => Some(reply),
            _ => None,
        };
        let only_stored = OnlyStored { reply: None, ..task.only_stored };
        Ok(Arc::new(Task { reply, only_stored, ..Task::clone(&task) }))
    }

    /// The task with its request, if that is only stored. It takes no room of any allowance.
    pub async fn with_request(&self, mut task: Arc<Task>) -> Result<Arc<Task>, StoreError> {
        if task.only_stored.request.is_some() {
            Arc::make_mut(&mut task).request = self.load_request(task.id, Hold::default()).await?;
        }
        Ok(task)
    }

    /// The live task for one that was just read from the store.
    fn make_live(&self, task: Task) -> Arc<LiveTask> {
        // Another request may have loaded it during the read.
        if let Some(live) = self.context.tracked.get(task.id) {
            live.publish(Arc::new(task));
            return live;
        }
        let version = task.version;
        let has_ended = task.has_ended();
        let live = LiveTask::new(self.context.clone(), task, Persistence::Stored);
        if !has_ended {
            self.track(&live);
            self.recheck_soon(live.id, version);
        }
        live
    }

    /// The follower misses a change made between reading a task and tracking it, so look once more.
    fn recheck_soon(&self, id: TaskId, version: i64) {
        let context = self.context.clone();
        tokio::spawn(async move {
            tokio::time::sleep(RECHECK).await;
            if let Some(live) = context.tracked.get(id) {
                live.catch_up(version + 1).await;
            }
        });
    }

    /// Tasks without their requests and replies, newest first.
    pub async fn list(&self, query: Query) -> Result<Vec<Arc<Task>>, StoreError> {
        let mut tasks = Vec::new();
        let mut known_alive = HashMap::new();
        for stored in self.store().tasks.list(query).await? {
            let is_orphan = match stored.process() {
                _ if stored.has_ended() => false,
                Some(owner) => !self.is_alive_cached(owner, &mut known_alive).await?,
                None => true,
            };
            // Opening an orphan records what became of it.
            let live = if is_orphan { self.open(stored.id).await? } else { self.context.tracked.get(stored.id) };
            let in_memory = live.map(|live| live.task()).filter(|task| task.version >= stored.version);
            tasks.push(in_memory.unwrap_or_else(|| Arc::new(stored)));
        }
        Ok(tasks)
    }

    /// Those of the caller's recent tasks that have or will have a result which it has not had, newest first.
    pub async fn uncollected(&self, caller: &Caller) -> Result<Vec<TaskId>, StoreError> {
        if !caller.is_known() {
            return Ok(Vec::new());
        }
        let recent = self.store().tasks.list(Query::recent(caller)).await?;
        let has_result = |task: &&Task| task.ending() != Some(&Ending::Cancelled);
        self.results.uncollected(recent.iter().filter(has_result).map(|task| task.id).collect()).await
    }

    /// Settles the tasks of dead processes, and returns those that can go on, oldest first.
    pub async fn orphans(&self) -> Result<Vec<Arc<Task>>, StoreError> {
        let mut orphans = Vec::new();
        for owner in self.store().tasks.owners().await?.into_iter().filter_map(|(owner, _)| owner) {
            if !self.is_alive(owner).await? {
                orphans.extend(self.list(Query::OwnedBy(Some(owner))).await?);
            }
        }
        // Last, since another process may have settled some of those tasks meanwhile.
        orphans.extend(self.list(Query::OwnedBy(None)).await?);
        orphans.retain(|task| !task.has_ended() && task.process().is_none());
        orphans.sort_by_key(|task| Cursor::at(task));
        orphans.dedup_by_key(|task| task.id);
        Ok(orphans)
    }

    /// The listener hears once of each end, wait for approval and question of the tasks that this process runs.
    pub fn set_news_listener(&self, listener: impl Fn(TaskNews) + Send + Sync + 'static) {
        let _ = self.context.news_listener.set(Box::new(listener));
    }

    /// Tells the listener of the tasks that have ended with no process to run them, unless another process is first.
    /// `observe` sees each of them too.
    pub async fn tell_untold(
        &self,
        serves: impl Fn(&Caller) -> bool,
        observe: impl Fn(&Task),
    ) -> Result<(), StoreError> {
        for untold in self.store().tasks.list(Query::Untold).await?.iter().filter(|task| serves(&task.caller)) {
            if let Some(live) = self.open(untold.id).await?
                && live.update(TaskEvent::Tell).await?
            {
                observe(&live.task());
                self.context.tell(TaskNews::of_end(live.task()));
            }
        }
        Ok(())
    }

    /// Waits until there may be new orphans, or new untold ends.
    pub async fn orphans_likely(&self) {
        tokio::select! {
            () = self.orphan_seen.notified() => {}
            () = self.store().liveness.departure() => {}
        }
    }

    /// Checks the owner of every tracked task.
    pub(super) async fn check_owners(&self) -> Result<(), StoreError> {
        let mut known_alive = HashMap::new();
        for live in self.context.tracked.all() {
            match live.task().process() {
                Some(owner) if self.is_alive_cached(owner, &mut known_alive).await? => {}
                _ => self.check_owner(&live).await?,
            }
            // If another process has recorded the death, nothing else may tell this one.
            if live.task().process().is_none() && !live.task().has_ended() {
                self.orphan_seen.notify_one();
            }
        }
        Ok(())
    }

    /// Whoever reads a task of a dead process records that death.
    async fn check_owner(&self, live: &LiveTask) -> Result<(), StoreError> {
        let task = live.task();
        let event = match task.process() {
            _ if task.has_ended() => return Ok(()),
            Some(owner) if self.is_alive(owner).await? => return Ok(()),
            Some(owner) => TaskEvent::OwnerLost(owner),
            None => TaskEvent::Neglect,
        };
        let changed = match live.update(event.clone()).await {
            // A store on a full or read-only disk can still be read.
            Err(error) if matches!(error.kind(), StoreErrorKind::NoRoom | StoreErrorKind::NeedsRepair) => {
                live.assume(&event);
                false
            }
            updated => updated?,
        };
        if changed {
            self.orphan_seen.notify_one();
        }
        Ok(())
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool, StoreError> {
        Ok(process == self.process() || self.store().liveness.is_alive(process).await?)
    }

    /// Asks the store once for each process, however many tasks it has.
    pub async fn is_alive_cached(
        &self,
        process: ProcessId,
        known_alive: &mut HashMap<ProcessId, bool>,
    ) -> Result<bool, StoreError> {
        if let Some(alive) = known_alive.get(&process) {
            return Ok(*alive);
        }
        let alive = self.is_alive(process).await?;
        known_alive.insert(process, alive);
        Ok(alive)
    }
}
