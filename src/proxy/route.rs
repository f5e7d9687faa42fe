//! Where a tool's calls go, and under which rules.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use tokio::sync::OnceCell;

use super::tool_metrics::ToolSeries;
use crate::config::{Action, ArgumentSchema, Audit, Config, Mode, Role, RuledTool, Rules};
use crate::protocol::headers::Mirror;
use crate::task::{Caller, Digest, RateKey, Target};
use crate::upstream::WantedNews;

/// The longest that a call stays a row. A row has no timers, so no deadline of its may be nearer.
pub const ROW_LIFETIME: Duration = Duration::from_millis(50);

/// Made for each tool when the catalog is built, and kept by each call for as long as it runs.
#[derive(Clone)]
pub struct Route {
    /// The upstream's place in the config.
    pub upstream: usize,
    pub target: Arc<Target>,
    pub rules: Rules,
    /// The config that the rules are from. `None` for a request that rules don't apply to.
    config: Option<Weak<Config>>,
    pub rule_inputs: RuleInputs,
    /// Each of its calls gets an audit line.
    pub(super) is_audited: bool,
    pub upstream_max_concurrent: Option<u32>,
    /// The tool's JSON. `None` if the upstream doesn't list it.
    pub definition: Option<Arc<str>>,
    pub has_output_schema: bool,
    pub upstream_has_tasks: bool,
    pub mirrors: Vec<Mirror>,
    /// The tool's own `inputSchema`, compiled when `check_args` first needs it.
    pub(super) input_schema: OnceCell<Result<Arc<ArgumentSchema>, String>>,
    /// Found at its first call, and then at hand.
    pub(super) series: OnceLock<Arc<ToolSeries>>,
}

/// What a route's rules depend on, besides the config and the tool's names.
#[derive(Clone, Default)]
pub struct RuleInputs {
    /// That of the callers that it is for.
    pub role: Option<Arc<Role>>,
    pub is_marked_read_only: bool,
}

impl Route {
    pub(super) fn new(upstream: usize, target: Arc<Target>, config: &Arc<Config>, rule_inputs: RuleInputs) -> Self {
        let tool = RuledTool {
            upstream: &target.upstream,
            own_name: &target.own_name,
            name: &target.tool,
            is_marked_read_only: rule_inputs.is_marked_read_only,
        };
        Self {
            upstream,
            rules: config.rules_for(tool, rule_inputs.role.as_deref()),
            rule_inputs,
            target,
            config: Some(Arc::downgrade(config)),
            is_audited: config.server.audit == Audit::Calls,
            upstream_max_concurrent: None,
            definition: None,
            has_output_schema: false,
            upstream_has_tasks: false,
            mirrors: Vec::new(),
            input_schema: OnceCell::new(),
            series: OnceLock::new(),
        }
    }

    /// For a request other than a tool call.
    pub(super) fn without_rules(self) -> Self {
        Self { rules: Rules::unruled(), config: None, is_audited: false, upstream_max_concurrent: None, ..self }
    }

    pub(super) fn is_for_a_tool(&self) -> bool {
        self.config.is_some()
    }

    pub(super) fn is_unlisted_tool(&self) -> bool {
        self.is_for_a_tool() && self.definition.is_none()
    }

    pub(super) fn role_name(&self) -> Option<&str> {
        self.rule_inputs.role.as_ref().map(|role| &*role.name)
    }

    /// Whether its rules may change with its tool's listing.
    pub(super) fn depends_on_listing(&self) -> bool {
        self.is_for_a_tool() && self.rule_inputs.role.as_ref().is_some_and(|role| role.is_read_only())
    }

    /// The same tool with other rules.
    pub(super) fn under(&self, config: &Arc<Config>, rule_inputs: RuleInputs) -> Self {
        Self {
            definition: self.definition.clone(),
            ..Self::new(self.upstream, self.target.clone(), config, rule_inputs)
        }
    }

    /// Whether its rules are still those in force.
    pub(super) fn is_from(&self, current: &Arc<Config>) -> bool {
        self.config.as_ref().is_none_or(|own| std::ptr::eq(own.as_ptr(), Arc::as_ptr(current)))
    }

    /// Whether its calls can be rows: they wait for no one, no one else needs to find them, and their
    /// results go back unread.
    pub(super) fn is_plain(&self) -> bool {
        let rules = &self.rules;
        let has_time = rules.timeout.is_none_or(|timeout| timeout >= ROW_LIFETIME);
        rules.action == Action::Allow && !rules.dedupe && !self.has_queue() && has_time && rules.max_result.is_none()
    }

    pub(super) fn has_queue(&self) -> bool {
        self.rules.max_concurrent.is_some() || self.upstream_max_concurrent.is_some()
    }

    /// A call that may be promoted needs progress and log messages, whether or not its client does.
    pub fn wanted_news(&self, client_wants_progress: bool) -> WantedNews {
        match self.rules.mode {
            Mode::Auto | Mode::Task => WantedNews::ForTask,
            Mode::Passthrough if client_wants_progress => WantedNews::Progress,
            Mode::Passthrough => WantedNews::Nothing,
        }
    }

    /// What this caller's calls of the tool are counted under.
    pub(super) fn rate_key(&self, caller: &Caller) -> RateKey {
        RateKey {
            caller: caller.clone(),
            digest: Digest::of(&[&*caller.key(), &self.target.upstream, &self.target.own_name]),
        }
    }
}
