//! What a transport must do, and what it may ask of its connection.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::{AbortHandle, JoinHandle};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::capacity::SMALL;
use crate::config::{Config, Secrets, TransportConfig};
use crate::protocol::{Malformed, Message};
use crate::upstream::error::UpstreamError;
use crate::upstream::outgoing::Outgoing;
use crate::upstream::wire_id::WireId;

/// Chooses and opens the transport for an upstream.
pub trait Connector: Send + Sync {
    fn connect(&self, transport: &TransportConfig, settings: &LinkSettings) -> Result<Link, UpstreamError>;
}

/// What any transport is opened with.
pub struct LinkSettings {
    /// The upstream's, for the log.
    pub name: Arc<str>,
    pub config: Arc<Config>,
    /// Cancelled when `lro` is done with the server.
    pub stop: CancellationToken,
    /// For work that an exit must wait for.
    pub running: TaskTracker,
}

impl LinkSettings {
    pub fn new(name: Arc<str>, config: Arc<Config>, running: TaskTracker) -> Self {
        Self { name, config, stop: CancellationToken::new(), running }
    }
}

/// An open transport: its sending side, and the work of its receiving side.
pub struct Link {
    pub transport: Box<dyn Transport>,
    /// Called before anything is sent. Its future passes what comes to the inbox, and ends when the
    /// server has gone or was stopped.
    pub run: RunLink,
}

pub type RunLink = Box<dyn FnOnce(Arc<dyn Inbox>) -> BoxFuture<'static, ()>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// One ordered stream each way, to a server that is started anew for each connection.
    Pipes,
    /// Each message travels alone, and has headers.
    Http,
}

/// The sending side of a link. No method calls the inbox before it returns.
pub trait Transport: Send + Sync {
    fn medium(&self) -> Medium;

    /// Sends a request. The handle, if there is one, hangs up on the HTTP request that carries it.
    fn send(&self, request: &Outgoing) -> Result<Option<AbortHandle>, UpstreamError>;

    /// Sends an answer or a notification. Where later messages could overtake it, the handle ends
    /// when it has been delivered.
    fn tell(&self, message: String) -> Option<JoinHandle<()>>;

    /// Those of a sign-in that it has sent, which no config knows.
    fn tokens(&self) -> Secrets {
        Secrets::default()
    }

    /// Whether the server keeps state for this connection, which ends with it.
    fn holds_state(&self) -> bool;

    /// False while the server is too far behind in reading for a request of this size, or has stopped.
    fn has_room_for(&self, _size: usize) -> bool {
        true
    }

    /// Waits while it is that far behind.
    fn room_for(&self, _size: usize) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }

    /// Waits while the server leaves too many answers unread, of which the `largest` may be so large.
    fn room_for_answers(&self, largest: usize) -> BoxFuture<'_, ()>;

    /// Old era: receives the messages that belong to no request, if they take a stream of their own.
    fn listen(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }
}

/// The connection, as its transport sees it.
pub trait Inbox: Send + Sync {
    /// Takes one message, from [`pass_in_order`]. `stream` is the request whose HTTP response it is in.
    fn receive(&self, message: Result<Message, Malformed>, stream: Option<WireId>);

    /// Takes one line of a process's stderr, which may be empty.
    fn take_stderr(&self, line: String);

    /// Waits while too much of what the server has sent, or has caused, is still in memory.
    fn room(&self) -> BoxFuture<'_, ()>;

    /// Counts a notification or a line of stderr. If they are a flood that slows other calls, it gives a wait.
    fn rest(&self) -> Option<BoxFuture<'_, ()>>;

    /// The server is gone, so what is left to read is little, and its readers wait no more.
    fn expect_end(&self);

    /// All that came in one piece has been taken.
    fn caught_up(&self);

    /// This request will get no reply from the server.
    fn fail_request(&self, id: WireId, error: UpstreamError);

    /// False once the request has its reply, or was given up.
    fn is_awaited(&self, id: WireId) -> bool;

    /// No more requests can be sent. Those that are open may still get their replies.
    fn close(&self, cause: &str);

    /// No more requests can be sent, and none that is open will get a reply. `stderr` is the end of a
    /// process's, or empty.
    fn fail_all(&self, cause: &str, stderr: &str);

    /// A notification that a list has changed may have been lost.
    fn may_have_missed_changes(&self);

    /// Whether the stream of [`Transport::listen`] is open.
    fn set_listening(&self, is_listening: bool);

    /// Why the server can't be reached now, or `None` if it can.
    fn set_outage(&self, cause: Option<&str>);

    /// Whether the handshake has ended.
    fn is_greeted(&self) -> bool;

    /// What the server called its revision, once an old-era handshake has ended.
    fn old_version(&self) -> Option<Cow<'_, str>>;

    fn max_message(&self) -> usize;
}

/// A notification goes to its host at once, but a reply or a question may go by way of a tokio
/// task. So those get their chance to run first. After a message that may stay in memory, it waits for room.
pub async fn pass_in_order(inbox: &dyn Inbox, message: Result<Message, Malformed>, stream: Option<WireId>) {
    let takes_room = match &message {
        Ok(Message::Notification(_)) => {
            keep_pace(inbox).await;
            false
        }
        // Nothing follows the reply on a request's own stream.
        Ok(Message::Response(reply)) => reply.text().len() > SMALL && stream.is_none(),
        Ok(Message::Request(_)) | Err(_) => true,
    };
    inbox.receive(message, stream);
    if takes_room {
        inbox.room().await;
    }
}

/// For each notification and each line of stderr, so that a flood of them holds no call up.
pub async fn keep_pace(inbox: &dyn Inbox) {
    if let Some(rest) = inbox.rest() {
        rest.await;
    }
    tokio::task::yield_now().await;
}
