//! What `lro status` and the page show: the processes and sign-ins of some stores.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::capacity::off_thread;
use crate::config::{Config, shown_file};
use crate::sign_in::{SignIn, SignInStanding};
use crate::task::{ConfigInForce, Presence, ProcessId, Serving, StoreError, Tasks, Time};

#[derive(Default)]
pub struct Census {
    pub processes: Vec<Presence>,
    /// How many unfinished tasks each process has.
    owners: Vec<(Option<ProcessId>, u64)>,
    pub orphans: usize,
    pub sign_ins: Vec<SignIn>,
    /// If the tasks can't be read, the processes are still worth showing.
    pub uncounted: Option<StoreError>,
}

impl Census {
    pub async fn take(stores: &[Arc<Tasks>]) -> Result<Self, StoreError> {
        let mut census = Self::default();
        for tasks in stores {
            census.processes.extend(tasks.store().liveness.processes().await?);
            if let Err(error) = census.count(tasks).await {
                census.uncounted = Some(error);
            }
        }
        census.processes.sort_by_key(|process| (process.host.clone(), process.pid));
        Ok(census)
    }

    async fn count(&mut self, tasks: &Tasks) -> Result<(), StoreError> {
        self.orphans += tasks.orphans().await?.len();
        self.owners.extend(tasks.store().tasks.owners().await?);
        self.sign_ins.extend(SignIn::all_in(&*tasks.store().sign_ins).await?);
        Ok(())
    }

    /// Leaves out what belongs to a local user of a shared server's store.
    pub fn keep_to_servers(&mut self, config: &Config) {
        self.processes.retain(|process| matches!(process.serving, Serving::Http(_)));
        let endpoints = || config.upstreams.iter().filter_map(|upstream| upstream.endpoint());
        self.sign_ins.retain(|sign_in| endpoints().any(|endpoint| endpoint.url == sign_in.url));
    }

    pub fn tasks_of(&self, process: &Presence) -> u64 {
        self.owners.iter().find(|(owner, _)| *owner == Some(process.id)).map_or(0, |(_, tasks)| *tasks)
    }

    pub fn to_json(&self) -> Value {
        let entry = |process: &Presence| {
            let mut entry = json!(Presence { config_in_force: None, fingerprints: Vec::new(), ..process.clone() });
            entry["unfinished_tasks"] = self.tasks_of(process).into();
            entry
        };
        json!({
            "processes": self.processes.iter().map(entry).collect::<Value>(),
            "tasks_without_owner": self.orphans,
            "sign_ins": self.sign_ins.iter().map(sign_in_as_json).collect::<Value>(),
        })
    }

    /// Each process also has its `config_text`, where that can be had.
    pub async fn to_json_with_configs(&self) -> Value {
        let processes = self.processes.clone();
        let texts = off_thread(move || processes.iter().map(config_text).collect::<Vec<_>>()).await;
        let mut status = self.to_json();
        for (entry, text) in status["processes"].as_array_mut().into_iter().flatten().zip(texts) {
            entry["config_text"] = text.into();
        }
        status["store_error"] = self.uncounted.as_ref().map(ToString::to_string).into();
        status
    }
}

fn config_text(process: &Presence) -> Option<String> {
    match process.config_in_force.as_ref()? {
        ConfigInForce::Shown(text) => Some(text.clone()),
        ConfigInForce::File(hash) => shown_file(Path::new(process.config.as_ref()?), *hash),
    }
}

fn sign_in_as_json(sign_in: &SignIn) -> Value {
    let mut entry = match sign_in.standing(Time::now()) {
        SignInStanding::SignedOut => json!({ "state": "signed_out" }),
        SignInStanding::Needed(why) => json!({ "state": "needed", "why": why }),
        SignInStanding::SignedIn { issuer, scopes, ends_at } => {
            let ends_at = ends_at.map(|end| end.to_string());
            json!({ "state": "signed_in", "issuer": issuer, "scopes": scopes, "ends_at": ends_at })
        }
    };
    entry["url"] = sign_in.shown_url.as_str().into();
    entry["login_command"] = sign_in.login_command.as_str().into();
    entry
}
