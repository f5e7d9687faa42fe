//! Streamable HTTP towards an upstream. A request is posted once: only a stream is ever resumed.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};
use rustls_platform_verifier::BuilderVerifierExt;
use sse_stream::SseStream;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::connection::{Connection, Wire};
use super::exchange::{Event, Slot};
use super::{Context, Fate, Loss};
use crate::config::{Endpoint, Secrets};
use crate::protocol::{Era, Message, Packet, Request, Response, RpcError, headers, tls};

/// Shorter than the 5 s after which Node closes an idle connection, so that no call is written
/// to one just as it closes.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
/// How long a message that starts no work may take.
const DELIVERY: Duration = Duration::from_secs(10);
const MAX_RESUMES: u32 = 5;

#[derive(Clone)]
pub struct Http {
    client: Client,
    endpoint: Arc<Endpoint>,
    secrets: Arc<Secrets>,
    session: Arc<OnceLock<HeaderValue>>,
}

/// How far an event stream got.
#[derive(Default)]
struct Position {
    last_event: Option<String>,
    retry: Option<Duration>,
    answered: bool,
}

/// Why a request got no reply from the upstream itself.
enum Fault {
    Lost(Loss),
    /// It was turned away, or its reply can't be used. The call fails with this.
    Refused(String),
}

pub fn connect(name: &Arc<str>, endpoint: &Endpoint, context: &Arc<Context>) -> Result<Arc<Connection>, String> {
    let client = client(endpoint).map_err(|cause| format!("can't set up HTTP: {}", root_cause(&*cause)))?;
    let secrets = Arc::new(context.config.load().secrets.clone());
    let http = Http { client, endpoint: Arc::new(endpoint.clone()), secrets, session: Arc::default() };
    let connection = Connection::new(name.clone(), context.clone(), Wire::Http(Box::new(http.clone())));
    let watched = connection.clone();
    context.running.spawn(async move {
        watched.stop.cancelled().await;
        if http.session.get().is_some() {
            // Cancels that are on their way must arrive while the session is still there.
            sleep(Duration::from_millis(50)).await;
            let _ = timeout(Duration::from_secs(2), http.request(Method::DELETE, &watched).send()).await;
        }
    });
    Ok(connection)
}

