//! Reads `[server]`.

use std::net::SocketAddr;
use std::sync::Arc;

use url::Url;

use super::oidc;
use super::unset::report_needed;
use crate::config::diagnostic::Diagnostic;
use crate::config::field::Field;
use crate::config::keys;
use crate::config::launch::web_url;
use crate::config::model::{ServerConfig, Token, base_of};
use crate::config::reader::{ConfigReader, Needs, Secrecy};

pub fn read(table: Field, reader: &mut ConfigReader) -> ServerConfig {
    let mut server = ServerConfig::default();
    for field in reader.table(table, keys::SERVER) {
        match field.name() {
            "listen" => server.listen = read_address(field, reader),
            "allowed_hosts" => server.allowed_hosts = reader.texts(field, Secrecy::Plain),
            "allowed_origins" => server.allowed_origins = reader.texts(field, Secrecy::Plain),
            "allow_anonymous" => server.allow_anonymous = reader.flag(field).unwrap_or_default(),
            "drain_timeout" => server.drain_timeout = reader.duration(field).unwrap_or_default(),
            "public_url" => server.public_url = read_public_url(field, reader),
            "audit" => server.audit = reader.choice(field).unwrap_or(server.audit),
            "tokens" => {
                let entries = reader.entries(field);
                server.needs_token = true;
                server.token_names = entries.iter().map(|entry| entry.name().into()).collect();
                server.tokens = read_tokens(entries, reader);
            }
            "oidc" => {
                server.needs_token = true;
                server.oidc = Some(Arc::new(oidc::read(field, reader)));
            }
            _ => {}
        }
    }
    let address = server.listen.as_ref().and_then(|listen| listen.parse::<SocketAddr>().ok());
    if address.is_some_and(|address| server.exposes(address.ip())) {
        let warning = Diagnostic::warning("lro won't listen beyond loopback without tokens").at(table.name_span());
        reader.diagnostics.push(warning.help("add [server.tokens], or set allow_anonymous = true"));
    }
    report_needed(reader, Needs::StoreAndServer, "[server]");
    server
}

fn read_address(field: Field, reader: &mut ConfigReader) -> Option<String> {
    let address = reader.expanded(field, Secrecy::Plain)?;
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Some(address),
        _ => {
            let help = r#"for example: listen = "127.0.0.1:8080""#;
            reader.refuse(field.span(), "`listen` must be a host and a port".into(), help)
        }
    }
}

fn read_public_url(field: Field, reader: &mut ConfigReader) -> Option<String> {
    let text = reader.expanded(field, Secrecy::Plain)?;
    let is_bare = |url: &Url| url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    match web_url(&text).filter(is_bare) {
        Some(url) => Some(base_of(url.as_str()).into()),
        None => {
            let message = "`public_url` is not a plain http:// or https:// address".into();
            reader.refuse(field.span(), message, r#"for example: public_url = "https://mcp.example.com""#)
        }
    }
}

fn read_tokens(entries: Vec<Field>, reader: &mut ConfigReader) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    for field in entries {
        let Some(secret) = reader.expanded(field, Secrecy::Private) else { continue };
        let name = field.name();
        let secret = secret.trim();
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
        reader.error(field.name_span(), format!("the token of {name:?} {fault}"), help);
    }
    tokens
}
