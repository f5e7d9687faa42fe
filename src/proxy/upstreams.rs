//! The upstreams of the config in force, and the snapshot of what they offer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::catalog::Catalog;
use super::identity;
use super::links::LinkWatches;
use super::old_host::OldHost;
use super::snapshot::{Destination, Snapshot};
use super::subscriptions::ResourceWatches;
use super::variants::{Variants, offers_of};
use crate::config::Config;
use crate::protocol::{Level, Notification, Request, Response, meta};
use crate::task::{Digest, Principal};
use crate::upstream::transport::Connector;
use crate::upstream::{Instance, InstanceKey, Introduction, Observer, Purpose, Upstream, UpstreamContext};

const MOST_PROBLEMS_LOGGED: usize = 20;

/// Owned by the proxy. It swaps the snapshot when the config or an upstream changes, and passes on
/// what the upstreams say outside any call.
pub struct Upstreams {
    context: Arc<UpstreamContext>,
    snapshot: ArcSwap<Snapshot>,
    variants: Variants,
    /// The last whose rules were checked against some caller's own lists.
    checked_config: Mutex<Weak<Config>>,
    /// Ticks after each swap of the snapshot.
    swapped: watch::Sender<()>,
    is_closing: AtomicBool,
    /// Reads the config file once more, and says when to do so next.
    config_check: OnceLock<Box<dyn Fn() -> Duration + Send + Sync>>,
    next_config_check: Mutex<Instant>,
    old_host: Mutex<Option<Arc<dyn OldHost>>>,
    pub(super) watches: ResourceWatches,
    pub links: LinkWatches,
}

