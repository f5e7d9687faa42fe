//! Reads the JSON config of the original proxy: a map or an array of `{methodName, enabled}`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::field::Reader;
use super::rules::{RuleTable, Selector, Setting};
use super::{Config, Diagnostic, Mode, RuleSet};
use crate::protocol::json::{self, Object, span_in};

const EXAMPLE: &str = r#"an entry is like {"methodName": "run_go", "enabled": true}"#;

/// TOML can open with `[` too, but never with `[{`, `[]`, `{` or a slash.
pub fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    let in_array = text.strip_prefix('[').map(str::trim_start);
    text.starts_with(['{', '/']) || in_array.is_some_and(|rest| rest.starts_with(['{', ']']))
}

pub fn read(text: &str, reader: &mut Reader) -> Config {
    let tables = match entries(text) {
        Ok(entries) => entries.iter().filter_map(|entry| read_entry(text, entry, reader)).collect(),
        Err(diagnostic) => {
            reader.diagnostics.push(diagnostic);
            Vec::new()
        }
    };
    let settings = vec![
        ("mode".into(), Setting::Mode(Mode::Passthrough)),
        ("poll_wait".into(), Setting::PollWait(Duration::from_secs(3))),
        ("timeout".into(), Setting::Timeout(Some(Duration::from_secs(24 * 3600)))),
    ];
    let defaults = Arc::new(RuleTable { settings, ..RuleTable::default() });
    // Only globs can make this fail, and there are none.
    let rules = RuleSet::new([vec![defaults], tables].concat()).unwrap_or_default();
    Config { rules, ..Config::default() }
}

/// The key in the map, if it is a map, and the JSON text.
type Entry<'a> = (Option<String>, &'a str);

fn entries(text: &str) -> Result<Vec<Entry<'_>>, Diagnostic> {
    if is_host_config(text) {
        let help = "convert it with `lro init --from FILE`";
        return Err(Diagnostic::error("this is a host's list of MCP servers, not a config of lro").help(help));
    }
    if let Err(cause) = serde_json::from_str::<&RawValue>(text) {
        let lines = text.split_inclusive('\n').take(cause.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + cause.column().saturating_sub(1);
        let message = format!("the file is not valid JSON: {cause}");
        return Err(Diagnostic::error(message).at(at..at).help(EXAMPLE));
    }
    Ok(match json::array(text) {
        Some(items) => items.into_iter().map(|item| (None, item)).collect(),
        None => Object::of(text).iter().map(|(key, item)| (Some(key.into()), item)).collect(),
    })
}

fn is_host_config(text: &str) -> bool {
    let document: Value = jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap_or_default();
    host_servers(&document).is_some()
}

/// The servers by name, if the document is a host's config.
pub fn host_servers(document: &Value) -> Option<&Map<String, Value>> {
    let lists =
        [&document["mcpServers"], &document["servers"], &document["mcp"]["servers"], &document["context_servers"]];
    lists.into_iter().filter(|list| !list["enabled"].is_boolean()).find_map(Value::as_object)
}

fn read_entry(text: &str, (key, item): &Entry, reader: &mut Reader) -> Option<Arc<RuleTable>> {
    let (span, entry) = (span_in(text, item), Object::of(*item));
    let Some(enabled) = entry.decode::<bool>("enabled") else {
        return reader.refuse(span, "`enabled` must be true or false".into(), EXAMPLE);
    };
    let name = match entry.get("methodName") {
        Some(name) => json::string(name).map(String::from),
        None => key.clone(),
    };
    let Some(name) = name else {
        return reader.refuse(span, "`methodName` must name a tool".into(), EXAMPLE);
    };
    let settings = vec![("mode".into(), Setting::Mode(Mode::Task))];
    let table = RuleTable { upstream: None, selector: Selector::Name(name), settings, span };
    enabled.then(|| Arc::new(table))
}
