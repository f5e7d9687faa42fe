//! An upstream's tools, prompts and resources: fetched whole, and again when they change.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::watch;

use super::Greeting;
use super::connection::{Connection, Wire};
use super::exchange::Exchange;
use crate::protocol::headers::Mirror;
use crate::protocol::json::{self, Object};
use crate::protocol::{Era, ListKind};

const MAX_PAGES: usize = 10_000;

/// What an upstream has said of itself. It outlasts the process that said it.
#[derive(Clone, Debug)]
pub struct Offer {
    pub greeting: Greeting,
    pub(super) lists: [List; 4],
}

#[derive(Clone, Debug, Default)]
pub(super) struct List {
    pub items: Arc<[Item]>,
    /// The connection's epoch for this list when the latest fetch began.
    pub epoch: u64,
    /// Why the latest fetch failed.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// Its name or URI.
    pub key: Arc<str>,
    pub json: Arc<str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskSupport {
    #[default]
    Forbidden,
    Optional,
    Required,
}

/// What must be known of a tool to call it.
#[derive(Debug, Default, PartialEq)]
pub struct ToolFacts {
    pub task_support: TaskSupport,
    pub mirrors: Vec<Mirror>,
}

impl Offer {
    pub fn new(greeting: Greeting) -> Self {
        Self { greeting, lists: Default::default() }
    }

    pub fn with(mut self, kind: ListKind, items: Vec<Item>) -> Self {
        self.lists[kind as usize].items = items.into();
        self
    }

    pub fn items(&self, kind: ListKind) -> &[Item] {
        &self.lists[kind as usize].items
    }

    /// Why the upstream did not give a list that it says it has.
    pub fn failure(&self, kind: ListKind) -> Option<String> {
        let cause = self.lists[kind as usize].failure.as_ref().filter(|_| self.greeting.offers(kind))?;
        Some(format!("{} failed: {cause}", kind.method()))
    }

    pub(super) fn has_same_items(&self, other: &Self) -> bool {
        self.lists
            .iter()
            .zip(&other.lists)
            .all(|(ours, theirs)| ours.items == theirs.items && ours.failure == theirs.failure)
    }
}

impl Item {
    pub fn read(kind: ListKind, json: &str) -> Option<Self> {
        Some(Self { key: Object::of(json).string(kind.key())?.into(), json: json.into() })
    }
}

impl TaskSupport {
    pub fn of(tool: &Object) -> Self {
        tool.object("execution").decode("taskSupport").unwrap_or_default()
    }
}

/// Keeps one list of `offer` current.
pub async fn follow(connection: Arc<Connection>, kind: ListKind, offer: watch::Sender<Arc<Offer>>) {
    let (mut epochs, greeting) = (connection.list_epochs.subscribe(), offer.borrow().greeting.clone());
    let mut fetched = 0;
    while let Ok(epoch) = epochs.wait_for(|all| all[kind as usize] > fetched).await.map(|all| all[kind as usize]) {
        // Some servers have tools and forget to say so.
        let items = match kind == ListKind::Tools || greeting.offers(kind) {
            true => fetch(&connection, kind).await,
            false => Ok(Vec::new()),
        };
        let items = items.map(|items| match kind {
            ListKind::Tools => learn_tools(&connection, &greeting, items),
            _ => items,
        });
        if let Err(cause) = &items
            && greeting.offers(kind)
            && kind != ListKind::Templates
        {
            tracing::warn!(upstream = &*connection.name, "{} failed: {cause}", kind.method());
        }
        fetched = epoch;
        offer.send_modify(|offer| {
            let list = &mut Arc::make_mut(offer).lists[kind as usize];
            (list.epoch, list.failure) = (epoch, items.as_ref().err().cloned());
            if let Some(items) = items.ok().filter(|items| **items != *list.items) {
                list.items = items.into();
            }
        });
        // A server that announces a change with every list must not keep this loop hot.
        if epochs.borrow()[kind as usize] > fetched {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

async fn fetch(connection: &Arc<Connection>, kind: ListKind) -> Result<Vec<Item>, String> {
    let (mut items, mut cursors, mut bytes) = (Vec::new(), HashSet::new(), 0);
    let mut params = String::from("{}");
    loop {
        let reply = Exchange::ask(connection, kind.method(), &params).await.map_err(|loss| loss.cause)?;
        if reply.is_error() {
            return Err(reply.error_message());
        }
        let page = reply.fields();
        items.extend(page.array(kind.field()).into_iter().filter_map(|item| Item::read(kind, item)));
        bytes += reply.body().len();
        let Some(cursor) = page.get("nextCursor") else { break };
        if !cursors.insert(cursor.to_string()) || cursors.len() > MAX_PAGES || bytes > connection.context.max_message()
        {
            tracing::warn!(
                upstream = &*connection.name,
                "{} has no last page; keeping what came so far",
                kind.method()
            );
            break;
        }
        params = json::build().raw("cursor", cursor).end();
    }
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.key.clone()));
    Ok(items)
}

/// Notes how each tool must be called, and leaves out those that can't be.
fn learn_tools(connection: &Connection, greeting: &Greeting, mut tools: Vec<Item>) -> Vec<Item> {
    let has_tasks = greeting.has_core_tasks();
    let has_headers = matches!(connection.wire, Wire::Http(_)) && greeting.revision.era() == Era::New;
    let mut all_facts = HashMap::new();
    tools.retain(|item| {
        let (tool, mut facts) = (Object::of(&*item.json), ToolFacts::default());
        if has_tasks {
            facts.task_support = TaskSupport::of(&tool);
        }
        match Mirror::all_in(tool.get("inputSchema").filter(|_| has_headers).unwrap_or_default()) {
            Ok(mirrors) => facts.mirrors = mirrors,
            Err(cause) => {
                tracing::warn!(upstream = &*connection.name, "the tool `{}` is left out: {cause}", item.key);
                return false;
            }
        }
        all_facts.extend((facts != ToolFacts::default()).then(|| (item.key.clone(), facts)));
        true
    });
    connection.tools.store(Arc::new(all_facts));
    tools
}
