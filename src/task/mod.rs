//! Tasks: their state machine, the stores that keep them, and the counts that limit them.

mod board;
mod entry;
mod ids;
mod limits;
mod machine;
mod record;
mod store;
mod upkeep;

pub use board::Board;
pub use entry::Entry;
pub use ids::{Caller, Digest, ProcessId, TaskId, Time};
pub use limits::{Limits, Ticket};
pub use machine::{Event, Report};
pub use record::{Ending, Failure, Note, Outcome, Owner, Phase, Progress, Question, Reason, Target, Task, Terms, Wait};
pub use store::{Cluster, Inserted, Presence, Query, Store, StoreError, UpstreamHealth, open, state_folder};

#[cfg(test)]
pub mod fixtures {
    use std::sync::Arc;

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
