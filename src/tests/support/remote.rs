//! A server on HTTP that the test plays, with no socket.

use std::convert::Infallible;

use async_trait::async_trait;
use axum::http::{self, HeaderMap, Method};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::server::{FakeServer, routine_reply};
use crate::protocol::Era;
use crate::upstream::transport::http::HttpClient;
use crate::upstream::{UpstreamError, UpstreamErrorKind};

/// Dropping it unanswered breaks its connection.
pub struct RemoteRequest {
    pub method: Method,
    pub headers: HeaderMap,
    /// `Null` for a GET.
    pub message: Value,
    response: oneshot::Sender<Result<reqwest::Response, UpstreamError>>,
}

pub struct FakeHttpClient {
    pub requests: mpsc::UnboundedSender<RemoteRequest>,
    pub era: Era,
}

impl RemoteRequest {
    /// Responds with an event stream that ends after this text.
    pub fn stream(self, events: String) {
        let chunks = futures_util::stream::iter([Ok::<_, Infallible>(events)]);
        let _ = self.response.send(Ok(response(200, "text/event-stream", reqwest::Body::wrap_stream(chunks))));
    }

    /// For a tool call.
    pub fn reply(self, text: &str) {
        let reply = FakeServer::result_for(&self.message, text);
        self.answer(&reply);
    }

    pub fn answer(self, reply: &Value) {
        let _ = self.response.send(Ok(response(200, "application/json", reply.to_string().into())));
    }

    pub fn refuse(self, status: u16) {
        let _ = self.response.send(Ok(response(status, "text/plain", "No".into())));
    }

    pub fn fail_to_connect(self) {
        let _ = self.response.send(Err(UpstreamErrorKind::NeverArrived.because("refused")));
    }
}

#[async_trait]
impl HttpClient for FakeHttpClient {
    async fn execute(&self, mut request: reqwest::Request) -> Result<reqwest::Response, UpstreamError> {
        let body = request.body_mut().take().unwrap_or_default().collect().await.unwrap().to_bytes();
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let kind = if self.era == Era::New { "both" } else { "old" };
        // A config can name any other kind of `FakeServer`.
        let kind = request.headers().get("x-kind").map_or(kind, |named| named.to_str().unwrap());
        if let Some(reply) = routine_reply(kind, &message) {
            return Ok(response(200, "application/json", reply.to_string().into()));
        }
        if message["method"] == "notifications/initialized" {
            return Ok(response(202, "text/plain", "".into()));
        }
        // It has no stream for messages that belong to no request, unless its config says so.
        let has_stream =
            ["last-event-id", "x-general-stream"].into_iter().any(|name| request.headers().contains_key(name));
        if request.method() == Method::GET && !has_stream {
            return Ok(response(405, "text/plain", "".into()));
        }
        let (response, responded) = oneshot::channel();
        let method = request.method().clone();
        let _ = self.requests.send(RemoteRequest { method, headers: request.headers().clone(), message, response });
        responded.await.map_err(|_| UpstreamErrorKind::Interrupted.because("the connection broke"))?
    }
}

fn response(status: u16, content_type: &str, body: reqwest::Body) -> reqwest::Response {
    http::Response::builder().status(status).header("content-type", content_type).body(body).unwrap().into()
}
