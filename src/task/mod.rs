//! Tasks: their state machine, the stores that keep them, and the counts that limit them.

mod command;
mod context;
pub mod envelope;
#[cfg(fuzzing)]
pub mod fuzz;
mod ids;
mod later_fields;
mod limiter;
mod live_task;
mod local_limiter;
pub mod log;
mod machine;
mod memo;
mod memos;
mod news;
mod outcome;
mod principal;
mod record;
mod registry;
pub mod result;
mod store;
mod tasks;
mod terms;
mod time;
mod tool_names;
mod upkeep;

use std::sync::Arc;

pub use command::{ServerOption, StoreOption, tasks_command};
pub use ids::{Caller, Departure, Digest, ProcessId, TaskId};
pub use limiter::{Limiter, RateKey, Ticket};
pub use live_task::LiveTask;
pub use machine::{OwnerEvent, TaskEvent};
pub use memo::{ConfiguredLimit, Fact, LearnedLimit, Memo};
pub use memos::Memos;
pub use news::TaskNews;
pub use outcome::{Ending, EndingKind, Failure, Outcome, Reason};
pub use principal::{Groups, Principal};
pub use record::{Note, OnlyStored, Owner, Phase, Progress, Question, Task, Wait};
#[cfg(test)]
pub use store::MemoryStore;
pub use store::{
    Callers, Chunk, Cluster, ConfigInForce, Cursor, Explained, HostReport, IndexRange, Inserted, Liveness, LogBatch,
    LogStore, MemoStore, MessageBus, OUTAGE_RETRY, OfferStore, Part, Presence, Query, ResultStore, Serving,
    SessionStore, SignInStore, Store, StoreError, StoreErrorKind, StoredOffer, StoredSignIn, TaskStore, TwinIndex,
    UpstreamHealth, default_stores, is_missing, through_outage,
};
pub use tasks::Tasks;
pub use terms::{LocalOrigin, Target, Terms, call_key};
pub use time::Time;
pub use tool_names::{CANCEL_TOOL, CHECK_TOOL, HELPER_TOOLS};
pub use upkeep::sweep_forever;

use crate::config::StoreConfig;

/// Opens the store as a new process, and starts to follow it.
pub async fn open(config: &StoreConfig) -> Result<Arc<Tasks>, StoreError> {
    let process = ProcessId::random();
    let store = store::open(config, process).await?;
    Ok(start(store, process))
}

/// Starts to follow a store that was opened for `process`.
pub fn start(store: Store, process: ProcessId) -> Arc<Tasks> {
    let tasks = Arc::new(Tasks::new(store, process));
    tokio::spawn(upkeep::follow_store(tasks.clone()));
    tasks
}

#[cfg(test)]
mod tests;

#[cfg(test)]
pub mod fixtures {
    use super::*;
    use crate::config::Rules;
    use crate::protocol::{Profile, Request};

    pub fn task(owner: ProcessId) -> Task {
        let target = Target {
            upstream: "u".into(),
            fingerprint: Digest::of(&["u"]),
            tool: "build".into(),
            own_name: "build".into(),
            wraps_result: false,
        };
        let request = Request::new("tools/call", r#"{"name":"build","arguments":{"n":1e400}}"#);
        let terms = Terms::from(&Rules::default());
        Task::new(Caller::Token("a".into()), Arc::new(target), terms, Profile::default(), request, owner)
    }
}
