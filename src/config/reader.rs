//! Reads single TOML values. A bad one is recorded and skipped, so that one run reports them all.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::de::value::StrDeserializer;
use serde_json::Value;
use toml::de::DeValue;

use super::choices::Choice;
use super::diagnostic::{Diagnostic, nearest};
use super::field::Field;
use super::given::{COMMAND_LINE_UPSTREAM, GivenServer};
use super::key::Key;
use super::secrets::Secrets;

/// The longest duration: long enough to mean "never", and short enough that no clock overflows.
pub const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Masking these would garble every path in the log.
const ABOUT_THE_USER: [&str; 8] = ["HOME", "LOGNAME", "PWD", "TEMP", "TMPDIR", "USER", "USERNAME", "USERPROFILE"];

/// Which of `lro`'s own secrets a command can't do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    Store,
    StoreAndServer,
}

/// What becomes of the values that are expanded into a string.
#[derive(Clone, Copy, PartialEq)]
pub enum Secrecy {
    Plain,
    /// They are masked, but for those that say who and where the user is.
    Argument,
    /// They are masked.
    Secret,
    /// They are masked, and children don't inherit their variables.
    Private,
}

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// All that a config's meaning depends on besides its text.
pub struct Surroundings<'a> {
    pub needs: Needs,
    pub variables: Variables<'a>,
    /// Absolute. Relative paths start at its folder.
    pub file: Option<PathBuf>,
    /// What `command = "lro"` starts.
    pub own_binary: &'a Path,
    pub given: Option<&'a GivenServer>,
}

impl Surroundings<'_> {
    /// Whether this upstream is the server that the command line gives.
    pub fn is_given(&self, upstream: &str) -> bool {
        upstream == COMMAND_LINE_UPSTREAM && self.given.is_some()
    }

    /// A path of the config, which is relative to the file.
    pub fn rebase(&self, path: &str) -> PathBuf {
        let folder = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        folder.join(expand_home(Path::new(path), self.variables)).components().collect()
    }
}

/// Turns fields into values, and gathers the mistakes and secrets that it meets. `Source` makes one
/// for each load, and lends it to the functions that read the tables.
pub struct ConfigReader<'a> {
    pub surroundings: Surroundings<'a>,
    /// The headers that each list of keys belongs under, to point a misplaced key to.
    homes: &'a [(&'a [Key], &'a str)],
    pub diagnostics: Vec<Diagnostic>,
    pub secrets: Secrets,
    pub private_variables: Vec<String>,
    /// The unset variables met since this was last emptied.
    pub unset: Vec<(String, Range<usize>)>,
}

impl<'a> ConfigReader<'a> {
    pub fn new(surroundings: Surroundings<'a>, homes: &'a [(&'a [Key], &'a str)]) -> Self {
        Self {
            surroundings,
            homes,
            diagnostics: Vec::new(),
            secrets: Secrets::default(),
            private_variables: Vec::new(),
            unset: Vec::new(),
        }
    }

    /// Records an error.
    pub fn error(&mut self, span: Range<usize>, message: String, help: &str) {
        self.diagnostics.push(Diagnostic::error(message).at(span).help(help));
    }

    /// Records an error, and gives the `None` that stands for a bad value.
    pub fn refuse<T>(&mut self, span: Range<usize>, message: String, help: &str) -> Option<T> {
        self.error(span, message, help);
        None
    }

    fn expected<T>(&mut self, field: Field, what: &str, example: &str) -> Option<T> {
        let name = field.name();
        let found = field.value().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        let message = format!("`{name}` must be {what}, not {article} {found}");
        self.refuse(field.span(), message, &format!("for example: {name} = {example}"))
    }

