//! The commands that a person is told to run.

use serde::{Deserialize, Serialize};

use crate::config::{Config, StoreConfig};
use crate::protocol::shell_command;

/// What `lro tasks` must be given to find a store from any folder. It is stored with a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreOption {
    Path(String),
    /// For a URL, which has a password.
    Config(String),
    Server(ServerOption),
}

/// A shared server, whose API reaches the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerOption {
    pub url: String,
    /// If not, only a shell on the server can approve.
    pub has_approvers: bool,
}

impl StoreOption {
    /// `None` for the default store.
    pub fn of(config: &Config) -> Option<Self> {
        match &config.store {
            StoreConfig::Default => None,
            StoreConfig::Sqlite(path) => Some(Self::Path(path.to_string_lossy().into())),
            StoreConfig::Postgres(_) => Some(Self::Config(config.file.as_ref()?.to_string_lossy().into())),
        }
    }
}

pub fn tasks_command(verb: &str, id: &str, store: Option<StoreOption>) -> String {
    let (flag, value) = match store {
        None => return format!("lro tasks {verb} {id}"),
        Some(StoreOption::Path(path)) => ("--store", path),
        Some(StoreOption::Config(file)) => ("-c", file),
        Some(StoreOption::Server(server)) if verb == "approve" && !server.has_approvers => {
            return tasks_command(verb, id, None);
        }
        Some(StoreOption::Server(server)) => return shell_command(["lro", "tasks", verb, id, "--url", &server.url]),
    };
    // Always in quotes, as replies have had it.
    format!("lro tasks {verb} {id} {flag} '{}'", value.replace('\'', r"'\''"))
}
