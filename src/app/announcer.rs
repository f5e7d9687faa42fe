//! Keeps a process's line in `lro status` true.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::log::Log;
use crate::downstream::Hosts;
use crate::protocol::ListKind;
use crate::proxy::Proxy;
use crate::task::{ConfigInForce, Presence, Serving, Time, UpstreamHealth};
use crate::upstream::{Health, Upstream};

/// How soon a line for `lro status` that could not be written is tried again.
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct ProcessState {
    pub serving: Serving,
    pub loaded_at: Time,
    pub reload_error: Option<String>,
}

pub struct Announcer {
    pub proxy: Arc<Proxy>,
    pub hosts: Arc<Hosts>,
    pub state: watch::Receiver<ProcessState>,
    pub config: Option<String>,
    pub log: Log,
}

impl Announcer {
    pub async fn run(mut self) {
        let mut swaps = self.proxy.upstreams.swaps();
        let mut host_changes = self.hosts.changes();
        let mut shown = None;
        let mut has_failed = false;
        loop {
            let presence = self.presence();
            if shown.as_ref() != Some(&presence) {
                match self.proxy.tasks.store().liveness.announce(presence.clone()).await {
                    Ok(()) => shown = Some(presence.clone()),
                    Err(error) if !std::mem::replace(&mut has_failed, true) => tracing::error!("{error}"),
                    Err(_) => {}
                }
            }
            tokio::select! {
                () = tokio::time::sleep(RETRY), if shown != Some(presence) => {}
                _ = swaps.changed() => {}
                _ = host_changes.changed() => {}
                Ok(()) = self.state.changed() => {}
            }
        }
    }

    pub fn presence(&self) -> Presence {
        let ProcessState { serving, loaded_at, reload_error } = self.state.borrow().clone();
        let snapshot = self.proxy.upstreams.snapshot();
        let report = &snapshot.config.report;
        let report =
            report.with(report.diagnostics.iter().chain(&snapshot.catalog.problems).take(20).cloned().collect());
        let config_in_force = match (&serving, &reload_error) {
            (Serving::Http(_), _) | (_, Some(_)) => {
                snapshot.config.shown_text().map(|text| ConfigInForce::Shown(text.into()))
            }
            _ => Some(ConfigInForce::File(snapshot.config.text_hash)),
        };
        Presence {
            config: self.config.clone(),
            loaded_at: loaded_at.to_string(),
            reload_error,
            warnings: report.lines().map(|line| self.log.mask(&line)).collect(),
            upstreams: self.proxy.upstreams_in_use().iter().map(|upstream| self.health(upstream)).collect(),
            log_file: self.log.file().map(|file| file.display().to_string()),
            hosts: self.hosts.reports(),
            config_in_force,
            fingerprints: snapshot.catalog.fingerprints.clone(),
            ..Presence::new(self.proxy.tasks.process(), serving)
        }
    }

    fn health(&self, upstream: &Upstream) -> UpstreamHealth {
        let state = upstream.overall_state();
        let list_error = state.offer.as_ref().and_then(|offer| offer.failure(ListKind::Tools));
        UpstreamHealth {
            name: upstream.name.to_string(),
            state: match state.health {
                Health::Starting => "starting",
                Health::Ready => "ready",
                Health::Idle => "idle",
                Health::Down => "down",
                Health::Unusable => "unusable",
            }
            .into(),
            protocol: state.offer.as_ref().map(|offer| offer.greeting.revision.to_string()),
            second_protocol: upstream.second_revision().map(|revision| revision.to_string()),
            instances: upstream.callers_served(),
            tools: state.offer.as_ref().map_or(0, |offer| offer.items(ListKind::Tools).len()),
            restarts: state.restarts,
            error: state.error.or(list_error).map(|error| self.log.mask(&error)),
        }
    }
}
