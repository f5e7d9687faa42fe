//! One client's connection: its requests in flight, the questions put to it, and in the old era
//! what it has told `lro` so far.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::listing::Seen;
use super::{Service, dispatch};
use crate::protocol::{
    Malformed, Message, Notification, Outbox, Packet, Profile, Request, Response, Revision, RpcError, json,
};
use crate::proxy::{ResourceWatch, party_of};
use crate::task::{Caller, TaskId};
use crate::upstream::Party;

const MAX_IN_FLIGHT: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Stdio,
    Http,
}

pub struct Session {
    pub service: Arc<Service>,
    pub caller: Caller,
    pub party: Party,
    pub transport: Transport,
    pub facts: Mutex<Facts>,
    /// Where messages go that belong to no open request.
    pub general: Mutex<Option<Outbox>>,
    pub seen: Seen,
    pub watches: Mutex<HashMap<String, Arc<ResourceWatch>>>,
    /// The questions of tasks that are with this client now.
    pub relaying: Mutex<HashSet<(TaskId, String)>>,
    pub requests: TaskTracker,
    pub closed: CancellationToken,
    open: Mutex<Open>,
}

/// What an old-era session remembers. Replicas share it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// Set by `initialize`.
    pub revision: Option<Revision>,
    pub profile: Profile,
    /// The tools last listed with an `outputSchema` that has no room for a handle.
    pub unwidened: Arc<BTreeSet<Arc<str>>>,
    pub subscriptions: BTreeSet<String>,
}

#[derive(Default)]
struct Open {
    issued: u64,
    /// By a keyed hash of the id, and by a number too, since careless clients use one id twice.
    theirs: BTreeMap<(u64, u64), AbortHandle>,
    hasher: RandomState,
    ours: HashMap<u64, oneshot::Sender<Response>>,
}

impl Session {
    pub fn new(service: &Arc<Service>, caller: Caller, transport: Transport) -> Arc<Self> {
        let (facts, general, seen, watches, relaying, requests, closed) = Default::default();
        // Replicas of one session must not give two questions the same id.
        let issued = if transport == Transport::Http { u64::from(rand::random::<u32>() >> 2) } else { 0 };
        let (service, party, open) = (service.clone(), party_of(&caller), Open { issued, ..Open::default() }.into());
        Arc::new(Self {
            service,
            caller,
            party,
            transport,
            facts,
            general,
            seen,
            watches,
            relaying,
            requests,
            closed,
            open,
        })
    }

    /// Takes what the client sent. Messages about it go to `out`, and the reply, if there is one,
    /// to `deliver`.
    pub fn accept(self: &Arc<Self>, packet: Packet, out: &Outbox, deliver: impl FnOnce(String) + Send + 'static) {
        let messages = match packet {
            Packet::Single(message) => return self.accept_one(message, out, deliver),
            Packet::Batch(messages) => messages,
        };
        if !self.takes_batches() {
            let error = RpcError::invalid_request("Batches need a session of revision 2025-03-26");
            return deliver(Response::from(error).render("null"));
        }
        let reply_to = |message| {
            let (deliver, reply) = oneshot::channel();
            self.accept_one(message, out, |text| drop(deliver.send(text)));
            reply
        };
        let replies: Vec<_> = messages.into_iter().map(reply_to).collect();
        self.requests.spawn(async move {
            let replies: Vec<_> = join_all(replies).await.into_iter().flatten().collect();
            if !replies.is_empty() {
                deliver(json::join(replies));
            }
        });
    }

    pub fn takes_batches(&self) -> bool {
        self.facts.lock().revision.is_some_and(Revision::has_batches)
    }

    fn accept_one(
        self: &Arc<Self>,
        message: Result<Message, Malformed>,
        out: &Outbox,
        deliver: impl FnOnce(String) + Send + 'static,
    ) {
        match message {
            Ok(Message::Request(request)) => self.start(request, out.clone(), deliver),
            Ok(Message::Response(answer)) => self.take_answer(answer.id(), answer.clone()),
            Ok(Message::Notification(notification)) => self.take_notification(notification),
            Err(malformed) => {
                if let Some(id) = malformed.id.as_deref().filter(|_| malformed.is_response) {
                    self.take_answer(id, malformed.error.clone().into());
                }
                deliver(malformed.reply());
            }
        }
    }

