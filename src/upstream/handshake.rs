//! Finds out which era an upstream speaks, and what it can do.

use std::sync::Arc;
use std::time::Duration;

use super::Introduction;
use super::connection::Connection;
use super::exchange::{Exchange, Extras};
use crate::protocol::json::{self, Object};
use crate::protocol::{
    Era, IMPLEMENTATION, ListKind, Notification, Request, Response, Revision, TASKS_EXTENSION, meta,
};

/// How long `server/discover` may go unanswered before `initialize` is tried beside it.
const SILENCE: Duration = Duration::from_millis(1500);

/// An upstream's reply to `initialize` or `server/discover`.
#[derive(Clone, Debug, PartialEq)]
pub struct Greeting {
    pub revision: Revision,
    pub result: Arc<str>,
}

/// Which era to try first, and whether the other may follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approach {
    Only(Revision),
    First(Revision),
}

impl Greeting {
    pub fn fields(&self) -> Object<'_> {
        Object::of(&*self.result)
    }

    pub fn capabilities(&self) -> Object<'_> {
        self.fields().object("capabilities")
    }

    pub fn server_info(&self) -> Option<&str> {
        let fields = self.fields();
        fields.get("serverInfo").or_else(|| fields.object("_meta").get(meta::SERVER_INFO))
    }

    pub fn offers(&self, kind: ListKind) -> bool {
        self.capabilities().has(kind.capability())
    }

    pub fn announces_changes(&self, kind: ListKind) -> bool {
        self.capabilities().object(kind.capability()).is_true("listChanged")
    }

    /// Whether a tool may take `params.task`.
    pub fn has_core_tasks(&self) -> bool {
        let tools = self.capabilities().object("tasks").object("requests").object("tools");
        self.revision.era() == Era::Old && tools.has("call")
    }

    /// Whether any tool may answer with a task.
    pub fn has_tasks_extension(&self) -> bool {
        self.revision.era() == Era::New && self.capabilities().object("extensions").has(TASKS_EXTENSION)
    }
}

pub async fn greet(
    connection: &Arc<Connection>,
    introduction: &Introduction,
    approach: Approach,
) -> Result<Greeting, String> {
    let (Approach::Only(revision) | Approach::First(revision)) = approach;
    let mut exchange = Exchange::open(connection, None);
    let mut tried = vec![revision.era()];
    send(&mut exchange, introduction, revision);

    let other = if revision.era() == Era::New { Revision::NEWEST_OLD } else { Revision::NEWEST };
    let mut other = Some(other).filter(|_| approach == Approach::First(revision));
    let mut refusals = Vec::new();
    let greeting = loop {
        // A silent server may be a slow old one, which `server/discover` could make exit.
        let gives_up_on_silence = other.is_some() && revision.era() == Era::New;
        tokio::select! {
            reply = exchange.reply() => {
                let (turn, reply) = reply.map_err(|loss| loss.cause)?;
                let era = tried.get(turn as usize).copied().unwrap_or(Era::Old);
                match read(&reply, era) {
                    Ok(greeting) => break greeting,
                    Err(refusal) => refusals.push((era == Era::New, refusal)),
                }
            }
            () = tokio::time::sleep(SILENCE), if gives_up_on_silence => {}
        }
        if let Some(other) = other.take() {
            tried.push(other.era());
            send(&mut exchange, introduction, other);
        } else if refusals.len() == tried.len() {
            // Most servers are old, so the answer to `initialize` says more.
            return Err(refusals.into_iter().min().map(|(_, refusal)| refusal).unwrap_or_default());
        }
    };
    drop(exchange);
    let _ = connection.revision.set(greeting.revision);
    if greeting.revision.era() == Era::Old
        && let Some(delivery) = connection.tell(Notification::new("notifications/initialized", "").render())
    {
        let _ = delivery.await;
    }
    Ok(greeting)
}

fn send(exchange: &mut Exchange, introduction: &Introduction, revision: Revision) {
    let (profile, hosts_params) = match introduction {
        Introduction::Host { profile, initialize, .. } => (Some(profile), initialize.as_deref()),
        Introduction::Shared => (None, None),
    };
    let request = if revision.era() == Era::New {
        Request::new("server/discover", "{}")
    } else {
        let capabilities = profile.map(|profile| profile.capabilities.for_upstream(false));
        let shared = r#"{"elicitation":{"form":{},"url":{}},"sampling":{}}"#;
        let params = Object::of(hosts_params).edit(&[
            ("protocolVersion", Some(&json::encode(revision.as_str()))),
            ("capabilities", Some(capabilities.as_deref().unwrap_or(shared))),
            ("clientInfo", Some(profile.and_then(|profile| profile.info.as_deref()).unwrap_or(IMPLEMENTATION))),
        ]);
        Request::new("initialize", &params)
    };
    exchange.send(&request, Extras { era: Some(revision.era()), profile, ..Extras::default() });
}

fn read(reply: &Response, era: Era) -> Result<Greeting, String> {
    if reply.is_error() {
        return Err(format!("the handshake failed: {}", reply.error_message()));
    }
    let result = reply.fields();
    let revision = match era {
        Era::Old => {
            let named = result.string("protocolVersion").and_then(|name| name.parse().ok());
            // Whatever a server calls its revision, one that answers `initialize` is old.
            named.unwrap_or(Revision::NEWEST_OLD).min(Revision::NEWEST_OLD)
        }
        Era::New => {
            let supported: Vec<String> = result.decode("supportedVersions").unwrap_or_default();
            let is_shared = supported.iter().any(|name| name == Revision::NEWEST.as_str());
            is_shared.then_some(Revision::NEWEST).ok_or_else(|| format!("it speaks only {supported:?}"))?
        }
    };
    Ok(Greeting { revision, result: reply.body().into() })
}
