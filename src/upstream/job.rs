//! Carries one request to its final reply, through progress, questions and further rounds.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::connection::Connection;
use super::exchange::{Event, Exchange, Extras};
use super::{Fate, Loss, Party, Sent, TaskSupport};
use crate::protocol::json::{self, Object};
use crate::protocol::{Era, Notification, Profile, Request, Response, RpcError};

/// The most questions that one call may have open.
const MAX_QUESTIONS: usize = 100;

/// One request for an upstream, in no particular era.
pub struct Order<'a> {
    pub request: &'a Request,
    pub profile: &'a Profile,
    pub party: Party,
    pub wants_progress: bool,
    /// Whether the upstream should make a task of it where it offers to, which survives a restart.
    pub prefers_task: bool,
    /// The upstream's task to follow, in place of sending the request.
    pub remote_task: Option<&'a str>,
}

impl Order<'_> {
    pub(super) fn send(&self, exchange: &mut Exchange, edits: &[json::Edit]) {
        let extras = Extras { era: None, profile: Some(self.profile), progress: self.wants_progress, edits };
        exchange.send(self.request, extras);
    }

    pub(super) fn needs_core_task(&self, connection: &Connection) -> bool {
        let tools = connection.tools.load();
        if tools.is_empty() || self.request.method() != "tools/call" {
            return false;
        }
        match self.request.params().string("name").and_then(|name| tools.get(&*name)).map(|tool| tool.task_support) {
            Some(TaskSupport::Required) => true,
            Some(TaskSupport::Optional) => self.prefers_task,
            Some(TaskSupport::Forbidden) | None => false,
        }
    }
}

/// Whether the reply ends its request. If so, it is marked with the era that it is worded for.
pub(super) fn conclude(reply: &mut Response, era: Era) -> bool {
    reply.wording = match era {
        Era::Old => Some(Era::Old),
        Era::New if reply.is_error() => None,
        Era::New => match reply.fields().string("resultType").as_deref() {
            Some("input_required" | "task") => return false,
            known => known.map(|_| Era::New),
        },
    };
    true
}

/// The side of a call that faces its clients.
pub trait Attendant: Sync {
    fn progress(&self, notification: &Notification);
    /// The status message of the upstream's own task.
    fn status(&self, message: &str);
    fn notice(&self, notification: &Notification);
    /// Puts questions, each with the upstream's key if it has one. Dropping a receiver withdraws
    /// its question.
    fn ask(&self, questions: Vec<(Option<String>, Request)>) -> Vec<oneshot::Receiver<Response>>;
    /// The upstream made a task with this id.
    fn accepted(&self, remote_task: &str) -> BoxFuture<'_, ()>;
    /// Whether the upstream's task should go on although this job is dropped.
    fn hands_over(&self) -> bool;
}

pub(super) struct Job<'a> {
    pub exchange: Exchange,
    pub order: &'a Order<'a>,
    pub attendant: &'a dyn Attendant,
    open: Vec<(Asked, oneshot::Receiver<Response>)>,
    /// The request of the next round went out before the job began.
    is_sent: bool,
}

enum Asked {
    /// By a request with this id, which the job answers itself.
    Request(String),
    /// Under this key of `inputRequests`.
    Key(String),
}

pub(super) enum Step {
    Reply(u32, Response),
    /// The JSON text of the client's result for a key of `inputRequests`.
    Answer(String, String),
}

/// Why a job stops short.
pub(super) enum Stop {
    Lost(Loss),
    /// A question got an error that the upstream's era has no way to be told, so the call fails.
    Unanswered(Response),
}

impl<'a> Job<'a> {
    pub async fn run(
        connection: &Arc<Connection>,
        sent: Option<Box<Sent>>,
        order: &'a Order<'a>,
        attendant: &'a dyn Attendant,
    ) -> Result<Response, Loss> {
        let is_sent = sent.is_some();
        let exchange = sent.map_or_else(|| Exchange::open(connection, Some(order)), |sent| sent.exchange);
        let mut job = Self { exchange, order, attendant, open: Vec::new(), is_sent };
        let ended = match (order.remote_task, job.exchange.era()) {
            (Some(id), _) => Box::pin(job.follow_task(id.into())).await,
            (None, Era::Old) => job.call_old().await,
            (None, Era::New) => job.call_new().await,
        };
        match ended {
            Ok(response) | Err(Stop::Unanswered(response)) => Ok(response),
            Err(Stop::Lost(loss)) => Err(loss),
        }
    }

    async fn call_old(&mut self) -> Result<Response, Stop> {
        let as_task = !self.is_sent && self.order.needs_core_task(&self.exchange.connection);
        let mut response = self.round(&[("task", as_task.then_some("{}"))]).await?;
        if as_task && let Some(id) = response.fields().object("task").string("taskId") {
            return Box::pin(self.follow_task(id.into())).await;
        }
        conclude(&mut response, Era::Old);
        Ok(response)
    }

    async fn call_new(&mut self) -> Result<Response, Stop> {
        let mut response = self.round(&[]).await?;
        while !conclude(&mut response, Era::New) {
            if response.fields().string("resultType").as_deref() == Some("task") {
                let id = response.fields().string("taskId").unwrap_or_default().into_owned();
                return Box::pin(self.follow_task(id)).await;
            }
            response = Box::pin(self.next_round(&response)).await?;
        }
        Ok(response)
    }

