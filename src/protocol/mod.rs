//! The wire: frames, ids, revisions and error codes.
//!
//! A message is kept as the text it arrived in. Only the fields that route it are read, and an
//! edit copies every other byte.

mod cancel;
mod client;
mod error;
mod escape;
mod frame;
#[cfg(fuzzing)]
pub mod fuzz;
pub mod headers;
pub mod http;
pub mod json;
pub mod keywords;
mod layout;
mod line_reader;
mod list_kind;
mod malformed;
mod message;
mod outbox;
mod packet;
mod remark;
mod revision;
mod scan;
mod shorten;
pub mod strict;
pub mod tls;

pub use cancel::{Cancel, CancelReason};
pub use client::{Capabilities, Level, Profile};
pub use error::{RpcError, code};
pub use escape::{escape_controls, shell_command};
pub use line_reader::LineReader;
pub use list_kind::ListKind;
pub use malformed::Malformed;
pub use message::{Message, Notification, NotificationSink, Request, Response, WeakRequest};
pub use outbox::{Lines, Outbox};
pub use packet::Packet;
pub use remark::{Remark, RemarkSource};
pub use revision::{Era, Revision};
pub use shorten::{quote_short, shorten};

/// The name of the tasks extension in capabilities.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// How `lro` introduces itself to hosts and to servers.
pub const IMPLEMENTATION: &str = concat!(r#"{"name":"lro","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// How `lro`'s part of `instructions` starts. One `lro` knows another by it, so it must stay.
pub const POLLING_RULE: &str = "A slow tool returns a task_id with status running.";

/// The `_meta` keys that `lro` owns.
pub mod meta {
    pub const PROGRESS_TOKEN: &str = "progressToken";
    pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
}
