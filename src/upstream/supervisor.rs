//! Keeps one upstream running: restarts it with backoff, and replaces it when its launch changes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::server::StartError;
use super::{Context, Offer, Server, Subscription};
use crate::config::{Launch, UpstreamConfig};
use crate::protocol::{ListKind, Revision};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A server that ran this long is not in a crash loop.
const STABLE: Duration = Duration::from_secs(10);
/// How long a list waits for a fresher copy before the one at hand will do.
const FRESH_LIST: Duration = Duration::from_secs(1);

/// It is supervised for as long as a config or a call holds it.
pub struct Upstream {
    pub name: Arc<str>,
    settings: watch::Sender<UpstreamConfig>,
    pub(super) state: watch::Receiver<State>,
    pub(super) subscriptions: Mutex<HashMap<String, Weak<Subscription>>>,
    /// For each list, when the copy at hand was last good enough for a host.
    listed: Mutex<[Option<u64>; 4]>,
    _supervisor: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
pub struct State {
    pub health: Health,
    pub(super) server: Option<Arc<Server>>,
    pub offer: Option<Arc<Offer>>,
    /// The latest failure. With `Ready`, it is that of a new launch while the old one serves.
    pub error: Option<String>,
    pub restarts: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// Its first start is still under way.
    #[default]
    Starting,
    Ready,
    /// It failed, and will be tried again.
    Down,
    /// Its program can't be run, or a variable it needs is unset.
    Unusable,
}

impl Upstream {
    pub fn start(config: UpstreamConfig, context: &Arc<Context>) -> Arc<Self> {
        let name = config.name.clone();
        let ((settings, wanted), (states, state)) = (watch::channel(config), watch::channel(State::default()));
        let supervisor = Supervisor { name: name.clone(), wanted, state: states, context: context.clone() };
        let _supervisor = AbortOnDropHandle::new(tokio::spawn(supervisor.run()));
        Arc::new(Self { name, settings, state, subscriptions: Mutex::default(), listed: Mutex::default(), _supervisor })
    }

    /// Takes new settings. Only a changed launch makes a new process.
    pub fn configure(&self, config: UpstreamConfig) {
        self.settings.send_replace(config);
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn startup_timeout(&self) -> Duration {
        self.settings.borrow().startup_timeout
    }

    /// The server, if it can take a call now.
    pub fn server(&self) -> Option<Arc<Server>> {
        self.state.borrow().live_server().cloned()
    }

    /// Waits for its first start to succeed or fail.
    pub async fn settled(&self) {
        let _ = self.state.clone().wait_for(|state| state.health != Health::Starting).await;
    }

    /// The server, waiting up to `startup_timeout` for a start or a restart.
    pub async fn ready(&self) -> Result<Arc<Server>, String> {
        // One that has never worked is not waited for twice.
        let is_decided = |state: &State| {
            state.live_server().is_some() || (state.health != Health::Starting && state.offer.is_none())
        };
        let _ = timeout(self.startup_timeout(), self.state.clone().wait_for(is_decided)).await;
        self.server().ok_or_else(|| self.state.borrow().problem(&self.name))
    }

    /// Brings a list up to date for a host that asks for it. Where the upstream doesn't announce
    /// changes, that means fetching it again, unless no host has been given this copy yet.
    pub async fn refresh(&self, kind: ListKind) {
        let Some(server) = self.server() else { return };
        let (index, offer) = (kind as usize, server.offer.borrow().clone());
        let is_trusted = offer.greeting.announces_changes(kind) && offer.lists[index].failure.is_none();
        if self.listed.lock()[index] == Some(offer.lists[index].epoch) && !is_trusted {
            server.connection.mark_stale(|other| other == kind);
        }
        let wanted = server.connection.list_epochs.borrow()[index];
        self.listed.lock()[index] = Some(wanted);
        let is_fresh = |state: &State| {
            let is_same = state.server.as_ref().is_some_and(|now| Arc::ptr_eq(now, &server));
            !is_same || state.offer.iter().all(|offer| offer.lists[index].epoch >= wanted)
        };
        let patience = if offer.lists[index].epoch == 0 { 8 * FRESH_LIST } else { FRESH_LIST };
        let _ = timeout(patience, self.state.clone().wait_for(is_fresh)).await;
    }
}

impl State {
    pub(super) fn live_server(&self) -> Option<&Arc<Server>> {
        self.server.as_ref().filter(|server| !server.connection.is_closed())
    }

