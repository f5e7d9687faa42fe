//! Where tasks are kept. Every process on a store is a peer: it reads any task, and changes one by
//! swapping in the next version.

mod cluster;
mod columns;
mod cursor;
mod damage;
mod error;
mod handle;
mod liveness;
mod log_store;
mod memo_store;
#[cfg(test)]
mod memory;
mod migrations;
mod offer_store;
mod open;
mod outage;
pub(super) mod postgres;
mod presence;
mod query;
mod result_store;
mod sign_in_store;
mod sqlite;
mod task_store;

pub use cluster::{Cluster, MessageBus, SessionStore, TwinIndex};
pub use cursor::Cursor;
pub use error::{StoreError, StoreErrorKind};
pub use handle::Store;
pub use liveness::Liveness;
pub use log_store::{LogBatch, LogStore};
pub use memo_store::MemoStore;
#[cfg(test)]
pub use memory::MemoryStore;
pub use offer_store::{OfferStore, StoredOffer};
pub use open::{default_stores, is_missing, open};
pub use outage::{OUTAGE_RETRY, through_outage};
pub use presence::{ConfigInForce, Explained, HostReport, Presence, Serving, UpstreamHealth};
pub use query::{Callers, IndexRange, Query};
pub use result_store::{Chunk, ResultStore};
pub use sign_in_store::{SignInStore, StoredSignIn};
pub use task_store::{Inserted, Part, TaskStore};

#[cfg(test)]
mod tests;
