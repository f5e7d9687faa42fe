//! How `lro` meets a client, and what it says of itself: `initialize` and `server/discover`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::dispatch::Reply;
use super::session::{Session, Transport};
use super::turn::Turn;
use crate::protocol::json::{self, Object};
use crate::protocol::{
    Capabilities, Era, IMPLEMENTATION, Level, ListKind, Profile, Response, Revision, RpcError, TASKS_EXTENSION, meta,
};
use crate::upstream::{Greeting, Introduction};

/// Some hosts give a server 3 s to start.
const PATIENCE: Duration = Duration::from_millis(1700);
/// An HTTP session keeps what its client declared, so that has a limit.
const LARGEST_DECLARATION: usize = 16 * 1024;

pub async fn initialize(turn: &Turn<'_>) -> Reply {
    let asked = turn
        .params
        .string("protocolVersion")
        .ok_or_else(|| RpcError::invalid_params("`protocolVersion` is missing"))?;
    let revision = asked.parse().unwrap_or(Revision::NEWEST_OLD).min(Revision::NEWEST_OLD);
    let is_stdio = turn.session.transport == Transport::Stdio;
    let fits = |text: &&str| is_stdio || text.len() <= LARGEST_DECLARATION;
    let capabilities = Some(turn.params.get("capabilities").unwrap_or("{}")).filter(fits);
    let profile = Profile {
        capabilities: Capabilities::new(
            capabilities.ok_or_else(|| RpcError::invalid_params("`capabilities` is over 16 KiB"))?,
        ),
        info: turn.params.get("clientInfo").filter(fits).map(Arc::from),
        // Until it sets a level, an old-era client gets whatever is logged.
        log_level: Some(Level::Debug),
    };
    open_old_era(turn.session, revision, profile, Some(turn.params.text()));

    let own = Description::gather(turn, revision).await;
    let template =
        Object::of(own.sole.as_ref().filter(|sole| sole.revision.era() == Era::Old).map(|sole| &*sole.result));
    Ok(Response::result(&template.edit(&[
        ("protocolVersion", Some(&json::encode(revision.as_str()))),
        ("capabilities", Some(&own.capabilities)),
        ("serverInfo", Some(own.server_info())),
        ("instructions", own.instructions.as_deref()),
    ])))
}

fn open_old_era(session: &Session, revision: Revision, profile: Profile, initialize: Option<&str>) {
    let mut facts = session.facts.lock();
    let is_first = facts.revision.replace(revision).is_none();
    facts.profile = profile.clone();
    if is_first && session.transport == Transport::Stdio {
        session.service.proxy.introduce(Introduction::Host {
            revision,
            profile,
            initialize: initialize.map(Arc::from),
        });
    }
}

/// Many servers answer a script that skips `initialize`, so on stdio `lro` does too.
pub fn assume_old_era(session: &Session, method: &str) -> Option<(Revision, Profile)> {
    let is_new = session.service.proxy.is_introduced() || matches!(method, "server/discover" | "subscriptions/listen");
    (!is_new).then(|| {
        open_old_era(session, Revision::V2025_03_26, Profile::default(), None);
        (Revision::V2025_03_26, Profile::default())
    })
}

pub async fn meet_new_era_client(turn: &Turn<'_>) {
    let proxy = &turn.service().proxy;
    if !proxy.is_introduced() {
        proxy.introduce(Introduction::Host {
            revision: turn.revision,
            profile: turn.profile.clone(),
            initialize: None,
        });
    }
    if turn.profile.log_level.is_some() {
        set_upstream_level(turn, Level::Debug).await;
    }
}

pub async fn set_level(turn: &Turn<'_>) -> Reply {
    let level = turn.params.decode("level").ok_or_else(|| RpcError::invalid_params("`level` is not a log level"))?;
    turn.session.facts.lock().profile.log_level = Some(level);
    // Shared upstreams say everything, and each client gets its part.
    set_upstream_level(turn, if turn.session.transport == Transport::Stdio { level } else { Level::Debug }).await;
    Ok(Response::result("{}"))
}

