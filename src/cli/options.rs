//! The options that several verbs share. The structs have no doc comments, which clap would show as help.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};

use super::output;
use crate::admin::TypedArguments;
use crate::app;
use crate::config::{
    FOREVER, GivenRemote, GivenServer, GivenUrl, Report, Source, StoreConfig, is_variable_name, web_url,
};
use crate::task::{default_stores, is_missing};

pub const DEFAULT_FILE: &str = "lro.toml";

#[derive(Args)]
#[command(group(ArgGroup::new("remote").args(["url", "url_from"]).conflicts_with("command")))]
pub struct UpstreamOptions {
    /// The config [default: $LRO_CONFIG, else ./lro.toml; none if there is a CMD or a URL]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A remote server's address, in place of CMD
    #[arg(long, value_parser = parse_url)]
    url: Option<String>,
    #[command(flatten)]
    server: GivenServerOptions,
}

// A verb that has these must have the group `remote`.
#[derive(Args)]
pub struct GivenServerOptions {
    /// A remote server whose address is in this variable
    #[arg(long, value_name = "VAR", value_parser = parse_variable)]
    url_from: Option<String>,
    /// Send the remote server this header, with the value of this variable if it is set
    #[arg(long, value_name = "NAME=VAR", value_parser = parse_header, requires = "remote")]
    header_from: Vec<(String, String)>,
    /// Send it the token in this variable, in place of a sign-in
    #[arg(long, value_name = "VAR", value_parser = parse_variable, requires = "remote")]
    bearer_from: Option<String>,
    /// A stdio server's command, which is one more upstream, named `default`
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl UpstreamOptions {
    pub fn source(self) -> Source {
        let given = self.server.given(self.url);
        Source::new(self.config.or_else(|| given.is_none().then(default_file)), given)
    }
}

impl GivenServerOptions {
    pub fn given(self, url: Option<String>) -> Option<GivenServer> {
        let url = url.map(GivenUrl::Plain).or(self.url_from.map(GivenUrl::InVariable));
        let remote =
            url.map(|url| GivenRemote { url, header_variables: self.header_from, bearer_variable: self.bearer_from });
        remote.map(GivenServer::Remote).or(GivenServer::command(self.command))
    }
}

/// `None` once it has said what is wrong with them.
pub fn read_arguments(words: &[String]) -> Option<TypedArguments> {
    TypedArguments::parse(words).inspect_err(|problem| output::error(problem)).ok()
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let limit = humantime::parse_duration(text).ok();
    limit.filter(|limit| (Duration::from_millis(1)..=FOREVER).contains(limit)).ok_or("write it like 500ms, 90s or 10m")
}

pub fn is_url(text: &str) -> bool {
    web_url(text).is_some()
}

pub fn parse_url(text: &str) -> Result<String, &'static str> {
    is_url(text).then(|| text.into()).ok_or("write it like https://example.com/mcp")
}

fn parse_variable(name: &str) -> Result<String, &'static str> {
    is_variable_name(name).then(|| name.into()).ok_or("give the name of a variable, without a $, and not its value")
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, variable) = text.split_once('=').ok_or("write it like X-Api-Key=MY_KEY, where MY_KEY is a variable")?;
    Ok((name.into(), parse_variable(variable)?))
}

#[derive(Args)]
pub struct StoreOptions {
    /// The config whose store to use [default: $LRO_CONFIG, else ./lro.toml if it is there]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A SQLite file or a postgres:// URL, in place of the config's store
    #[arg(long, global = true, value_name = "PATH|URL")]
    store: Option<String>,
}

impl StoreOptions {
    /// The store that is named, or else each default one. There is always a first.
    pub fn find(&self) -> app::Result<Vec<StoreConfig>> {
        Ok(match self.named()? {
            named if self.store.is_some() && is_missing(&named) => {
                let path = self.store.as_deref().unwrap_or_default();
                let advice = "check the path, or leave --store out for the config's store";
                return Err(app::Error::Other(format!("there is no task store at {path:?}: {advice}")));
            }
            StoreConfig::Default => default_stores(),
            named => vec![named],
        })
    }

    /// For another `lro` that is to use the same stores.
    pub fn flags(&self) -> Vec<OsString> {
        let mut flags = Vec::new();
        if let Some(file) = &self.config {
            flags.extend(["--config".into(), file.into()]);
        }
        if let Some(store) = &self.store {
            flags.extend(["--store".into(), store.into()]);
        }
        flags
    }

    fn named(&self) -> Result<StoreConfig, Report> {
        match &self.store {
            Some(location) => Ok(StoreConfig::named(location)),
            None => Source::new(self.config.clone().or_else(present_file), None).load_store(),
        }
    }
}

pub fn default_file() -> PathBuf {
    named_file().unwrap_or(DEFAULT_FILE.into())
}

/// The default file, unless it is only a guess and is not there.
pub fn present_file() -> Option<PathBuf> {
    named_file().or_else(|| Some(PathBuf::from(DEFAULT_FILE)).filter(|file| file.exists()))
}

fn named_file() -> Option<PathBuf> {
    std::env::var_os("LRO_CONFIG").filter(|file| !file.is_empty()).map(PathBuf::from)
}
