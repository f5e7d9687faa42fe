//! An exchange: the requests that belong together on one connection, such as a call and its later
//! rounds, and all that comes back for them.

use std::borrow::Cow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::connection::Connection;
use super::error::{UpstreamError, UpstreamErrorKind};
use super::outgoing::{Additions, Outgoing};
use super::pending::{Activity, CallListener, CallOrigin, Incoming, Pending, Recipient};
use super::wire_id::{ExchangeId, WireId};
use crate::protocol::{Era, Notification, Request, Response, json};

/// How long an exit waits for an upstream to acknowledge the cancel of its own task.
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);

/// Owns one entry of its connection's table. Dropping it cancels the requests that have no reply.
pub struct Exchange {
    pub connection: Arc<Connection>,
    id: ExchangeId,
    has_sent: bool,
}

impl Exchange {
    /// For requests of `lro`'s own.
    pub fn open(connection: &Arc<Connection>) -> Self {
        Self::with(connection, Pending::default())
    }

    /// For a host's call.
    pub fn open_call(connection: &Arc<Connection>, origin: CallOrigin, recipient: Recipient) -> Self {
        connection.pace.note_call(&connection.context.calls);
        Self::with(connection, Pending { origin: Some(origin), recipient, ..Pending::default() })
    }

    fn with(connection: &Arc<Connection>, pending: Pending) -> Self {
        let id = connection.pending.lock().open(pending);
        Self { connection: connection.clone(), id, has_sent: false }
    }

    /// Sends one request of `lro`'s own at once. The future is its reply.
    pub fn request(
        connection: &Arc<Connection>,
        request: &Request,
    ) -> impl Future<Output = Result<Response, UpstreamError>> + use<> {
        let mut exchange = Self::open(connection);
        exchange.send(request, Additions::default());
        async move { exchange.reply().await }
    }

    /// The listener first gets what was said while the call was a row.
    pub fn attach(&self, listener: Arc<dyn CallListener>) {
        let early_remarks = self.connection.pending.lock().get_mut(self.id).map(|pending| {
            pending.recipient = Recipient::Run(listener.clone());
            std::mem::take(&mut pending.early_remarks)
        });
        for remark in early_remarks.unwrap_or_default() {
            listener.log(remark);
        }
    }

    /// Lets messages that name the upstream's task find this exchange.
    pub fn set_remote_task(&self, task_id: &str) {
        if let Some(pending) = self.connection.pending.lock().get_mut(self.id) {
            pending.remote_task = Some(task_id.into());
            pending.activity = Activity::Unseen;
        }
    }

    /// Its call has had its final reply, whatever requests about it are still open.
    pub fn end_call(&self) {
        if let Some(pending) = self.connection.pending.lock().get_mut(self.id) {
            pending.activity = Activity::Ended;
        }
    }

    /// Sends a request, and returns its id. If it can't be sent, that comes as [`Incoming::Lost`].
    pub fn send(&mut self, request: &Request, additions: Additions) -> WireId {
        let id = self.next_id();
        if let Err(error) = self.send_as(id, request, additions) {
            self.connection.pending.lock().end_request(id);
            self.connection.deliver(self.id, Incoming::Lost(error));
        }
        id
    }

    pub fn try_send(&mut self, request: &Request, additions: Additions) -> Result<(), UpstreamError> {
        let id = self.next_id();
        self.send_as(id, request, additions)
    }

    fn next_id(&mut self) -> WireId {
        if std::mem::replace(&mut self.has_sent, true) {
            self.connection.pending.lock().later_request(self.id)
        } else {
            WireId(self.id)
        }
    }

