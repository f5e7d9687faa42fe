//! Answers list requests, and tells a client when, and only when, a list of its own has changed.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::dispatch::Reply;
use super::turn::Turn;
use super::{Service, calls, tool_list, wording};
use crate::config::{Action, Mode};
use crate::protocol::{Era, ListKind, Notification, Response, Revision, RpcError, json};
use crate::proxy::{Catalog, Listener, Snapshot};

/// The lists that have a notification. That of resources stands for templates too.
pub const ANNOUNCED: [ListKind; 3] = [ListKind::Tools, ListKind::Prompts, ListKind::Resources];

/// The lists of the latest catalog, each written once for each revision that asks.
#[derive(Default)]
pub struct Listings(Mutex<(Weak<Catalog>, Written)>);

type Written = HashMap<(ListKind, Revision), Arc<Listing>>;

struct Listing {
    items: String,
    digest: u64,
    unwidened: Arc<BTreeSet<Arc<str>>>,
}

impl Listings {
    fn get(&self, catalog: &Arc<Catalog>, kind: ListKind, revision: Revision) -> Arc<Listing> {
        let (cached_for, listings) = &mut *self.0.lock();
        if cached_for.as_ptr() != Arc::as_ptr(catalog) {
            (*cached_for, *listings) = (Arc::downgrade(catalog), HashMap::new());
        }
        listings.entry((kind, revision)).or_insert_with(|| Arc::new(Listing::new(catalog, kind, revision))).clone()
    }
}

impl Listing {
    fn new(catalog: &Catalog, kind: ListKind, revision: Revision) -> Self {
        let items = match kind {
            ListKind::Tools => json::join(tool_list::tools_as_listed(catalog, revision)),
            _ => json::join(catalog.list(kind).values().map(|listed| &listed.json)),
        };
        let unwidened = catalog.tools.iter().filter(|(_, route)| {
            let rules = &route.rules;
            kind == ListKind::Tools
                && route.has_output_schema
                && rules.mode == Mode::Passthrough
                && rules.action != Action::Deny
        });
        let mut digest = DefaultHasher::new();
        items.hash(&mut digest);
        Self { items, digest: digest.finish(), unwidened: Arc::new(unwidened.map(|(name, _)| name.clone()).collect()) }
    }
}

pub async fn list(turn: &Turn<'_>, kind: ListKind) -> Reply {
    let (service, session) = (turn.service(), turn.session);
    // A lone upstream's own pages reach the host as they are. Tools are always rewritten.
    if kind != ListKind::Tools && is_passed_through(service, kind) {
        return calls::forward(turn).await;
    }
    if turn.params.get("cursor").is_some_and(|cursor| cursor != "\"\"") {
        return Err(RpcError::invalid_params("That is not a cursor of this list, which has one page"));
    }
    let snapshot = service.proxy.snapshot_for(kind, turn.arrived).await;
    let is_offered =
        snapshot.catalog.offers.iter().any(|offer| offer.as_ref().is_none_or(|offer| offer.greeting.offers(kind)));
    if !is_offered && !service.declared[kind as usize].load(Ordering::Relaxed) && kind != ListKind::Tools {
        return Err(RpcError::method_not_found(kind.method()));
    }
    if let [Some(sole)] = &snapshot.catalog.offers[..]
        && let Some(failure) = sole.failure(kind).filter(|_| sole.items(kind).is_empty() && kind == ListKind::Tools)
    {
        return Err(RpcError::internal(snapshot.config.secrets.mask(&failure)));
    }
    let listing = service.listings.get(&snapshot.catalog, kind, turn.revision);
    let result = wording::result(turn.era()).raw(kind.field(), &*listing.items);
    Ok(Response::result(&match turn.era() {
        Era::New => result.put("ttlMs", 0).put("cacheScope", "private").end(),
        Era::Old => {
            session.seen.note(service, &snapshot, kind, turn.revision);
            if kind == ListKind::Tools {
                session.facts.lock().unwidened = listing.unwidened.clone();
            }
            result.end()
        }
    }))
}

fn is_passed_through(service: &Service, kind: ListKind) -> bool {
    let snapshot = service.proxy.snapshot();
    match (&snapshot.upstreams[..], &snapshot.config.upstreams[..]) {
        ([sole], [settings]) if kind != ListKind::Prompts || settings.prefix.is_empty() => {
            let offers = sole.state().offer.is_some_and(|offer| offer.greeting.offers(kind));
            offers && sole.server().is_some()
        }
        _ => false,
    }
}

/// The lists as one client last had reason to believe them to be.
#[derive(Default)]
pub struct Seen(Mutex<[Option<u64>; 4]>);

impl Seen {
    pub fn note(&self, service: &Service, snapshot: &Snapshot, kind: ListKind, revision: Revision) {
        self.replace(service, snapshot, kind, revision);
    }

    /// Whether it had seen another list before.
    fn replace(&self, service: &Service, snapshot: &Snapshot, kind: ListKind, revision: Revision) -> bool {
        let digest = |kind| service.listings.get(&snapshot.catalog, kind, revision).digest;
        let (kind, now) = match kind {
            ListKind::Tools | ListKind::Prompts => (kind, digest(kind)),
            _ => (ListKind::Resources, digest(ListKind::Resources).rotate_left(1) ^ digest(ListKind::Templates)),
        };
        self.0.lock()[kind as usize].replace(now).is_some_and(|before| before != now)
    }

    /// Announces each change to these lists. Upstreams that arrive before the client has seen
    /// any list are no change to it.
    pub async fn follow(&self, service: &Service, revision: Revision, kinds: &[ListKind], client: &dyn Listener) {
        let mut swaps = service.proxy.swaps();
        while !service.proxy.is_closing() {
            let snapshot = service.proxy.snapshot();
            for &kind in kinds {
                let has_seen = self.0.lock()[kind as usize].is_some();
                if (has_seen || snapshot.is_settled()) && self.replace(service, &snapshot, kind, revision) {
                    client.hear(&Notification::new(kind.changed_notification(), ""));
                }
            }
            drop(snapshot);
            let _ = swaps.changed().await;
        }
    }
}
