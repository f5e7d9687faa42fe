//! HTTP responses: plain JSON where one message is all there is, else an event stream.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use tokio::time::sleep;

use crate::protocol::{self, Outbox, RpcError};

/// Well under the idle limits of load balancers and of clients.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// A request that is turned away before it reaches a session.
pub struct Rejection {
    status: StatusCode,
    body: String,
}

impl Rejection {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self::of(status, RpcError::invalid_request(message), "null")
    }

    pub fn of(status: StatusCode, error: RpcError, id: &str) -> Self {
        Self { status, body: protocol::Response::from(error).render(id) }
    }

    pub fn malformed(malformed: &protocol::Malformed) -> Self {
        Self { status: StatusCode::BAD_REQUEST, body: malformed.reply() }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = json(self.status, self.body);
        response.headers_mut().extend(match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from(1))),
            _ => None,
        });
        response
    }
}

pub fn json(status: StatusCode, body: String) -> Response {
    (status, [(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}

/// The last message of a response, with the status to send if it is also the first.
pub type Last = Option<(StatusCode, String)>;

/// What a response is made of. Dropping it, as a client that hangs up does, drops `last`.
pub struct Source {
    /// The messages before the last.
    pub out: Outbox,
    pub last: Option<BoxFuture<'static, Last>>,
    /// A request gets a stream even if it is cancelled, and so has no last message.
    pub is_for_request: bool,
}

enum Piece {
    Message(String),
    Silence,
    Last(Last),
}

impl Source {
    async fn next(&mut self) -> Piece {
        let Some(last) = &mut self.last else { return self.out.try_next().map_or(Piece::Last(None), Piece::Message) };
        tokio::select! {
            biased;
            Some(message) = self.out.next() => Piece::Message(message),
            last = last => {
                self.last = None;
                match (self.out.try_next(), last) {
                    // What was queued as it ended still comes first.
                    (Some(message), last) => {
                        last.map(|(_, last)| self.out.send(last));
                        self.out.close();
                        Piece::Message(message)
                    }
                    (None, last) => {
                        self.out.close();
                        Piece::Last(last)
                    }
                }
            }
            () = sleep(KEEP_ALIVE) => Piece::Silence,
        }
    }

    /// For a client that takes no event streams, `may_stream` is off and only the last message is sent.
    pub async fn respond(mut self, may_stream: bool) -> Response {
        if !may_stream {
            self.out.close();
        }
        loop {
            match self.next().await {
                Piece::Last(Some((status, body))) => return json(status, body),
                Piece::Last(None) if self.is_for_request => return self.stream(Piece::Last(None)),
                Piece::Last(None) => return StatusCode::ACCEPTED.into_response(),
                first if may_stream => return self.stream(first),
                _ => {}
            }
        }
    }

    /// A stream that is open at once, though it has nothing to say yet.
    pub fn open(self) -> Response {
        self.stream(Piece::Silence)
    }

    fn stream(self, first: Piece) -> Response {
        let events = futures_util::stream::unfold((self, Some(first)), async |(mut source, first)| {
            let piece = match first {
                Some(first) => first,
                None => source.next().await,
            };
            let event = match piece {
                Piece::Message(text) | Piece::Last(Some((_, text))) => format!("event: message\ndata: {text}\n\n"),
                Piece::Silence => ": keep-alive\n\n".into(),
                Piece::Last(None) => return None,
            };
            Some((Ok::<_, Infallible>(event), (source, None)))
        });
        let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache")];
        (headers, [("x-accel-buffering", "no")], Body::from_stream(events)).into_response()
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.out.close();
        while self.out.try_next().is_some() {}
    }
}
