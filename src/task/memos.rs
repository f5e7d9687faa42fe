//! The store's memos in this process's memory, so that a call can consult them without waiting.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{SetOnce, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::{Caller, Digest, Memo, Tasks, Time};

/// How long after the start a request waits for the first reading. No call depends on the store.
const FIRST_READING: Duration = Duration::from_millis(500);
/// What a replica tells the others when it has changed a memo.
const NEWS: &str = "memos";

/// One for each serving process. A change is made in memory at once, and then in the store.
pub struct Memos {
    tasks: Arc<Tasks>,
    by_caller: Mutex<HashMap<Caller, HashMap<Digest, Memo>>>,
    /// Held across each use of the store, which keeps those in order.
    store_lock: tokio::sync::Mutex<()>,
    was_read: SetOnce<()>,
    started: Instant,
    changed: watch::Sender<()>,
}

impl Memos {
    /// Starts to read them. `changed` ticks after each change.
    pub fn start(tasks: Arc<Tasks>, changed: watch::Sender<()>) -> Arc<Self> {
        let memos = Arc::new(Self {
            tasks,
            by_caller: Mutex::default(),
            store_lock: tokio::sync::Mutex::default(),
            was_read: SetOnce::new(),
            started: Instant::now(),
            changed,
        });
        tokio::spawn(memos.clone().follow_store());
        memos
    }

    /// Waits for the first reading, though never for long.
    pub async fn recalled(&self) {
        if !self.was_read.initialized() {
            let _ = Box::pin(timeout_at(self.started + FIRST_READING, self.was_read.wait())).await;
        }
    }

    /// Whether the caller is known to have no memo that `is_meant`, expired or not.
    pub fn has_none(&self, caller: &Caller, is_meant: impl Fn(&Memo) -> bool) -> bool {
        self.was_read.initialized() && self.by_caller.lock().get(caller).is_none_or(|own| !own.values().any(is_meant))
    }

    /// The caller's memos that are meant, oldest first. Some may have expired.
    pub fn of(&self, caller: &Caller, is_meant: impl Fn(&Memo) -> bool) -> Vec<Memo> {
        let by_caller = self.by_caller.lock();
        let own = by_caller.get(caller).into_iter().flat_map(HashMap::values);
        let mut memos: Vec<_> = own.filter(|memo| is_meant(memo)).cloned().collect();
        memos.sort_by_key(|memo| memo.at);
        memos
    }

    pub fn keep(self: &Arc<Self>, memo: Memo) {
        self.insert(&memo);
        let memos = self.clone();
        self.tasks.pending_writes().spawn(async move {
            let _locked = memos.store_lock.lock().await;
            // A reading that was under way may have undone it.
            memos.insert(&memo);
            match memos.tasks.store().memos.keep(memo).await {
                Ok(()) => memos.tell_replicas().await,
                Err(error) => tracing::warn!("what a time-out has taught is not stored: {error}"),
            }
        });
    }

    /// The handle need not be awaited. It gives false if another replica had forgotten the memo first.
    /// Other processes are other hosts, whose calls say nothing of what this one will do next.
    pub fn forget(self: &Arc<Self>, memo: Memo) -> JoinHandle<bool> {
        self.remove(&memo);
        let memos = self.clone();
        self.tasks.pending_writes().spawn(async move {
            let _locked = memos.store_lock.lock().await;
            memos.remove(&memo);
            let was_stored = memos.tasks.store().memos.forget(memo.key()).await;
            memos.tell_replicas().await;
            was_stored.unwrap_or(true) || memos.tasks.store().cluster.is_none()
        })
    }

    fn insert(&self, memo: &Memo) {
        self.by_caller.lock().entry(memo.caller.clone()).or_default().insert(memo.key(), memo.clone());
        self.changed.send_replace(());
    }

    fn remove(&self, memo: &Memo) {
        if let Some(own) = self.by_caller.lock().get_mut(&memo.caller) {
            own.remove(&memo.key());
        }
    }

    async fn tell_replicas(&self) {
        if let Some(cluster) = &self.tasks.store().cluster {
            let _ = cluster.messages.send(NEWS.into()).await;
        }
    }

    /// Reads the memos once, and again whenever another replica has changed one.
    async fn follow_store(self: Arc<Self>) {
        let news = self.tasks.store().cluster.as_ref().map(|cluster| cluster.messages.listen());
        self.read().await;
        let _ = self.was_read.set(());
        let Some(mut news) = news else { return };
        loop {
            match news.recv().await {
                Ok(message) if message != NEWS => {}
                Ok(_) | Err(RecvError::Lagged(_)) => self.read().await,
                Err(RecvError::Closed) => return,
            }
        }
    }

    async fn read(&self) {
        let _locked = self.store_lock.lock().await;
        // A store that fails is reported by the calls that need it.
        let Ok(stored) = self.tasks.store().memos.memos(Time::now()).await else { return };
        self.by_caller.lock().clear();
        for memo in &stored {
            self.insert(memo);
        }
    }
}
