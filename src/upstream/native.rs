//! Follows a task that the upstream itself made, in either dialect, to its reply.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::connection::Connection;
use super::exchange::{Exchange, Extras};
use super::job::{Attendant, Job, Step, Stop};
use super::{Fate, Loss};
use crate::protocol::json::{self, Object};
use crate::protocol::{Era, Request, Response, RpcError, code, meta};

/// Cancels the upstream's task if following it is given up.
struct Following<'a> {
    connection: Arc<Connection>,
    attendant: &'a dyn Attendant,
    id: &'a str,
    is_over: bool,
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        if !self.is_over && !self.attendant.hands_over() {
            cancel(&self.connection, self.id);
        }
    }
}

/// For a reply that came after its call was given up.
pub fn cancel_if_task(connection: &Arc<Connection>, response: &Response) {
    let result = response.fields();
    let is_extension = result.string("resultType").as_deref() == Some("task");
    let id = if is_extension { result.string("taskId") } else { result.object("task").string("taskId") };
    id.inspect(|id| cancel(connection, id));
}

fn cancel(connection: &Arc<Connection>, id: &str) {
    let mut exchange = Exchange::open(connection, None);
    exchange.send(&about("tasks/cancel", id), Extras::default());
    let acknowledged = async move { tokio::time::timeout(Duration::from_secs(3), exchange.reply()).await };
    connection.context.running.spawn(acknowledged);
}

fn about(method: &str, id: &str) -> Request {
    Request::new(method, &json::build().put("taskId", id).end())
}

impl Job<'_> {
    pub(super) async fn follow_task(&mut self, id: String) -> Result<Response, Stop> {
        let connection = self.exchange.connection.clone();
        let mut following = Following { connection, attendant: self.attendant, id: &id, is_over: false };
        self.exchange.follow_task(&id);
        if self.order.remote_task.is_none() {
            self.attendant.accepted(&id).await;
        }
        let ended = match self.exchange.era() {
            Era::Old => self.follow_core_task(&id).await,
            Era::New => self.follow_extension_task(&id).await,
        };
        // After a loss the task is followed again, on the next connection.
        following.is_over = !matches!(ended, Err(Stop::Unanswered(_)));
        ended
    }

    fn send_about(&mut self, method: &str, id: &str, edits: &[json::Edit]) -> u32 {
        let extras = Extras { profile: Some(self.order.profile), edits, ..Extras::default() };
        self.exchange.send(&about(method, id), extras)
    }

    /// The next step, or `None` when it is time to poll.
    async fn step_until(&mut self, next_poll: Option<Instant>) -> Result<Option<Step>, Stop> {
        tokio::select! {
            step = self.step() => step.map(Some),
            () = sleep_until(next_poll.unwrap_or_else(Instant::now)), if next_poll.is_some() => Ok(None),
        }
    }

    /// Passes on what a task says of itself, and returns when to ask again.
    fn take_status(&self, task: &Object, interval_key: &str) -> Instant {
        task.string("statusMessage").inspect(|message| self.attendant.status(message));
        let interval = task.decode::<f64>(interval_key).unwrap_or(1000.0).clamp(20.0, 60_000.0);
        Instant::now() + Duration::from_millis(interval as u64)
    }

    /// 2025-11-25: `tasks/result` waits for the end and carries the questions, and `tasks/get`
    /// brings the status messages.
    async fn follow_core_task(&mut self, id: &str) -> Result<Response, Stop> {
        let result_turn = self.send_about("tasks/result", id, &[]);
        let (mut next_poll, mut error) = (Some(Instant::now()), None);
        let mut poll_turn = result_turn;
        loop {
            match self.step_until(next_poll).await? {
                None => (poll_turn, next_poll) = (self.send_about("tasks/get", id, &[]), None),
                Some(Step::Reply(turn, reply)) if turn == result_turn => {
                    if !reply.is_error() {
                        let result = reply.fields().edit_with_meta(&[], &[(meta::RELATED_TASK, None)]);
                        return Ok(reply.with_body(&result));
                    }
                    // It is the call's own error only if the upstream still knows the task.
                    (error, next_poll) = (Some(reply), None);
                    poll_turn = self.send_about("tasks/get", id, &[]);
                }
                Some(Step::Reply(turn, status)) if turn == poll_turn => {
                    let (task, is_known) = (status.fields(), !status.is_error());
                    let state = task.string("status");
                    match (error.take(), state.as_deref()) {
                        (Some(_), _) if !is_known => return Err(forgotten(&status)),
                        (Some(_), Some("working" | "input_required")) => {
                            let cause = "it stopped waiting for its own task".into();
                            return Err(Stop::Lost(Loss { fate: Fate::Unknown, cause }));
                        }
                        (Some(error), _) => return Ok(error),
                        (None, _) => next_poll = Some(self.take_status(&task, "pollInterval")),
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// The extension: `tasks/get` brings everything, and `tasks/update` takes the answers.
    async fn follow_extension_task(&mut self, id: &str) -> Result<Response, Stop> {
        let (mut next_poll, mut poll_turn) = (Some(Instant::now()), None);
        let mut asked = HashSet::new();
        loop {
            let status = match self.step_until(next_poll).await? {
                Some(Step::Reply(turn, status)) if Some(turn) == poll_turn => status,
                Some(Step::Reply(_, reply)) if reply.is_error() && !is_unknown_task(&reply) => {
                    return Err(Stop::Unanswered(reply));
                }
                // An answer was acknowledged, so there may be news. One poll at a time, though.
                Some(Step::Reply(..)) => {
                    next_poll = next_poll.map(|_| Instant::now());
                    continue;
                }
                None => {
                    (poll_turn, next_poll) = (Some(self.send_about("tasks/get", id, &[])), None);
                    continue;
                }
                Some(Step::Answer(key, answer)) => {
                    let answers = json::build().raw(&key, &*answer).end();
                    self.send_about("tasks/update", id, &[("inputResponses", Some(&answers))]);
                    continue;
                }
            };
            let task = status.fields();
            match task.string("status").as_deref() {
                _ if is_unknown_task(&status) => return Err(forgotten(&status)),
                Some("completed") => return Ok(Response::result(task.get("result").unwrap_or("{}"))),
                Some(ended @ ("failed" | "cancelled")) => {
                    let own = || RpcError::internal(format!("The upstream's own task is {ended}")).into();
                    return Ok(task.get("error").map_or_else(own, Response::error));
                }
                // Another error is a passing one: the task is still there.
                _ if status.is_error() => {}
                _ => {
                    let wanted = task.object("inputRequests");
                    self.keep_keys(&wanted);
                    self.ask_keys(wanted.iter().filter(|(key, _)| asked.insert(key.to_string())))?;
                }
            }
            next_poll = Some(self.take_status(&task, "pollIntervalMs"));
        }
    }
}

fn is_unknown_task(reply: &Response) -> bool {
    matches!(reply.error_code(), Some(code::INVALID_PARAMS | code::METHOD_NOT_FOUND))
}

fn forgotten(reply: &Response) -> Stop {
    let cause = format!("it no longer knows its own task ({})", reply.error_message());
    Stop::Lost(Loss { fate: Fate::Forgotten, cause })
}
