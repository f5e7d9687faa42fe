//! `lro tools`

mod caller;
mod record;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caller::{describe, role_of};
use clap::Args;
use diffy::DiffOptions;
use serde_json::{Value, json};

use super::exit::Exit;
use super::options;
use super::output::{self, DIM, GREEN, PLAIN, RED};
use crate::app::{self, Error, Log, Result};
use crate::config::{Action, Config, Needs, Rules};
use crate::downstream::tools_as_listed;
use crate::protocol::Revision;
use crate::protocol::json::{self, Object};
use crate::proxy::Catalog;
use crate::task::HELPER_TOOLS;

/// Show the tools as a host sees them, with each one's rules and where they were set
#[derive(Args)]
#[command(after_help = "Examples:
  lro tools
  lro tools --as ci
  lro tools --as oidc:ada --group ops
  lro tools --record upstreams.json --json > tools.json
  lro tools --from upstreams.json --check tools.json")]
pub struct ToolsCommand {
    /// Print {"tools": […], "rules": {…}}
    #[arg(long)]
    json: bool,
    /// The revision that the host speaks
    #[arg(long, value_name = "REV", default_value_t = Revision::NEWEST_OLD)]
    protocol: Revision,
    /// As this caller sees them: a token's name, or oidc:NAME
    #[arg(long = "as", value_name = "CALLER")]
    caller: Option<String>,
    /// A group in that OIDC caller's token
    #[arg(long = "group", value_name = "NAME", requires = "caller")]
    groups: Vec<String>,
    /// Save the upstreams' own lists in this file
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    record: Option<PathBuf>,
    /// Take the upstreams' lists from this record, and start nothing
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Compare with saved --json output; print the difference and fail if there is one
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
    #[command(flatten)]
    upstreams: options::UpstreamOptions,
}

impl ToolsCommand {
    pub fn run(self, log: &Log) -> Result<Exit> {
        let config = Arc::new(self.upstreams.source().load(Needs::Nothing)?);
        log.hide(&config.secrets);
        app::require_upstream(&config)?;
        let role = self.caller.as_deref().map(|name| role_of(name, self.groups, &config)).transpose()?.flatten();
        let offers = match &self.from {
            Some(file) => record::read(&read_json(file)?, &config),
            None => app::block_on(app::probe(&config, self.protocol))?,
        };
        let offers: Vec<_> = offers.into_iter().collect::<std::result::Result<_, _>>().map_err(Error::Other)?;
        if let Some(file) = &self.record {
            let written = std::fs::write(file, record::write(&config, &offers));
            written.map_err(|cause| Error::Other(format!("can't write {}: {cause}", file.display())))?;
        }
        let catalog = Catalog::checked(&config, offers.into_iter().map(Some).collect(), role);
        log.flush();
        let problems =
            config.report.with(if self.check.is_some() { catalog.strict_problems() } else { catalog.problems.clone() });
        output::report(&problems);
        match &self.check {
            Some(file) => {
                let is_same = check(file, &snapshot(&catalog, self.protocol))? == Exit::Success;
                if catalog.has_idle_guard() {
                    output::error("a rule that should guard a tool matches none; see above");
                }
                return Ok(Exit::success_if(is_same && !catalog.has_idle_guard()));
            }
            None if self.json => output::json(&snapshot(&catalog, self.protocol))?,
            None => {
                if let Some(caller) = &self.caller {
                    output::line(&describe(caller, catalog.role.as_deref()))?;
                }
                output::line(&table(&config, &catalog))?
            }
        };
        Ok(Exit::Success)
    }
}

fn read_json(file: &Path) -> Result<String> {
    let refuse = |cause: &dyn std::fmt::Display| Error::Other(format!("can't read {}: {cause}", file.display()));
    let bytes = std::fs::read(file).map_err(|cause| refuse(&cause))?;
    let text = String::from_utf8(bytes).map_err(|_| refuse(&"save it as UTF-8; PowerShell's `>` may write UTF-16"))?;
    let text = text.trim_start_matches('\u{feff}');
    json::Object::parse(text).map_err(|cause| refuse(&format!("it is not JSON as `lro tools` writes it: {cause}")))?;
    Ok(json::one_line(text).into())
}

/// The rules that a table sets, each with its value and that table's header.
fn set_rules(rules: &Rules) -> Vec<(String, Value, String)> {
    let Value::Object(values) = rules.to_json() else { return Vec::new() };
    values.into_iter().filter_map(|(key, value)| rules.origin(&key).map(|table| (key, value, table))).collect()
}