    /// Why the upstream can't take a call.
    pub fn problem(&self, name: &str) -> String {
        let cause = self.error.as_deref().unwrap_or("it is still starting");
        format!("The upstream `{name}` is not available: {cause}")
    }
}

#[derive(Clone)]
struct Supervisor {
    name: Arc<str>,
    wanted: watch::Receiver<UpstreamConfig>,
    state: watch::Sender<State>,
    context: Arc<Context>,
}

impl Supervisor {
    async fn run(self) {
        // The old server goes on serving, and being followed, while a new launch is tried.
        let mut follower = None;
        loop {
            let launch = self.wanted.borrow().launch.clone();
            let mut wanted = self.wanted.clone();
            let relaunched = async { wanted.wait_for(|wanted| wanted.launch != launch).await.is_ok() };
            let keep_up = async {
                match &launch {
                    Ok(launch) => self.keep_up(launch, &mut follower).await,
                    Err(cause) => self.fail(Health::Unusable, cause.clone()),
                }
                std::future::pending().await
            };
            let go_on = tokio::select! {
                relaunched = relaunched => relaunched,
                never = keep_up => never,
            };
            if !go_on {
                return;
            }
        }
    }

    async fn keep_up(&self, launch: &Launch, follower: &mut Option<AbortOnDropHandle<()>>) {
        let (mut backoff, mut known) = (FIRST_BACKOFF, None::<Revision>);
        loop {
            // An edit that was undone finds its server still running.
            let running = self.state.borrow().live_server().filter(|server| server.launch == *launch).cloned();
            let limit = self.wanted.borrow().startup_timeout;
            let started = match running {
                Some(server) => Ok(server),
                None => Server::start(&self.name, launch, limit, known, &self.context).await.map(Arc::new),
            };
            match started {
                Ok(server) => {
                    let (since, offer) = (Instant::now(), server.offer.borrow().clone());
                    let connection = server.connection.clone();
                    known = Some(offer.greeting.revision);
                    tracing::debug!(upstream = &*self.name, "ready, speaking {}", offer.greeting.revision);
                    *follower = Some(AbortOnDropHandle::new(tokio::spawn(self.clone().follow(server.clone()))));
                    self.publish(|state| {
                        *state = State {
                            health: Health::Ready,
                            server: Some(server),
                            offer: Some(offer),
                            error: None,
                            ..*state
                        };
                    });
                    connection.closed().await;
                    if since.elapsed() > STABLE {
                        backoff = FIRST_BACKOFF;
                    }
                }
                Err(StartError::NotRunnable(cause)) => self.fail(Health::Unusable, cause),
                Err(StartError::Failed(cause)) => self.fail(Health::Down, cause),
            }
            sleep(backoff).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
            self.state.send_modify(|state| state.restarts += 1);
        }
    }

    /// Publishes a server's changing lists, and its death.
    async fn follow(self, server: Arc<Server>) {
        let mut offers = server.offer.clone();
        offers.mark_changed();
        loop {
            tokio::select! {
                biased;
                cause = server.connection.closed() => {
                    tracing::error!(upstream = &*self.name, "the upstream stopped, and will be started again: {cause}");
                    return self.publish(|state| (state.health, state.server, state.error) = (Health::Down, None, Some(cause)));
                }
                Ok(()) = offers.changed() => {
                    let offer = offers.borrow_and_update().clone();
                    let is_same = self.state.borrow().offer.as_ref().is_some_and(|old| old.has_same_items(&offer));
                    let update = |state: &mut State| state.offer = Some(offer);
                    if is_same { self.state.send_modify(update) } else { self.publish(update) }
                }
            }
        }
    }

    fn fail(&self, health: Health, cause: String) {
        let cause = self.context.config.load().secrets.mask(&cause);
        let is_serving = self.state.borrow().live_server().is_some();
        if self.state.borrow().error.as_ref() != Some(&cause) {
            let effect = if is_serving { "its old settings keep serving" } else { "it is not available" };
            tracing::error!(upstream = &*self.name, "the upstream can't start, so {effect}: {cause}");
        }
        self.publish(|state| {
            state.error = Some(cause);
            state.health = if is_serving { Health::Ready } else { health };
        });
    }

    /// On the one thread that `lro` runs on, the observer acts before any waiter wakes.
    fn publish(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
        self.context.observer.upgrade().inspect(|observer| observer.changed());
    }
}
