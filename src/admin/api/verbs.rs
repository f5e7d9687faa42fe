//! Each route of the API. It returns the JSON text of its reply.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::fault::ApiFault;
use super::request::ApiRequest;
use super::shapes::{self, AnswerBody, LARGEST_PAGE, LONGEST_WAIT, RejectBody, RemovedCount, RerunBody, TaskPage};
use crate::admin::decisions::Decision;
use crate::admin::desk::{TaskDesk, TaskDocument};
use crate::admin::error::AdminError;
use crate::admin::filter::TaskFilter;
use crate::admin::person::Deed;
use crate::admin::showing;
use crate::protocol::json::{self, Object};
use crate::task::Cursor;

const USUAL_PAGE: u32 = 100;
const NEEDS_SHOWN: usize = 20;
/// About what one task of a list takes in memory, and a log.
const LISTED_SIZE: usize = 4096;
const LOG_SIZE: usize = 2 << 20;
/// It is stored with the task, and shown to the model.
const LONGEST_REASON: usize = 4000;
/// Between two looks for a change: at least this, and so many times what the last look took.
const LOOK_AGAIN: Duration = Duration::from_millis(100);
const LOOK_AGAIN_FACTOR: u32 = 10;

pub type ApiResult = Result<String, ApiFault>;

/// The JSON text of an object, and what differs whenever that has changed in more than its times.
struct Tagged {
    text: String,
    tag: String,
}

impl Tagged {
    fn new(text: String, essence: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        essence.hash(&mut hasher);
        Self { text, tag: format!("{:016x}", hasher.finish()) }
    }
}

pub fn me(request: &ApiRequest) -> String {
    json::encode(request.context.requester())
}

pub async fn status(request: &ApiRequest<'_>) -> ApiResult {
    when_changed(request, || async {
        if !request.context.requester().approver {
            return Err(AdminError::Forbidden("only an approver sees the server's status".into()).into());
        }
        let text = request.context.status().await?.to_string();
        Ok(Tagged::new(text.clone(), text))
    })
    .await
}

pub async fn list(request: &ApiRequest<'_>) -> ApiResult {
    let mut filter = TaskFilter::default();
    for (key, value) in request.query.iter().filter(|(key, _)| key != "limit" && key != "unless") {
        shapes::read_into(&mut filter, key, value)
            .map_err(|what| ApiFault::bad_input(format!("`{key:.100}` must be {what}")))?;
    }
    let limit = request.parameter("limit", "a whole number")?.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE);
    when_changed(request, || async {
        request.make_room(limit as usize * LISTED_SIZE).await;
        let desk = request.desk();
        let tasks = desk.tasks(&filter, limit).await?;
        let next = tasks.last().filter(|_| tasks.len() == limit as usize).map(|last| Cursor::at(last).to_string());
        let page = TaskPage { tasks: tasks.iter().map(|task| desk.card(task)).collect(), next };
        let versions: Vec<_> = tasks.iter().map(|task| (task.id, task.version)).collect();
        Ok(Tagged::new(json::encode(page), (versions, request.context.requester().approver)))
    })
    .await
}

pub async fn needs(request: &ApiRequest<'_>) -> ApiResult {
    when_changed(request, || async {
        let desk = request.desk();
        let all = desk.needs().await?;
        let oldest = &all[..all.len().min(NEEDS_SHOWN)];
        let cards: Vec<_> = oldest.iter().map(|task| desk.card(task)).collect();
        let versions: Vec<_> = all.iter().map(|task| (task.id, task.version)).collect();
        Ok(Tagged::new(json::build().put("tasks", cards).put("count", all.len()).end(), versions))
    })
    .await
}

