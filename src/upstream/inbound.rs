//! Takes what an upstream sends, and finds who it is for: a row, an exchange, or the old-era host.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::call::{is_final, with_wording};
use super::connection::{Connection, MAX_WAITING_QUESTIONS};
use super::context::UpstreamContext;
use super::error::{UpstreamError, UpstreamErrorKind};
use super::exchange::{announced_task, discard_reply};
use super::instance_key::InstanceKey;
use super::own_client::OwnClient;
use super::party::Parties;
use super::pending::{Activity, Incoming};
use super::transport::{Inbox, LinkSettings};
use super::wire_id::{ExchangeId, WireId};
use crate::capacity::{self, SMALL};
use crate::config::TransportConfig;
use crate::protocol::json::Object;
use crate::protocol::{
    Era, ListKind, Malformed, Message, Notification, Profile, Remark, RemarkSource, Request, Response, Revision,
    RpcError, meta,
};

/// The receiving side of a connection. The transport's reader owns it.
struct Inbound {
    connection: Arc<Connection>,
    /// The questions that belong to no call and are with the host, by the upstream's id.
    with_old_host: Arc<Mutex<HashMap<String, AbortHandle>>>,
    /// Cancelled once the server is gone.
    ending: CancellationToken,
}

/// What to do with a message that could be about any of several calls.
#[derive(Clone, Copy)]
enum Doubt {
    GuessWithinOneParty,
    OnlyIfSoleCall,
    /// For what is kept, and may repeat anything that the server was ever sent.
    OnlyIfNoOtherPartyEver,
}

/// Opens a connection, and starts reading from it. It lasts until its `stop` is cancelled.
pub fn connect(
    name: &Arc<str>,
    key: InstanceKey,
    client: Option<(Arc<OwnClient>, Profile)>,
    transport: &TransportConfig,
    context: &Arc<UpstreamContext>,
) -> Result<Arc<Connection>, UpstreamError> {
    let settings = LinkSettings::new(name.clone(), context.config.load_full(), context.running.clone());
    let link = context.connector.connect(transport, &settings)?;
    let connection = Connection::new(name.clone(), key, client, context.clone(), link.transport, settings.stop);
    let inbound = Arc::new(Inbound {
        connection: connection.clone(),
        with_old_host: Arc::default(),
        ending: CancellationToken::new(),
    });
    context.running.spawn((link.run)(inbound));
    Ok(connection)
}

impl Inbox for Inbound {
    fn receive(&self, mut message: Result<Message, Malformed>, stream: Option<WireId>) {
        if let Ok(message) = &mut message
            && message.size() > SMALL
        {
            message.keep(self.connection.undelivered.add(message.size()));
        }
        let exchange = stream.map(|id| self.connection.pending.lock().exchange_of(id));
        match message {
            Ok(Message::Response(reply)) => self.take_reply(reply, stream),
            Ok(Message::Notification(notification)) => self.take_notification(&notification, exchange),
            Ok(Message::Request(question)) => self.take_question(question, exchange),
            Err(malformed) => self.take_malformed(&malformed, stream),
        }
    }

    fn take_stderr(&self, line: String) {
        let connection = &self.connection;
        connection.stderr_read.fetch_add(line.len() as u64 + 1, Ordering::Relaxed);
        let call = connection.pending.lock().only_call_of_only_party();
        if let Some(id) = call {
            connection.log(id, Remark { source: RemarkSource::Stderr, text: line });
        }
    }