impl Upstreams {
    /// Starts the eager upstreams' processes. Their handshakes wait for [`Self::introduce`].
    pub(super) fn start(config: Config, purpose: Purpose, connector: Arc<dyn Connector>) -> Arc<Self> {
        let config = Arc::new(config);
        let upstreams = Arc::new_cyclic(|own: &Weak<Self>| Self {
            context: UpstreamContext::new(config.clone(), purpose, connector, own.clone()),
            snapshot: ArcSwap::default(),
            variants: Variants::default(),
            checked_config: Mutex::default(),
            swapped: watch::Sender::default(),
            is_closing: AtomicBool::new(false),
            config_check: OnceLock::new(),
            next_config_check: Mutex::new(Instant::now()),
            old_host: Mutex::default(),
            watches: ResourceWatches::default(),
            links: LinkWatches::default(),
        });
        upstreams.launch(config, &[]);
        upstreams
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// The snapshot of the instances with this key, under the caller's role.
    pub(super) fn snapshot_by(&self, mut key: InstanceKey, principal: Principal) -> Arc<Snapshot> {
        let base = self.snapshot.load();
        key.caller.take_if(|_| !base.config.has_instances_per_caller());
        match principal.role(&base.config) {
            None if key == base.key => base.clone(),
            role => self.variants.get(&base, key, role),
        }
    }

    /// Like [`Snapshot::tool`]. For the stdio host, it spares the cost of owning the snapshot.
    pub(super) fn tool(&self, key: InstanceKey, principal: Principal, name: &str) -> Option<Destination> {
        if principal.caller.has_token() || key != InstanceKey::default() {
            return self.snapshot_by(key, principal).tool(name);
        }
        self.snapshot.load().tool(name)
    }

    pub fn swaps(&self) -> watch::Receiver<()> {
        self.swapped.subscribe()
    }

    pub(super) fn config(&self) -> &ArcSwap<Config> {
        &self.context.config
    }

    pub fn set_config_check(&self, check: impl Fn() -> Duration + Send + Sync + 'static) {
        let _ = self.config_check.set(Box::new(check));
    }

    /// For whoever is about to apply a rule. Some file systems never report a save, so now and then
    /// this looks for one, and puts it in force before it returns.
    pub fn check_config(&self, now: Instant) {
        if now >= *self.next_config_check.lock()
            && let Some(check) = self.config_check.get()
        {
            let pause = check();
            *self.next_config_check.lock() = now + pause;
        }
    }

    /// Puts a config in force. An upstream that it no longer has stops when its last call ends.
    pub fn apply(&self, mut config: Config) {
        let running = self.snapshot().upstreams.clone();
        if self.is_closing() && !running.is_empty() {
            // None is started now, and a snapshot's upstreams are in step with its config's.
            config.upstreams.retain(|settings| running.iter().any(|kept| kept.name == settings.name));
        }
        let config = Arc::new(config);
        self.context.config.store(config.clone());
        self.launch(config, &running);
    }

    /// Starts each upstream of the config that is not among `running`.
    fn launch(&self, config: Arc<Config>, running: &[Arc<Upstream>]) {
        let mut upstreams = Vec::new();
        for settings in &config.upstreams {
            match running.iter().find(|kept| kept.name == settings.name) {
                kept if self.is_closing() => upstreams.extend(kept.cloned()),
                Some(kept) => {
                    kept.configure(settings.clone());
                    upstreams.push(kept.clone());
                }
                None => upstreams.push(Upstream::start(settings.clone(), &self.context)),
            }
        }
        self.swap(config, upstreams);
    }

    fn swap(&self, config: Arc<Config>, upstreams: Vec<Arc<Upstream>>) {
        let old = self.snapshot();
        let mut new = Snapshot { config, upstreams, key: old.key, catalog: old.catalog.clone() };
        let offers = offers_of(&new, new.key);
        if !Arc::ptr_eq(&new.config, &old.config) || !old.catalog.is_of(&offers, None) {
            new.catalog = Arc::new(Catalog::checked(&new.config, offers, None));
        }
        let new = Arc::new(new);
        self.snapshot.store(new.clone());
        self.variants.follow(&new);
        log_problems(&new.config, &new.catalog, &old.catalog);
        self.check_rules_once(&new);
        self.swapped.send_replace(());
    }

    /// With an instance for each caller, the snapshot's own catalog may never be whole. Some caller's lists stand in.
    fn check_rules_once(&self, snapshot: &Snapshot) {
        let config = &snapshot.config;
        let mut checked = self.checked_config.lock();
        if !config.has_instances_per_caller() || checked.as_ptr() == Arc::as_ptr(config) {
            return;
        }
        let offers: Vec<_> = snapshot.upstreams.iter().map(|upstream| upstream.overall_state().offer).collect();
        if offers.iter().all(Option::is_some) {
            *checked = Arc::downgrade(config);
            log_problems(config, &Catalog::checked(config, offers, None), &snapshot.catalog);
        }
    }

    /// Says who the upstreams are spoken to for. A host that starts over gets new processes,
    /// since a server may keep the era that it was first spoken to in.
    pub fn introduce(&self, introduction: Introduction) {
        match self.context.introduction.send_replace(Some(introduction)) {
            Some(_) => self.launch(self.context.config.load_full(), &[]),
            None => self.changed(),
        }
    }

    /// Stands for the introduction, once there is one.
    pub(super) fn asker(&self) -> Option<Digest> {
        let introduction = self.context.introduction.borrow().clone()?;
        Some(identity::of_asker(&introduction, &self.context.own_profile()))
    }

    pub(super) fn purpose(&self) -> Purpose {
        self.context.purpose
    }

    pub(super) fn has_one_host(&self) -> bool {
        self.context.has_one_host()
    }

    pub fn is_introduced(&self) -> bool {
        self.context.introduction.borrow().is_some()
    }

    pub fn set_old_host(&self, host: Option<Arc<dyn OldHost>>) {
        *self.old_host.lock() = host;
    }

    /// Passes a notification of the stdio host's to every upstream.
    pub fn broadcast(&self, notification: &Notification) {
        for instance in self.instances() {
            instance.notify(notification);
        }
    }

    pub fn set_log_level(&self, level: Level) {
        let is_news = self.context.log_level.lock().replace(level) != Some(level);
        if is_news {
            for instance in self.instances() {
                instance.set_log_level(level);
            }
        }
    }

    fn instances(&self) -> Vec<Arc<Instance>> {
        self.snapshot().upstreams.iter().flat_map(|upstream| upstream.instances()).collect()
    }

    /// From now on no call is admitted, and no upstream started.
    pub(super) fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    /// Closes, and lets go of the upstreams. Each stops when its last call ends.
    pub(super) fn release(&self) {
        self.close();
        self.snapshot.store(Arc::new(Snapshot { config: self.context.config.load_full(), ..Snapshot::default() }));
        self.variants.clear();
    }

    /// Releases the upstreams, and waits until every process and session has gone.
    pub async fn stop(&self) {
        self.release();
        self.context.running.close();
        self.context.running.wait().await;
    }
}

/// Those that the catalog `before` did not have.
fn log_problems(config: &Config, catalog: &Catalog, before: &Catalog) {
    for problem in catalog.problems.iter().take(MOST_PROBLEMS_LOGGED) {
        if before.problems.iter().all(|known| known.message != problem.message) {
            config.report.with(vec![problem.clone()]).log();
        }
    }
}

impl Observer for Upstreams {
    fn changed(&self) {
        let snapshot = self.snapshot();
        if !snapshot.upstreams.is_empty() {
            self.swap(snapshot.config.clone(), snapshot.upstreams.clone());
        }
    }

    fn notification(&self, upstream: &str, instance: InstanceKey, notification: &Notification) {
        let notification = notification.without_meta(meta::SUBSCRIPTION_ID);
        let host = self.old_host.lock().clone();
        match (host, notification.method()) {
            (Some(host), _) => host.notify(&notification),
            (None, "notifications/resources/updated") => self.watches.pass_on(upstream, instance, &notification),
            (None, "notifications/elicitation/complete") => self.links.pass_on(upstream, instance, &notification),
            (None, method) => tracing::debug!(upstream, "{method} is for no client in particular"),
        }
    }

    fn question(&self, request: Request) -> BoxFuture<'static, Option<Response>> {
        match self.old_host.lock().clone() {
            Some(host) => host.ask(request),
            None => std::future::ready(None).boxed(),
        }
    }
}
