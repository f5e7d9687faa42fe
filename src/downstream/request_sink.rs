//! Words the notifications about one request for its client.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::progress_meter::ProgressMeter;
use super::session::Session;
use crate::protocol::json::{self, Object};
use crate::protocol::{Era, Level, Notification, NotificationSink, Outbox, meta};
use crate::task::{Progress, TaskId};

const PROGRESS: &str = "notifications/progress";

/// Owned by its request. The run holds it weakly, so nothing is sent after the reply.
pub struct RequestSink {
    session: Arc<Session>,
    out: Outbox,
    era: Era,
    progress_token: Option<Box<str>>,
    log_level: Option<Level>,
    /// Set once a 2025-11-25 task has taken the request's place.
    pub task: OnceLock<TaskId>,
    /// `None` while the upstream's progress is all there is, and is passed on as it comes.
    meter: Mutex<Option<Box<ProgressMeter>>>,
}

/// The value of the `_meta` field that ties a message to a 2025-11-25 task.
pub fn related_task(id: TaskId) -> String {
    json::build().put("taskId", id).end()
}

impl RequestSink {
    pub fn new(session: Arc<Session>, out: Outbox, era: Era, token: Option<&str>, log_level: Option<Level>) -> Self {
        let progress_token = token.map(Box::from);
        Self { session, out, era, progress_token, log_level, task: OnceLock::new(), meter: Mutex::default() }
    }

    /// From now on `lro` may add progress of its own. The request has been silent since `arrived`.
    pub fn start_meter(&self, arrived: Instant) {
        self.meter.lock().get_or_insert_with(|| Box::new(ProgressMeter::new(arrived)));
    }

    pub fn last_progress_at(&self) -> Option<Instant> {
        self.meter.lock().as_ref().map(|meter| meter.last_sent_at)
    }

    pub fn has_sent_progress(&self) -> bool {
        self.meter.lock().as_ref().is_some_and(|meter| meter.has_sent())
    }

    pub fn send_heartbeat(&self) {
        self.send_metered(ProgressMeter::repeat);
    }

    /// Sends a task's progress, unless the upstream's own notification has said the same.
    pub fn send_progress(&self, progress: &Progress) {
        self.send_metered(|meter| if meter.is_news(progress) { meter.report(progress.clone()) } else { None });
    }

    fn send_metered(&self, measure: impl FnOnce(&mut ProgressMeter) -> Option<Progress>) {
        let progress = self.meter.lock().as_deref_mut().and_then(measure);
        if let Some(progress) = progress {
            self.send(&Notification::new(PROGRESS, &json::encode(progress)));
        }
    }

    /// The upstream's notification, with a higher value if it needs one.
    fn rising(&self, notification: &Notification) -> Option<Notification> {
        let mut meter = self.meter.lock();
        let Some(meter) = meter.as_deref_mut() else { return Some(notification.clone()) };
        let params = notification.params();
        // As its task will show it, so that it is no news then.
        let reported = self.session.service.proxy.logs.progress(&params);
        let shown = meter.report(reported.clone())?;
        if shown == reported {
            return Some(notification.clone());
        }
        let numbers = json::encode(shown);
        let numbers = Object::of(&*numbers);
        Some(notification.with_params(&params.edit(&["progress", "total"].map(|key| (key, numbers.get(key))))))
    }

    fn is_wanted(&self, notification: &Notification) -> bool {
        match notification.method() {
            PROGRESS => self.progress_token.is_some(),
            "notifications/message" => {
                let level = notification.params().decode::<Level>("level");
                self.log_level.is_some_and(|least| level.is_none_or(|level| level >= least))
            }
            _ => self.era == Era::Old,
        }
    }

    fn send(&self, notification: &Notification) {
        let task = self.task.get().copied().map(related_task);
        let own_token = [(meta::PROGRESS_TOKEN, self.progress_token.as_deref())];
        let edits = if notification.method() == PROGRESS { &own_token[..] } else { &[] };
        let params = notification.params();
        let worded = params.edit_with_meta(edits, &[(meta::RELATED_TASK, task.as_deref())]);
        let message =
            if worded == params.text() { notification.render() } else { notification.with_params(&worded).render() };
        if task.is_some() {
            self.session.tell(message);
        } else {
            self.out.send_if_room(message);
        }
    }
}

impl NotificationSink for RequestSink {
    fn notify(&self, notification: &Notification) {
        if !self.is_wanted(notification) {
            return;
        }
        if notification.method() != PROGRESS {
            self.send(notification);
        } else if let Some(progress) = self.rising(notification) {
            self.send(&progress);
        }
    }
}
