//! Reads `lro.toml`, table by table.

mod upstream;

use std::net::SocketAddr;
use std::path::PathBuf;

use toml::de::DeTable;

use super::field::{Field, Reader, Secrecy};
use super::{Config, Diagnostic, Limits, Needs, RuleSet, ServerConfig, Severity, StoreConfig, Token, keys, rule_table};

pub fn read(text: &str, reader: &mut Reader) -> Config {
    let (document, mistakes) = DeTable::parse_recoverable(text);
    // Read even when it is broken, to learn which secrets its lines must be quoted without.
    let config = read_document(document.get_ref(), reader);
    if !mistakes.is_empty() {
        let mut lines: Vec<_> = mistakes.iter().take(100).map(|one| syntax_error(text, one)).collect();
        lines.sort_by_key(|(line_start, _)| *line_start);
        lines.dedup_by_key(|(line_start, _)| *line_start);
        reader.diagnostics = lines.into_iter().map(|(_, diagnostic)| diagnostic).collect();
    } else if document.get_ref().is_empty() {
        let help = "`lro init` writes a config to start from";
        reader.diagnostics.push(Diagnostic::error("the file is empty").help(help));
    }
    config
}

/// The diagnostic, and where its line starts: only the first on a line is worth showing.
fn syntax_error(text: &str, mistake: &toml::de::Error) -> (usize, Diagnostic) {
    let span = mistake.span().unwrap_or_default();
    let start = text[..text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |at| at + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let help = if line.contains(['“', '”', '‘', '’']) {
        Some("use straight quotes (\"), not typographic ones")
    } else if line.contains('\u{a0}') {
        Some("this line has a no-break space; retype its spaces")
    } else if line.contains(":\\") || mistake.message().contains("escape") {
        Some("put a Windows path in single quotes: 'C:\\tools\\server.exe'")
    } else if line.starts_with('[') && line.contains(['*', '/']) {
        Some("put the name in quotes: [tools.\"*_delete\"]")
    } else {
        None
    };
    let diagnostic = Diagnostic::error(mistake.message()).at(span);
    (start, Diagnostic { help: help.map(String::from), ..diagnostic })
}

fn read_document(document: &DeTable, reader: &mut Reader) -> Config {
    let (mut config, mut rules) = (Config::default(), Vec::new());
    for field in reader.known(Field::all_in(document), keys::ROOT) {
        match field.name() {
            "defaults" => rules.push(rule_table::read_defaults(field, reader)),
            "tools" => rules.extend(rule_table::read_by_tool(field, None, reader)),
            "upstreams" => {
                for entry in reader.entries(field) {
                    config.upstreams.extend(upstream::read(entry, &mut rules, reader));
                }
            }
            "server" => config.server = read_server(field, reader),
            "store" => config.store = read_store(field, reader),
            "limits" => config.limits = read_limits(field, reader),
            _ => {}
        }
    }
    rule_table::check_promotion(&rules, reader);
    match RuleSet::new(rules) {
        Ok(rules) => config.rules = rules,
        Err(cause) => reader.diagnostics.push(Diagnostic::error(format!("too many globs: {cause}"))),
    }
    config
}

/// Reports the unset variables of the table just read, and returns their names.
fn report_unset(reader: &mut Reader, severity: Severity, effect: &str) -> Vec<String> {
    let unset = std::mem::take(&mut reader.unset);
    for (name, span) in &unset {
        let diagnostic = Diagnostic::error(format!("the variable `{name}` is not set, {effect}"))
            .at(span.clone())
            .help(format!("set it, or give a default with ${{{name}:-value}}"));
        reader.diagnostics.push(Diagnostic { severity, ..diagnostic });
    }
    unset.into_iter().map(|(name, _)| name).collect()
}

fn report_needed(reader: &mut Reader, needed_from: Needs, table: &str) {
    let fatal = reader.needs >= needed_from;
    let severity = if fatal { Severity::Error } else { Severity::UnsetVariable };
    report_unset(reader, severity, &format!("and {table} needs it"));
}

fn read_server(table: Field, reader: &mut Reader) -> ServerConfig {
    let mut server = ServerConfig::default();
    for field in reader.table(table, keys::SERVER) {
        match field.name() {
            "listen" => server.listen = read_address(field, reader),
            "allowed_hosts" => server.allowed_hosts = reader.texts(field),
            "allowed_origins" => server.allowed_origins = reader.texts(field),
            "allow_anonymous" => server.allow_anonymous = reader.flag(field).unwrap_or_default(),
            "drain_timeout" => server.drain_timeout = reader.duration(field).unwrap_or_default(),
            "tokens" => (server.needs_token, server.tokens) = (true, read_tokens(field, reader)),
            _ => {}
        }
    }
    if server
        .listen
        .as_ref()
        .and_then(|listen| listen.parse::<SocketAddr>().ok())
        .is_some_and(|at| server.exposes(at.ip()))
    {
        let warning = Diagnostic::warning("lro won't listen beyond loopback without tokens").at(table.name_span());
        reader.diagnostics.push(warning.help("add [server.tokens], or set allow_anonymous = true"));
    }
    report_needed(reader, Needs::StoreAndServer, "[server]");
    server
}

fn read_address(field: Field, reader: &mut Reader) -> Option<String> {
    let address = reader.expanded(field, Secrecy::Plain)?;
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Some(address),
        _ => {
            let help = r#"for example: listen = "127.0.0.1:8080""#;
            reader.refuse(field.span(), "`listen` must be a host and a port".into(), help)
        }
    }
}

