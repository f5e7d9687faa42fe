//! The servers behind `lro`: starting them, keeping them up, and carrying one call to its reply in
//! whichever era and task dialect they speak.

mod connection;
mod exchange;
mod handshake;
mod http;
mod job;
mod lists;
mod native;
mod process;
mod server;
mod subscription;
mod supervisor;

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
pub use handshake::Greeting;
pub use job::{Attendant, Order};
pub use lists::{Item, Offer, TaskSupport};
pub use server::{Sent, Server};
pub use subscription::Subscription;
pub use supervisor::{Health, State, Upstream};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use crate::config::Config;
use crate::protocol::{Era, Level, Notification, Profile, Request, Response, Revision};

/// What all upstreams share.
pub struct Context {
    pub config: Arc<ArcSwap<Config>>,
    pub observer: Weak<dyn Observer>,
    /// Handshakes wait for it, though processes start at once.
    pub introduction: watch::Sender<Option<Introduction>>,
    /// The level that old-era upstreams are set to.
    pub log_level: watch::Sender<Option<Level>>,
    /// The processes and sessions that are still open, which an exit waits for.
    pub running: TaskTracker,
}

/// On whose behalf `lro` speaks to its upstreams.
#[derive(Clone, Debug)]
pub enum Introduction {
    /// The one host on stdio, with the params of its `initialize` if it sent one.
    Host { revision: Revision, profile: Profile, initialize: Option<Arc<str>> },
    /// Any number of clients.
    Shared,
}

/// Told of what belongs to no call.
pub trait Observer: Send + Sync {
    /// An upstream's health or offer is different.
    fn changed(&self);
    fn notification(&self, upstream: &str, notification: Notification);
    /// Only asked where [`Context::has_old_host`].
    fn question(&self, request: Request) -> BoxFuture<'static, Response>;
}

/// Tells one party's calls from another's, so that a question never crosses between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Party(pub u64);

/// A call that got no reply.
#[derive(Clone, Debug)]
pub struct Loss {
    pub fate: Fate,
    pub cause: String,
}

/// What became of the call, which decides whether it may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    NeverArrived,
    Unknown,
    /// The upstream made a task of it, and no longer knows that task.
    Forgotten,
}

impl Context {
    fn max_message(&self) -> usize {
        self.config.load().limits.max_message
    }

    /// Whether there is one host, which can be sent what belongs to none of its calls.
    fn has_old_host(&self) -> bool {
        matches!(&*self.introduction.borrow(), Some(Introduction::Host { revision, .. }) if revision.era() == Era::Old)
    }
}
