//! One client's connection: its requests in flight, the questions put to it, and in the old era
//! what it has told `lro` so far.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::seen_lists::SeenLists;
use super::service::Service;
use super::session_kind::SessionKind;
use super::token_facts::TokenFacts;
use crate::capacity::Hold;
use crate::protocol::{
    Cancel, CancelReason, Era, Notification, NotificationSink, Outbox, Profile, Request, Response, Revision, RpcError,
};
use crate::proxy::{Allowance, CallerShare, ResourceWatch, UpstreamView, party_of, spawn_eagerly, watch_resource};
use crate::task::{Caller, Groups, Principal, TaskId};
use crate::upstream::{InstanceKey, Party};

/// About what it takes in memory to follow one resource or task.
const FOLLOWING_COST: usize = 4096;

/// Owned by its transport, and held by each of its requests. Each lock guards one field, and none
/// is held across a wait.
pub struct Session {
    pub service: Arc<Service>,
    pub caller: Caller,
    pub party: Party,
    pub kind: SessionKind,
    pub facts: Mutex<SessionFacts>,
    /// Where messages go that belong to no open request.
    pub general_stream: Mutex<Option<Outbox>>,
    pub seen_lists: SeenLists,
    /// Its subscriptions, by URI.
    pub watches: Mutex<HashMap<String, Arc<ResourceWatch>>>,
    /// The questions of tasks that are with this client now, by task and key.
    pub relayed_questions: Mutex<HashSet<(TaskId, String)>>,
    /// What waits for news of the links that it was given last.
    pub links: Mutex<VecDeque<Arc<dyn NotificationSink>>>,
    /// Counts its requests that have no reply yet, rows included.
    pub in_flight: TaskTracker,
    pub closed: CancellationToken,
    pub groups_changed: Notify,
    pub roots_changed: Notify,
    /// That of its latest request.
    token: Mutex<TokenFacts>,
    spawned: Mutex<SpawnedRequests>,
    /// Who waits for the answer to each question that is with the client, by its id. `None` once no answer can come.
    awaited_answers: Mutex<Option<HashMap<u64, oneshot::Sender<Response>>>>,
    /// Counts the requests in both directions, so that a client that counts up from 1 never sees
    /// the id of one of its own on a question.
    last_serial: AtomicU64,
}

/// What an old-era session remembers. Replicas share it, so the names of its fields are stored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionFacts {
    /// Set by `initialize`.
    pub revision: Option<Revision>,
    pub profile: Profile,
    /// The tools last listed with an `outputSchema` that has no room for a handle.
    pub unwidened: Arc<BTreeSet<Arc<str>>>,
    /// The same for an excerpt, in either era.
    #[serde(default)]
    pub uncuttable: Arc<BTreeSet<Arc<str>>>,
    pub subscriptions: BTreeSet<String>,
}

/// The client's requests that have a tokio task.
#[derive(Default)]
struct SpawnedRequests {
    /// By a keyed hash of the id, and by a serial number too, since careless clients use one id twice.
    tokio_tasks: BTreeMap<(u64, u64), SpawnedRequest>,
    hasher: RandomState,
}

struct SpawnedRequest {
    tokio_task: AbortHandle,
    on_cancel: OnCancel,
}

/// Called if the client cancels a request, but not if its session ends.
type OnCancel = Box<dyn FnOnce(CancelReason) + Send>;

/// A question that is with the client. Dropping it before the answer withdraws it.
struct AskedQuestion<'a> {
    session: &'a Session,
    out: &'a Outbox,
    id: u64,
}

impl Session {
    pub fn new(service: &Arc<Service>, caller: Caller, kind: SessionKind) -> Arc<Self> {
        // Replicas of one session must not give two questions the same id.
        let last_serial = if kind == SessionKind::Http { u64::from(rand::random::<u32>() >> 2) } else { 0 };
        Arc::new(Self {
            service: service.clone(),
            party: party_of(&caller),
            caller,
            kind,
            facts: Mutex::default(),
            general_stream: Mutex::default(),
            seen_lists: SeenLists::default(),
            watches: Mutex::default(),
            relayed_questions: Mutex::default(),
            links: Mutex::default(),
            in_flight: TaskTracker::new(),
            closed: CancellationToken::new(),
            token: Mutex::default(),
            groups_changed: Notify::new(),
            roots_changed: Notify::new(),
            spawned: Mutex::default(),
            awaited_answers: Mutex::new(Some(HashMap::new())),
            last_serial: AtomicU64::new(last_serial),
        })
    }

