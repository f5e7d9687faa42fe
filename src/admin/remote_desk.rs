//! The operations on tasks, asked of a shared server's API.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::answers::PersonsAnswer;
use super::api::{self, AnswerBody, LARGEST_PAGE, RejectBody, RemovedCount, RerunBody, TaskPage};
use super::arguments::TypedArguments;
use super::card::TaskCard;
use super::decisions::Decision;
use super::desk::{TaskDesk, TaskDocument};
use super::error::{AdminError, Result};
use super::filter::TaskFilter;
use super::logs::LogPage;
use crate::config::base_of;
use crate::protocol::json::{self, Object};
use crate::protocol::{shell_command, shorten};
use crate::task::TaskId;
use crate::upstream::transport::http::{Authorizer, Clients, HttpClient};

/// For a reply to begin, and between two parts of it. A rerun may have to wait for its upstream to start.
const SILENCE: Duration = Duration::from_secs(120);
/// A wait lasts through a restart of the server that takes so long.
pub const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);

pub struct RemoteDesk {
    /// That of `/api`.
    api: Url,
    token: RemoteToken,
    client: Clients,
}

pub enum RemoteToken {
    /// The whole `Authorization` header, from `$LRO_TOKEN`.
    Given(HeaderValue),
    /// That of `lro login`, if there is one.
    SignIn(Arc<dyn Authorizer>),
}

impl RemoteDesk {
    /// `server` may end with `/mcp`.
    pub fn new(server: &Url, token: RemoteToken) -> Self {
        let mut api = server.clone();
        api.set_path(&format!("{}/api", base_of(server.path())));
        api.set_query(None);
        Self { client: Clients::new(&api), api, token }
    }

    /// Returns the new task.
    pub async fn rerun(&self, id: &str, changes: TypedArguments) -> Result<TaskCard> {
        self.post(id, "rerun", Some(&RerunBody::new(changes))).await
    }

