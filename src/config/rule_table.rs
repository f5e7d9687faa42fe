//! Reads the tables that hold rules.

use std::sync::Arc;

use globset::GlobBuilder;

use super::field::{Field, Reader};
use super::rules::{RuleTable, Selector, Setting};
use super::{ArgumentSchema, Diagnostic, Mode, RateLimit, Rules, Severity, keys};

pub fn read_defaults(field: Field, reader: &mut Reader) -> Arc<RuleTable> {
    read(field, None, Selector::Everything, reader)
}

/// The tables under a `tools` key.
pub fn read_by_tool(tools: Field, upstream: Option<&Arc<str>>, reader: &mut Reader) -> Vec<Arc<RuleTable>> {
    let entries = reader.entries(tools).into_iter();
    let table = |field: Field| Some(read(field, upstream.cloned(), selector(field, reader)?, reader));
    entries.filter_map(table).collect()
}

fn selector(field: Field, reader: &mut Reader) -> Option<Selector> {
    let pattern = field.name();
    if !pattern.contains(['*', '?', '[', '{']) {
        return Some(Selector::Name(pattern.into()));
    }
    match GlobBuilder::new(pattern).backslash_escape(true).build() {
        Ok(glob) => Some(Selector::Glob(glob)),
        Err(cause) => {
            let message = format!("{pattern:?} is not a glob: {}", cause.kind());
            reader.refuse(field.name_span(), message, "a glob has *, ?, [abc] and {a,b}")
        }
    }
}

fn read(field: Field, upstream: Option<Arc<str>>, selector: Selector, reader: &mut Reader) -> Arc<RuleTable> {
    let fields = reader.table(field, keys::RULE).into_iter();
    let settings = fields.filter_map(|key| Some((key.name().into(), setting(key, reader)?)));
    Arc::new(RuleTable { upstream, selector, settings: settings.collect(), span: field.name_span() })
}

fn setting(field: Field, reader: &mut Reader) -> Option<Setting> {
    Some(match field.name() {
        "mode" => Setting::Mode(reader.choice(field, &["auto", "task", "passthrough"])?),
        "promote_after" => Setting::PromoteAfter(reader.duration(field)?),
        "timeout" if field.as_text() == Some("none") => Setting::Timeout(None),
        "timeout" => Setting::Timeout(Some(reader.positive_duration(field)?)),
        "ttl" => Setting::Ttl(reader.positive_duration(field)?),
        "poll_interval" => Setting::PollInterval(reader.positive_duration(field)?),
        "poll_wait" => Setting::PollWait(reader.duration(field)?),
        "fallback" => Setting::Fallback(reader.choice(field, &["poll", "wait", "reject"])?),
        "on_disconnect" => Setting::OnDisconnect(reader.choice(field, &["finish", "cancel"])?),
        "on_interrupt" => Setting::OnInterrupt(reader.choice(field, &["fail", "retry"])?),
        "dedupe" => Setting::Dedupe(reader.flag(field)?),
        "max_concurrent" => Setting::MaxConcurrent(reader.count(field)?),
        "action" => Setting::Action(reader.choice(field, &["allow", "deny", "approve"])?),
        "reason" => Setting::Reason(reader.text(field)?.into()),
        "rate_limit" => Setting::RateLimit(rate_limit(field, reader)?),
        "check_args" => Setting::CheckArgs(reader.flag(field)?),
        "args_schema" => match ArgumentSchema::compile(reader.json(field)?) {
            Ok(schema) => Setting::ArgsSchema(Arc::new(schema)),
            Err(cause) => {
                let message = format!("`args_schema` is not a usable JSON Schema: {cause}");
                let help = "write the schema as a TOML table; a $ref must stay inside it";
                return reader.refuse(field.name_span(), message, help);
            }
        },
        _ => return None,
    })
}

fn rate_limit(field: Field, reader: &mut Reader) -> Option<RateLimit> {
    let fields = if field.is_table() { reader.table(field, keys::RATE_LIMIT) } else { Vec::new() };
    let find = |name| fields.iter().copied().find(|field| field.name() == name);
    let Some((max, window)) = find("max").zip(find("window")) else {
        let help = r#"for example: rate_limit = { max = 10, window = "60s" }"#;
        return reader.refuse(field.span(), "`rate_limit` needs `max` and `window`".into(), help);
    };
    let (max, window) = (reader.count(max), reader.positive_duration(window));
    Some(RateLimit { max: max?, window: window? })
}

/// Names each table whose `promote_after` would never come. It is an error if the table
/// contradicts itself; otherwise another table may yet set the `timeout`.
pub fn check_promotion(tables: &[Arc<RuleTable>], reader: &mut Reader) {
    let defaults = tables.iter().find(|table| table.pattern().is_none());
    for table in tables.iter().filter(|table| table.sets("promote_after")) {
        let rules = Rules::from_tables(defaults.into_iter().chain([table]).cloned().collect());
        let too_short = |timeout: &_| rules.mode == Mode::Auto && *timeout < rules.promote_after;
        let Some(timeout) = rules.timeout.filter(too_short) else { continue };
        let [promote_after, timeout] = [rules.promote_after, timeout].map(humantime::format_duration);
        let message = format!(
            "`promote_after` ({promote_after}) is beyond `timeout` ({timeout}), \
             so a slow call fails before it gets a handle"
        );
        reader.diagnostics.push(Diagnostic {
            severity: if table.sets("timeout") { Severity::Error } else { Severity::Warning },
            ..Diagnostic::error(message).at(table.span.clone()).help("lower `promote_after`, or raise `timeout`")
        });
    }
}