async fn set_upstream_level(turn: &Turn<'_>, level: Level) {
    if turn.service().proxy.set_log_level(level) {
        // Lets the upstreams be told before this client's next call reaches them.
        tokio::task::yield_now().await;
    }
}

pub async fn discover(turn: &Turn<'_>) -> Response {
    let own = Description::gather(turn, turn.revision).await;
    let result = json::build()
        .put("resultType", "complete")
        .put("supportedVersions", Revision::ALL.map(Revision::as_str))
        .raw("capabilities", &*own.capabilities)
        .raw("instructions", own.instructions.as_deref())
        .put("ttlMs", 0)
        .put("cacheScope", "private")
        .raw("_meta", &*json::build().raw(meta::SERVER_INFO, own.server_info()).end());
    Response::result(&result.end())
}

/// The upstreams' descriptions of themselves, merged, with `lro`'s own part.
struct Description {
    capabilities: String,
    instructions: Option<String>,
    /// Where there is one upstream, `lro` appears as that server.
    sole: Option<Greeting>,
}

impl Description {
    async fn gather(turn: &Turn<'_>, revision: Revision) -> Self {
        let service = turn.service();
        service.proxy.settle(turn.arrived + PATIENCE).await;
        let catalog = service.proxy.snapshot().catalog.clone();
        let greetings: Vec<_> = catalog.offers.iter().flatten().map(|offer| &offer.greeting).collect();

        let mut capabilities = json!({});
        for greeting in &greetings {
            merge(&mut capabilities, serde_json::from_str(greeting.capabilities().text()).unwrap_or_default());
        }
        if greetings.len() < catalog.offers.len() {
            let all = json!({ "prompts": {}, "resources": { "subscribe": true }, "completions": {}, "logging": {} });
            merge(&mut capabilities, all);
        }
        add_own_capabilities(&mut capabilities, revision, turn.session.caller.is_known());
        for kind in ListKind::ALL.into_iter().filter(|kind| capabilities.get(kind.capability()).is_some()) {
            service.declared[kind as usize].store(true, Ordering::Relaxed);
        }

        let instructions: Vec<_> =
            greetings.iter().filter_map(|greeting| greeting.fields().string("instructions")).collect();
        Self {
            capabilities: capabilities.to_string(),
            instructions: (!instructions.is_empty()).then(|| json::encode(instructions.join("\n\n"))),
            sole: greetings.first().filter(|_| catalog.offers.len() == 1).map(|&sole| sole.clone()),
        }
    }

    fn server_info(&self) -> &str {
        self.sole.as_ref().and_then(Greeting::server_info).unwrap_or(IMPLEMENTATION)
    }
}

fn add_own_capabilities(capabilities: &mut Value, revision: Revision, knows_caller: bool) {
    if let Some(all) = capabilities.as_object_mut() {
        all.shift_remove("tasks");
        let extensions = all.get_mut("extensions").and_then(Value::as_object_mut);
        if extensions.is_some_and(|all| all.shift_remove(TASKS_EXTENSION).is_some() && all.is_empty()) {
            all.shift_remove("extensions");
        }
    }
    // A reload can change any list, whatever its upstream says of itself.
    for list in ["tools", "prompts", "resources"] {
        if list == "tools" || capabilities.get(list).is_some() {
            merge(capabilities, json!({ list: { "listChanged": true } }));
        }
    }
    if revision.has_core_tasks() {
        merge(capabilities, json!({ "tasks": { "cancel": {}, "requests": { "tools": { "call": {} } } } }));
        if knows_caller {
            merge(capabilities, json!({ "tasks": { "list": {} } }));
        }
    } else if revision.era() == Era::New {
        merge(capabilities, json!({ "extensions": { TASKS_EXTENSION: {} } }));
    }
}

/// The union of two sets of capabilities.
fn merge(ours: &mut Value, theirs: Value) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for (key, value) in theirs.into_iter().filter(|(_, value)| !value.is_null()) {
                merge(ours.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Object(_) | Value::Bool(true), _) => {}
        (ours, theirs) => *ours = theirs,
    }
}
