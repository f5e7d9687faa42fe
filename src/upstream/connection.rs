//! One connection to an upstream, of either transport: finds the exchange that each incoming
//! message belongs to.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinHandle};
use tokio_util::sync::CancellationToken;

use super::exchange::{Event, Slot};
use super::http::Http;
use super::lists::ToolFacts;
use super::{Context, Fate, Loss, Party, native};
use crate::protocol::json;
use crate::protocol::{
    ListKind, Malformed, Message, Notification, Outbox, Request, Response, Revision, RpcError, meta,
};

/// The notifications that may wait for one exchange, or questions for the host. More are dropped.
const BACKLOG: usize = 4096;

pub enum Wire {
    Stdio(Outbox),
    Http(Box<Http>),
}

pub struct Connection {
    pub name: Arc<str>,
    pub context: Arc<Context>,
    pub wire: Wire,
    /// Set by the handshake.
    pub revision: OnceLock<Revision>,
    /// For the tools that need more than a plain call.
    pub tools: ArcSwap<HashMap<Arc<str>, ToolFacts>>,
    /// Rises each time a list may have changed.
    pub list_epochs: watch::Sender<[u64; 4]>,
    /// `lro` is done with it.
    pub stop: CancellationToken,
    /// Why it takes no more requests.
    closed: watch::Sender<Option<String>>,
    pub(super) lines: Mutex<Lines>,
    /// The unattached questions that are with the host, by the upstream's id.
    with_host: Mutex<HashMap<String, AbortHandle>>,
}

/// The open exchanges, oldest first.
#[derive(Default)]
pub(super) struct Lines {
    pub issued: u64,
    pub open: BTreeMap<u64, Line>,
}

#[derive(Default)]
pub(super) struct Line {
    pub events: VecDeque<Event>,
    pub reader: Option<Waker>,
    /// `None` for `lro`'s own requests.
    pub party: Option<Party>,
    pub remote_task: Option<String>,
    /// It is a tool call, which is likelier to be what a question is about than a list is.
    pub is_tool_call: bool,
}