    fn room(&self) -> BoxFuture<'_, ()> {
        let limit = capacity::unit(self.max_message());
        let room = async move {
            self.connection.undelivered.below(limit).await;
            self.connection.transport.room_for_answers(limit).await;
        };
        self.ending.run_until_cancelled(room).map(drop).boxed()
    }

    fn rest(&self) -> Option<BoxFuture<'_, ()>> {
        let Connection { pace, context, pending, stop, .. } = &*self.connection;
        // The reply to a second call would be behind the flood, and wait with it.
        let is_due = pace.note_line(&context.calls) && pending.lock().calls().nth(1).is_none();
        (is_due && !stop.is_cancelled() && !self.ending.is_cancelled()).then(|| pace.rest().boxed())
    }

    fn expect_end(&self) {
        self.ending.cancel();
    }

    fn caught_up(&self) {
        self.connection.pending.lock().forget_answered();
    }

    fn fail_request(&self, id: WireId, error: UpstreamError) {
        if error.kind == UpstreamErrorKind::Interrupted {
            let mut table = self.connection.pending.lock();
            let exchange = table.exchange_of(id);
            if let Some(pending) = table.get_mut(exchange) {
                pending.activity = Activity::Unseen;
            }
        }
        self.connection.end_request(id, Incoming::Failed(id, error));
    }

    fn is_awaited(&self, id: WireId) -> bool {
        self.connection.pending.lock().is_unanswered(id)
    }

    fn close(&self, cause: &str) {
        self.connection.close(cause);
    }

    fn fail_all(&self, cause: &str, stderr: &str) {
        let connection = &self.connection;
        let served = connection.pending.lock().served;
        // It may repeat anything that the process was sent.
        let worded = |may_quote: bool| match stderr {
            "" => cause.into(),
            _ if may_quote || connection.has_one_caller() => format!("{cause}; its stderr ends:\n{stderr}"),
            _ => format!("{cause}; lro's log has its stderr"),
        };
        connection.close(&worded(served == Parties::Nobody));
        let open = connection.pending.lock().ids();
        for id in open {
            let party = connection.pending.lock().party_of(id);
            let cause = worded(served == party.map_or(Parties::Nobody, Parties::Only));
            connection.deliver(id, Incoming::Lost(UpstreamErrorKind::Interrupted.because(cause)));
        }
        for (_, relay) in self.with_old_host.lock().drain() {
            relay.abort();
        }
    }

    fn may_have_missed_changes(&self) {
        self.connection.mark_stale(|_| true);
    }

    fn set_listening(&self, is_listening: bool) {
        self.connection.set_hears_changes(is_listening);
    }

    fn set_outage(&self, cause: Option<&str>) {
        self.connection.outage.send_if_modified(|outage| {
            let is_news = outage.is_some() != cause.is_some();
            *outage = cause.map(String::from);
            is_news
        });
    }

    fn is_greeted(&self) -> bool {
        self.connection.greeting.get().is_some()
    }

    fn old_version(&self) -> Option<Cow<'_, str>> {
        let greeting = self.connection.greeting.get().filter(|greeting| greeting.revision.era() == Era::Old)?;
        let named = greeting.fields().string("protocolVersion").filter(|named| **named < *Revision::NEWEST.as_str());
        Some(named.unwrap_or(greeting.revision.as_str().into()))
    }

    fn max_message(&self) -> usize {
        self.connection.context.max_message()
    }
}

impl Inbound {
    fn take_reply(&self, reply: Response, stream: Option<WireId>) {
        let connection = &self.connection;
        let Some(id) = WireId::parse(reply.id()).or(stream) else {
            // An error without an id may as well be about a notification, so no call is blamed.
            let text = connection.mask(reply.text());
            return tracing::warn!(upstream = &*connection.name, "ignored a reply to no request: {text:.300}");
        };
        let reply = if reply.is_error() { self.without_tokens(reply) } else { reply };
        let mut row = None;
        if is_final(&reply, connection.era()) {
            let mut table = connection.pending.lock();
            let exchange = table.exchange_of(id);
            if stream.is_none() {
                table.note_answered(exchange);
            }
            row = table.close_row(exchange);
        }
        if let Some(row) = row {
            // This is where a fast call ends.
            row.table.finish(row.key, with_wording(reply, connection.era()));
        } else if !connection.end_request(id, Incoming::Reply(id, reply.clone())) {
            if announced_task(&reply).is_none() {
                connection.pending.lock().tombstones.take_reply(id);
            }
            discard_reply(connection, &reply);
        }
    }

    /// An error may quote the token that it is about.
    fn without_tokens(&self, error: Response) -> Response {
        let tokens = self.connection.transport.tokens();
        if !tokens.are_in(error.text()) {
            return error;
        }
        Response::from_text(&tokens.mask(error.text())).unwrap_or(error)
    }

    fn take_malformed(&self, malformed: &Malformed, stream: Option<WireId>) {
        let connection = &self.connection;
        let why = &malformed.error.message;
        let failure =
            RpcError::internal(format!("The upstream `{}` sent a reply that can't be used. {why}", connection.name));
        let request = match malformed.id.as_deref() {
            Some(_) if malformed.has_method => {
                connection.transport.tell(malformed.reply());
                return;
            }
            Some(id) => WireId::parse(id).or(stream),
            None if malformed.is_response && stream.is_some() => stream,
            None if malformed.is_response && malformed.is_oversized => {
                connection.pending.lock().only_call().map(WireId)
            }
            // Banners and stray prints are common, and harm no call.
            None => {
                let excerpt = connection.mask(&malformed.excerpt);
                tracing::warn!(
                    upstream = &*connection.name,
                    "ignored output that is no MCP message: {excerpt} ({why})"
                );
                return;
            }
        };
        if let Some(id) = request {
            connection.pending.lock().tombstones.take_reply(id);
            connection.end_request(id, Incoming::Reply(id, failure.into()));
        }
    }