/// With `unless`, it looks again and again. No store tells of new tasks, and most have no one who would listen.
async fn when_changed<F>(request: &ApiRequest<'_>, look: impl Fn() -> F) -> ApiResult
where
    F: Future<Output = Result<Tagged, ApiFault>>,
{
    let mut known_tag: Option<String> = request.parameter("unless", "an earlier `tag`")?;
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        let start = Instant::now();
        let Tagged { text, tag } = look().await?;
        if known_tag.as_ref() != Some(&tag) || start >= deadline {
            return Ok(Object::of(&*text).edit(&[("tag", Some(&json::encode(tag)))]));
        }
        drop((text, request.reply_room.take()));
        let next_look = deadline.min(Instant::now() + LOOK_AGAIN.max(LOOK_AGAIN_FACTOR * start.elapsed()));
        let pause = async {
            sleep_until(next_look).await;
            Ok(())
        };
        if request.wait(pause).await?.is_none() {
            known_tag = None;
        }
    }
}

pub async fn find(request: &ApiRequest<'_>, id: &str) -> ApiResult {
    if let Some(version) = request.parameter("after", "a task's `version`")? {
        request.wait(request.desk().changed(id, version)).await?;
    }
    Ok(json::encode(request.desk().find(id).await?))
}

pub async fn document(request: &ApiRequest<'_>, id: &str, document: TaskDocument) -> ApiResult {
    let desk = request.desk();
    let task = desk.open(id, Deed::Read).await?.live.task();
    request.make_room(task.request_size() + task.reply_size()).await;
    Ok(desk.document(&task.id.to_string(), document).await?)
}

pub async fn view(request: &ApiRequest<'_>, id: &str) -> ApiResult {
    let found = request.desk().open(id, Deed::Read).await?;
    let task = found.live.task();
    request.make_room(task.request_size() + task.reply_size()).await;
    Ok(showing::view_of(&found.tasks, task).await?)
}

pub async fn log(request: &ApiRequest<'_>, id: &str) -> ApiResult {
    let after = request.parameter("after", "the `next` of an earlier page")?.unwrap_or(0);
    if request.parameter("wait", "true or false")? == Some(true) {
        request.wait(request.desk().log_grown(id, after)).await?;
    }
    request.make_room(LOG_SIZE).await;
    Ok(json::encode(request.desk().log(id, after).await?))
}

pub async fn decide(request: &ApiRequest<'_>, id: &str, decision: Decision) -> ApiResult {
    Ok(json::encode(request.desk().decide(id, decision).await?))
}

pub async fn reject(request: &ApiRequest<'_>, id: &str) -> ApiResult {
    let RejectBody { reason } = request.json().await?;
    if reason.as_ref().is_some_and(|reason| reason.len() > LONGEST_REASON) {
        return Err(ApiFault::bad_input(format!("the reason is over {LONGEST_REASON} bytes; shorten it")));
    }
    decide(request, id, Decision::Reject { reason }).await
}

pub async fn answer(request: &ApiRequest<'_>, id: &str) -> ApiResult {
    let body: AnswerBody = request.json().await?;
    Ok(json::encode(request.desk().answer(id, &body.key, body.answer()?).await?))
}

pub async fn rerun(request: &ApiRequest<'_>, id: &str) -> ApiResult {
    let changes = request.json::<RerunBody>().await?.changes()?;
    let earlier = request.desk().open(id, Deed::Rerun).await?;
    Ok(json::encode(request.context.rerun(earlier, changes).await?))
}

pub async fn remove(request: &ApiRequest<'_>, id: &str) -> ApiResult {
    let desk = request.desk();
    desk.remove(id).await?;
    request.context.finish_removal(&desk).await?;
    Ok(json::encode(RemovedCount { removed: 1 }))
}

pub async fn remove_ended(request: &ApiRequest<'_>) -> ApiResult {
    if !matches!(&request.query[..], [(key, value)] if key == "status" && value == "ended") {
        return Err(ApiFault::bad_input("to remove all of your ended tasks, give ?status=ended and nothing else"));
    }
    request.make_room(LARGEST_PAGE as usize * LISTED_SIZE).await;
    let desk = request.desk();
    let removed = desk.remove_ended().await?;
    if removed > 0 {
        request.context.finish_removal(&desk).await?;
    }
    Ok(json::encode(RemovedCount { removed }))
}
