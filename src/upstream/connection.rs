//! One connection to an upstream, over any transport.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;

use super::context::{Purpose, UpstreamContext};
use super::held_questions::{HeldQuestions, is_for_roots};
use super::instance_key::InstanceKey;
use super::offer::{Greeting, ToolFacts};
use super::own_client::OwnClient;
use super::pace::Pace;
use super::pending::{Incoming, Pending, PendingTable, Recipient};
use super::transport::{Medium, Transport};
use super::wire_id::{ExchangeId, WireId};
use crate::capacity::Gauge;
use crate::protocol::{Era, ListKind, Notification, Profile, Remark, Request, Response, RpcError};

/// The most questions that may wait for one exchange to read them, or for the host.
pub const MAX_WAITING_QUESTIONS: usize = 4096;
const MOST_EARLY_REMARKS: usize = 16;
const LONGEST_EARLY_REMARK: usize = 1024;
/// Within so many turns of the runtime, a reader has found its buffer empty, been woken, and read.
const TURNS_FOR_A_READ: usize = 4;
/// What a pipe and its reader hold.
const STDERR_ON_ITS_WAY: u64 = 80 * 1024;

/// Shared by its instance, its exchanges, and the tokio task that reads from its transport.
pub struct Connection {
    pub name: Arc<str>,
    pub key: InstanceKey,
    /// If it is one caller's own, with the client that it was told of.
    client: Option<(Arc<OwnClient>, Profile)>,
    pub context: Arc<UpstreamContext>,
    pub transport: Box<dyn Transport>,
    /// Set by the handshake.
    pub greeting: OnceLock<Greeting>,
    /// For the tools that need more than a plain call.
    pub tools: ArcSwap<HashMap<Arc<str>, ToolFacts>>,
    /// For each list, a count that rises whenever it may have changed.
    pub list_epochs: watch::Sender<[u64; 4]>,
    /// Whether the upstream's notice of such a change would arrive now.
    hears_changes: AtomicBool,
    /// Why the upstream can't be reached, while it can't. Its session may well last through that.
    pub outage: watch::Sender<Option<String>>,
    pub held_questions: HeldQuestions,
    /// Its large replies that are on their way to a host or into the store.
    pub undelivered: Gauge,
    /// In bytes.
    pub stderr_read: AtomicU64,
    pub pace: Pace,
    /// Cancelled when `lro` is done with it.
    pub stop: CancellationToken,
    /// Never held while a row or a sink is called, since those may come back to this connection.
    pub pending: Mutex<PendingTable>,
    /// Why it takes no more requests, once it doesn't.
    close_cause: OnceLock<String>,
    closing: CancellationToken,
}

