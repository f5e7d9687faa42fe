//! Passes what a running call says to its task and its log, and to the requests that wait for it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::log_writer::{LogContext, LogWriter};
use crate::config::Mode;
use crate::protocol::{Notification, NotificationSink, Remark, RemarkSource};
use crate::task::log::LogBuffer;
use crate::task::{LiveTask, LogBatch, OwnerEvent, Progress};
use crate::upstream::CallListener;

/// Progress is stored at most this often.
const PROGRESS_GAP: Duration = Duration::from_millis(250);

/// One for each run. The upstream's connection holds it too, and calls it as notifications come.
pub struct Reporter {
    pub live: Arc<LiveTask>,
    /// Weak, so that a request hears no more once it has been answered.
    sinks: Mutex<SmallVec<[Weak<dyn NotificationSink>; 1]>>,
    /// How many changes of progress are not stored yet. Not zero while a writer is at work.
    unstored: Arc<AtomicU32>,
    logs: Arc<LogContext>,
    log: OnceLock<Arc<LogWriter>>,
}

impl Reporter {
    pub fn new(live: Arc<LiveTask>, logs: Arc<LogContext>) -> Arc<Self> {
        Arc::new(Self { live, sinks: Mutex::default(), unstored: Arc::default(), logs, log: OnceLock::new() })
    }

    /// For a task that was taken over, whose log goes on after what is stored.
    pub async fn resume_log(&self) {
        let stored = self.logs.store.last_batches(self.live.id, 0, 1).await.unwrap_or_default();
        let buffer = LogBuffer::after(stored.last().map_or(0, LogBatch::end));
        let _ = self.log.set(LogWriter::new(self.logs.clone(), self.live.clone(), buffer));
    }

    /// Stores the last lines, so that they are there before the outcome is.
    pub async fn finish_log(&self) {
        if let Some(log) = self.log.get() {
            Box::pin(log.clone().finish()).await;
        }
    }

    pub fn add_sink(&self, sink: &Arc<dyn NotificationSink>) {
        let sink = Arc::downgrade(sink);
        let mut sinks = self.sinks.lock();
        sinks.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&sink));
        sinks.push(sink);
    }

    /// The status message of the upstream's own task.
    pub fn show_status(&self, message: &str) {
        let shown = self.live.task().progress.clone().unwrap_or_default();
        let progress = Progress { message: Some(self.logs.progress_message(message)), ..shown.clone() };
        if progress != shown {
            self.show(progress);
        }
    }

    fn show(&self, progress: Progress) {
        let said_before = self.live.task().progress.as_ref().and_then(|shown| shown.message.clone());
        if let Some(text) = progress.message.clone().filter(|_| progress.message != said_before) {
            self.log(Remark { source: RemarkSource::Progress, text });
        }
        self.live.show_progress(progress);
        if self.live.task().listed && self.unstored.fetch_add(1, Ordering::Relaxed) == 0 {
            tokio::spawn(store_progress(self.live.clone(), self.unstored.clone()));
        }
    }
}

impl NotificationSink for Reporter {
    fn notify(&self, notification: &Notification) {
        let sinks = self.sinks.lock().clone();
        for sink in sinks.iter().filter_map(Weak::upgrade) {
            sink.notify(notification);
        }
        if notification.method() == "notifications/progress" {
            self.show(self.logs.progress(&notification.params()));
        }
    }
}

impl CallListener for Reporter {
    fn is_listed(&self) -> bool {
        self.live.task().listed
    }

    fn log(&self, remark: Remark) {
        let task = self.live.task();
        if task.listed || task.terms.mode != Mode::Passthrough {
            self.log
                .get_or_init(|| LogWriter::new(self.logs.clone(), self.live.clone(), LogBuffer::default()))
                .add(remark);
        }
    }
}

async fn store_progress(live: Arc<LiveTask>, unstored: Arc<AtomicU32>) {
    while let seen @ 1.. = unstored.load(Ordering::Relaxed) {
        let _ = live.update(live.as_owner(OwnerEvent::Progress)).await;
        tokio::time::sleep(PROGRESS_GAP).await;
        unstored.fetch_sub(seen, Ordering::Relaxed);
    }
}
