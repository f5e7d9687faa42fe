//! Parses, checks and resolves a config into an immutable value.
//!
//! A [`Source`] gives a file's text to `tables` (TOML) or `original` (JSON), which read it through
//! a `ConfigReader` into a [`Config`]. The keys of a rule are declared in `rules`, the others in `keys`.

mod arguments;
mod choices;
mod diagnostic;
mod env_file;
mod field;
mod file;
#[cfg(fuzzing)]
pub mod fuzz;
mod given;
mod hook;
mod hosts;
mod idle_keywords;
mod key;
mod keys;
mod last_good;
mod launch;
mod letter_case;
mod model;
mod original;
pub mod quoting;
mod reader;
mod roles;
mod rule_set;
mod rule_types;
mod rules;
mod schema;
mod secrets;
mod shown;
mod source;
mod tables;
mod tool_schema;

pub use arguments::ArgumentSchema;
pub use choices::{
    Action, Audit, Fallback, GrantType, Instances, Mode, NoticeEvent, NoticePart, OnDisconnect, OnInterrupt, Start,
};
pub use diagnostic::{Diagnostic, Report, Severity, nearest};
pub use file::{is_json, read_as_saved};
pub use given::{COMMAND_LINE_UPSTREAM, GivenRemote, GivenServer, GivenUrl};
pub use hook::{Hook, HookTarget};
pub use hosts::HostTables;
pub use last_good::LastGood;
pub use launch::{Endpoint, Launch, Program, SignInSettings, TransportConfig, is_loopback, web_url};
pub use model::{
    Config, ConfigFormat, OidcConfig, RuledTool, ServerConfig, StoreConfig, Token, UpstreamConfig, base_of,
};
pub use original::is_original;
pub use reader::{FOREVER, Needs, is_variable_name};
pub use roles::Role;
pub use rule_types::RateLimit;
pub use rules::{RuleTable, Rules};
pub use schema::json_schema;
pub use secrets::{Secrets, keys_in_url};
pub use shown::shown_file;
pub use source::{FirstLoad, Reading, Source};

#[cfg(test)]
mod tests;
