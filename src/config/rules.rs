//! The rules for a tool, and how the tables that match it add up to them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ArgumentSchema;

macro_rules! choices {
    ($($name:ident { $($variant:ident),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name { $($variant),* }
    )*};
}

choices! {
    Mode { Auto, Task, Passthrough }
    Fallback { Poll, Wait, Reject }
    OnDisconnect { Finish, Cancel }
    OnInterrupt { Fail, Retry }
    Action { Allow, Deny, Approve }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub max: u32,
    pub window: Duration,
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub mode: Mode,
    pub promote_after: Duration,
    pub timeout: Option<Duration>,
    pub ttl: Duration,
    pub poll_interval: Duration,
    pub poll_wait: Duration,
    pub fallback: Fallback,
    pub on_disconnect: OnDisconnect,
    pub on_interrupt: OnInterrupt,
    pub dedupe: bool,
    pub max_concurrent: Option<u32>,
    pub action: Action,
    pub reason: Option<Arc<str>>,
    pub rate_limit: Option<RateLimit>,
    pub check_args: bool,
    pub args_schema: Option<Arc<ArgumentSchema>>,
    /// The tables that matched, weakest first.
    tables: Vec<Arc<RuleTable>>,
}

/// One key of a table, with its value.
#[derive(Clone, Debug)]
pub enum Setting {
    Mode(Mode),
    PromoteAfter(Duration),
    Timeout(Option<Duration>),
    Ttl(Duration),
    PollInterval(Duration),
    PollWait(Duration),
    Fallback(Fallback),
    OnDisconnect(OnDisconnect),
    OnInterrupt(OnInterrupt),
    Dedupe(bool),
    MaxConcurrent(u32),
    Action(Action),
    Reason(Arc<str>),
    RateLimit(RateLimit),
    CheckArgs(bool),
    ArgsSchema(Arc<ArgumentSchema>),
}

/// `[defaults]`, `[tools.X]` or `[upstreams.U.tools.X]`.
#[derive(Debug, Default)]
pub struct RuleTable {
    pub upstream: Option<Arc<str>>,
    pub selector: Selector,
    /// By key.
    pub settings: Vec<(Box<str>, Setting)>,
    /// Of the name in its header.
    pub span: Range<usize>,
}

/// Weakest first.
#[derive(Debug, Default)]
pub enum Selector {
    #[default]
    Everything,
    Glob(Glob),
    Name(String),
}

/// Every table of a config, indexed so that resolving a tool doesn't walk them all.
#[derive(Debug, Default)]
pub struct RuleSet {
    tables: Vec<Arc<RuleTable>>,
    defaults: Option<usize>,
    names: HashMap<String, Vec<usize>>,
    globs: GlobSet,
    /// The table of each glob.
    globbed: Vec<usize>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            promote_after: Duration::from_secs(20),
            timeout: Some(Duration::from_secs(3600)),
            ttl: Duration::from_secs(24 * 3600),
            poll_interval: Duration::from_secs(2),
            poll_wait: Duration::from_secs(20),
            fallback: Fallback::Poll,
            on_disconnect: OnDisconnect::Finish,
            on_interrupt: OnInterrupt::Fail,
            dedupe: false,
            max_concurrent: None,
            action: Action::Allow,
            reason: None,
            rate_limit: None,
            check_args: false,
            args_schema: None,
            tables: Vec::new(),
        }
    }
}

impl Rules {
    /// For requests other than tool calls: they take as long as the client waits.
    pub fn unruled() -> Self {
        Self { mode: Mode::Passthrough, timeout: None, ..Self::default() }
    }

    /// The rules that these tables give, weakest first.
    pub(super) fn from_tables(tables: Vec<Arc<RuleTable>>) -> Self {
        let mut rules = Self::default();
        for (_, setting) in tables.iter().flat_map(|table| &table.settings) {
            match setting.clone() {
                Setting::Mode(value) => rules.mode = value,
                Setting::PromoteAfter(value) => rules.promote_after = value,
                Setting::Timeout(value) => rules.timeout = value,
                Setting::Ttl(value) => rules.ttl = value,
                Setting::PollInterval(value) => rules.poll_interval = value,
                Setting::PollWait(value) => rules.poll_wait = value,
                Setting::Fallback(value) => rules.fallback = value,
                Setting::OnDisconnect(value) => rules.on_disconnect = value,
                Setting::OnInterrupt(value) => rules.on_interrupt = value,
                Setting::Dedupe(value) => rules.dedupe = value,
                Setting::MaxConcurrent(value) => rules.max_concurrent = Some(value),
                Setting::Action(value) => rules.action = value,
                Setting::Reason(value) => rules.reason = Some(value),
                Setting::RateLimit(value) => rules.rate_limit = Some(value),
                Setting::CheckArgs(value) => rules.check_args = value,
                Setting::ArgsSchema(value) => rules.args_schema = Some(value),
            }
        }
        if rules.action == Action::Approve {
            rules.mode = Mode::Task;
        }
        Self { tables, ..rules }
    }

