//! Reads an HTTP upstream's address and headers, from its table or from the command line.

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::oauth;
use crate::config::field::Field;
use crate::config::given::{COMMAND_LINE_UPSTREAM, GivenRemote, GivenUrl};
use crate::config::launch::{Endpoint, web_url};
use crate::config::reader::{ConfigReader, Secrecy};
use crate::config::secrets::{Secrets, keys_in_url};

const MOST_HEADERS: usize = 1000;

/// The keys of an HTTP upstream's table, besides `url`.
#[derive(Clone, Copy)]
pub struct EndpointKeys<'a> {
    pub headers: Option<Field<'a>>,
    pub oauth: Option<Field<'a>>,
}

pub fn read(upstream: &str, url: Field, keys: EndpointKeys, reader: &mut ConfigReader) -> Option<Endpoint> {
    let headers = keys.headers.map(|field| read_headers(field, reader)).unwrap_or_default();
    let url = read_url(url, "https://example.com/mcp", reader);
    complete(upstream, url, headers, keys.oauth, reader)
}

pub fn read_url(field: Field, example: &str, reader: &mut ConfigReader) -> Option<Url> {
    let text = reader.expanded(field, Secrecy::Secret)?;
    parse_url(&text, &mut reader.secrets).or_else(|| {
        let help = format!("for example: url = {example:?}");
        reader.refuse(field.span(), "`url` is not an http:// or https:// address".into(), &help)
    })
}

/// Reports the mistakes of a table that has no server now.
pub fn check(keys: EndpointKeys, reader: &mut ConfigReader) {
    keys.headers.map(|field| read_headers(field, reader));
    oauth::read(keys.oauth, reader);
}

/// The error says why the upstream can't start.
pub fn read_given(given: &GivenRemote, keys: EndpointKeys, reader: &mut ConfigReader) -> Result<Endpoint, String> {
    let variables = reader.surroundings.variables;
    let value_of = |variable: &str| variables(variable).filter(|value| !value.is_empty());
    let required = |variable: &str| value_of(variable).ok_or(format!("the variable `{variable}` is not set"));
    let mut headers = keys.headers.map(|field| read_headers(field, reader)).unwrap_or_default();
    let mut texts: Vec<_> =
        given.header_variables.iter().filter_map(|(name, variable)| Some((&**name, value_of(variable)?))).collect();
    if let Some(variable) = &given.bearer_variable {
        texts.push((AUTHORIZATION.as_str(), format!("Bearer {}", required(variable)?.trim())));
    }
    for (name, text) in texts {
        let (name, value) = parse_header(name, &text, &mut reader.secrets)?;
        headers.insert(name, value);
    }
    let text = match &given.url {
        GivenUrl::Plain(text) => text.clone(),
        GivenUrl::InVariable(variable) => required(variable)?,
    };
    let url = parse_url(&text, &mut reader.secrets);
    let endpoint = complete(COMMAND_LINE_UPSTREAM, url, headers, keys.oauth, reader);
    endpoint.ok_or_else(|| "its URL is not an http:// or https:// address".into())
}

/// `oauth` is checked even if there is no URL, or no use for it.
fn complete(
    upstream: &str,
    url: Option<Url>,
    headers: HeaderMap,
    oauth: Option<Field>,
    reader: &mut ConfigReader,
) -> Option<Endpoint> {
    let settings = oauth::read(oauth, reader);
    let url = url?;
    let has_credentials = headers.contains_key(AUTHORIZATION) || !url.username().is_empty() || url.password().is_some();
    let sign_in = (!has_credentials).then(|| Arc::new(oauth::name(settings, upstream, &url, reader)));
    Some(Endpoint { url, headers, sign_in })
}

fn parse_url(text: &str, secrets: &mut Secrets) -> Option<Url> {
    secrets.add_those_of_url(text);
    keys_in_url(text).for_each(|key| secrets.add(key));
    web_url(text)
}

pub fn read_headers(table: Field, reader: &mut ConfigReader) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for field in reader.entries(table).into_iter().take(MOST_HEADERS) {
        let Some(text) = reader.expanded(field, Secrecy::Secret) else { continue };
        match parse_header(field.name(), &text, &mut reader.secrets) {
            Ok((name, value)) => drop(headers.insert(name, value)),
            Err(message) => reader.error(field.name_span(), message, "correct it, or leave it out"),
        }
    }
    headers
}

fn parse_header(name: &str, text: &str, secrets: &mut Secrets) -> Result<(HeaderName, HeaderValue), String> {
    if name.eq_ignore_ascii_case("authorization") {
        secrets.add(text.rsplit(' ').next().unwrap_or_default());
    }
    secrets.add_if_named_so(name, text.trim());
    let fault = match (HeaderName::try_from(name), HeaderValue::try_from(text.trim())) {
        (Ok(name), _) if name.as_str().starts_with("mcp-") => "is set by lro itself",
        (Ok(name), Ok(mut value)) => {
            value.set_sensitive(true);
            return Ok((name, value));
        }
        (Ok(_), Err(_)) => "has a line break or a control character in its value",
        (Err(_), _) => "has a name that HTTP doesn't allow",
    };
    Err(format!("the header {name:?} {fault}"))
}
