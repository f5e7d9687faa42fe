//! Reads a server's event streams, and resumes them where it can.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Response;
use reqwest::header::HeaderValue;
use tokio::time::{Instant, sleep, timeout};

use super::events::{EventReader, is_open_stream};
use super::remote::{Remote, is_passing};
use super::whole::{WholeResponse, retry_after};
use crate::protocol::{self, Malformed, Message, Packet, RpcError};
use crate::upstream::backoff::Backoff;
use crate::upstream::error::{UpstreamError, UpstreamErrorKind};
use crate::upstream::need::until_met;
use crate::upstream::transport::link::{Inbox, pass_in_order};
use crate::upstream::transport::salvage;
use crate::upstream::wire_id::WireId;

/// The pause before a stream that has ended is resumed, unless the server names one.
const USUAL_RETRY: Duration = Duration::from_millis(500);
const FAILED_RESUMES: Backoff = Backoff::new(USUAL_RETRY, Duration::from_secs(10));

/// How far an event stream got.
#[derive(Default)]
pub struct StreamPosition {
    last_event: Option<HeaderValue>,
    /// The pause that the server asks for before a resume.
    retry: Option<Duration>,
    events: u64,
    /// An error that named no request. It is the stream's own if nothing better comes.
    stray_error: Option<protocol::Response>,
}

/// What a GET has brought.
enum Reopened {
    Open(Response),
    /// After this pause, if the server names one.
    TryLater(Option<Duration>),
    Refused(Box<WholeResponse>),
}

/// Reads a request's stream to its reply. If the server numbers its events, it is resumed for as long
/// as the request is awaited.
pub async fn follow(
    remote: &Remote,
    inbox: &dyn Inbox,
    mut response: Response,
    id: WireId,
) -> Result<(), UpstreamError> {
    let mut position = StreamPosition::default();
    let opened_at = Instant::now();
    loop {
        let mut events = EventReader::new(response, inbox.max_message());
        read_events(remote, &mut events, inbox, Some(id), &mut position).await?;
        // A stream that is closed at once, with nothing in it, says no more than a 202.
        let is_accepted =
            events.has_ended_empty() && position.last_event.is_none() && opened_at.elapsed() < USUAL_RETRY;
        if !inbox.is_awaited(id) || (is_accepted && remote.accepted.add(inbox, id).is_ok()) {
            return Ok(());
        }
        response = match (resume(remote, inbox, id, &position).await, position.stray_error.take()) {
            (Some(response), _) => response,
            (None, Some(error)) => {
                let error = protocol::Response::from_text(&remote.mask(error.text()))
                    .unwrap_or_else(|| RpcError::internal(remote.mask(&error.error_message())).into());
                return Err(UpstreamErrorKind::Refused.because(error.error_message()).with_reply(error));
            }
            (None, None) => return Err(UpstreamErrorKind::Interrupted.because("its stream ended before the reply")),
        };
    }
}

async fn resume(remote: &Remote, inbox: &dyn Inbox, id: WireId, position: &StreamPosition) -> Option<Response> {
    position.last_event.as_ref()?;
    let mut pause = position.retry.unwrap_or(USUAL_RETRY);
    let mut failed_resumes = FAILED_RESUMES;
    while inbox.is_awaited(id) {
        sleep(pause).await;
        match reopen(remote, inbox, position).await {
            Reopened::Open(response) => return Some(response),
            Reopened::TryLater(asked) => pause = failed_resumes.pause(asked.max(position.retry)),
            Reopened::Refused(_) => break,
        }
    }
    None
}

/// If that takes a sign-in, it waits for one.
async fn reopen(remote: &Remote, inbox: &dyn Inbox, position: &StreamPosition) -> Reopened {
    match remote.get(inbox, position.last_event.as_ref()).await {
        Ok(response) if is_open_stream(&response) => Reopened::Open(response),
        Ok(response) if is_passing(response.status()) => Reopened::TryLater(retry_after(response.headers())),
        Ok(response) => {
            let refusal = WholeResponse::read_start(remote, response).await;
            let Some(need) = refusal.authorization.certain_need() else { return Reopened::Refused(refusal.into()) };
            until_met(Some(need)).await;
            Reopened::TryLater(None)
        }
        Err(_) => Reopened::TryLater(None),
    }
}

/// Ends the wait of the requests whose replies would have come on the general stream.
struct GeneralStream {
    remote: Arc<Remote>,
    inbox: Arc<dyn Inbox>,
}

