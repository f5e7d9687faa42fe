//! What a live process shows of itself, to `lro status` and to its peers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::os;
use crate::task::{Digest, ProcessId, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub id: ProcessId,
    pub pid: u32,
    pub host: String,
    pub version: String,
    pub serving: Serving,
    pub config: Option<String>,
    pub loaded_at: String,
    pub reload_error: Option<String>,
    /// About the config in force.
    pub warnings: Vec<String>,
    pub upstreams: Vec<UpstreamHealth>,
    pub log_file: Option<String>,
    #[serde(default)]
    pub hosts: Vec<HostReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_in_force: Option<ConfigInForce>,
    /// The address of the page, if this is `lro ui`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<String>,
    /// Those of its upstreams, by which it knows the tasks that it can take over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fingerprints: Vec<Digest>,
}

/// What a process is there for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Serving {
    Stdio,
    Call,
    /// Its starter has gone, and it finishes its tasks.
    Background,
    Page,
    /// At this URL.
    #[serde(untagged)]
    Http(String),
}

impl fmt::Display for Serving {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// Where the page finds its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfigInForce {
    /// In its file, as long as that has this hash. It costs a process next to nothing.
    File(u64),
    /// With its secrets masked. For a file that has a refused edit, or may be on another machine.
    Shown(String),
}

impl Presence {
    /// This process, with nothing to show yet.
    pub fn new(id: ProcessId, serving: Serving) -> Self {
        Self {
            id,
            pid: std::process::id(),
            host: os::host_name(),
            version: env!("CARGO_PKG_VERSION").into(),
            serving,
            config: None,
            loaded_at: Time::now().to_string(),
            reload_error: None,
            warnings: Vec::new(),
            upstreams: Vec::new(),
            log_file: None,
            hosts: Vec::new(),
            config_in_force: None,
            page: None,
            fingerprints: Vec::new(),
        }
    }

    /// Why this upstream takes no calls, if it has failed.
    pub fn outage_of(&self, upstream: &str) -> Option<&str> {
        let health = self.upstreams.iter().find(|health| health.name == upstream)?;
        health.error.as_deref().filter(|_| matches!(&*health.state, "down" | "unusable"))
    }
}

/// What a process takes one host's limits to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostReport {
    pub name: String,
    pub version: String,
    pub caller: String,
    pub call_limit: Explained,
    pub progress_extends: Explained,
    pub max_result: Explained,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explained {
    /// As a config would write it. `null` if it is unknown.
    pub value: serde_json::Value,
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpstreamHealth {
    pub name: String,
    pub state: String,
    pub protocol: Option<String>,
    /// That of its second instance, for clients of the other era.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_protocol: Option<String>,
    /// How many callers have an instance of their own now, if they get one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instances: Option<usize>,
    pub tools: usize,
    pub restarts: u64,
    pub error: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_process_serves_is_stored_as_one_text() {
        for (serving, text) in [(Serving::Background, "background"), (Serving::Http("http://a".into()), "http://a")] {
            assert_eq!((serde_json::json!(serving), serving.to_string()), (text.into(), text.into()));
            assert_eq!(serde_json::from_value::<Serving>(text.into()).unwrap(), serving);
        }
    }
}