    /// The fields of a table whose keys the user chooses.
    pub fn entries<'t>(&mut self, field: Field<'t>) -> Vec<Field<'t>> {
        let table = match field.value() {
            DeValue::Table(table) => Some(table),
            DeValue::Array(_) => {
                let message = format!("`{}` must be a table, not an array", field.name());
                self.refuse(field.name_span(), message, "a table's header has single brackets")
            }
            _ => self.expected(field, "a table", "{ … }"),
        };
        table.map(Field::all_in).unwrap_or_default()
    }

    /// The fields of a table with fixed keys.
    pub fn table<'t>(&mut self, field: Field<'t>, keys: &[Key]) -> Vec<Field<'t>> {
        let fields = self.entries(field);
        self.known(fields, keys)
    }

    /// The fields that are among `keys`. Each of the others is an error.
    pub fn known<'t>(&mut self, fields: Vec<Field<'t>>, keys: &[Key]) -> Vec<Field<'t>> {
        let mut known = Vec::new();
        for field in fields {
            if keys.iter().any(|key| key.name == field.name()) {
                known.push(field);
            } else {
                let help = self.advise_on_unknown(field, keys);
                self.error(field.name_span(), format!("unknown key `{}`", field.name()), &help);
            }
        }
        known
    }

    fn advise_on_unknown(&self, field: Field, known: &[Key]) -> String {
        let name = field.name();
        let is_rules = known.iter().any(|key| key.name == "mode");
        let names = || known.iter().map(|key| key.name);
        if let Some((_, home)) = self.homes.iter().find(|(keys, _)| keys.iter().any(|key| key.name == name)) {
            let is_rule_in_role = home.starts_with("[defaults]") && names().any(|key| key == "approver");
            let home = if is_rule_in_role { "[roles.NAME.defaults] or [roles.NAME.tools.NAME]" } else { home };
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

    pub fn text<'t>(&mut self, field: Field<'t>) -> Option<&'t str> {
        field.as_text().or_else(|| self.expected(field, "text in quotes", "\"…\""))
    }

    pub fn flag(&mut self, field: Field) -> Option<bool> {
        field.value().as_bool().or_else(|| self.expected(field, "true or false", "true"))
    }

    pub fn count(&mut self, field: Field) -> Option<u32> {
        let Some(number) = field.as_json().as_i64() else {
            return self.expected(field, "a whole number", "4");
        };
        match i32::try_from(number) {
            Ok(count @ 1..) => Some(count.cast_unsigned()),
            _ => {
                let message = format!("`{}` must be between 1 and {}", field.name(), i32::MAX);
                self.refuse(field.span(), message, "leave the key out to have no limit of your own")
            }
        }
    }

    pub fn choice<T: Choice>(&mut self, field: Field) -> Option<T> {
        let text = self.text(field)?;
        let input: StrDeserializer<serde::de::value::Error> = text.into_deserializer();
        T::deserialize(input).ok().or_else(|| {
            let help = match nearest(text, T::WORDS.iter().copied()) {
                Some(choice) => format!("did you mean \"{choice}\"?"),
                None => format!("use one of \"{}\"", T::WORDS.join("\", \"")),
            };
            self.refuse(field.span(), format!("{text:?} is not a value of `{}`", field.name()), &help)
        })
    }

    pub fn duration(&mut self, field: Field) -> Option<Duration> {
        let seconds = |number: f64| Duration::try_from_secs_f64(number).ok();
        let parsed = match field.as_json() {
            Value::Number(number) => number.as_f64().and_then(seconds),
            Value::String(text) if field.as_text().is_some() => match text.trim().parse() {
                Ok(number) => seconds(number),
                Err(_) => humantime::parse_duration(text.trim()).ok(),
            },
            _ => None,
        };
        parsed.filter(|duration| *duration <= FOREVER).or_else(|| {
            let message = format!("`{}` is not a duration from 0 to 100 years", field.name());
            let help = r#"write it like "500ms", "90s" or "1h 30m", or as a number of seconds"#;
            self.refuse(field.span(), message, help)
        })
    }

    pub fn positive_duration(&mut self, field: Field) -> Option<Duration> {
        let duration = self.duration(field)?;
        if duration >= Duration::from_millis(1) {
            return Some(duration);
        }
        let help = match field.name() {
            name @ ("timeout" | "call_limit" | "idle_timeout") => format!(r#"{name} = "none" lifts the limit"#),
            _ => r#"write it like "30s""#.into(),
        };
        self.refuse(field.span(), format!("`{}` must be at least 1ms", field.name()), &help)
    }

    pub fn size(&mut self, field: Field) -> Option<usize> {
        let bytes = match field.as_json() {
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
        if field.is_table() {
            Some(field.as_json())
        } else {
            self.expected(field, "a table", r#"{ type = "object", required = ["path"] }"#)
        }
    }

    /// The items of a list of texts.
    pub fn list<'t>(&mut self, field: Field<'t>, example: &str) -> Option<Vec<Field<'t>>> {
        field.items().or_else(|| self.expected(field, "a list of texts", example))
    }

    /// A list of texts, each expanded.
    pub fn texts(&mut self, field: Field, secrecy: Secrecy) -> Vec<String> {
        let mut texts = Vec::new();
        for item in self.list(field, r#"["a", "b"]"#).unwrap_or_default() {
            if item.as_text().is_none() {
                let message = format!("each item of `{}` must be text", field.name());
                self.error(item.span(), message, "put it in quotes");
            } else if let Some(text) = self.expanded(item, secrecy) {
                texts.push(text);
            }
        }
        texts
    }

    /// A path, expanded and made independent of the working folder.
    pub fn path(&mut self, field: Field) -> Option<PathBuf> {
        let path = self.expanded(field, Secrecy::Plain)?;
        if path.trim().is_empty() {
            let help = "write a path relative to this file, or start it with ~/";
            return self.refuse(field.span(), format!("{path:?} is not a path that lro can use"), help);
        }
        Some(self.surroundings.rebase(&path))
    }

    /// Text with its `${VAR}` and `${VAR:-default}` filled in. `None` if one is unset.
    pub fn expanded(&mut self, field: Field, secrecy: Secrecy) -> Option<String> {
        let mut rest = self.text(field)?;
        let mut out = String::new();
        let unset_before = self.unset.len();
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
            let value = (self.surroundings.variables)(name).filter(|set| !set.is_empty() || default.is_none());
            match &value {
                Some(_) if secrecy == Secrecy::Argument && ABOUT_THE_USER.contains(&name) => {}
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

/// With the home folder in place of a leading `~`.
pub fn expand_home(path: &Path, variables: Variables) -> PathBuf {
    let home = || variables("HOME").or_else(|| variables("USERPROFILE")).map(PathBuf::from).or_else(std::env::home_dir);
    path.strip_prefix("~").ok().and_then(|rest| Some(home()?.join(rest))).unwrap_or_else(|| path.into())
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The name and default of `NAME:-default}`, and what follows it.
fn split_reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (inner, after) = text.split_once('}')?;
    let (name, default) = match inner.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inner, None),
    };
    let is_nested = default.is_some_and(|default| default.contains("${"));
    if is_variable_name(name) && !is_nested { Some((name, default, after)) } else { None }
}
