//! Reads one `[upstreams.NAME]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::endpoint::{self, EndpointKeys};
use super::rule_table;
use super::unset::report_unset;
use crate::config::choices::{Instances, Start};
use crate::config::diagnostic::{Diagnostic, Severity};
use crate::config::env_file;
use crate::config::field::Field;
use crate::config::given::{COMMAND_LINE_UPSTREAM, GivenServer};
use crate::config::keys;
use crate::config::launch::{Launch, Program, TransportConfig};
use crate::config::model::UpstreamConfig;
use crate::config::reader::{ConfigReader, Secrecy, expand_home};
use crate::config::rule_types::DURATION_OR_NONE;
use crate::config::rules::{RuleScope, RuleTable};
use crate::protocol::Revision;

/// Model APIs take names of 64 characters, and a tool needs some of them.
const LONGEST_PREFIX: usize = 48;
/// With none, the first callers would keep their processes for good, and later ones get none.
const IDLE_TIMEOUT_PER_CALLER: Duration = Duration::from_secs(30 * 60);

/// Looks up a key of the upstream's table.
type Find<'a, 'b> = &'b dyn Fn(&str) -> Option<Field<'a>>;

/// `None` if it is disabled. Its rule tables are added to `rules` even then, for the calls that still wait for it.
pub fn read(table: Field, rules: &mut Vec<Arc<RuleTable>>, reader: &mut ConfigReader) -> Option<UpstreamConfig> {
    let name: Arc<str> = table.name().into();
    let fields = reader.table(table, keys::UPSTREAM);
    let find = |key: &str| fields.iter().copied().find(|field| field.name() == key);

    let tools = find("tools").map(|tools| rule_table::read_by_tool(tools, &RuleScope::Upstream(name.clone()), reader));
    rules.extend(tools.unwrap_or_default());
    let prefix = find("prefix").and_then(|field| read_prefix(field, reader));
    let startup_timeout = find("startup_timeout").and_then(|field| reader.positive_duration(field));
    let instances = find("instances").and_then(|field| reader.choice(field)).unwrap_or(Instances::Shared);
    let max_instances = find("max_instances").and_then(|field| read_max_instances(field, instances, reader));
    let start = read_start(find("start"), instances, reader);
    let idle_timeout = match find("idle_timeout") {
        Some(field) => (DURATION_OR_NONE.read)(field, reader).flatten(),
        None => (instances == Instances::PerCaller).then_some(IDLE_TIMEOUT_PER_CALLER),
    };
    let max_concurrent = find("max_concurrent").and_then(|field| reader.count(field));
    let protocol = find("protocol").and_then(|field| read_protocol(field, reader));
    let transport = read_transport(table, &find, reader);
    let env_file = find("env_file").and_then(|field| Some((field, reader.path(field)?)));
    if find("enabled").is_some_and(|field| is_disabled(field, &name, reader)) {
        reader.unset.clear();
        return None;
    }
    let unset = report_unset(reader, Severity::Hint, &format!("so `{name}` can't start"));
    let launch = match (unset.first(), transport) {
        (Some(variable), _) => Err(format!("the variable `{variable}` is not set")),
        (None, Some(transport)) => transport.map(|transport| Launch { transport, protocol }),
        (None, None) => Err("it has no `command`, and none was given after `--` or `--url`".into()),
    };
    let launch = match env_file {
        Some((field, path)) => launch.and_then(|launch| add_env_file(launch, field, &path, reader)),
        None => launch,
    };
    let plain = UpstreamConfig::new(name, launch);
    Some(UpstreamConfig {
        prefix: prefix.unwrap_or_default(),
        start: start.unwrap_or(plain.start),
        startup_timeout: startup_timeout.unwrap_or(plain.startup_timeout),
        idle_timeout,
        max_concurrent,
        instances,
        max_instances: max_instances.unwrap_or(plain.max_instances),
        ..plain
    })
}