    /// Gathers what an `input_required` result asks for, and sends the request again with it.
    async fn next_round(&mut self, asking: &Response) -> Result<Response, Stop> {
        let result = asking.fields();
        let asked = self.ask_keys(result.object("inputRequests").iter())?;
        let mut answers = json::build();
        while self.open.iter().any(|(asked, _)| matches!(asked, Asked::Key(_))) {
            if let Step::Answer(key, answer) = self.step().await? {
                answers = answers.raw(&key, &*answer);
            }
        }
        if asked == 0 {
            // The upstream only wants to be asked again; not in a tight loop, though.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let answers = (asked > 0).then(|| answers.end());
        let edits = [("inputResponses", answers.as_deref()), ("requestState", result.get("requestState"))];
        self.round(&edits).await.map_err(|stop| match stop {
            // The earlier rounds did arrive.
            Stop::Lost(loss) => Stop::Lost(Loss { fate: Fate::Unknown, ..loss }),
            other => other,
        })
    }

    async fn round(&mut self, edits: &[json::Edit<'_>]) -> Result<Response, Stop> {
        if !std::mem::take(&mut self.is_sent) {
            self.order.send(&mut self.exchange, edits);
        }
        loop {
            if let Step::Reply(_, response) = self.step().await? {
                return Ok(response);
            }
        }
    }

    /// Puts entries of `inputRequests` to the client, and returns how many.
    pub fn ask_keys<'k, 'v>(&mut self, entries: impl Iterator<Item = (&'k str, &'v str)>) -> Result<usize, Stop> {
        let mut questions = Vec::new();
        for (key, entry) in entries {
            let text = Object::of(entry).edit(&[("jsonrpc", Some("\"2.0\"")), ("id", Some("0"))]);
            let request = Request::from_text(&text).filter(|_| self.open.len() + questions.len() < MAX_QUESTIONS);
            let unreadable = || RpcError::internal(format!("The upstream's question {key:?} can't be passed on"));
            let request = request.ok_or_else(|| Stop::Unanswered(unreadable().into()))?;
            if let Some(needed) = self.order.profile.capabilities.lacks(&request) {
                return Err(Stop::Unanswered(RpcError::missing_capability(needed).into()));
            }
            questions.push((Some(key.to_string()), request));
        }
        let keys: Vec<_> = questions.iter().filter_map(|(key, _)| key.clone().map(Asked::Key)).collect();
        let count = keys.len();
        if count > 0 {
            self.open.extend(keys.into_iter().zip(self.attendant.ask(questions)));
        }
        Ok(count)
    }

    /// Withdraws the questions whose keys the upstream no longer waits for.
    pub fn keep_keys(&mut self, wanted: &Object) {
        self.open.retain(|(asked, _)| !matches!(asked, Asked::Key(key) if !wanted.has(key)));
    }

    /// Waits for a reply or an answer, and deals with all else meanwhile. Cancel-safe.
    pub async fn step(&mut self) -> Result<Step, Stop> {
        std::future::poll_fn(|context| {
            loop {
                if let Poll::Ready(event) = self.exchange.poll_event(context) {
                    match self.take_event(event) {
                        Some(step) => return Poll::Ready(step),
                        None => continue,
                    }
                }
                let answered = self.open.iter_mut().enumerate().find_map(|(index, (_, answer))| {
                    let Poll::Ready(answer) = answer.poll_unpin(context) else { return None };
                    Some((index, answer.unwrap_or_else(|_| unanswered())))
                });
                let Some((index, answer)) = answered else { return Poll::Pending };
                match self.open.remove(index).0 {
                    Asked::Request(id) => drop(self.exchange.connection.tell(answer.render(&id))),
                    Asked::Key(_) if answer.is_error() => return Poll::Ready(Err(Stop::Unanswered(answer))),
                    Asked::Key(key) => return Poll::Ready(Ok(Step::Answer(key, answer.body().into()))),
                }
            }
        })
        .await
    }

    fn take_event(&mut self, event: Event) -> Option<Result<Step, Stop>> {
        match event {
            Event::Reply(turn, response) => return Some(Ok(Step::Reply(turn, response))),
            Event::Lost(loss) => return Some(Err(Stop::Lost(loss))),
            Event::Progress(notification) => self.attendant.progress(&notification),
            Event::Notice(notification) => self.attendant.notice(&notification),
            Event::Question(request) => self.take_question(request),
            Event::Withdrawn(id) => {
                self.open.retain(|(asked, _)| !matches!(asked, Asked::Request(open) if *open == id))
            }
            Event::Acknowledged => {}
        }
        None
    }

    fn take_question(&mut self, request: Request) {
        let id = request.id().to_string();
        let refusal = match self.order.profile.capabilities.lacks(&request) {
            Some(needed) => RpcError::undeclared(&needed),
            None if self.open.len() >= MAX_QUESTIONS => RpcError::internal("Too many questions are open"),
            None => {
                let answer = self.attendant.ask(vec![(None, request)]).pop();
                return self.open.extend(answer.map(|answer| (Asked::Request(id), answer)));
            }
        };
        self.exchange.connection.tell(Response::from(refusal).render(&id));
    }
}

fn unanswered() -> Response {
    RpcError::internal("The call ended before the client answered").into()
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        for (asked, _) in &self.open {
            if let Asked::Request(id) = asked
                && !self.attendant.hands_over()
            {
                self.exchange.connection.tell(unanswered().render(id));
            }
        }
    }
}
