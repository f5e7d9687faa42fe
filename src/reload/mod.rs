//! Puts each saved change of the config in force, and keeps the last good one when it is broken.

mod diff;
mod watch;

use std::sync::Arc;

use diff::Diff;
use tokio::sync::Notify;
use watch::Watch;

use crate::config::{Config, Needs, Report, Source};
use crate::proxy::Proxy;

pub struct Reloader {
    pub source: Source,
    pub needs: Needs,
    pub proxy: Arc<Proxy>,
    /// Asks for a reload whether or not the file has changed.
    pub demand: Arc<Notify>,
}

impl Reloader {
    /// `text` is that of the config in force. `tell` hears of each config just before it is
    /// applied, and of each that is refused.
    pub async fn run(self, text: Option<String>, tell: impl Fn(Result<&Config, String>)) {
        let Some(file) = self.source.file.as_ref().and_then(|file| std::path::absolute(file).ok()) else { return };
        let (mut seen, mut is_demanded) = (Ok(text), false);
        loop {
            // The watch comes before the read, so that no save falls between them.
            let watch = Watch::start(&file).inspect_err(|cause| {
                let problem = format!("can't watch {} ({cause}); send SIGHUP after each edit", file.display());
                tracing::error!("{problem}");
                tell(Err(problem));
            });
            let text = self.source.read();
            if text != seen || is_demanded {
                let config = text.clone().and_then(|text| self.source.resolve(text.as_deref(), self.needs));
                self.proxy.metrics().inspect(|metrics| metrics.reloaded(config.is_ok()));
                match config {
                    Ok(config) => self.apply(config, &tell),
                    Err(report) => refuse(&report, &tell),
                }
                seen = text;
            }
            let saved = futures_util::future::OptionFuture::from(watch.ok().map(Watch::saved));
            is_demanded = tokio::select! {
                Some(()) = saved => false,
                () = self.demand.notified() => true,
            };
        }
    }

    fn apply(&self, mut config: Config, tell: impl Fn(Result<&Config, String>)) {
        let old = self.proxy.config();
        let diff = Diff::between(&old, &config);
        // What needs a restart stays as it is, and so do its secrets.
        (config.store, config.server.listen) = (old.store.clone(), old.server.listen.clone());
        config.secrets.extend(&old.secrets);
        config.private_variables.extend_from_slice(&old.private_variables);
        config.private_variables.sort_unstable();
        config.private_variables.dedup();

        tell(Ok(&config));
        config.report.log();
        self.proxy.apply(config);
        for key in &diff.needs_restart {
            tracing::warn!("the change to {key} needs a restart; the rest is in force");
        }
        tracing::info!("config reloaded{diff}");
    }
}

fn refuse(report: &Report, tell: impl Fn(Result<&Config, String>)) {
    tracing::error!("the edit is refused, and the last good config stays: {report}");
    tell(Err(report.to_string()));
}
