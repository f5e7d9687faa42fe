//! A config as the rest of `lro` sees it: checked, with its variables and paths filled in.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use oauth2::ClientSecret;

use super::choices::{Action, Audit, Instances, NoticeEvent, Start};
use super::diagnostic::Report;
use super::hook::Hook;
use super::hosts::HostTables;
use super::launch::{Endpoint, Launch, TransportConfig, web_url};
use super::roles::{Role, Roles};
use super::rule_set::RuleSet;
use super::rules::{RuleTable, Rules};
use super::secrets::Secrets;
use super::shown::shown_text;

/// One loaded config. The proxy holds it in an `Arc`, and a reload swaps in a new one, so it has no lock.
#[derive(Debug, Default)]
pub struct Config {
    /// Absolute.
    pub file: Option<PathBuf>,
    pub format: ConfigFormat,
    pub rules: RuleSet,
    pub roles: Roles,
    pub hosts: HostTables,
    /// The enabled ones, in the order of the file.
    pub upstreams: Vec<UpstreamConfig>,
    pub hooks: Vec<Arc<Hook>>,
    pub server: ServerConfig,
    pub store: StoreConfig,
    pub limits: Limits,
    pub secrets: Secrets,
    /// Variables that hold `lro`'s own secrets, which no child inherits.
    pub private_variables: Vec<String>,
    /// The file's text, and the warnings about it.
    pub report: Report,
    /// Of the text that it was read from.
    pub text_hash: u64,
    pub(super) shown: OnceLock<Option<String>>,
    /// If this is a file's last good config: says so, and what is wrong with the file now.
    pub stand_in_notice: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ConfigFormat {
    #[default]
    Toml,
    /// The original proxy's JSON, under which every host is treated alike.
    Original,
}

/// One `[upstreams.NAME]`, or the server that is given on the command line.
#[derive(Clone, Debug)]
pub struct UpstreamConfig {
    pub name: Arc<str>,
    /// How to start it, or why it can't be.
    pub launch: Result<Launch, String>,
    pub prefix: String,
    pub start: Start,
    pub startup_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub max_concurrent: Option<u32>,
    pub instances: Instances,
    /// How many callers may have one at a time.
    pub max_instances: u32,
}

/// A tool, as far as its rules depend on it.
#[derive(Clone, Copy)]
pub struct RuledTool<'a> {
    pub upstream: &'a str,
    /// The upstream's name for it.
    pub own_name: &'a str,
    /// The host's.
    pub name: &'a str,
    /// Its listing has `readOnlyHint`.
    pub is_marked_read_only: bool,
}

/// `[server]`: how `lro` itself serves HTTP.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    pub listen: Option<String>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub allow_anonymous: bool,
    pub drain_timeout: Duration,
    /// Where clients reach it, without `/mcp` and with no slash at its end.
    pub public_url: Option<String>,
    pub audit: Audit,
    /// There is a `[server.oidc]`, or a `[server.tokens]`, though that may be empty.
    pub needs_token: bool,
    pub tokens: Vec<Token>,
    /// Also of those whose variables are not set.
    pub token_names: Vec<String>,
    pub oidc: Option<Arc<OidcConfig>>,
}

/// `[server.oidc]`: whose tokens are taken, and what is read from them.
#[derive(Debug, PartialEq)]
pub struct OidcConfig {
    /// As it was written, since tokens repeat it letter for letter.
    pub issuer: String,
    pub audience: String,
    pub caller_claim: String,
    pub groups_claim: String,
    /// A token needs them all.
    pub scopes: Vec<String>,
    /// The app that the page signs in with. Without it, `lro` registers one.
    pub client_id: Option<String>,
    pub client_secret: Option<ClientSecret>,
}

/// One entry of `[server.tokens]`: a caller's name and bearer token.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub name: Arc<str>,
    pub secret: String,
}

/// `[store]`: where tasks are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum StoreConfig {
    /// SQLite in the user's state folder.
    #[default]
    Default,
    Sqlite(PathBuf),
    Postgres(String),
}

/// `[limits]`: bounds on messages, tasks and sessions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub max_message: usize,
    pub max_tasks: u32,
    pub max_sessions: u32,
}

