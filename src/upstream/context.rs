//! What all of a process's upstreams share.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::instance_key::InstanceKey;
use super::pace::CallCount;
use super::transport::Connector;
use crate::config::{Config, Start, UpstreamConfig};
use crate::protocol::{Capabilities, Era, Level, Notification, Profile, Request, Response, Revision};

/// What a shared `lro` can pass on to some client. Roots are missing, as all clients would share them.
const SHARED_CAPABILITIES: &str = r#"{"elicitation":{"form":{},"url":{}},"sampling":{},"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}"#;

/// Made by whoever starts the upstreams, and held by each of their connections.
pub struct UpstreamContext {
    /// The config in force, which a reload swaps.
    pub config: ArcSwap<Config>,
    pub purpose: Purpose,
    pub connector: Arc<dyn Connector>,
    pub observer: Weak<dyn Observer>,
    /// Handshakes wait for it, though processes start at once.
    pub introduction: watch::Sender<Option<Introduction>>,
    /// The level that old-era upstreams are set to, once a host has asked for one.
    pub log_level: Mutex<Option<Level>>,
    /// The processes and sessions that are still open, which an exit waits for.
    pub running: TaskTracker,
    pub(super) calls: CallCount,
}

/// What a process has its upstreams for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Each starts as its config says.
    Serving,
    /// Only the one that has the tool should start.
    OneCall,
    /// All start at once, to show their live lists.
    Probing,
}

/// Who `lro` says it is in its handshakes.
#[derive(Clone, Debug)]
pub enum Introduction {
    /// The one host on stdio, with the params of its `initialize` if it sent one. Or the caller whose instance it is.
    Host { revision: Revision, profile: Profile, initialize: Option<Arc<str>> },
    /// `lro` itself, for any number of clients.
    Shared,
}

/// Told of what belongs to no call.
pub trait Observer: Send + Sync {
    /// An upstream's health or offer is different.
    fn changed(&self);
    fn notification(&self, upstream: &str, instance: InstanceKey, notification: &Notification);
    /// Only asked where [`UpstreamContext::has_old_host`]. `None` if that host has gone.
    fn question(&self, request: Request) -> BoxFuture<'static, Option<Response>>;
}

impl Introduction {
    /// The client that `lro`'s own requests are for, since what a server lists may depend on that.
    pub(super) fn profile(&self) -> Profile {
        match self {
            Self::Host { profile, .. } => Profile { log_level: None, ..profile.clone() },
            Self::Shared => Profile { capabilities: Capabilities::new(SHARED_CAPABILITIES), ..Profile::default() },
        }
    }
}

impl UpstreamContext {
    pub fn new(
        config: Arc<Config>,
        purpose: Purpose,
        connector: Arc<dyn Connector>,
        observer: Weak<dyn Observer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config: ArcSwap::new(config),
            purpose,
            connector,
            observer,
            introduction: watch::Sender::new(None),
            log_level: Mutex::default(),
            running: TaskTracker::new(),
            calls: CallCount::default(),
        })
    }

    pub(super) fn start_of(&self, upstream: &UpstreamConfig) -> Start {
        match self.purpose {
            Purpose::Serving => upstream.start,
            Purpose::OneCall => Start::OnDemand,
            Purpose::Probing => Start::Eager,
        }
    }

    pub fn max_message(&self) -> usize {
        self.config.load().limits.max_message
    }

    pub fn own_profile(&self) -> Profile {
        self.introduction.borrow().as_ref().unwrap_or(&Introduction::Shared).profile()
    }

    /// Whether there is one host, so that any question is for it.
    pub fn has_one_host(&self) -> bool {
        matches!(&*self.introduction.borrow(), Some(Introduction::Host { .. }))
    }

    /// Whether there is one host, which can be sent what belongs to none of its calls.
    pub(super) fn has_old_host(&self) -> bool {
        matches!(&*self.introduction.borrow(), Some(Introduction::Host { revision, .. }) if revision.era() == Era::Old)
    }
}