/// What `--json` prints and `--check` compares.
fn snapshot(catalog: &Catalog, revision: Revision) -> String {
    let rules = catalog.tools.iter().map(|(name, route)| {
        let mut rules = route.rules.to_json();
        rules["upstream"] = json!(route.target.upstream);
        rules["set_in"] = set_rules(&route.rules).into_iter().map(|(key, _, table)| (key, table)).collect();
        (name.to_string(), rules)
    });
    let tools = json::join(tools_as_listed(catalog, revision));
    let role = catalog.role.as_ref();
    let role =
        role.map(|role| json!({ "name": role.name, "approver": role.is_approver, "read_only": role.is_read_only() }));
    json::pretty(&json::build().maybe("role", role).raw("tools", &*tools).put("rules", Value::from_iter(rules)).end())
}

/// What `[defaults]` sets comes once, at the top.
fn table(config: &Config, catalog: &Catalog) -> String {
    let mut rows = Vec::new();
    let defaults = config.default_rules(catalog.role.as_deref());
    for (index, (key, value, table)) in set_rules(&defaults).into_iter().enumerate() {
        let name = if index == 0 { "(every tool)" } else { "" };
        rows.push([
            (DIM, name.into()),
            Default::default(),
            Default::default(),
            (PLAIN, format!("{key} = {value}")),
            (DIM, table),
        ]);
    }
    for (name, route) in &catalog.tools {
        let (style, mode) = match route.rules.action {
            Action::Deny => (RED, "denied".into()),
            _ => (PLAIN, json::encode(route.rules.mode).replace('"', "")),
        };
        let head = [(PLAIN, name.to_string()), (PLAIN, route.target.upstream.to_string()), (style, mode)];
        let own =
            set_rules(&route.rules).into_iter().filter(|(key, _, table)| defaults.origin(key).as_ref() != Some(table));
        let mut rules: Vec<_> = own.map(|(key, value, table)| (format!("{key} = {value}"), table)).collect();
        if rules.is_empty() {
            rules.push((String::new(), String::new()));
        }
        // A row for each rule, of which only the first names the tool.
        for (index, (rule, table)) in rules.into_iter().enumerate() {
            let [name, upstream, mode] = if index == 0 { head.clone() } else { Default::default() };
            rows.push([name, upstream, mode, (PLAIN, rule), (DIM, table)]);
        }
    }
    let own = HELPER_TOOLS.map(|name| [name, "(lro)", "", "", ""].map(|cell| (DIM, cell.into())));
    output::table(["TOOL", "UPSTREAM", "MODE", "RULES", "SET IN"], rows.into_iter().chain(own))
}

fn check(file: &Path, current: &str) -> Result<Exit> {
    let saved = read_json(file)?;
    let name = file.display().to_string();
    let current = &with_saved_additions(current, &saved);
    if json::canonical(&saved) == json::canonical(current) {
        output::line(&format!("{GREEN}✔{GREEN:#} the tools are as in {}", output::paint(PLAIN, &name)))?;
        return Ok(Exit::Success);
    }
    let saved = json::pretty(&saved) + "\n";
    let current = format!("{current}\n");
    let diff = DiffOptions::new().create_patch(&saved, &current).to_string();
    // In place of the library's own two header lines, which would quote some file names.
    let header = format!("--- {name}\n+++ now");
    for line in header.lines().chain(diff.lines().skip(2)) {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            _ => PLAIN,
        };
        output::line(&output::paint(style, line))?;
    }
    output::error(&format!("the tools differ from {name}; if that is meant, save `lro tools --json` over it"));
    Ok(Exit::Failure)
}

/// A snapshot must not fail because `lro` was upgraded. So this takes the helper tools from the saved
/// one, and leaves out each rule that it lacks and that no table sets.
fn with_saved_additions(current: &str, saved: &str) -> String {
    let current = Object::of(current);
    let saved = Object::of(saved);
    let name = |tool: &str| Object::of(tool).string("name").unwrap_or_default().into_owned();
    let saved_tools = saved.array("tools");
    let tools = current.array("tools").into_iter().map(|tool| {
        let is_helper = HELPER_TOOLS.contains(&&*name(tool));
        let as_saved = is_helper.then(|| saved_tools.iter().find(|other| name(other) == name(tool))).flatten();
        as_saved.copied().unwrap_or(tool)
    });
    let saved_rules = saved.object("rules");
    let rules = current.object("rules").iter().fold(json::build(), |all, (tool, rules)| {
        let rules = Object::of(rules);
        let known = saved_rules.object(tool);
        let is_new = |key: &&str| !known.is_empty() && known.raw(key).is_none() && !rules.object("set_in").has(key);
        let left_out: Vec<_> = rules.iter().map(|(key, _)| key).filter(is_new).map(|key| (key, None)).collect();
        all.raw(tool, &*rules.edit(&left_out))
    });
    json::pretty(&current.edit(&[("tools", Some(&json::join(tools))), ("rules", Some(&rules.end()))]))
}