    fn send_as(&self, id: WireId, request: &Request, additions: Additions) -> Result<(), UpstreamError> {
        let connection = &self.connection;
        if let Some(cause) = connection.close_cause() {
            return Err(UpstreamErrorKind::NeverArrived.because(cause));
        }
        let era = additions.era.unwrap_or_else(|| connection.era());
        let own_profile;
        let profile = match additions.profile {
            Some(profile) => profile,
            None => {
                own_profile = connection.own_profile();
                &own_profile
            }
        };
        let outgoing = Outgoing { id, exchange: self.id, era, request, profile, additions, tools: &connection.tools };
        let carrier = connection.transport.send(&outgoing)?;
        connection.pace.hurry();
        if let Some(pending) = connection.pending.lock().get_mut(self.id) {
            pending.unanswered.push((id, carrier));
        }
        Ok(())
    }

    pub fn poll_next(&mut self, context: &mut Context) -> Poll<Incoming> {
        let mut table = self.connection.pending.lock();
        // Only a row's entry is closed before this is dropped, and no one polls a row.
        let Some(pending) = table.get_mut(self.id) else { return Poll::Pending };
        match pending.unread.pop_front() {
            Some(incoming) => Poll::Ready(incoming),
            None => {
                pending.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    pub async fn next(&mut self) -> Incoming {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// The next reply, passing over all else.
    pub async fn reply(&mut self) -> Result<Response, UpstreamError> {
        loop {
            match self.next().await {
                Incoming::Reply(_, reply) => return Ok(reply),
                Incoming::Failed(_, error) | Incoming::Lost(error) => return Err(error),
                _ => {}
            }
        }
    }

    /// The question came as its call ended. It may be about another call of the same party.
    fn pass_on(&self, question: Request, origin: Option<CallOrigin>) {
        let heir = origin.and_then(|origin| self.connection.pending.lock().oldest_tool_call(origin.party));
        if !heir.is_some_and(|heir| self.connection.deliver(heir, Incoming::Question(question.clone()))) {
            self.connection.refuse(&question);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let connection = &self.connection;
        let announces_a_task =
            |incoming: &Incoming| matches!(incoming, Incoming::Reply(_, reply) if announced_task(reply).is_some());
        let mut table = connection.pending.lock();
        if let Some(pending) = table.get_mut(self.id).filter(|pending| pending.unread.iter().any(announces_a_task)) {
            pending.activity = Activity::Unseen;
        }
        let Some(pending) = table.close(self.id) else { return };
        drop(table);
        for (request, carrier) in pending.unanswered {
            // A handshake is never cancelled, and over new-era HTTP hanging up is the cancel.
            let is_handshake = connection.greeting.get().is_none();
            if !is_handshake && (connection.era() == Era::Old || carrier.is_none()) {
                let id = request.to_string();
                connection.transport.tell(Notification::cancelled(&id, "The call is no longer wanted").render());
            }
            if let Some(carrier) = carrier {
                carrier.abort();
            }
        }
        for incoming in pending.unread {
            match incoming {
                Incoming::Reply(_, reply) => discard_reply(connection, &reply),
                Incoming::Question(question) => self.pass_on(question, pending.origin),
                _ => {}
            }
        }
    }
}

/// For a reply whose call was given up. If it announces a task, no one will follow that task.
pub fn discard_reply(connection: &Arc<Connection>, reply: &Response) {
    if let Some(task_id) = announced_task(reply) {
        cancel_remote_task(connection, &task_id);
    }
}

pub fn announced_task(reply: &Response) -> Option<Cow<'_, str>> {
    let result = reply.fields();
    let is_extension = result.string("resultType").as_deref() == Some("task");
    if is_extension { result.string("taskId") } else { result.object("task").string("taskId") }
}

pub fn cancel_remote_task(connection: &Arc<Connection>, task_id: &str) {
    let acknowledged = Exchange::request(connection, &about_task("tasks/cancel", task_id));
    connection.context.running.spawn(tokio::time::timeout(CANCEL_PATIENCE, acknowledged));
}

pub fn about_task(method: &str, task_id: &str) -> Request {
    Request::new(method, &json::build().put("taskId", task_id).end())
}
