//! Where a config comes from: a file, a command line, or both.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::diagnostic::{Report, Severity};
use super::file::{is_json, read_text};
use super::given::{COMMAND_LINE_UPSTREAM, GivenServer};
use super::hosts::HostSettings;
use super::last_good::LastGood;
use super::model::{Config, StoreConfig};
use super::reader::{ConfigReader, Needs, Surroundings, Variables};
use super::{keys, original, shown, tables};

/// The file and server that a verb was given. The reloader keeps a copy, to load the config again.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// As it was named, for messages.
    file: Option<PathBuf>,
    /// Absolute, so that it is found again if the working folder is replaced.
    path: Option<PathBuf>,
    pub given: Option<GivenServer>,
    /// What `command = "lro"` starts.
    pub own_binary: PathBuf,
    /// What the command line says of the host's limits.
    pub host: HostSettings,
    pub last_good: Option<LastGood>,
}

/// The file's text, if there is a file, or why it can't be read.
pub type Reading = Result<Option<String>, Report>;

/// What a process starts with.
pub struct FirstLoad {
    pub config: Config,
    /// What the file had then, which a reload compares with.
    pub reading: Reading,
}

impl Source {
    pub fn new(file: Option<PathBuf>, given: Option<GivenServer>) -> Self {
        let path = file.clone().map(|file| std::path::absolute(&file).unwrap_or(file));
        let own_binary = std::env::current_exe().unwrap_or_else(|_| "lro".into());
        Self { file, path, given, own_binary, host: HostSettings::default(), last_good: None }
    }

    pub fn load(&self, needs: Needs) -> Result<Config, Report> {
        self.resolve(self.read()?.as_deref(), needs)
    }

    /// Like [`Self::load`], but a broken file gives way to its last good config.
    pub fn load_first(&self, needs: Needs) -> Result<FirstLoad, Report> {
        let reading = self.read();
        let refusal = match reading.clone().and_then(|text| self.resolve(text.as_deref(), needs)) {
            Ok(config) => return Ok(FirstLoad { config, reading }),
            Err(refusal) => refusal,
        };
        let copy = self.last_good.as_ref().and_then(LastGood::read);
        let Some(mut config) = copy.and_then(|text| self.resolve(Some(&text), needs).ok()) else { return Err(refusal) };
        config.stand_in_notice = Some(format!(
            "lro runs on its last good config, without the later edits, as the file is broken: {refusal}"
        ));
        Ok(FirstLoad { config, reading })
    }

    /// Says that this text has given a good config. A failure is logged, so call it only after any fork.
    pub fn keep_as_good(&self, reading: &Reading) {
        if let (Some(last_good), Ok(Some(text))) = (&self.last_good, reading)
            && let Err(cause) = last_good.save(text)
        {
            tracing::warn!("can't keep a copy of the config in {}: {cause}", last_good.0.display());
        }
    }

    pub fn read(&self) -> Reading {
        self.path().map(read_text).transpose().map_err(|report| Report { path: self.name(), ..report })
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn name(&self) -> Arc<str> {
        self.file.as_deref().map(|file| file.display().to_string()).unwrap_or_default().into()
    }

    pub fn resolve(&self, text: Option<&str>, needs: Needs) -> Result<Config, Report> {
        self.parse(text, needs, &environment)
    }

    /// The store alone, even of a file that is broken elsewhere: that is when `lro status` is needed.
    pub fn load_store(&self) -> Result<StoreConfig, Report> {
        let text = self.read()?;
        let Config { store, mut report, .. } = self.interpret(text.as_deref(), Needs::Store, &environment);
        report.diagnostics.retain(|diagnostic| diagnostic.severity == Severity::Error);
        let opens_store = |line: &str| line.trim_start_matches(['[', ' ', '\t', '"']).starts_with("store");
        // The file names a store that could not be read, so the default one would be the wrong one.
        let is_lost = store == StoreConfig::Default && text.unwrap_or_default().lines().any(opens_store);
        if is_lost && report.has(Severity::Error) { Err(report) } else { Ok(store) }
    }

    pub(super) fn parse(&self, text: Option<&str>, needs: Needs, variables: Variables) -> Result<Config, Report> {
        let config = self.interpret(text, needs, variables);
        if config.report.has(Severity::Error) { Err(config.report) } else { Ok(config) }
    }

    /// As much of the config as can be read, with the errors in its report.
    fn interpret(&self, text: Option<&str>, needs: Needs, variables: Variables) -> Config {
        let surroundings = Surroundings {
            needs,
            variables,
            file: self.absolute_file(),
            own_binary: &self.own_binary,
            given: self.given.as_ref(),
        };
        let mut reader = ConfigReader::new(surroundings, keys::HOMES);
        let mut config = match text {
            None => Config::default(),
            Some(text) if is_json(text) => original::read(text, &mut reader),
            Some(text) => tables::read(text, &mut reader),
        };
        self.add_given(&mut config, &mut reader);
        config.hosts.add_flags(self.host);

        let ConfigReader { surroundings, mut diagnostics, mut secrets, private_variables, .. } = reader;
        diagnostics.sort_by_key(|diagnostic| diagnostic.span.as_ref().map(|span| span.start));
        for diagnostic in diagnostics.iter_mut() {
            diagnostic.message = secrets.mask(&diagnostic.message);
        }
        let text = text.unwrap_or_default();
        let text_hash = shown::hash_of(text);
        let text = secrets.with_suspects(text).blank_out(text).into();
        let report = Report { path: self.name(), text, diagnostics };
        secrets.add_those_of_environment();
        Config { file: surroundings.file, secrets, private_variables, report, text_hash, ..config }
    }

    fn add_given(&self, config: &mut Config, reader: &mut ConfigReader) {
        let in_file = config.has_upstream(COMMAND_LINE_UPSTREAM);
        if !in_file && let Some(given) = &self.given {
            config.upstreams.push(tables::read_given(given, reader));
        }
    }

    /// The file's path, the same from any working folder. A link to the file is not followed,
    /// since deployments swap it.
    pub fn absolute_file(&self) -> Option<PathBuf> {
        let file = self.path.clone()?;
        let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
        Some(folder.zip(file.file_name()).map_or(file.clone(), |(folder, name)| folder.join(name)))
    }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
