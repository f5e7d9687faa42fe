//! A running proxy with what goes with it: its store, its reloads, and its line in `lro status`.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::announcer::{Announcer, ProcessState};
use super::{Log, Result, open_tasks, require_upstream};
use crate::admin::Notifier;
use crate::config::{Config, FirstLoad, Needs, Source};
use crate::downstream::Hosts;
use crate::os::{Signal, Signals};
use crate::proxy::Proxy;
use crate::reload::Reloader;
use crate::sign_in::SignIns;
use crate::task::{self, Serving, Time};
use crate::upstream::Purpose;
use crate::upstream::transport::SystemConnector;

/// How long a process that was told to exit waits for its last writes, and then for its last notices.
const LAST_WRITES: Duration = Duration::from_secs(3);
/// Enough for the handshake with a quick server.
const CHORE_DELAY: Duration = Duration::from_millis(5);

pub struct App {
    pub proxy: Arc<Proxy>,
    pub hosts: Arc<Hosts>,
    sign_ins: Arc<SignIns>,
    notifier: Arc<Notifier>,
    state: watch::Sender<ProcessState>,
    reload: Arc<Notify>,
    announcer: AbortOnDropHandle<()>,
}

impl App {
    pub async fn start(source: &Source, first: FirstLoad, serving: Serving, log: &Log) -> Result<Self> {
        let FirstLoad { config, reading } = first;
        log.hide(&config.secrets);
        require_upstream(&config)?;
        let is_on_http = matches!(serving, Serving::Http(_));
        if !is_on_http {
            log.keep_beside(&config.store);
        }
        log.keep_audit_beside(&config.store);
        config.report.log();
        let reload_error = config.stand_in_notice.as_ref().map(|notice| log.mask(notice));
        match &reload_error {
            Some(notice) => tracing::error!("{notice}"),
            None => source.keep_as_good(&reading),
        }
        let tasks = open_tasks(&config.store).await?;
        let purpose = if serving == Serving::Call { Purpose::OneCall } else { Purpose::Serving };
        let sign_ins = SignIns::new(tasks.store().sign_ins.clone());
        let proxy = Proxy::start(config, purpose, tasks.clone(), Arc::new(SystemConnector(sign_ins.clone())));
        let hosts = Hosts::start(&proxy);
        // Lets the upstreams' processes start, and the store be opened meanwhile, before anything else takes time.
        tokio::task::yield_now().await;

        let needs = if serving == Serving::Call { Needs::Store } else { Needs::StoreAndServer };
        let state = watch::Sender::new(ProcessState { serving, loaded_at: Time::now(), reload_error });
        let config = source.absolute_file().map(|file| file.display().to_string());
        let announcer = Announcer {
            proxy: proxy.clone(),
            hosts: hosts.clone(),
            state: state.subscribe(),
            config,
            log: log.clone(),
        };
        if tasks.store().cluster.is_some() {
            // Without a lease, its first task would count as a dead process's.
            tasks.store().liveness.announce(announcer.presence()).await?;
        }
        let reload = Arc::new(Notify::new());
        let told = state.clone();
        let log = log.clone();
        let tell = move |loaded: std::result::Result<&Config, String>| {
            told.send_modify(|state| match loaded {
                Ok(config) => {
                    log.hide(&config.secrets);
                    state.loaded_at = Time::now();
                    state.reload_error = None;
                }
                Err(error) => state.reload_error = Some(log.mask(&error)),
            });
        };
        // No chore: only a watch that saw a save begin knows that the file is half written.
        tokio::spawn(Reloader::new(source.clone(), reading, needs, proxy.clone(), Box::new(tell)).run(reload.clone()));
        spawn_chore(task::sweep_forever(tasks));
        // A script may ask for the status as soon as a server says that it listens.
        let announcer = if is_on_http { tokio::spawn(announcer.run()) } else { spawn_chore(announcer.run()) };
        Ok(Self {
            notifier: Notifier::start(&proxy),
            proxy,
            hosts,
            sign_ins,
            state,
            reload,
            announcer: AbortOnDropHandle::new(announcer),
        })
    }

    pub fn reload(&self) {
        self.reload.notify_one();
    }

    /// Serves the signals that ask for a reload, until one asks to stop.
    pub async fn stopped(&self, signals: &mut Signals) {
        while signals.next().await == Signal::Reload {
            self.reload();
        }
    }

    pub fn go_to_background(&self) {
        self.state.send_modify(|state| state.serving = Serving::Background);
    }

    /// Lets the tasks run to their end, then leaves nothing behind.
    pub async fn finish(&self) {
        tokio::join!(self.proxy.idle(), self.proxy.upstreams.stop());
        self.notifier.finish().await;
        self.leave().await;
    }

    /// Hands over or ends the tasks now, then leaves nothing behind.
    pub async fn abort(&self) {
        self.proxy.drain();
        self.proxy.runs.interrupt_all();
        let _ = timeout(LAST_WRITES, self.proxy.idle()).await;
        let (told, ()) = tokio::join!(timeout(LAST_WRITES, self.notifier.finish()), self.leave());
        if told.is_err() {
            tracing::error!("lro stops before all notices are delivered");
        }
    }

    async fn leave(&self) {
        self.announcer.abort();
        // A call that is still running would keep its upstream; the exit then kills both.
        let _ =
            tokio::join!(self.proxy.tasks.store().liveness.leave(), timeout(LAST_WRITES, self.proxy.upstreams.stop()));
        self.sign_ins.finish().await;
    }
}

/// For background work that no first request waits for. It begins a moment late, so that it doesn't slow those.
pub(super) fn spawn_chore(chore: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(async {
        sleep(CHORE_DELAY).await;
        chore.await;
    })
}
