//! The parts that every call shares, and how they stop.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::allowances::Allowances;
use super::log_writer::LogContext;
use super::metrics::Metrics;
use super::offer_memory::OfferMemory;
use super::runs::Runs;
use super::upstreams::Upstreams;
use crate::config::{Config, base_of};
use crate::task::{LocalOrigin, ServerOption, StoreOption, Tasks};
use crate::upstream::transport::Connector;
use crate::upstream::{Purpose, Upstream};

/// One for each process. It has no lock of its own: each part guards itself.
pub struct Proxy {
    pub upstreams: Arc<Upstreams>,
    pub tasks: Arc<Tasks>,
    pub runs: Runs,
    pub allowances: Arc<Allowances>,
    pub logs: Arc<LogContext>,
    /// These two go into each local caller's task.
    pub(super) origin: Arc<LocalOrigin>,
    pub(super) store_option: Option<Arc<StoreOption>>,
    /// On HTTP: the address that it listens on, as a URL.
    listening_at: OnceLock<String>,
    /// Only a process that serves its metrics counts them.
    metrics: OnceLock<Metrics>,
}

impl Proxy {
    /// Starts the eager upstreams' processes. Their handshakes wait for [`Upstreams::introduce`].
    pub fn start(config: Config, purpose: Purpose, tasks: Arc<Tasks>, connector: Arc<dyn Connector>) -> Arc<Self> {
        let as_text = |path: &Path| path.to_str().map(String::from);
        let folder = std::env::current_dir().ok().as_deref().and_then(as_text);
        let origin = Arc::new(LocalOrigin { config: config.file.as_deref().and_then(as_text), folder });
        let store_option = StoreOption::of(&config).map(Arc::new);
        let upstreams = Upstreams::start(config, purpose, connector);
        tokio::spawn(OfferMemory::follow(upstreams.clone(), tasks.clone()));
        let allowances = Arc::new(Allowances::new(upstreams.clone()));
        let store = tasks.store().logs.clone();
        let logs = Arc::new(LogContext { store, upstreams: upstreams.clone(), allowances: allowances.clone() });
        Arc::new(Self {
            upstreams,
            tasks,
            allowances,
            logs,
            origin,
            store_option,
            runs: Runs::default(),
            listening_at: OnceLock::new(),
            metrics: OnceLock::new(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.upstreams.config().load_full()
    }

    pub fn max_message(&self) -> usize {
        self.upstreams.config().load().limits.max_message
    }

    pub fn set_listening_at(&self, url: String) {
        let _ = self.listening_at.set(url);
    }

    /// How `lro tasks` reaches this process from elsewhere, if it has an API. It never comes from a request, as
    /// whoever follows it sends their token there.
    pub fn server_option(&self) -> Option<ServerOption> {
        let config = self.upstreams.config().load();
        let listening_at = self.listening_at.get().filter(|_| config.server.needs_token)?;
        let url = config.server.mcp_url().map_or_else(|| listening_at.clone(), |url| base_of(&url).into());
        Some(ServerOption { url, has_approvers: config.roles.has_approvers() })
    }

    pub fn enable_metrics(&self) -> &Metrics {
        self.metrics.get_or_init(Metrics::new)
    }

    pub fn metrics(&self) -> Option<&Metrics> {
        self.metrics.get()
    }

    /// Whether new calls are refused.
    pub fn is_closing(&self) -> bool {
        self.upstreams.is_closing()
    }

    /// Those of the config, or once they are released, those that runs still use.
    pub fn upstreams_in_use(&self) -> Vec<Arc<Upstream>> {
        let configured = self.upstreams.snapshot().upstreams.clone();
        if configured.is_empty() { self.runs.upstreams() } else { configured }
    }

    /// The stdio host has gone: tasks go on or are cancelled, and upstreams without any stop.
    pub fn lose_host(&self) {
        self.upstreams.set_old_host(None);
        self.runs.lose_host();
        self.upstreams.release();
    }

    /// Takes no new calls, and hands over the tasks that another process can carry on.
    pub fn drain(&self) {
        self.upstreams.close();
        self.runs.hand_over();
    }

    /// Waits until no run is left and every outcome is stored.
    pub async fn idle(&self) {
        let writes = self.tasks.pending_writes();
        writes.close();
        // A call that is being stored may yet become a run, and a run's end may cause more writes.
        writes.wait().await;
        self.runs.all_ended().await;
        writes.wait().await;
    }
}