    pub fn tables(&self) -> &[Arc<RuleTable>] {
        &self.tables
    }

    /// The header of the table that set a key. `None` where the built-in default holds.
    pub fn origin(&self, key: &str) -> Option<String> {
        let key = if key == "mode" && self.action == Action::Approve { "action" } else { key };
        self.tables.iter().rev().find(|table| table.sets(key)).map(|table| table.header())
    }

    /// Every key with its value, as a config would write it.
    pub fn to_json(&self) -> Value {
        let text = |duration: Duration| match duration.as_secs() {
            86_400 => "24h".into(),
            _ => humantime::format_duration(duration).to_string(),
        };
        json!({
            "mode": self.mode,
            "promote_after": text(self.promote_after),
            "timeout": self.timeout.map_or("none".into(), text),
            "ttl": text(self.ttl),
            "poll_interval": text(self.poll_interval),
            "poll_wait": text(self.poll_wait),
            "fallback": self.fallback,
            "on_disconnect": self.on_disconnect,
            "on_interrupt": self.on_interrupt,
            "dedupe": self.dedupe,
            "max_concurrent": self.max_concurrent,
            "action": self.action,
            "reason": self.reason,
            "rate_limit": self.rate_limit.map(|r| json!({ "max": r.max, "window": text(r.window) })),
            "check_args": self.check_args,
            "args_schema": self.args_schema.as_ref().map(|schema| schema.source()),
        })
    }
}

impl RuleTable {
    pub fn sets(&self, key: &str) -> bool {
        self.settings.iter().any(|(name, _)| **name == *key)
    }

    /// Whether it forbids calls or holds them, so that a slip in its name is dangerous.
    pub fn guards(&self) -> bool {
        let guard = |setting: &Setting| matches!(setting, Setting::Action(Action::Deny | Action::Approve));
        self.settings.iter().any(|(_, setting)| guard(setting))
    }

    /// The name or glob. `None` for `[defaults]`.
    pub fn pattern(&self) -> Option<&str> {
        match &self.selector {
            Selector::Everything => None,
            Selector::Glob(glob) => Some(glob.glob()),
            Selector::Name(name) => Some(name),
        }
    }

    pub fn header(&self) -> String {
        let quoted = |key: &str| match key.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)) {
            true => key.to_string(),
            false => format!("{key:?}"),
        };
        match (&self.upstream, self.pattern()) {
            (_, None) => "[defaults]".into(),
            (None, Some(pattern)) => format!("[tools.{}]", quoted(pattern)),
            (Some(name), Some(pattern)) => {
                format!("[upstreams.{}.tools.{}]", quoted(name), quoted(pattern))
            }
        }
    }
}

impl RuleSet {
    pub(super) fn new(mut tables: Vec<Arc<RuleTable>>) -> Result<Self, globset::Error> {
        tables.sort_by_key(|table| {
            let strength = match table.selector {
                Selector::Everything => 0,
                Selector::Glob(_) => 1,
                Selector::Name(_) => 2,
            };
            (strength, table.upstream.is_some(), table.span.start)
        });
        let (mut set, mut globs) = (Self::default(), GlobSet::builder());
        for (index, table) in tables.iter().enumerate() {
            match &table.selector {
                Selector::Everything => set.defaults = Some(index),
                Selector::Name(name) => set.names.entry(name.clone()).or_default().push(index),
                Selector::Glob(glob) => {
                    globs.add(glob.clone());
                    set.globbed.push(index);
                }
            }
        }
        Ok(Self { tables, globs: globs.build()?, ..set })
    }

    pub fn tables(&self) -> &[Arc<RuleTable>] {
        &self.tables
    }

    /// The rules of the tool that `upstream` calls `own_name` and the host calls `name`.
    pub fn resolve(&self, upstream: &str, own_name: &str, name: &str) -> Rules {
        let matching = |name: &str, scope: Option<&str>| {
            let named = self.names.get(name).into_iter().flatten().copied();
            let globbed = self.globs.matches(name).into_iter().map(|glob| self.globbed[glob]);
            let in_scope = |index: &usize| self.tables[*index].upstream.as_deref() == scope;
            named.chain(globbed).filter(in_scope).collect::<Vec<_>>()
        };
        let mut indexes = [matching(name, None), matching(own_name, Some(upstream))].concat();
        indexes.extend(self.defaults);
        indexes.sort_unstable();
        Rules::from_tables(indexes.into_iter().map(|index| self.tables[index].clone()).collect())
    }
}
