//! The servers behind `lro`: starting them, keeping them up, and carrying one call to its reply in
//! whichever era and task dialect they speak.
//!
//! Imports run one way: `pool` → `own_instances` → `supervisor` → `instance` → `call` → `lists` → `exchange` → `connection` →
//! `transport`.

mod backoff;
mod call;
mod connection;
mod context;
mod error;
mod exchange;
#[cfg(fuzzing)]
pub mod fuzz;
mod handshake;
mod held_questions;
mod inbound;
mod instance;
mod instance_key;
mod instance_state;
mod lists;
mod need;
mod offer;
mod outgoing;
mod output_schema;
mod own_client;
mod own_instances;
mod pace;
mod party;
mod pending;
mod pool;
mod remembered;
mod repair;
mod subscription;
mod supervisor;
mod tombstones;
pub mod transport;
mod usage;
mod wire_id;

pub use call::{CallClient, CallEvents, CallSpec};
pub use context::{Introduction, Observer, Purpose, UpstreamContext};
pub use error::{UpstreamError, UpstreamErrorKind};
pub use instance::{Instance, SentCall};
pub use instance_key::InstanceKey;
pub use instance_state::{Health, InstanceState};
pub use need::{SignInLink, SignInNeed, until_met};
pub use offer::{Greeting, ListItem, Offer, TaskSupport, is_marked_read_only};
pub use outgoing::WantedNews;
pub use party::Party;
pub use pending::{CallListener, RowLink, RowTable};
pub use pool::Upstream;
pub use remembered::Remembered;
pub use subscription::Subscription;
pub use supervisor::Supervised;
pub use usage::InUse;