    pub fn next_serial(&self) -> u64 {
        self.last_serial.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// For the requests that are accepted next. Nothing may be awaited before that, as another token may come.
    pub fn take_token(&self, token: &TokenFacts) {
        let before = std::mem::replace(&mut *self.token.lock(), token.clone());
        if before.groups != token.groups {
            self.groups_changed.notify_waiters();
        }
    }

    pub fn token(&self) -> TokenFacts {
        self.token.lock().clone()
    }

    /// As its client of this era meets them. A stdio host has them to itself.
    pub fn upstreams<'a>(&'a self, era: Era, groups: &'a Groups) -> UpstreamView<'a> {
        let principal = Principal { caller: &self.caller, groups };
        let shared = InstanceKey { era: (self.kind == SessionKind::Http).then_some(era), caller: None };
        UpstreamView::new(&self.service.proxy.upstreams, shared, principal, self.party)
    }

    /// On HTTP. They concern only the instances that are its caller's own.
    pub fn roots_have_changed(&self) {
        self.upstreams(Era::Old, &self.token().groups).set_roots(None);
        self.roots_changed.notify_waiters();
    }

    pub fn takes_batches(&self) -> bool {
        self.facts.lock().revision.is_some_and(Revision::has_batches)
    }

    /// Starts the `work` that answers the request with this id and serial number, so that a cancel
    /// can end it.
    pub fn spawn_request(
        self: &Arc<Self>,
        id: &str,
        serial: u64,
        on_cancel: OnCancel,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let key = (self.spawned.lock().hasher.hash_one(id), serial);
        let session = self.clone();
        let forget = move |()| {
            // Dropped after the lock, as it holds the request.
            let _ended = session.spawned.lock().tokio_tasks.remove(&key);
        };
        if let Some(tokio_task) = spawn_eagerly(self.in_flight.track_future(work.map(forget))) {
            self.spawned.lock().tokio_tasks.insert(key, SpawnedRequest { tokio_task, on_cancel });
        }
    }

    /// False if no spawned request has this id.
    pub fn cancel_spawned(&self, Cancel { id, reason }: Cancel) -> bool {
        let mut spawned = self.spawned.lock();
        let id = spawned.hasher.hash_one(id);
        let cancelled: Vec<_> = spawned.tokio_tasks.extract_if((id, 0)..=(id, u64::MAX), |_, _| true).collect();
        drop(spawned);
        let was_found = !cancelled.is_empty();
        for (_, request) in cancelled {
            request.tokio_task.abort();
            (request.on_cancel)(reason);
        }
        was_found
    }

    /// Sends a message that belongs to no open request, if there is a way to.
    pub fn tell(&self, message: String) -> bool {
        self.general_stream.lock().as_ref().is_some_and(|stream| stream.send_if_room(message))
    }

    /// Puts a question to the client, on `out` if that is still open. `None` if it can't be
    /// reached. Dropping the future withdraws the question.
    pub async fn ask(&self, question: &Request, out: &Outbox) -> Option<Response> {
        let (sender, answer) = oneshot::channel();
        let id = self.next_serial();
        self.awaited_answers.lock().as_mut()?.insert(id, sender);
        let _withdraw_on_drop = AskedQuestion { session: self, out, id };
        let text = question.render(&id.to_string());
        if out.send_if_allowed(text.clone()) || self.tell(text) { answer.await.ok() } else { None }
    }

    /// Passes the client's answer to whoever [asked](Self::ask) under this id.
    pub fn take_answer(&self, id: &str, answer: Response) {
        if let Some(sender) = id.parse().ok().and_then(|id| self.stop_awaiting(id)) {
            let _ = sender.send(answer);
        }
    }

    fn stop_awaiting(&self, question: u64) -> Option<oneshot::Sender<Response>> {
        self.awaited_answers.lock().as_mut()?.remove(&question)
    }

    /// The client will send nothing more, so it can't be [asked](Self::ask).
    pub fn give_up_on_answers(&self) {
        *self.awaited_answers.lock() = None;
    }

    /// For so many resources or tasks, whose URIs have so many bytes.
    pub fn room_to_follow(&self, count: usize, uri_bytes: usize) -> Result<CallerShare, RpcError> {
        // A URI is kept in several places.
        let bytes = count * FOLLOWING_COST + 6 * uri_bytes;
        let room = self.service.proxy.allowances.try_take(Allowance::Kept, &self.caller, bytes);
        room.ok_or_else(|| RpcError::internal("You follow too many resources or tasks; end some subscriptions"))
    }

    /// Where the notifications and questions of one response on HTTP wait to be read.
    pub fn outbox(self: &Arc<Self>) -> Outbox {
        let proxy = self.service.proxy.clone();
        let caller = self.caller.clone();
        Outbox::within(move |bytes| proxy.allowances.try_take(Allowance::Unread, &caller, bytes).map(Hold::of))
    }

    /// Subscribes to a resource. The error is the upstream's refusal.
    pub async fn watch(self: &Arc<Self>, uri: &str) -> Result<(), Response> {
        let room = self.room_to_follow(1, uri.len())?;
        let watch = watch_resource(self.upstreams(Era::Old, &self.token().groups), uri, self.clone(), room).await?;
        if !self.closed.is_cancelled() {
            self.watches.lock().insert(uri.into(), watch);
        }
        Ok(())
    }

    /// Stops its spawned requests, and ends its questions, streams and subscriptions.
    pub fn close(&self) {
        self.closed.cancel();
        let tokio_tasks = std::mem::take(&mut self.spawned.lock().tokio_tasks);
        for request in tokio_tasks.values() {
            request.tokio_task.abort();
        }
        self.give_up_on_answers();
        self.watches.lock().clear();
        if let Some(stream) = self.general_stream.lock().take() {
            stream.close();
        }
    }
}

impl NotificationSink for Session {
    fn notify(&self, notification: &Notification) {
        self.tell(notification.render());
    }
}

impl Drop for AskedQuestion<'_> {
    fn drop(&mut self) {
        let is_unanswered = self.session.stop_awaiting(self.id).is_some();
        let notice = || Notification::cancelled(&self.id.to_string(), "The answer is no longer needed").render();
        if is_unanswered && !self.out.send_if_room(notice()) {
            self.session.tell(notice());
        }
    }
}