impl Config {
    /// What a role sets beats all else.
    pub fn rules_for(&self, tool: RuledTool, role: Option<&Role>) -> Rules {
        let mut tables = self.rules.tables_for(Some((tool.upstream, tool.own_name)), tool.name);
        if let Some(role) = role {
            tables.extend(role.tables_for(tool.name, tool.is_marked_read_only));
        }
        Rules::from_tables(tables)
    }

    /// Its file's text, without secrets.
    pub fn shown_text(&self) -> Option<&str> {
        self.shown.get_or_init(|| self.file.as_ref().and_then(|_| shown_text(&self.report.text))).as_deref()
    }

    /// Those of a tool that no table names.
    pub fn default_rules(&self, role: Option<&Role>) -> Rules {
        Rules::from_tables(
            self.rules.defaults().into_iter().chain(role.and_then(|role| role.rules.defaults())).collect(),
        )
    }

    /// A disabled upstream's tables are kept only for the calls that still wait for it.
    pub fn applies_to_new_calls(&self, table: &RuleTable) -> bool {
        table.upstream().is_none_or(|name| self.has_upstream(name))
    }

    pub(super) fn has_upstream(&self, name: &str) -> bool {
        self.upstreams.iter().any(|upstream| *upstream.name == *name)
    }

    /// Whether no tool could be called, whatever the upstreams list.
    pub fn denies_every_tool(&self, role: Option<&Role>) -> bool {
        let action_of_defaults = |rules: &RuleSet| rules.defaults()?.settings.action;
        let allows_some = |rules: &RuleSet| {
            let mut tables = rules.tables().iter().filter(|table| self.applies_to_new_calls(table));
            tables.any(|table| table.settings.action.is_some_and(|action| action != Action::Deny))
        };
        let own = role.map(|role| &role.rules);
        if own.is_some_and(allows_some) {
            return false;
        }
        own.and_then(action_of_defaults).is_some()
            || (action_of_defaults(&self.rules).is_some() && !allows_some(&self.rules))
    }

    pub fn has_instances_per_caller(&self) -> bool {
        self.upstreams.iter().any(|upstream| upstream.instances == Instances::PerCaller)
    }

    pub fn tells_of(&self, event: NoticeEvent) -> bool {
        self.hooks.iter().any(|hook| hook.events.contains(&event))
    }
}

impl UpstreamConfig {
    /// With the default for every other key.
    pub(super) fn new(name: Arc<str>, launch: Result<Launch, String>) -> Self {
        Self {
            name,
            launch,
            prefix: String::new(),
            start: Start::Eager,
            startup_timeout: Duration::from_secs(60),
            idle_timeout: None,
            max_concurrent: None,
            instances: Instances::Shared,
            max_instances: 50,
        }
    }

    /// If it is an HTTP upstream that can start.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        match &self.launch.as_ref().ok()?.transport {
            TransportConfig::Http(endpoint) => Some(endpoint),
            TransportConfig::Stdio(_) => None,
        }
    }
}

impl StoreConfig {
    /// A store as `--store` names it: a URL or a path.
    pub fn named(location: &str) -> Self {
        match location.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Self::Postgres(location.into()),
            _ => Self::Sqlite(location.into()),
        }
    }
}

impl ServerConfig {
    /// Whether listening here would let anyone on the network in, without `allow_anonymous`.
    pub fn exposes(&self, address: IpAddr) -> bool {
        !(address.is_loopback() || self.needs_token || self.allow_anonymous)
    }

    /// The address of `/mcp` as clients have it, if the config tells.
    pub fn mcp_url(&self) -> Option<String> {
        let audience = || Some(self.oidc.as_ref()?.audience.clone()).filter(|text| web_url(text).is_some());
        self.public_url.as_ref().map(|url| format!("{url}/mcp")).or_else(audience)
    }
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            allow_anonymous: false,
            drain_timeout: Duration::from_secs(25),
            public_url: None,
            audit: Audit::Decisions,
            needs_token: false,
            tokens: Vec::new(),
            token_names: Vec::new(),
            oidc: None,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_message: 64 * 1024 * 1024, max_tasks: 10_000, max_sessions: 10_000 }
    }
}

/// What a server's routes start with, from any way of writing its address.
pub fn base_of(url: &str) -> &str {
    let url = url.trim_end_matches('/');
    url.strip_suffix("/mcp").filter(|base| !base.ends_with('/')).unwrap_or(url)
}