    fn start(self: &Arc<Self>, request: Request, out: Outbox, deliver: impl FnOnce(String) + Send + 'static) {
        let mut open = self.open.lock();
        if open.theirs.len() >= MAX_IN_FLIGHT {
            let error = RpcError::internal(format!("{MAX_IN_FLIGHT} requests are in flight; wait for some to end"));
            return deliver(Response::from(error).render(request.id()));
        }
        open.issued += 1;
        let key = (open.hasher.hash_one(request.id()), open.issued);
        let (session, arrived) = (self.clone(), Instant::now());
        let answering = self.requests.spawn(async move {
            let reply = dispatch::answer(&session, &request, out, arrived).await;
            session.open.lock().theirs.remove(&key);
            deliver(reply.into_reply(request.id()));
        });
        open.theirs.insert(key, answering.abort_handle());
    }

    /// False if no request with this id is in flight here.
    pub fn cancel(&self, id: &str) -> bool {
        let mut open = self.open.lock();
        let id = open.hasher.hash_one(id);
        let same_id = open.theirs.extract_if((id, 0)..=(id, u64::MAX), |_, _| true);
        same_id.map(|(_, request)| request.abort()).count() > 0
    }

    fn take_notification(self: &Arc<Self>, notification: Notification) {
        match notification.method() {
            "notifications/cancelled" => drop(self.cancel(notification.params().get("requestId").unwrap_or_default())),
            // Upstreams were told so by their own handshakes, and know none of the host's tokens.
            "notifications/initialized" | "notifications/progress" | "notifications/tasks/status" => {}
            // Anything else without an id could be a call that no rule has seen.
            method if method.starts_with("notifications/") && self.transport == Transport::Stdio => {
                let proxy = self.service.proxy.clone();
                // Spawned like a request, so that it keeps its place among them.
                tokio::spawn(async move { proxy.broadcast(&notification) });
            }
            method => tracing::debug!("ignored the notification {method:?}"),
        }
    }

    fn take_answer(&self, id: &str, answer: Response) {
        let asker = id.parse().ok().and_then(|id| self.open.lock().ours.remove(&id));
        asker.map(|asker| asker.send(answer));
    }

    /// Sends a message that belongs to no open request, if there is a way to.
    pub fn tell(&self, message: String) -> bool {
        self.general.lock().as_ref().is_some_and(|general| general.offer(message))
    }

    /// Puts a question to the client, on `out` if that is still open. `None` if it can't be
    /// reached. Dropping the future withdraws the question.
    pub async fn ask(&self, question: &Request, out: &Outbox) -> Option<Response> {
        struct Withdrawal<'a>(&'a Session, &'a Outbox, u64);

        impl Drop for Withdrawal<'_> {
            fn drop(&mut self) {
                let Self(session, out, id) = *self;
                let notice = || Notification::cancelled(&id.to_string(), "The answer is no longer needed").render();
                if session.open.lock().ours.remove(&id).is_some() && !out.offer(notice()) {
                    session.tell(notice());
                }
            }
        }

        let (asker, answer) = oneshot::channel();
        let id = {
            let mut open = self.open.lock();
            open.issued += 1;
            let id = open.issued;
            open.ours.insert(id, asker);
            id
        };
        let (_withdrawal, text) = (Withdrawal(self, out, id), question.render(&id.to_string(), ""));
        if out.send(text.clone()) || self.tell(text) { answer.await.ok() } else { None }
    }

    /// Cancels its requests, and ends its streams and subscriptions.
    pub fn close(&self) {
        self.closed.cancel();
        let open = std::mem::take(&mut *self.open.lock());
        open.theirs.values().for_each(AbortHandle::abort);
        self.watches.lock().clear();
        self.general.lock().take().inspect(|general| general.close());
    }
}