impl Connection {
    pub fn new(
        name: Arc<str>,
        key: InstanceKey,
        client: Option<(Arc<OwnClient>, Profile)>,
        context: Arc<UpstreamContext>,
        transport: Box<dyn Transport>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            name,
            key,
            client,
            context,
            transport,
            greeting: OnceLock::new(),
            tools: ArcSwap::default(),
            list_epochs: watch::Sender::new([1; 4]),
            hears_changes: AtomicBool::new(false),
            outage: watch::Sender::new(None),
            held_questions: HeldQuestions::default(),
            undelivered: Gauge::default(),
            stderr_read: AtomicU64::new(0),
            pace: Pace::default(),
            stop,
            pending: Mutex::default(),
            close_cause: OnceLock::new(),
            closing: CancellationToken::new(),
        })
    }

    /// The old one, until the handshake has ended.
    pub fn era(&self) -> Era {
        self.greeting.get().map_or(Era::Old, |greeting| greeting.revision.era())
    }

    /// The client that `lro`'s own requests are for.
    pub fn own_profile(&self) -> Profile {
        self.client.as_ref().map_or_else(|| self.context.own_profile(), |(_, profile)| profile.clone())
    }

    pub fn knows_roots(&self) -> bool {
        self.client.as_ref().is_some_and(|(client, _)| client.roots().is_some())
    }

    /// Answers a question for roots that are known already. Returns whether it has.
    pub fn answer_with_known_roots(&self, question: &Request) -> bool {
        let roots = match &self.client {
            _ if !is_for_roots(question) => None,
            Some((client, _)) => client.roots(),
            None => (self.context.purpose == Purpose::Probing).then(|| Response::result(r#"{"roots":[]}"#)),
        };
        roots.map(|roots| self.answer(question.id(), roots)).is_some()
    }

    /// Whether all that it says is for the same caller.
    pub fn has_one_caller(&self) -> bool {
        self.key.caller.is_some() || self.context.has_one_host()
    }

    /// For what the upstream has said, and `lro` repeats.
    pub fn mask(&self, text: &str) -> String {
        self.context.config.load().secrets.mask(&self.transport.tokens().mask(text))
    }

    /// It takes no more requests. Those that are open may still get their replies.
    pub fn close(&self, cause: &str) {
        self.close_cause.get_or_init(|| cause.into());
        self.closing.cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.close_cause.get().is_some()
    }

    pub fn close_cause(&self) -> Option<&str> {
        self.close_cause.get().map(String::as_str)
    }

    /// Waits for the close, and returns its cause.
    pub async fn closed(&self) -> String {
        self.closing.cancelled().await;
        self.close_cause.get().cloned().unwrap_or_default()
    }

    /// Waits until another can be opened in its place. A process that was stopped must have ended, as it may hold a
    /// port or a lock.
    pub async fn gone(&self) {
        tokio::select! {
            _ = self.closed() => {}
            () = self.stop.cancelled(), if self.transport.medium() == Medium::Http => {}
        }
    }

    /// Runs something in the background for as long as the connection is wanted and open.
    pub fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        let connection = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = work => {}
                () = connection.stop.cancelled() => {}
                _ = connection.closed() => {}
            }
        });
    }

    /// Has the lists that `is_stale` picks fetched again.
    pub fn mark_stale(&self, is_stale: impl Fn(ListKind) -> bool) {
        self.list_epochs.send_modify(|epochs| {
            for kind in ListKind::ALL.into_iter().filter(|kind| is_stale(*kind)) {
                epochs[kind as usize] += 1;
            }
        });
    }

    pub fn hears_changes(&self) -> bool {
        self.hears_changes.load(Ordering::Relaxed)
    }

    pub fn set_hears_changes(&self, hears: bool) {
        self.hears_changes.store(hears, Ordering::Relaxed);
    }

    /// Queues the reply to a request, or its failure, unless it has had one. False if its exchange is over.
    pub fn end_request(&self, request: WireId, end: Incoming) -> bool {
        let exchange = self.pending.lock().end_request(request);
        match exchange {
            Some(exchange) => self.deliver(exchange, end),
            None => self.pending.lock().is_open(request.0),
        }
    }

    /// Queues something for the reader of an exchange. False if the exchange is over, or has too
    /// many questions.
    pub fn deliver(&self, id: ExchangeId, incoming: Incoming) -> bool {
        self.escalate_if_row(id);
        let mut table = self.pending.lock();
        let Some(pending) = table.get_mut(id) else { return false };
        if matches!(incoming, Incoming::Question(_)) && pending.unread.len() > MAX_WAITING_QUESTIONS {
            return false;
        }
        pending.push(incoming);
        true
    }

    /// Passes a notification to the run of an exchange. That happens at once, so notifications reach
    /// a host in the order in which they came, and ahead of any later reply.
    pub fn notify(&self, id: ExchangeId, notification: &Notification) {
        self.escalate_if_row(id);
        let sink = match self.pending.lock().get_mut(id) {
            Some(Pending { recipient: Recipient::Run(sink), .. }) => sink.clone(),
            _ => return,
        };
        sink.notify(notification);
    }

    /// Like [`Self::notify`], unless its client has not asked for log messages.
    pub fn pass_log_message(&self, id: ExchangeId, notification: &Notification) {
        let is_unwanted_by_row = |pending: &mut Pending| {
            matches!(pending.recipient, Recipient::Row(_)) && pending.origin.is_some_and(|origin| !origin.wants_logs)
        };
        if !self.pending.lock().get_mut(id).is_some_and(is_unwanted_by_row) {
            self.notify(id, notification);
        }
    }

    /// Adds to the log of a call. A row stays one for a few short remarks, so that a fast call pays little for them.
    pub fn log(&self, id: ExchangeId, remark: Remark) {
        let mut table = self.pending.lock();
        let Some(pending) = table.get_mut(id) else { return };
        match &pending.recipient {
            Recipient::Nobody => {}
            Recipient::Run(listener) => {
                let listener = listener.clone();
                drop(table);
                listener.log(remark);
            }
            Recipient::Row(_) => {
                let is_too_much =
                    remark.text.len() > LONGEST_EARLY_REMARK || pending.early_remarks.len() >= MOST_EARLY_REMARKS;
                pending.early_remarks.push(remark);
                drop(table);
                if is_too_much {
                    self.escalate_if_row(id);
                }
            }
        }
    }

    /// Waits until what the process wrote to stderr before now has been read, which a reply on stdout may overtake.
    pub async fn catch_up_on_stderr(&self) {
        let first = self.stderr_read.load(Ordering::Relaxed);
        let mut seen = first;
        while self.transport.medium() == Medium::Pipes && seen - first < STDERR_ON_ITS_WAY {
            self.pace.hurry();
            for _ in 0..TURNS_FOR_A_READ {
                yield_now().await;
            }
            let read = self.stderr_read.load(Ordering::Relaxed);
            if std::mem::replace(&mut seen, read) == read {
                return;
            }
        }
    }

    fn escalate_if_row(&self, id: ExchangeId) {
        let row = self.pending.lock().get_mut(id).and_then(Pending::take_row);
        if let Some(row) = row {
            row.table.escalate(row.key);
        }
    }

    /// Answers the upstream's request with this id.
    pub fn answer(&self, id: &str, answer: impl Into<Response>) {
        self.transport.tell(answer.into().into_reply(id));
    }

    /// For a question that can't be tied to a call.
    pub fn refuse(&self, question: &Request) {
        let refusal = RpcError::internal(
            "lro can't tell which client this request is for: the server is running no call, \
             or calls of several callers, of which some may be cancelled ones. Try again when the others have ended",
        );
        self.answer(question.id(), refusal);
    }
}