    fn url(&self, path: &[&str], query: &[(&str, String)]) -> Url {
        let mut url = self.api.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    /// Anything but an id, such as `..`, would lead to another route.
    fn task_url(&self, id: &str, part: Option<&str>, query: &[(&str, String)]) -> Result<Url> {
        let id = id.trim();
        if !TaskId::could_start_with(id) {
            return Err(AdminError::BadInput(format!(
                "{:?} is not a task's id, nor the start of one",
                shorten(id, 100)
            )));
        }
        Ok(self.url(&["tasks", id].into_iter().chain(part).collect::<Vec<_>>(), query))
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        self.decode(&self.send(Request::new(Method::GET, url)).await?)
    }

    async fn get_through_outages<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        let mut down_since = None;
        loop {
            match self.get(url.clone()).await {
                Err(AdminError::Unavailable(_))
                    if down_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_OUTAGE =>
                {
                    sleep(RETRY).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn post(&self, id: &str, verb: &str, body: Option<&(impl Serialize + Sync)>) -> Result<TaskCard> {
        let mut request = Request::new(Method::POST, self.task_url(id, Some(verb), &[])?);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        *request.body_mut() = Some(body.map_or("{}".into(), json::encode).into());
        self.decode(&self.send(request).await?)
    }

    fn decode<T: DeserializeOwned>(&self, body: &str) -> Result<T> {
        serde_json::from_str(body).map_err(|_| self.no_api("gave a reply that can't be read"))
    }

    async fn send(&self, mut request: Request) -> Result<String> {
        let header = self.authorization().await?;
        let had_token = header.is_some();
        request.headers_mut().extend(header.map(|header| (AUTHORIZATION, header)));
        let sent = timeout(SILENCE, self.client.execute(request)).await.map_err(|_| self.broken())?;
        let response = sent.map_err(|error| AdminError::Unavailable(format!("{}; check --url", error.cause)))?;
        let status = response.status();
        let body = self.read(response).await?;
        if status.is_success() && json::is_valid(&body) {
            return Ok(body);
        }
        let message = Object::of(&*body).object("error").string("message").map(|message| shorten(&message, 2000));
        Err(match (status, message) {
            (StatusCode::UNAUTHORIZED, _) => AdminError::Remote(self.token_advice(had_token)),
            (StatusCode::BAD_REQUEST, Some(message)) => AdminError::BadInput(message),
            (StatusCode::CONFLICT, Some(message)) => AdminError::WrongState(message),
            (_, message) if status.is_server_error() => {
                AdminError::Unavailable(message.unwrap_or_else(|| format!("{} answered {status}", self.api)))
            }
            (_, Some(message)) => AdminError::Remote(message),
            (_, None) => self.no_api(&format!("answered {status}")),
        })
    }

    async fn authorization(&self) -> Result<Option<HeaderValue>> {
        match &self.token {
            RemoteToken::Given(header) => Ok(Some(header.clone())),
            RemoteToken::SignIn(sign_in) => {
                let bearer =
                    sign_in.bearer().await.map_err(|error| AdminError::Remote(format!("the server {error}")))?;
                Ok(bearer.map(|bearer| bearer.header))
            }
        }
    }

    async fn read(&self, mut response: Response) -> Result<String> {
        let mut body = Vec::new();
        while let Some(chunk) =
            timeout(SILENCE, response.chunk()).await.ok().and_then(|read| read.ok()).ok_or_else(|| self.broken())?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&body).into())
    }

    fn token_advice(&self, had_token: bool) -> String {
        let login = shell_command(["lro", "login", &format!("{}mcp", self.api.as_str().trim_end_matches("api"))]);
        match self.token {
            RemoteToken::Given(_) => "the server does not take the token in $LRO_TOKEN; its log says why".into(),
            RemoteToken::SignIn(_) if had_token => format!("the server no longer takes your sign-in: run `{login}`"),
            RemoteToken::SignIn(_) => format!("the server needs a token: put yours in $LRO_TOKEN, or run `{login}`"),
        }
    }

    fn broken(&self) -> AdminError {
        AdminError::Unavailable(format!("the reply of {} did not come, or broke off", self.api))
    }

    fn no_api(&self, how: &str) -> AdminError {
        AdminError::Remote(format!("{} {how}: check --url, and that a reverse proxy passes /api on to lro", self.api))
    }
}

#[async_trait]
impl TaskDesk for RemoteDesk {
    async fn list(&self, filter: &TaskFilter, limit: u32) -> Result<Vec<TaskCard>> {
        let mut cards = Vec::new();
        let mut before = None;
        loop {
            let mut query = api::query_of(filter);
            query.push(("limit", limit.saturating_sub(cards.len() as u32).min(LARGEST_PAGE).to_string()));
            query.extend(before.map(|cursor| ("before", cursor)));
            let TaskPage { tasks, next } = self.get(self.url(&["tasks"], &query)).await?;
            cards.extend(tasks);
            if next.is_none() || cards.len() >= limit as usize {
                return Ok(cards);
            }
            before = next;
        }
    }

    async fn find(&self, id: &str) -> Result<TaskCard> {
        self.get(self.task_url(id, None, &[])?).await
    }

    async fn changed(&self, id: &str, version: i64) -> Result<TaskCard> {
        self.get_through_outages(self.task_url(id, None, &[("after", version.to_string())])?).await
    }

    async fn document(&self, id: &str, document: TaskDocument) -> Result<String> {
        let part = match document {
            TaskDocument::Details => "details",
            TaskDocument::Outcome => "outcome",
            TaskDocument::Result => "result",
        };
        self.send(Request::new(Method::GET, self.task_url(id, Some(part), &[])?)).await
    }

    async fn log(&self, id: &str, after: u64) -> Result<LogPage> {
        self.get(self.task_url(id, Some("log"), &[("after", after.to_string())])?).await
    }

    async fn more_log(&self, id: &str, after: u64) -> Result<LogPage> {
        let query = [("after", after.to_string()), ("wait", "true".into())];
        self.get_through_outages(self.task_url(id, Some("log"), &query)?).await
    }

    async fn decide(&self, id: &str, decision: Decision) -> Result<TaskCard> {
        let (verb, body) = match decision {
            Decision::Cancel => ("cancel", None),
            Decision::Approve => ("approve", None),
            Decision::Reject { reason } => ("reject", Some(RejectBody { reason })),
        };
        self.post(id, verb, body.as_ref()).await
    }

    async fn answer(&self, id: &str, key: &str, answer: PersonsAnswer) -> Result<TaskCard> {
        self.post(id, "answer", Some(&AnswerBody::new(key, answer))).await
    }

    async fn remove(&self, id: &str) -> Result<()> {
        self.send(Request::new(Method::DELETE, self.task_url(id, None, &[])?)).await.map(drop)
    }

    async fn remove_ended(&self) -> Result<u64> {
        let request = Request::new(Method::DELETE, self.url(&["tasks"], &[("status", "ended".into())]));
        Ok(self.decode::<RemovedCount>(&self.send(request).await?)?.removed)
    }

    /// The server does that by itself.
    async fn finish_removal(&self) -> Result<()> {
        Ok(())
    }
}