    fn take_notification(&self, notification: &Notification, stream: Option<ExchangeId>) {
        let connection = &self.connection;
        let params = notification.params();
        let named_exchange = |id: Option<&str>| Some(connection.pending.lock().exchange_of(WireId::parse(id?)?));
        match notification.method() {
            "notifications/progress" => {
                if let Some(id) = named_exchange(params.get(meta::PROGRESS_TOKEN)) {
                    connection.pending.lock().tombstones.prolong(id);
                    connection.notify(id, notification);
                }
            }
            "notifications/subscriptions/acknowledged" => {
                if let Some(id) = named_exchange(params.object("_meta").get(meta::SUBSCRIPTION_ID)).or(stream) {
                    connection.deliver(id, Incoming::Acknowledged);
                }
            }
            "notifications/cancelled" => self.withdraw_question(params.get("requestId").unwrap_or_default()),
            // Polling brings the same news.
            "notifications/tasks/status" | "notifications/tasks" => {}
            method if ListKind::ALL.iter().any(|kind| kind.changed_notification() == method) => {
                connection.mark_stale(|kind| kind.changed_notification() == method);
            }
            method => {
                let is_log_message = method == "notifications/message";
                if is_log_message && let Some(id) = self.find_call(&params, stream, Doubt::OnlyIfNoOtherPartyEver) {
                    let remark = Remark::of_log_message(&params);
                    connection.log(id, Remark { text: connection.transport.tokens().mask(&remark.text), ..remark });
                }
                // These two name their subject, by which the observer finds who wants them.
                let has_subject =
                    matches!(method, "notifications/resources/updated" | "notifications/elicitation/complete");
                let is_for_a_call = !has_subject && !connection.context.has_old_host();
                if is_for_a_call && let Some(id) = self.find_call(&params, stream, Doubt::GuessWithinOneParty) {
                    if is_log_message {
                        connection.pass_log_message(id, notification)
                    } else {
                        connection.notify(id, notification)
                    }
                } else if let Some(observer) = connection.context.observer.upgrade() {
                    observer.notification(&connection.name, connection.key, notification);
                }
            }
        }
    }

    fn take_question(&self, question: Request, stream: Option<ExchangeId>) {
        let connection = &self.connection;
        if question.method() == "ping" {
            return connection.answer(question.id(), Response::result("{}"));
        }
        if connection.answer_with_known_roots(&question) {
            return;
        }
        let has_old_host = connection.context.has_old_host();
        let call = match question.method() {
            // Roots are the host's, not a call's, and servers ask for them at any time.
            "roots/list" if has_old_host => None,
            _ if has_old_host => self.find_call(&question.params(), stream, Doubt::OnlyIfSoleCall),
            _ => self.find_call(&question.params(), stream, Doubt::GuessWithinOneParty),
        };
        let is_taken = match call {
            Some(id) => connection.deliver(id, Incoming::Question(question.clone())),
            None if has_old_host => self.ask_old_host(&question),
            None if connection.has_one_caller() => return self.hold(&question),
            None => false,
        };
        if !is_taken {
            connection.refuse(&question);
        }
    }

    /// For the next call of a new-era host, or of the caller whose instance it is.
    fn hold(&self, question: &Request) {
        let connection = &self.connection;
        if let Some(needed) = connection.own_profile().capabilities.lacks(question) {
            connection.answer(question.id(), RpcError::undeclared(&needed));
        } else if !connection.held_questions.hold(question) {
            connection.answer(question.id(), RpcError::internal("Too many questions are open"));
        }
    }

    /// False if the host can't be asked.
    fn ask_old_host(&self, question: &Request) -> bool {
        let mut relays = self.with_old_host.lock();
        let Some(observer) = self.connection.context.observer.upgrade() else { return false };
        if relays.len() >= MAX_WAITING_QUESTIONS {
            return false;
        }
        let connection = self.connection.clone();
        let with_old_host = self.with_old_host.clone();
        let id = question.id().to_string();
        let answer = observer.question(question.clone());
        let asked = question.clone();
        let relay = tokio::spawn(async move {
            let answer = answer.await;
            with_old_host.lock().remove(&id);
            match answer {
                Some(answer) => connection.answer(&id, answer),
                None if pass_to_a_task(&connection, asked) => {}
                None => connection.answer(&id, RpcError::internal("The host has gone")),
            }
        });
        relays.insert(question.id().into(), relay.abort_handle());
        true
    }

    fn withdraw_question(&self, id: &str) {
        if let Some(relay) = self.with_old_host.lock().remove(id) {
            relay.abort();
        }
        self.connection.held_questions.withdraw(id);
        for run in self.connection.pending.lock().runs_mut() {
            run.push(Incoming::Withdrawn(id.into()));
        }
    }

    /// The call that a message is about: the one whose task it names, the one on whose HTTP stream
    /// it came, or the only one.
    fn find_call(&self, params: &Object, stream: Option<ExchangeId>, doubt: Doubt) -> Option<ExchangeId> {
        let table = self.connection.pending.lock();
        let named_task = params.object("_meta").object(meta::RELATED_TASK).string("taskId");
        if let Some(id) = named_task.and_then(|task_id| table.following(&task_id)) {
            return Some(id);
        }
        match (stream, doubt) {
            (Some(id), _) => table.party_of(id).map(|_| id),
            (None, Doubt::GuessWithinOneParty) => table.likeliest_call(),
            (None, Doubt::OnlyIfSoleCall) => table.only_call(),
            (None, Doubt::OnlyIfNoOtherPartyEver) => table.only_call_of_only_party(),
        }
    }
}

/// With the host gone, a person can still answer, through any of the tasks that the question may be about.
fn pass_to_a_task(connection: &Connection, question: Request) -> bool {
    let task = connection.pending.lock().oldest_task().filter(|_| question.is_elicitation());
    task.is_some_and(|id| connection.deliver(id, Incoming::Question(question)))
}