/// A server of the command line runs in any case, and must not run without its settings.
fn is_disabled(enabled: Field, upstream: &str, reader: &mut ConfigReader) -> bool {
    let is_off = reader.flag(enabled) == Some(false);
    let is_given = reader.surroundings.is_given(upstream);
    if is_off && is_given {
        let warning =
            Diagnostic::warning("the server given after `--` or `--url` can't be disabled").at(enabled.span());
        reader.diagnostics.push(warning.help(r#"to refuse its calls, set action = "deny""#));
    }
    is_off && !is_given
}

fn read_start(field: Option<Field>, instances: Instances, reader: &mut ConfigReader) -> Option<Start> {
    let start = field.and_then(|field| reader.choice(field));
    if instances == Instances::Shared {
        return start;
    }
    if let Some(field) = field.filter(|_| start == Some(Start::Eager)) {
        let message = "a caller's own process starts when that caller needs it, so it can't be eager".into();
        reader.error(field.span(), message, "leave `start` out");
    }
    Some(Start::OnDemand)
}

fn read_max_instances(field: Field, instances: Instances, reader: &mut ConfigReader) -> Option<u32> {
    if instances == Instances::Shared {
        let warning = Diagnostic::warning("`max_instances` does nothing for a shared upstream").at(field.name_span());
        reader.diagnostics.push(warning.help(r#"add instances = "per_caller", or leave it out"#));
    }
    reader.count(field)
}

/// The upstream of the command line, if the file has no table for it.
pub fn read_given(given: &GivenServer, reader: &mut ConfigReader) -> UpstreamConfig {
    let launch = given_transport(given, &|_| None, reader).map(|transport| Launch { transport, protocol: None });
    UpstreamConfig::new(COMMAND_LINE_UPSTREAM.into(), launch)
}

/// `env` beats the file. Like an unset variable, a file that can't be read stops only its own upstream.
fn add_env_file(mut launch: Launch, field: Field, path: &Path, reader: &mut ConfigReader) -> Result<Launch, String> {
    let TransportConfig::Stdio(program) = &mut launch.transport else { return Ok(launch) };
    let variables = env_file::read(path).map_err(|cause| {
        let problem = format!("its `env_file` can't be used: {cause}. Mend it, and save the config again");
        // Where secrets are absent, as in CI, so is the file.
        let severity = if path.exists() { Severity::Warning } else { Severity::Hint };
        let diagnostic = Diagnostic::error(format!("the upstream can't start, as {problem}")).at(field.span());
        reader.diagnostics.push(Diagnostic { severity, ..diagnostic });
        problem
    })?;
    for (name, value) in variables.into_iter().rev() {
        reader.secrets.add_those_of_variable(&name, &value);
        // Such a file is for secrets, so `user:password@host` counts too. Elsewhere that may be a `PATH`.
        reader.secrets.add_password_of(&value);
        program.env.entry(name).or_insert(value);
    }
    Ok(launch)
}

/// The error says why the upstream can't start, though the file is right.
fn read_transport(table: Field, find: Find, reader: &mut ConfigReader) -> Option<Result<TransportConfig, String>> {
    let on_command_line = table.name() == COMMAND_LINE_UPSTREAM;
    let given = reader.surroundings.given.filter(|_| on_command_line);
    // The key that chooses the transport, and the keys that only the other transport has.
    let (own, foreign): (_, &[_]) = match (find("command"), find("url"), given) {
        (Some(own), _, Some(_)) | (_, Some(own), Some(_)) => {
            let message = "`default` is the name of the server given after `--` or `--url`".into();
            return reader.refuse(own.name_span(), message, "give this upstream another name");
        }
        // One file may serve both kinds of server, so this table may have the keys of both.
        (None, None, Some(given)) => return Some(given_transport(given, find, reader)),
        (None, None, None) if on_command_line => {
            add_program_keys(Program::default(), find, reader);
            endpoint::check(endpoint_keys(find), reader);
            return None;
        }
        (None, None, None) if table.is_table() => {
            let message = format!("the upstream `{}` has no `command` and no `url`", table.name());
            return reader.refuse(table.name_span(), message, "add one, or check the name for a slip");
        }
        (None, Some(_), None) => ("url", &["args", "env", "env_file", "cwd"]),
        _ => ("command", &["url", "headers", "oauth"]),
    };
    for stray in foreign.iter().filter_map(|key| find(key)) {
        let help = "a stdio server has `command`, `args`, `env`, `env_file` and `cwd`; \
                    an HTTP server has `url`, `headers` and `oauth`";
        let message = format!("`{}` can't be used with `{own}`", stray.name());
        reader.error(stray.name_span(), message, help);
    }
    let transport = match find("url") {
        Some(url) => TransportConfig::Http(endpoint::read(table.name(), url, endpoint_keys(find), reader)?),
        None => {
            let command = find("command").and_then(|field| read_command(field, reader));
            let program = add_program_keys(command.clone().unwrap_or_default(), find, reader);
            TransportConfig::Stdio(command.and(Some(program))?)
        }
    };
    Some(Ok(transport))
}

fn given_transport(given: &GivenServer, find: Find, reader: &mut ConfigReader) -> Result<TransportConfig, String> {
    match given {
        GivenServer::Remote(remote) => {
            endpoint::read_given(remote, endpoint_keys(find), reader).map(TransportConfig::Http)
        }
        GivenServer::Command(command, args) => {
            // Some hosts expand a `~` only in the command, which is an argument here.
            let command = expand_home(Path::new(command), reader.surroundings.variables).into();
            let words: Vec<_> = args.iter().map(|arg| arg.to_string_lossy().into()).collect();
            reader.secrets.add_those_of_arguments(&words);
            let program = Program { command, args: args.clone(), ..Program::default() };
            Ok(TransportConfig::Stdio(add_program_keys(program, find, reader)))
        }
    }
}

fn endpoint_keys<'a>(find: Find<'a, '_>) -> EndpointKeys<'a> {
    EndpointKeys { headers: find("headers"), oauth: find("oauth") }
}

fn add_program_keys(mut program: Program, find: Find, reader: &mut ConfigReader) -> Program {
    let args = find("args").map(|field| read_args(field, reader)).unwrap_or_default();
    let env = find("env").map(|field| read_env(field, reader)).unwrap_or_default();
    let cwd = find("cwd").and_then(|field| reader.path(field));
    program.args.extend(args.into_iter().map(Into::into));
    Program { env, cwd, ..program }
}

fn read_command(field: Field, reader: &mut ConfigReader) -> Option<Program> {
    let command = reader.expanded(field, Secrecy::Plain)?;
    if command.is_empty() {
        return reader.refuse(field.span(), "`command` is empty".into(), "name a program");
    }
    Some(Program { command: locate_program(&command, reader).into(), ..Program::default() })
}

/// A bare name is left for the `PATH`.
pub fn locate_program(command: &str, reader: &ConfigReader) -> PathBuf {
    match command {
        "lro" => reader.surroundings.own_binary.into(),
        path if path.contains(std::path::is_separator) => reader.surroundings.rebase(path),
        name => name.into(),
    }
}

fn read_args(field: Field, reader: &mut ConfigReader) -> Vec<String> {
    let args = reader.texts(field, Secrecy::Argument);
    reader.secrets.add_those_of_arguments(&args);
    for item in field.items().unwrap_or_default() {
        if item.as_text().is_some_and(|arg| arg == "~" || arg.starts_with("~/") || arg.contains("=~/")) {
            let hint = Diagnostic::hint("`~` is not expanded in `args`").at(item.span());
            reader.diagnostics.push(hint.help("write ${HOME}, unless the server expands it itself"));
        }
    }
    args
}

fn read_env(table: Field, reader: &mut ConfigReader) -> BTreeMap<String, String> {
    let mut env = BTreeMap::new();
    for field in reader.entries(table) {
        if field.name().is_empty() || field.name().contains(['=', '\0']) {
            let message = format!("{:?} can't be the name of a variable", field.name());
            reader.error(field.name_span(), message, r#"write it as NAME = "value""#);
        } else if let Some(value) = reader.expanded(field, Secrecy::Secret) {
            reader.secrets.add_those_of_variable(field.name(), &value);
            env.insert(field.name().into(), value);
        }
    }
    env
}

fn read_prefix(field: Field, reader: &mut ConfigReader) -> Option<String> {
    let prefix = reader.expanded(field, Secrecy::Plain)?;
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    if prefix.len() <= LONGEST_PREFIX && prefix.bytes().all(is_legal) {
        return Some(prefix);
    }
    let message = format!("the prefix {prefix:?} makes tool names that model APIs refuse");
    reader.refuse(field.span(), message, "use at most 48 letters, digits, `_` and `-`")
}

fn read_protocol(field: Field, reader: &mut ConfigReader) -> Option<Revision> {
    let text = reader.expanded(field, Secrecy::Plain).filter(|text| text != "auto")?;
    match text.parse() {
        Ok(revision) => Some(revision),
        Err(known) => {
            let message = format!("{text:?} is not a revision of MCP that lro speaks");
            reader.refuse(field.span(), message, &format!("use \"auto\"; {known}"))
        }
    }
}