fn read_tokens(table: Field, reader: &mut Reader) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    for field in reader.entries(table) {
        let Some(secret) = reader.expanded(field, Secrecy::Private) else { continue };
        let (name, secret) = (field.name(), secret.trim());
        reader.secrets.add(secret);
        let fault = if name.is_empty() || name.contains(char::is_control) {
            "needs a printable name".into()
        } else if secret.is_empty() {
            "is empty".into()
        } else if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            "has spaces or characters that a header can't carry".into()
        } else if let Some(twin) = tokens.iter().find(|token| token.secret == secret) {
            format!("is the same as that of `{}`", twin.name)
        } else {
            tokens.push(Token { name: name.into(), secret: secret.into() });
            continue;
        };
        let help = "give each caller a secret of its own, as from `openssl rand -hex 32`";
        reader.refuse::<()>(field.name_span(), format!("the token of {name:?} {fault}"), help);
    }
    tokens
}

fn read_store(table: Field, reader: &mut Reader) -> StoreConfig {
    let fields = reader.table(table, keys::STORE);
    if let [_, second] = fields[..] {
        let help = "keep `path` for SQLite, or `url` for PostgreSQL";
        reader.refuse::<()>(second.name_span(), "[store] has both `path` and `url`".into(), help);
    }
    let mut read = |field: Field| match field.name() {
        "path" => read_path(field, reader).map(StoreConfig::Sqlite),
        _ => read_store_url(field, reader),
    };
    let store = fields.into_iter().fold(None, |_, field| read(field));
    report_needed(reader, Needs::Store, "[store]");
    store.unwrap_or_default()
}

fn read_store_url(field: Field, reader: &mut Reader) -> Option<StoreConfig> {
    let url = reader.expanded(field, Secrecy::Private)?;
    reader.secrets.add_password_of(&url);
    match StoreConfig::named(url.trim()) {
        store @ StoreConfig::Postgres(_) => Some(store),
        _ => {
            let help = "for a SQLite file, use `path`";
            reader.refuse(field.span(), "`url` must start with postgres://".into(), help)
        }
    }
}

fn read_path(field: Field, reader: &mut Reader) -> Option<PathBuf> {
    let path = reader.expanded(field, Secrecy::Plain)?;
    if path.trim().is_empty() || path.starts_with("~/") {
        let help = "write a path relative to this file, or start it with ${HOME}/";
        return reader.refuse(field.span(), format!("{path:?} is not a path that lro can use"), help);
    }
    Some(reader.source.rebase(&path))
}

fn read_limits(table: Field, reader: &mut Reader) -> Limits {
    let mut limits = Limits::default();
    for field in reader.table(table, keys::LIMITS) {
        match field.name() {
            "max_message" => limits.max_message = reader.size(field).unwrap_or_default(),
            "max_tasks" => limits.max_tasks = reader.count(field).unwrap_or_default(),
            "max_sessions" => limits.max_sessions = reader.count(field).unwrap_or_default(),
            _ => {}
        }
    }
    limits
}