impl Line {
    fn push(&mut self, event: Event) {
        self.events.reserve_exact(usize::from(self.events.capacity() == 0));
        self.events.push_back(event);
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

impl Connection {
    pub fn new(name: Arc<str>, context: Arc<Context>, wire: Wire) -> Arc<Self> {
        let (revision, tools, stop, closed, lines, with_host) = Default::default();
        let list_epochs = watch::Sender::new([1; 4]);
        Arc::new(Self { name, context, wire, revision, tools, list_epochs, stop, closed, lines, with_host })
    }

    pub fn close(&self, cause: &str) {
        self.closed.send_if_modified(|closed| closed.is_none() && closed.replace(cause.into()).is_none());
    }

    /// Closes it, and fails every exchange on it.
    pub fn fail(&self, cause: &str) {
        self.close(cause);
        for line in self.lines.lock().open.values_mut() {
            line.push(Event::Lost(Loss { fate: Fate::Unknown, cause: cause.into() }));
        }
        self.with_host.lock().drain().for_each(|(_, question)| question.abort());
    }

    pub fn is_closed(&self) -> bool {
        self.closed.borrow().is_some()
    }

    pub async fn closed(&self) -> String {
        let cause = self.closed.subscribe().wait_for(Option::is_some).await.map(|cause| cause.clone());
        cause.ok().flatten().unwrap_or_default()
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

    /// Sends what gets no reply. On HTTP, the handle ends when it has been delivered.
    pub fn tell(self: &Arc<Self>, message: String) -> Option<JoinHandle<()>> {
        match &self.wire {
            Wire::Stdio(outbox) => {
                outbox.send(message);
                None
            }
            Wire::Http(http) => Some(http.post(self, message, None, Vec::new())),
        }
    }

    pub fn mark_stale(&self, kinds: impl Fn(ListKind) -> bool) {
        self.list_epochs.send_modify(|epochs| {
            ListKind::ALL.into_iter().filter(|kind| kinds(*kind)).for_each(|kind| epochs[kind as usize] += 1);
        });
    }

    /// False if the exchange is over.
    pub fn deliver(&self, line: u64, event: Event) -> bool {
        let mut lines = self.lines.lock();
        let may_drop = matches!(event, Event::Progress(_) | Event::Notice(_) | Event::Question(_));
        let line = lines.open.get_mut(&line).filter(|line| !(may_drop && line.events.len() > BACKLOG));
        line.map(|line| line.push(event)).is_some()
    }

    /// Takes one message from the upstream. `stream` is the request whose HTTP response it is in.
    pub async fn receive(self: &Arc<Self>, message: Result<Message, Malformed>, stream: Option<Slot>) {
        let line = stream.map(|slot| slot.line);
        match message {
            Ok(Message::Response(response)) => self.take_response(response, stream),
            Ok(Message::Notification(notification)) => self.take_notification(notification, line).await,
            Ok(Message::Request(request)) => self.take_question(request, line),
            Err(malformed) => self.take_malformed(&malformed, stream),
        }
    }

    fn take_response(self: &Arc<Self>, response: Response, stream: Option<Slot>) {
        match Slot::parse(response.id()).or(stream) {
            Some(slot) if self.deliver(slot.line, Event::Reply(slot.turn, response.clone())) => {}
            Some(_) => native::cancel_if_task(self, &response),
            None if response.id() == "null" && response.is_error() => self.blame_only_call(response),
            None => tracing::warn!(upstream = &*self.name, "ignored a reply to no request: {:.200}", response.text()),
        }
    }

    /// An error without an id is about a message that the upstream couldn't read.
    fn blame_only_call(&self, error: Response) {
        tracing::warn!(upstream = &*self.name, "it reports: {}", error.error_message());
        let only = {
            let lines = self.lines.lock();
            let mut calls = lines.open.iter().filter(|(_, line)| line.party.is_some());
            calls.next().filter(|_| calls.next().is_none()).map(|(line, _)| *line)
        };
        only.map(|line| self.deliver(line, Event::Reply(0, error)));
    }

    fn take_malformed(self: &Arc<Self>, malformed: &Malformed, stream: Option<Slot>) {
        let message =
            format!("The upstream `{}` sent a reply that can't be used. {}", self.name, malformed.error.message);
        let failure = Response::from(RpcError::internal(message));
        match malformed.id.as_deref() {
            Some(_) if malformed.has_method => drop(self.tell(malformed.reply())),
            Some(id) => {
                Slot::parse(id).or(stream).map(|slot| self.deliver(slot.line, Event::Reply(slot.turn, failure)));
            }
            _ if malformed.is_response => match stream {
                Some(slot) => drop(self.deliver(slot.line, Event::Reply(slot.turn, failure))),
                None => self.blame_only_call(failure),
            },
            // Banners and stray prints are common, and harm no call.
            _ => {
                let (why, excerpt) = (&malformed.error.message, &malformed.excerpt);
                tracing::warn!(upstream = &*self.name, "ignored output that is no MCP message: {excerpt} ({why})");
            }
        }
    }

    async fn take_notification(&self, notification: Notification, stream: Option<u64>) {
        let named_line = |id: Option<&str>| id.and_then(Slot::parse).map(|slot| slot.line);
        match notification.method() {
            "notifications/progress" => {
                let line = named_line(notification.params().get(meta::PROGRESS_TOKEN));
                line.map(|line| self.deliver(line, Event::Progress(notification)));
            }
            "notifications/subscriptions/acknowledged" => {
                let line = named_line(notification.params().object("_meta").get(meta::SUBSCRIPTION_ID));
                line.or(stream).map(|line| self.deliver(line, Event::Acknowledged));
            }
            "notifications/cancelled" => self.withdraw(notification.params().get("requestId").unwrap_or_default()),
            // Polling brings the same news.
            "notifications/tasks/status" | "notifications/tasks" => {}
            method if ListKind::ALL.iter().any(|kind| kind.changed_notification() == method) => {
                self.mark_stale(|kind| kind.changed_notification() == method);
            }
            method => {
                let is_for_all = method == "notifications/resources/updated" || self.context.has_old_host();
                let line = (!is_for_all).then(|| self.attribute(&notification.params(), stream, true));
                if let Some(line) = line.flatten() {
                    self.deliver(line, Event::Notice(notification));
                } else if let Some(observer) = self.context.observer.upgrade() {
                    // Lets the calls pass on what came before it, so that the order holds.
                    tokio::task::yield_now().await;
                    observer.notification(&self.name, notification);
                }
            }
        }
    }

    fn withdraw(&self, id: &str) {
        self.with_host.lock().remove(id).inspect(|question| question.abort());
        for line in self.lines.lock().open.values_mut().filter(|line| line.party.is_some()) {
            line.push(Event::Withdrawn(id.into()));
        }
    }

    fn take_question(self: &Arc<Self>, request: Request, stream: Option<u64>) {
        if request.method() == "ping" {
            self.tell(Response::result("{}").render(request.id()));
            return;
        }
        let has_host = self.context.has_old_host();
        // Roots are the host's, not a call's, and servers ask for them at any time.
        let is_for_host = has_host && request.method() == "roots/list";
        let line = self.attribute(&request.params(), stream, !has_host).filter(|_| !is_for_host);
        let taken = match line {
            Some(line) => self.deliver(line, Event::Question(request.clone())),
            None => has_host && self.ask_host(&request),
        };
        if !taken {
            self.refuse(&request);
        }
    }

    /// For a question whose call ended before it read it. It may be for another of that party's.
    pub(super) fn pass_on(self: &Arc<Self>, question: Request, party: Option<Party>) {
        let is_heir = |line: &Line| line.party == party && line.is_tool_call;
        let heir = self.lines.lock().open.iter().find(|(_, line)| is_heir(line)).map(|(key, _)| *key);
        if !heir.is_some_and(|line| self.deliver(line, Event::Question(question.clone()))) {
            self.refuse(&question);
        }
    }

    fn refuse(self: &Arc<Self>, request: &Request) {
        let refusal = RpcError::internal(
            "lro can't tell which client this request is for: the server is running no call, \
                 or the calls of several callers. Try again when the others have ended",
        );
        self.tell(Response::from(refusal).render(request.id()));
    }

    fn ask_host(self: &Arc<Self>, request: &Request) -> bool {
        let mut with_host = self.with_host.lock();
        let Some(observer) = self.context.observer.upgrade().filter(|_| with_host.len() < BACKLOG) else {
            return false;
        };
        let (connection, id, answer) = (self.clone(), request.id().to_string(), observer.question(request.clone()));
        let relay = tokio::spawn(async move {
            let answer = answer.await.render(&id);
            connection.with_host.lock().remove(&id);
            connection.tell(answer);
        });
        with_host.insert(request.id().into(), relay.abort_handle());
        true
    }

    /// The call that a message is about: the one it names, or the only one. With `guess`, also
    /// the oldest where all are one party's.
    fn attribute(&self, params: &json::Object, stream: Option<u64>, guess: bool) -> Option<u64> {
        let lines = self.lines.lock();
        let mut calls = lines.open.iter().filter(|(_, line)| line.party.is_some());
        if let Some(task) = params.object("_meta").object(meta::RELATED_TASK).string("taskId") {
            let named = calls.clone().find(|(_, line)| line.remote_task.as_deref() == Some(&task));
            if let Some((key, _)) = named {
                return Some(*key);
            }
        }
        if let Some(stream) = stream {
            return lines.open.get(&stream)?.party.map(|_| stream);
        }
        let likeliest = calls.clone().find(|(_, line)| line.is_tool_call);
        let (oldest, first) = calls.next()?;
        calls.all(|(_, other)| guess && other.party == first.party).then(|| likeliest.map_or(*oldest, |(key, _)| *key))
    }
}
