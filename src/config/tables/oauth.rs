//! Reads one `[upstreams.NAME.oauth]`.

use url::Url;

use crate::config::choices::GrantType;
use crate::config::field::Field;
use crate::config::keys;
use crate::config::launch::SignInSettings;
use crate::config::reader::{ConfigReader, Secrecy};
use crate::config::secrets::{Secrets, keys_in_url};
use crate::protocol::shell_command;

/// Without the table, the defaults. [`name`] adds what depends on the URL.
pub fn read(table: Option<Field>, reader: &mut ConfigReader) -> SignInSettings {
    let fields = table.map(|table| reader.table(table, keys::OAUTH)).unwrap_or_default();
    let find = |key: &str| fields.iter().copied().find(|field| field.name() == key);
    let plain = SignInSettings::default();
    let grant = find("grant").and_then(|field| reader.choice(field)).unwrap_or(plain.grant);
    let service = find("grant").filter(|_| grant == GrantType::ClientCredentials);
    for (given, needed) in [(find("client_secret"), "client_id"), (service, "client_id"), (service, "client_secret")] {
        if let Some(given) = given.filter(|_| find(needed).is_none()) {
            let message = format!("this `{}` needs a `{needed}`", given.name());
            reader.error(given.name_span(), message, "add the one that you got when you registered the app");
        }
    }
    SignInSettings {
        client_id: find("client_id").and_then(|field| read_text(field, Secrecy::Plain, reader)),
        client_secret: find("client_secret").and_then(|field| read_secret(field, reader)),
        client_metadata_url: find("client_metadata_url").and_then(|field| read_document_url(field, reader)),
        scopes: find("scopes").map(|field| read_scopes(field, reader)),
        callback_port: find("callback_port").and_then(|field| read_port(field, reader)),
        sends_resource: find("resource").and_then(|field| reader.flag(field)).unwrap_or(plain.sends_resource),
        prompts_for_consent: find("prompt_consent")
            .and_then(|field| reader.flag(field))
            .unwrap_or(plain.prompts_for_consent),
        grant,
        ..plain
    }
}

/// Adds the words for this sign-in, which have no secret.
pub fn name(settings: SignInSettings, upstream: &str, url: &Url, reader: &ConfigReader) -> SignInSettings {
    let mut secrets = Secrets::default();
    secrets.add_those_of_url(url.as_str());
    keys_in_url(url.as_str()).for_each(|key| secrets.add(key));
    let shown_url = secrets.mask(url.as_str());
    let is_given = reader.surroundings.is_given(upstream);
    let file = reader.surroundings.file.as_ref().map(|file| file.to_string_lossy());
    let mut words = vec!["lro", "login"];
    words.extend(file.iter().flat_map(|file| ["-c", file]));
    words.push(if is_given { &shown_url } else { upstream });
    let login_command = shell_command(words);
    let shown_url = if is_given { shown_url } else { reader.secrets.mask(&shown_url) };
    SignInSettings { shown_url, login_command, ..settings }
}

pub fn read_text(field: Field, secrecy: Secrecy, reader: &mut ConfigReader) -> Option<String> {
    let text = reader.expanded(field, secrecy)?;
    if text.trim().is_empty() {
        return reader.refuse(field.span(), format!("`{}` is empty", field.name()), "fill it in, or leave it out");
    }
    Some(text.trim().into())
}

pub fn read_secret(field: Field, reader: &mut ConfigReader) -> Option<String> {
    read_text(field, Secrecy::Secret, reader).inspect(|secret| reader.secrets.add(secret))
}

fn read_document_url(field: Field, reader: &mut ConfigReader) -> Option<String> {
    let text = read_text(field, Secrecy::Plain, reader)?;
    if Url::parse(&text).is_ok_and(|url| url.scheme() == "https" && url.path() != "/") {
        return Some(text);
    }
    let message = "`client_metadata_url` is not an https:// address with a path".into();
    reader.refuse(field.span(), message, r#"for example: "https://example.com/lro/client.json""#)
}

pub fn read_scopes(field: Field, reader: &mut ConfigReader) -> Vec<String> {
    reader.texts(field, Secrecy::Plain).iter().flat_map(|text| text.split_whitespace()).map(String::from).collect()
}

fn read_port(field: Field, reader: &mut ConfigReader) -> Option<u16> {
    let port = field.as_json().as_u64().and_then(|port| u16::try_from(port).ok()).filter(|port| *port > 0);
    port.or_else(|| {
        let message = "`callback_port` is not a number from 1 to 65535".into();
        reader.refuse(field.span(), message, "write it without quotes, or leave it out to take any free port")
    })
}
