//! `lro validate`

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::exit::Exit;
use super::options;
use super::output::{self, GREEN, PLAIN, RED};
use crate::app::{self, Log, Result};
use crate::config::{Config, Diagnostic, GivenServer, Needs, Report, Severity, Source};
use crate::protocol::Revision;
use crate::proxy::Catalog;

/// Check config files by the code that `serve` uses. Needs no secrets, and starts nothing
#[derive(Args)]
#[command(after_help = "Examples:
  lro validate
  lro validate --strict --connect lro.toml")]
pub struct ValidateCommand {
    /// [default: $LRO_CONFIG, else ./lro.toml]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The same as FILE, as the other commands have it
    #[arg(short, long, value_name = "FILE", hide = true)]
    config: Vec<PathBuf>,
    /// Also start the upstreams, check the rules against their tools, and ask the OIDC provider for its keys
    #[arg(long)]
    connect: bool,
    /// Fail on any warning, but not on a hint such as that of an unset variable
    #[arg(long)]
    strict: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// A stdio server's command, as `serve` would be given it
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl ValidateCommand {
    pub fn run(self, log: &Log) -> Result<Exit> {
        let mut files = [&self.files[..], &self.config].concat();
        if files.is_empty() {
            files.push(options::default_file());
        }
        let mut findings = Vec::new();
        let mut all_valid = true;
        for file in files {
            let report = match Source::new(Some(file), GivenServer::command(self.command.clone())).load(Needs::Nothing)
            {
                Ok(config) if self.connect => connect(config, log)?,
                Ok(Config { report, .. }) | Err(report) => report,
            };
            let is_valid = !(report.has(Severity::Error) || self.strict && report.has(Severity::Warning));
            all_valid &= is_valid;
            if self.json {
                findings.push(json!({ "file": report.path, "valid": is_valid, "diagnostics": report.to_json() }));
            } else {
                output::report(&report);
                let path = output::paint(PLAIN, &report.path);
                if is_valid {
                    output::line(&format!("{GREEN}✔{GREEN:#} {path} is valid"))?;
                } else {
                    output::line(&format!("{RED}✖{RED:#} {path} is not valid"))?;
                }
            }
        }
        if self.json {
            output::json(&format!("{:#}", json!({ "valid": all_valid, "files": findings })))?;
        }
        Ok(Exit::success_if(all_valid))
    }
}

/// The config's report, with what its upstreams add to it.
fn connect(config: Config, log: &Log) -> Result<Report> {
    log.hide(&config.secrets);
    let config = Arc::new(config);
    let (offers, provider) = app::block_on(async {
        let (offers, provider) = tokio::join!(app::probe(&config, Revision::NEWEST_OLD), app::probe_provider(&config));
        Ok((offers?, provider))
    })?;
    log.flush();
    let mut diagnostics = config.report.diagnostics.clone();
    for problem in offers.iter().filter_map(|offer| offer.as_ref().err()).chain(provider.as_ref().err()) {
        diagnostics.push(Diagnostic::error(log.mask(problem)));
    }
    if let Err(error) = app::require_upstream(&config) {
        // Every rule would seem to match no tool.
        diagnostics.push(Diagnostic::error(error.to_string()));
        return Ok(config.report.with(diagnostics));
    }
    let catalog = Catalog::checked(&config, offers.into_iter().map(std::result::Result::ok).collect(), None);
    diagnostics.extend(catalog.strict_problems());
    Ok(config.report.with(diagnostics))
}