fn client(endpoint: &Endpoint) -> Result<Client, Box<dyn Error>> {
    // Reading the system's certificates is slow, and fails where there are none.
    let mut tls = match endpoint.url.scheme() {
        "https" => tls::client()?.with_platform_verifier()?.with_no_client_auth(),
        _ => tls::client()?.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth(),
    };
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let origin = endpoint.url.origin();
    // Only redirects that keep the method, and only where the headers may go.
    let redirects = redirect::Policy::custom(move |attempt| {
        let is_safe = matches!(attempt.status().as_u16(), 307 | 308) && attempt.url().origin() == origin;
        if is_safe && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(redirects)
        .user_agent(concat!("lro/", env!("CARGO_PKG_VERSION")))
        .default_headers(endpoint.headers.clone())
        .connect_timeout(Duration::from_secs(10))
        .pool_idle_timeout(IDLE_CONNECTION);
    let is_local = matches!(endpoint.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    Ok(if is_local { builder.no_proxy() } else { builder }.build()?)
}

fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn is_event_stream(response: &reqwest::Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(b"text/event-stream"))
}

impl Http {
    pub fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    fn request(&self, method: Method, connection: &Connection) -> RequestBuilder {
        let mut request = self.client.request(method, self.endpoint.url.clone());
        if let Some(session) = self.session.get() {
            request = request.header(headers::SESSION_ID, session);
        }
        // New-era requests bring their own.
        if let Some(revision) = connection.revision.get().filter(|revision| revision.era() == Era::Old) {
            request = request.header(headers::PROTOCOL_VERSION, revision.as_str());
        }
        request
    }

    fn get_stream(&self, connection: &Connection, position: &Position) -> RequestBuilder {
        let request = self.request(Method::GET, connection).header(ACCEPT, "text/event-stream");
        position.last_event.iter().fold(request, |request, id| request.header("last-event-id", id))
    }

    fn post_request(&self, connection: &Connection, message: String) -> RequestBuilder {
        let request = self.request(Method::POST, connection).header(ACCEPT, "application/json, text/event-stream");
        request.header(CONTENT_TYPE, "application/json").body(message)
    }

    /// Posts one message. If it is a request, its exchange gets a reply or a loss.
    pub fn post(
        &self,
        connection: &Arc<Connection>,
        message: String,
        slot: Option<Slot>,
        headers: Vec<(String, String)>,
    ) -> JoinHandle<()> {
        let request = self.post_request(connection, message);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let (http, connection) = (self.clone(), connection.clone());
        connection.context.running.clone().spawn(async move {
            let Some(slot) = slot else { return deliver(request, &connection.name).await };
            let event = match http.carry(request, &connection, slot).await {
                Ok(()) => return,
                Err(Fault::Lost(loss)) => Event::Lost(Loss { cause: http.secrets.mask(&loss.cause), ..loss }),
                Err(Fault::Refused(cause)) => {
                    let message = format!("The upstream `{}` {}", connection.name, http.secrets.mask(&cause));
                    Event::Reply(slot.turn, Response::from(RpcError::internal(message)))
                }
            };
            if let Event::Lost(Loss { fate: Fate::NeverArrived, cause }) = &event {
                connection.close(cause);
            }
            connection.deliver(slot.line, event);
        })
    }

    async fn carry(&self, request: RequestBuilder, connection: &Arc<Connection>, slot: Slot) -> Result<(), Fault> {
        let response = request.send().await.map_err(|cause| {
            let fate = if cause.is_connect() { Fate::NeverArrived } else { Fate::Unknown };
            let origin = self.endpoint.url.origin().ascii_serialization();
            Fault::Lost(Loss {
                fate,
                cause: format!("the connection to {origin} failed: {}", root_cause(&cause.without_url())),
            })
        })?;
        let status = response.status();
        if status.is_success() && connection.revision.get().is_none() {
            response.headers().get(headers::SESSION_ID).map(|session| self.session.set(session.clone()));
        }
        if status.is_success() && is_event_stream(&response) {
            return self.follow_stream(response, connection, slot).await;
        }
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(String::from);
        let (location, retry_after) = (header(LOCATION).unwrap_or_default(), header(RETRY_AFTER));
        let mut body = read_body(response, connection.context.max_message()).await?;
        if !status.is_success() {
            // An error page may quote the headers that it was sent.
            body = self.secrets.mask(&String::from_utf8_lossy(&body)).into();
        }
        let text = String::from_utf8_lossy(&body[..body.len().min(300)]).trim().to_string();
        if self.has_lost_session(status, &body, slot, connection).await {
            return Err(Fault::Lost(Loss { fate: Fate::NeverArrived, cause: "its session has ended".into() }));
        }
        if let StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN = status {
            return Err(Fault::Refused(format!(
                "answered {status}. Give it a valid token with headers = {{ Authorization = \"Bearer ${{TOKEN}}\" }}; \
                 lro does no OAuth sign-in"
            )));
        }
        let mut position = Position::default();
        let is_reply = |packet: &Packet| match packet {
            Packet::Single(Ok(Message::Response(reply))) => status.is_success() || reply.fields().has("code"),
            _ => status.is_success(),
        };
        if let Some(packet) = Some(Packet::parse(&body)).filter(is_reply) {
            take(packet, connection, Some(slot), &mut position).await;
        }
        match status {
            _ if position.answered => Ok(()),
            _ if status.is_server_error() => {
                Err(Fault::Lost(Loss { fate: Fate::Unknown, cause: format!("it answered {status}: {text}") }))
            }
            _ if status.is_redirection() => Err(Fault::Refused(format!(
                "redirects to {location:?}, where lro won't send its headers; set `url` to that address if you trust it"
            ))),
            StatusCode::TOO_MANY_REQUESTS => {
                let when = retry_after.map_or("later".into(), |after| format!("(Retry-After: {after})"));
                Err(Fault::Refused(format!("has had too many requests; try again {when}. {text}")))
            }
            _ if connection.revision.get().is_none() && self.has_old_transport(connection).await => {
                Err(Fault::Refused(
                    "has only the old HTTP+SSE transport. Use its Streamable HTTP address (often /mcp), \
                 or start it through a stdio bridge such as mcp-remote"
                        .into(),
                ))
            }
            _ => Err(Fault::Refused(format!("answered {status} with no MCP reply; check `url`. {text}"))),
        }
    }

    /// A bare 404 says so. Some servers say it with a 400, or with an error that could as well be
    /// the call's own; then a ping tells, since the call must not be sent again if it ran.
    async fn has_lost_session(&self, status: StatusCode, body: &[u8], slot: Slot, connection: &Connection) -> bool {
        let may_say_so = |status| matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST);
        if self.session.get().is_none() || !may_say_so(status) {
            return false;
        }
        let reply = str::from_utf8(body).ok().and_then(Response::from_text);
        if status == StatusCode::NOT_FOUND && reply.is_none_or(|reply| Slot::parse(reply.id()) != Some(slot)) {
            return true;
        }
        let ping = self.post_request(connection, Request::new("ping", "").render("\"probe\"", ""));
        ping.timeout(DELIVERY).send().await.is_ok_and(|response| may_say_so(response.status()))
    }

    /// That transport opens with an `endpoint` event on a GET.
    async fn has_old_transport(&self, connection: &Connection) -> bool {
        let first_bytes = async {
            let response = self.get_stream(connection, &Position::default()).send().await.ok();
            response.filter(is_event_stream)?.chunk().await.ok()?
        };
        let bytes = timeout(Duration::from_secs(2), first_bytes).await.ok().flatten();
        bytes.is_some_and(|bytes| memchr::memmem::find(&bytes, b"endpoint").is_some())
    }

    /// Reads a request's stream to its reply, resuming it if the server numbers its events.
    async fn follow_stream(
        &self,
        response: reqwest::Response,
        connection: &Arc<Connection>,
        slot: Slot,
    ) -> Result<(), Fault> {
        let (mut position, mut response, mut failures) = (Position::default(), Some(response), 0);
        loop {
            if let Some(response) = response {
                read_events(response, connection, Some(slot), &mut position).await?;
            }
            if position.answered {
                return Ok(());
            }
            if position.last_event.is_none() || failures == MAX_RESUMES {
                return Err(Fault::Lost(Loss {
                    fate: Fate::Unknown,
                    cause: "its stream ended before the reply".into(),
                }));
            }
            sleep(position.retry.unwrap_or(Duration::from_millis(500))).await;
            let resumed = self.get_stream(connection, &position).send().await.ok();
            response = resumed.filter(|response| response.status().is_success() && is_event_stream(response));
            failures = if response.is_some() { 0 } else { failures + 1 };
        }
    }

    /// Keeps the old era's stream of messages that belong to no request open, if the server has one.
    pub async fn listen(self, connection: Arc<Connection>) {
        let (mut position, mut was_open) = (Position::default(), false);
        loop {
            match self.get_stream(&connection, &position).send().await {
                Ok(response) if response.status().is_success() && is_event_stream(&response) => {
                    if std::mem::replace(&mut was_open, true) && position.last_event.is_none() {
                        connection.mark_stale(|_| true);
                    }
                    let _ = read_events(response, &connection, None, &mut position).await;
                }
                Ok(response) if was_open && matches!(response.status().as_u16(), 400 | 404) => {
                    return connection.close("its session has ended");
                }
                Ok(response) if !was_open && !response.status().is_server_error() => return,
                Err(cause) if cause.is_connect() => return connection.close(&root_cause(&cause.without_url())),
                _ => sleep(Duration::from_secs(5)).await,
            }
            sleep(position.retry.unwrap_or(Duration::from_secs(1))).await;
        }
    }
}

/// Sends an answer or a notification. Unlike a call, it does no harm if it arrives twice.
async fn deliver(request: RequestBuilder, upstream: &str) {
    for pause in [0, 200, 1000] {
        sleep(Duration::from_millis(pause)).await;
        let Some(attempt) = request.try_clone() else { break };
        if attempt.timeout(DELIVERY).send().await.is_ok_and(|response| !response.status().is_server_error()) {
            return;
        }
    }
    tracing::warn!(upstream, "an answer or a notification could not be delivered");
}

fn too_large(limit: usize) -> Fault {
    Fault::Refused(format!("sent a message over the limit of {limit} bytes (limits.max_message)"))
}

async fn read_body(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>, Fault> {
    let broken = |cause: reqwest::Error| {
        Fault::Lost(Loss {
            fate: Fate::Unknown,
            cause: format!("its reply broke off: {}", root_cause(&cause.without_url())),
        })
    };
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > limit {
            return Err(too_large(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

async fn read_events(
    response: reqwest::Response,
    connection: &Arc<Connection>,
    slot: Option<Slot>,
    position: &mut Position,
) -> Result<(), Fault> {
    let (limit, unparsed) = (connection.context.max_message(), AtomicUsize::new(0));
    // The parser would hold an event of any size. Keep-alive comments are never held.
    let bytes = response.bytes_stream().take_while(|chunk| {
        let held = chunk.iter().filter(|chunk| !(chunk.starts_with(b":") && chunk.len() < 256));
        let before = unparsed.fetch_add(held.map(|chunk| chunk.len()).sum(), Ordering::Relaxed);
        std::future::ready(before <= limit)
    });
    let mut events = std::pin::pin!(SseStream::from_bytes_stream(bytes));
    while let Some(Ok(event)) = events.next().await {
        unparsed.store(0, Ordering::Relaxed);
        position.last_event = event.id.or(position.last_event.take());
        position.retry = event.retry.map(|ms| Duration::from_millis(ms.clamp(50, 30_000))).or(position.retry);
        let is_message = event.event.is_none_or(|kind| kind.is_empty() || kind == "message");
        match event.data.filter(|data| is_message && !data.trim().is_empty()) {
            Some(data) if data.len() > limit => return Err(too_large(limit)),
            Some(data) => take(Packet::parse(data.as_bytes()), connection, slot, position).await,
            None => {}
        }
        if position.answered {
            // Reading on to the end lets the connection go back to the pool.
            let _ = timeout(Duration::from_secs(1), events.next()).await;
            return Ok(());
        }
    }
    if unparsed.load(Ordering::Relaxed) > limit { Err(too_large(limit)) } else { Ok(()) }
}

async fn take(packet: Packet, connection: &Arc<Connection>, slot: Option<Slot>, position: &mut Position) {
    for message in packet.into_messages() {
        position.answered |= match &message {
            Ok(Message::Response(reply)) => slot.is_some() && Slot::parse(reply.id()).or(slot) == slot,
            Err(malformed) => slot.is_some() && malformed.is_response,
            Ok(_) => false,
        };
        connection.receive(message, slot).await;
    }
}
