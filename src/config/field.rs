//! Reads single TOML values. A bad one is recorded and skipped, so that one run reports them all.

use std::ops::Range;
use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::de::value::StrDeserializer;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{self, Key};
use super::{Diagnostic, Needs, Secrets, Source, nearest};

/// Far enough to mean "never", and near enough for every clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// One key of a table, with its value.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    key: &'a Spanned<toml::de::DeString<'a>>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Field<'a> {
    pub fn all_in(table: &'a DeTable<'a>) -> Vec<Self> {
        let mut fields: Vec<_> = table.iter().map(|(key, value)| Self { key, value }).collect();
        fields.sort_by_key(|field| field.key.span().start);
        fields
    }

    pub fn name(&self) -> &'a str {
        self.key.get_ref()
    }

    pub fn name_span(&self) -> Range<usize> {
        self.key.span()
    }

    pub fn span(&self) -> Range<usize> {
        self.value.span()
    }

    pub fn as_text(&self) -> Option<&'a str> {
        self.value.get_ref().as_str()
    }

    pub fn is_table(&self) -> bool {
        self.value.get_ref().is_table()
    }
}

/// What becomes of the values that are expanded into a string.
#[derive(Clone, Copy, PartialEq)]
pub enum Secrecy {
    Plain,
    /// They are masked.
    Secret,
    /// They are masked, and children don't inherit their variables.
    Private,
}

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Reader<'a> {
    pub source: &'a Source,
    pub needs: Needs,
    variables: Variables<'a>,
    pub diagnostics: Vec<Diagnostic>,
    pub secrets: Secrets,
    pub private_variables: Vec<String>,
    /// The unset variables met since this was last emptied.
    pub unset: Vec<(String, Range<usize>)>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, needs: Needs, variables: Variables<'a>) -> Self {
        let (diagnostics, secrets, private_variables, unset) = Default::default();
        Self { source, needs, variables, diagnostics, secrets, private_variables, unset }
    }

    pub fn refuse<T>(&mut self, span: Range<usize>, message: String, help: &str) -> Option<T> {
        self.diagnostics.push(Diagnostic::error(message).at(span).help(help));
        None
    }

    fn expected<T>(&mut self, field: Field, what: &str, example: &str) -> Option<T> {
        let (name, found) = (field.name(), field.value.get_ref().type_str());
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        let message = format!("`{name}` must be {what}, not {article} {found}");
        self.refuse(field.span(), message, &format!("for example: {name} = {example}"))
    }

    /// The fields of a table whose keys the user chooses.
    pub fn entries<'t>(&mut self, field: Field<'t>) -> Vec<Field<'t>> {
        let table = field.value.get_ref().as_table().or_else(|| match field.value.get_ref() {
            DeValue::Array(_) => {
                let message = format!("`{}` must be a table, not an array", field.name());
                self.refuse(field.name_span(), message, "a table's header has single brackets")
            }
            _ => self.expected(field, "a table", "{ … }"),
        });
        table.map(Field::all_in).unwrap_or_default()
    }

    /// The fields of a table with fixed keys.
    pub fn table<'t>(&mut self, field: Field<'t>, keys: &[Key]) -> Vec<Field<'t>> {
        let fields = self.entries(field);
        self.known(fields, keys)
    }

    pub fn known<'t>(&mut self, mut fields: Vec<Field<'t>>, keys: &[Key]) -> Vec<Field<'t>> {
        fields.retain(|field| {
            let known = keys.iter().any(|key| key.name == field.name());
            if !known {
                let message = format!("unknown key `{}`", field.name());
                self.refuse::<()>(field.name_span(), message, &advise_on_unknown(*field, keys));
            }
            known
        });
        fields
    }

    pub fn text<'t>(&mut self, field: Field<'t>) -> Option<&'t str> {
        field.as_text().or_else(|| self.expected(field, "text in quotes", "\"…\""))
    }

    pub fn flag(&mut self, field: Field) -> Option<bool> {
        field.value.get_ref().as_bool().or_else(|| self.expected(field, "true or false", "true"))
    }

    pub fn count(&mut self, field: Field) -> Option<u32> {
        let Some(number) = to_json(field.value.get_ref()).as_i64() else {
            return self.expected(field, "a whole number", "4");
        };
        i32::try_from(number).ok().filter(|count| *count > 0).map(i32::cast_unsigned).or_else(|| {
            let message = format!("`{}` must be between 1 and {}", field.name(), i32::MAX);
            self.refuse(field.span(), message, "leave the key out to have no limit of your own")
        })
    }

    pub fn choice<T: serde::de::DeserializeOwned>(&mut self, field: Field, choices: &[&str]) -> Option<T> {
        let text = self.text(field)?;
        let input: StrDeserializer<serde::de::value::Error> = text.into_deserializer();
        T::deserialize(input).ok().or_else(|| {
            let help = match nearest(text, choices.iter().copied()) {
                Some(choice) => format!("did you mean \"{choice}\"?"),
                None => format!("use one of \"{}\"", choices.join("\", \"")),
            };
            self.refuse(field.span(), format!("{text:?} is not a value of `{}`", field.name()), &help)
        })
    }

    pub fn duration(&mut self, field: Field) -> Option<Duration> {
        let seconds = |number: f64| Duration::try_from_secs_f64(number).ok();
        let parsed = match to_json(field.value.get_ref()) {
            Value::Number(number) => number.as_f64().and_then(seconds),
            Value::String(text) if field.as_text().is_some() => match text.trim().parse() {
                Ok(number) => seconds(number),
                Err(_) => humantime::parse_duration(text.trim()).ok(),
            },
            _ => None,
        };
        parsed.filter(|duration| *duration <= LONGEST).or_else(|| {
            let message = format!("`{}` is not a duration from 0 to 100 years", field.name());
            let help = r#"write it like "500ms", "90s" or "1h 30m", or as a number of seconds"#;
            self.refuse(field.span(), message, help)
        })
    }

    pub fn positive_duration(&mut self, field: Field) -> Option<Duration> {
        let duration = self.duration(field)?;
        (duration >= Duration::from_millis(1)).then_some(duration).or_else(|| {
            let help = match field.name() {
                "timeout" => r#"timeout = "none" lifts the limit"#,
                _ => r#"write it like "30s""#,
            };
            self.refuse(field.span(), format!("`{}` must be at least 1ms", field.name()), help)
        })
    }

    pub fn size(&mut self, field: Field) -> Option<usize> {
        let bytes = match to_json(field.value.get_ref()) {
            Value::String(text) => text.parse().ok().map(|size: bytesize::ByteSize| size.0),
            other => other.as_u64(),
        };
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
        bytes.filter(|bytes| (256..=512 << 20).contains(bytes)).or_else(|| {
            let message = format!("`{}` is not a size from 256 B to 512 MiB", field.name());
            self.refuse(field.span(), message, r#"write it like "64MiB", or as a number of bytes"#)
        })
    }

    pub fn json(&mut self, field: Field) -> Option<Value> {
        match field.is_table() {
            true => Some(to_json(field.value.get_ref())),
            false => self.expected(field, "a table", r#"{ type = "object", required = ["path"] }"#),
        }
    }

    /// A list of texts, each expanded.
    pub fn texts(&mut self, field: Field) -> Vec<String> {
        let items = field.value.get_ref().as_array();
        let items = items.or_else(|| self.expected(field, "a list of texts", r#"["a", "b"]"#));
        let item = |value: &Spanned<DeValue>| match value.get_ref().is_str() {
            true => self.expanded(Field { key: field.key, value }, Secrecy::Plain),
            false => {
                let message = format!("each item of `{}` must be text", field.name());
                self.refuse(value.span(), message, "put it in quotes")
            }
        };
        items.iter().flat_map(|items| items.iter()).filter_map(item).collect()
    }

    /// Text with its `${VAR}` and `${VAR:-default}` filled in. `None` if one is unset.
    pub fn expanded(&mut self, field: Field, secrecy: Secrecy) -> Option<String> {
        let mut rest = self.text(field)?;
        let (mut out, unset_before) = (String::new(), self.unset.len());
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                out.extend([before, "${"]);
                rest = after;
                continue;
            }
            let Some((name, default, after)) = split_reference(after) else {
                let help = "write ${NAME} or ${NAME:-default}, or $${ for a plain ${";
                return self.refuse(field.span(), "`${` must open a variable".into(), help);
            };
            if secrecy == Secrecy::Private {
                self.private_variables.push(name.into());
            }
            let value = (self.variables)(name).filter(|set| !set.is_empty() || default.is_none());
            match &value {
                Some(value) if secrecy != Secrecy::Plain => self.secrets.add(value),
                None if default.is_none() => self.unset.push((name.into(), field.span())),
                _ => {}
            }
            out.extend([before, value.as_deref().or(default).unwrap_or_default()]);
            rest = after;
        }
        (self.unset.len() == unset_before).then(|| out + rest)
    }
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The name and default of `NAME:-default}`, and what follows it.
fn split_reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (inner, after) = text.split_once('}')?;
    let (name, default) = inner.split_once(":-").map_or((inner, None), |(n, d)| (n, Some(d)));
    (is_variable_name(name) && !default.is_some_and(|d| d.contains("${"))).then_some((name, default, after))
}

fn advise_on_unknown(field: Field, known: &[Key]) -> String {
    let name = field.name();
    let homes = [
        (keys::RULE, "[defaults], [tools.NAME] or [upstreams.NAME.tools.NAME]"),
        (keys::UPSTREAM, "[upstreams.NAME]"),
        (keys::SERVER, "[server]"),
        (keys::LIMITS, "[limits]"),
    ];
    let is_rules = known.iter().any(|key| key.name == "mode");
    let names = || known.iter().map(|key| key.name);
    if let Some((_, home)) = homes.iter().find(|(keys, _)| keys.iter().any(|key| key.name == name)) {
        format!("`{name}` belongs under {home}")
    } else if matches!(name, "mcp_servers" | "mcpServers" | "servers") {
        "servers are declared as [upstreams.NAME]".into()
    } else if let Some(key) = nearest(name, names()) {
        format!("did you mean `{key}`?")
    } else if is_rules && field.is_table() {
        format!("a tool name with a dot needs quotes: [tools.\"name.{name}\"]")
    } else {
        format!("the keys here are {}", names().collect::<Vec<_>>().join(", "))
    }
}

fn to_json(value: &DeValue) -> Value {
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(n) => i64::from_str_radix(n.as_str(), n.radix()).ok().into(),
        DeValue::Float(number) => number.as_str().parse::<f64>().ok().into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| to_json(item.get_ref())).collect(),
        DeValue::Table(table) => {
            table.iter().map(|(key, value)| (key.get_ref().as_ref(), to_json(value.get_ref()))).collect()
        }
    }
}
