//! Serves the one host on stdin and stdout.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::old_host::OldHostOnStdio;
use crate::capacity::{Hold, SMALL};
use crate::downstream::announcements::announce_changes;
use crate::downstream::dispatch::Dispatcher;
use crate::downstream::hosts::Hosts;
use crate::downstream::reply_to::{ReplyStream, ReplyTo};
use crate::downstream::session::Session;
use crate::downstream::session_kind::SessionKind;
use crate::protocol::{LineReader, Message, Outbox, Packet, RpcError};
use crate::proxy::Proxy;
use crate::task::Caller;

/// How long the requests in flight get once the host has closed stdin.
const LAST_REPLIES: Duration = Duration::from_millis(200);

/// How far an old-era host has come. A new-era one stays `Unmet`.
enum Handshake {
    Unmet,
    Initializing(Arc<OldHostOnStdio>),
    Done { _announcer: AbortOnDropHandle<()> },
}

/// Returns when the host has gone, or `stop` has come.
pub async fn serve(
    proxy: &Arc<Proxy>,
    hosts: Arc<Hosts>,
    caller: Caller,
    input: impl AsyncRead + Unpin + Send + 'static,
    output: impl AsyncWrite + Unpin + Send + 'static,
    stop: impl Future<Output = ()>,
) {
    let dispatcher = Dispatcher::new(proxy.clone(), hosts);
    let session = Session::new(&dispatcher.service, caller, SessionKind::Stdio);
    let out = Outbox::default();
    *session.general_stream.lock() = Some(out.clone());
    let mut writer = AbortOnDropHandle::new(tokio::spawn(out.clone().write_lines(output)));
    let mut reader = AbortOnDropHandle::new(tokio::spawn(read(dispatcher.clone(), session.clone(), input, out)));
    tokio::select! {
        _ = &mut writer => {}
        _ = &mut reader => {}
        () = stop => {}
    }
    reader.abort();
    dispatcher.close(&session);
    if !writer.is_finished() {
        let _ = timeout(LAST_REPLIES, &mut writer).await;
    }
}

async fn read(dispatcher: Arc<Dispatcher>, session: Arc<Session>, input: impl AsyncRead + Unpin, out: Outbox) {
    let proxy = &dispatcher.service.proxy;
    let replies = ReplyStream::new(out.clone());
    let mut lines = LineReader::new(input);
    let mut handshake = Handshake::Unmet;
    let mut last_line = Instant::now();
    let mut is_dialogue = false;
    let mut follows_cancel = false;
    loop {
        let was_read_already = lines.has_more();
        let Some(mut packet) = lines.next(|| proxy.max_message()).await else { break };
        is_dialogue |= !was_read_already && replies.has_replied();
        if !is_dialogue {
            last_line = Instant::now();
        }
        handshake.advance(&packet, &session, &out);
        // A run ends only once its tokio task has run. That must happen before the next call is sent,
        // but not among cancels, where it would free a slot for a call whose cancel is still unread.
        let is_cancel = packet.cancel().is_some();
        if follows_cancel && !is_cancel {
            tokio::task::yield_now().await;
        }
        follows_cancel = is_cancel;
        let size: usize =
            packet.messages().filter(|message| matches!(message, Message::Request(_))).map(Message::size).sum();
        if size > SMALL && !Box::pin(find_room(&session, &mut packet, size, &out)).await {
            continue;
        }
        dispatcher.accept(&session, packet, &out, ReplyTo::Stream(replies.clone()));
        if !out.has_room_for(SMALL) {
            out.room_for(SMALL).await;
        }
        if !is_cancel {
            lines.make_way().await;
        }
    }
    // A script that was piped in waits for no reply and ends with its last line, but wants them all.
    let is_script = !is_dialogue && last_line.elapsed() < LAST_REPLIES;
    if is_script {
        session.give_up_on_answers();
    }
    dispatcher.service.closing.cancel();
    session.in_flight.close();
    let _ = timeout(if is_script { Duration::MAX } else { LAST_REPLIES }, session.in_flight.wait()).await;
}

/// Waits until the large requests before it leave room for one more. If they don't, it is refused.
async fn find_room(session: &Session, packet: &mut Packet, size: usize, out: &Outbox) -> bool {
    if let Some(room) = session.service.proxy.allowances.take_for_request(&session.caller, size).await {
        packet.keep(&Hold::of(room));
        return true;
    }
    let id = if let Packet::Single(Ok(Message::Request(request))) = packet { request.id() } else { "null" };
    out.send_reply(RpcError::internal("Too many large requests are in flight; wait for some to end").into(), id);
    false
}

impl Handshake {
    /// The handshake is done with the first packet after `initialize`, whatever that is.
    fn advance(&mut self, packet: &Packet, session: &Arc<Session>, out: &Outbox) {
        let is_initialize =
            || matches!(packet, Packet::Single(Ok(Message::Request(request))) if request.method() == "initialize");
        match self {
            Self::Unmet if is_initialize() => {
                let host = OldHostOnStdio::new(session.clone(), out.clone());
                session.service.proxy.upstreams.set_old_host(Some(host.clone()));
                *self = Self::Initializing(host);
            }
            Self::Initializing(host) if !is_initialize() => {
                host.open();
                let session = session.clone();
                let announcer = tokio::spawn(async move { announce_changes(&session).await });
                *self = Self::Done { _announcer: AbortOnDropHandle::new(announcer) };
            }
            _ => {}
        }
    }
}
