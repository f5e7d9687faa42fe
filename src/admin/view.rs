//! Tasks as JSON, for programs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::capacity::Hold;
use crate::protocol::Request;
use crate::protocol::json::{self, Builder, Object};
use crate::task::log::LogReader;
use crate::task::{Note, Question, Task, Tasks, envelope};

/// A task with all that is stored of it.
pub struct WholeTask {
    pub task: Arc<Task>,
    /// The last lines of one that runs or has failed.
    pub log: Vec<String>,
}

/// A line of a task's history.
#[derive(Clone, Serialize, Deserialize)]
pub struct NoteView {
    at: String,
    event: String,
    by: Option<String>,
}

impl NoteView {
    pub(super) fn of(Note { at, event, by }: Note) -> Self {
        Self { at: at.to_string(), event, by }
    }
}

impl WholeTask {
    pub async fn load(tasks: &Tasks, task: Arc<Task>) -> Result<Self> {
        Self::without_request(tasks, tasks.with_request(task).await?).await
    }

    pub async fn without_request(tasks: &Tasks, task: Arc<Task>) -> Result<Self> {
        // The result is worth more than the lines.
        let log = LogReader::default().quote(&*tasks.store().logs, &task).await.unwrap_or_default();
        Ok(Self { task: tasks.with_reply(task, Hold::default()).await?, log })
    }

    /// Its envelope, with the whole result.
    pub fn outcome(&self) -> Builder {
        envelope::with_log(envelope::whole(&self.task), &self.log)
    }

    pub fn details(&self) -> String {
        let task = &self.task;
        let questions = task.open_questions().map(|open| {
            let fields = json::build().put("method", open.request.method());
            fields.raw("params", open.request.params().text()).put("key", &open.key).end()
        });
        let questions = task.needs_input().then(|| json::join(questions));
        with_origin(self.outcome(), task)
            .raw("arguments", task.arguments())
            .raw("questions", questions.as_deref())
            .put("history", history(task))
            .end()
    }
}

/// The open questions in a task's [details](WholeTask::details).
pub fn questions_in(details: &Object) -> Vec<Question> {
    let read = |text| {
        let fields = Object::of(text);
        let request = Request::new(&fields.string("method")?, fields.get("params").unwrap_or_default());
        Some(Question { key: fields.string("key")?.into(), request, answer: None })
    };
    details.array("questions").into_iter().filter_map(read).collect()
}

/// The stored history, between a note of the start and one of the end.
pub(super) fn history(task: &Task) -> Vec<NoteView> {
    let note = |at, event: &str| Note { at, event: event.into(), by: None };
    let is_noted = task.history.last().is_some_and(|last| last.event == Note::CANCELLED);
    let end = task.ended_at().filter(|_| !is_noted).map(|at| note(at, envelope::status(task)));
    [note(task.created_at, "created")].into_iter().chain(task.history.clone()).chain(end).map(NoteView::of).collect()
}

fn with_origin(fields: Builder, task: &Task) -> Builder {
    fields
        .put("tool", &task.target.tool)
        .put("upstream", &task.target.upstream)
        .put("caller", task.caller.to_string())
        .put("created_at", task.created_at.to_string())
        .maybe("ended_at", task.ended_at().map(|at| at.to_string()))
}