impl Drop for GeneralStream {
    fn drop(&mut self) {
        self.remote.accepted.fail(&*self.inbox);
    }
}

/// Keeps the old era's stream of messages that belong to no request open, if the server has one.
pub async fn listen(remote: Arc<Remote>, inbox: Arc<dyn Inbox>) {
    let GeneralStream { remote, inbox } = &GeneralStream { remote, inbox };
    let mut position = StreamPosition::default();
    let mut reopenings = Backoff::new(USUAL_RETRY, Duration::from_secs(30));
    let mut was_open = false;
    let mut has_gap = false;
    loop {
        let mut asked = None;
        match reopen(remote, &**inbox, &position).await {
            Reopened::Open(response) => {
                if has_gap && position.last_event.is_none() {
                    inbox.may_have_missed_changes();
                }
                was_open = true;
                let opened = (Instant::now(), position.events);
                inbox.set_listening(true);
                let mut events = EventReader::new(response, inbox.max_message());
                let _ = read_events(remote, &mut events, &**inbox, None, &mut position).await;
                inbox.set_listening(false);
                if position.last_event.is_none() {
                    remote.accepted.fail_waiting(&**inbox);
                }
                // Only a stream that ends at once, and with nothing said, is not worth a quick return.
                if opened.0.elapsed() > USUAL_RETRY || position.events > opened.1 {
                    reopenings.reset();
                }
            }
            Reopened::TryLater(retry_after) => asked = retry_after,
            Reopened::Refused(_) if !was_open => return,
            Reopened::Refused(refusal) if refusal.has_lost_session(remote, &**inbox).await => {
                return inbox.close("its session has ended");
            }
            // The server may only have forgotten the event.
            Reopened::Refused(_) if position.last_event.take().is_some() => {}
            Reopened::Refused(_) => return,
        }
        has_gap = true;
        sleep(reopenings.pause(asked.max(position.retry))).await;
    }
}

/// Returns when the stream ends, or has brought the reply to `request`. Without a request there is no error.
pub async fn read_events(
    remote: &Remote,
    events: &mut EventReader,
    inbox: &dyn Inbox,
    request: Option<WireId>,
    position: &mut StreamPosition,
) -> Result<(), UpstreamError> {
    let mut arrival = remote.arrivals.begin(inbox);
    loop {
        let event = match events.next(&mut arrival).await {
            Ok(Some(event)) => event,
            Ok(None) => break,
            Err(too_large) if request.is_some() => return Err(too_large),
            // Other calls share this stream, so it is read on to find whose that event is.
            Err(_) => continue,
        };
        if let Some(id) = &event.id {
            position.last_event = HeaderValue::from_bytes(id).ok().filter(|id| !id.is_empty());
        }
        if let Some(retry) = event.retry {
            position.retry = Some(retry.clamp(Duration::from_millis(50), Duration::from_secs(30)));
        }
        if event.kind == b"endpoint" && request.is_some() && !inbox.is_greeted() {
            return Err(UpstreamErrorKind::Refused.because("answered with a stream of the old HTTP+SSE transport"));
        }
        if !event.is_message() {
            continue;
        }
        position.events += 1;
        let packet = match &event.oversized_head {
            Some(head) => Packet::Single(Err(Malformed::oversized(inbox.max_message(), head, &event.data))),
            None => Packet::read(event.data, salvage::parse).await,
        };
        arrival.end();
        match packet {
            Packet::Single(Ok(Message::Response(error))) if request.is_some() && is_stray(&error) => {
                position.stray_error = Some(error);
            }
            packet => {
                if receive(packet, inbox, request).await {
                    // Reading on to the end lets the connection go back to the pool.
                    let _ = timeout(Duration::from_secs(1), events.next(&mut arrival)).await;
                    break;
                }
            }
        }
        if request.is_none() && !events.has_more() {
            inbox.caught_up();
        }
    }
    Ok(())
}

fn is_stray(reply: &protocol::Response) -> bool {
    reply.is_error() && WireId::parse(reply.id()).is_none()
}

/// Passes a packet to the inbox. Returns whether the reply to `request` was in it.
pub async fn receive(packet: Packet, inbox: &dyn Inbox, request: Option<WireId>) -> bool {
    for message in packet.into_messages() {
        pass_in_order(inbox, message, request).await;
    }
    request.is_some_and(|request| !inbox.is_awaited(request))
}
