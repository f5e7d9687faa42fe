//! Gets what a call's upstream says into the log of its task.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::allowances::{Allowance, Allowances, CallerShare};
use super::upstreams::Upstreams;
use crate::protocol::json::Object;
use crate::protocol::{Remark, shorten};
use crate::task::log::{LARGEST_LOG, LogBuffer, lines_of};
use crate::task::{LiveTask, LogStore, Progress, Time};

/// A log is written at most this often.
const WRITE_GAP: Duration = Duration::from_millis(250);
/// How long an outcome waits for the lines before it.
const LAST_WRITE: Duration = Duration::from_secs(1);

/// What all of a process's writers share.
pub struct LogContext {
    pub store: Arc<dyn LogStore>,
    pub upstreams: Arc<Upstreams>,
    pub allowances: Arc<Allowances>,
}

/// Made for a run when its upstream first says something. It keeps the lines in memory until the task is listed,
/// which most calls never are. No lock but `writing` is held across a wait.
pub struct LogWriter {
    context: Arc<LogContext>,
    live: Arc<LiveTask>,
    unwritten: Mutex<UnwrittenLog>,
    /// Batches must reach the store in their order, or a reader would pass one by.
    writing: tokio::sync::Mutex<()>,
}

struct UnwrittenLog {
    buffer: LogBuffer,
    /// While the buffer is large.
    room: Option<CallerShare>,
    /// A tokio task will write it.
    is_scheduled: bool,
}

impl LogContext {
    /// Colours are dropped too, since one in the middle of a secret would hide it from the mask.
    pub fn mask(&self, text: &str) -> String {
        self.upstreams.config().load().secrets.mask(&console::strip_ansi_codes(text))
    }

    /// What a task shows for the params of a progress notification.
    pub fn progress(&self, params: &Object) -> Progress {
        let message = params.shown("message").map(|message| self.progress_message(&message));
        Progress { message, ..Progress::read(params) }
    }

    /// It is masked before it is cut, which would hide a secret from the mask.
    pub fn progress_message(&self, message: &str) -> String {
        shorten(&self.mask(message), Progress::LONGEST_MESSAGE)
    }
}

impl LogWriter {
    pub fn new(context: Arc<LogContext>, live: Arc<LiveTask>, buffer: LogBuffer) -> Arc<Self> {
        let unwritten = Mutex::new(UnwrittenLog { buffer, room: None, is_scheduled: false });
        Arc::new(Self { context, live, unwritten, writing: tokio::sync::Mutex::default() })
    }

    pub fn add(self: &Arc<Self>, Remark { source, text }: Remark) {
        let masked = self.context.mask(&text);
        let mut unwritten = self.unwritten.lock();
        for line in lines_of(&masked, source, Time::now()) {
            unwritten.buffer.push(&line);
        }
        if unwritten.buffer.is_large() && unwritten.room.is_none() {
            unwritten.room = self.context.allowances.try_take(Allowance::Logs, &self.live.task().caller, LARGEST_LOG);
            if unwritten.room.is_none() {
                unwritten.buffer.shrink();
            }
        }
        if !std::mem::replace(&mut unwritten.is_scheduled, true) {
            tokio::spawn(self.clone().write_while_it_grows());
        }
    }

    /// For the end of the run. If the store is slow, the write goes on behind it.
    pub async fn finish(self: Arc<Self>) {
        if self.live.task().listed && !self.unwritten.lock().buffer.is_empty() {
            let _ = timeout(LAST_WRITE, tokio::spawn(async move { self.write().await })).await;
        }
    }

    async fn write_while_it_grows(self: Arc<Self>) {
        let live = &self.live;
        if !live.when(|task| task.listed || !live.is_mine(task)).await.listed {
            return;
        }
        loop {
            sleep(WRITE_GAP).await;
            self.write().await;
            let mut unwritten = self.unwritten.lock();
            if unwritten.buffer.is_empty() || !live.is_mine(&live.task()) {
                unwritten.is_scheduled = false;
                return;
            }
        }
    }

    /// A store that fails is reported by the writes of the task itself.
    async fn write(&self) {
        let _writing = self.writing.lock().await;
        let (batches, surplus) = {
            let buffer = &mut self.unwritten.lock().buffer;
            (buffer.take(), buffer.surplus())
        };
        if batches.is_empty() {
            return;
        }
        let written = self.context.store.append(self.live.id, batches.clone(), surplus).await;
        let mut unwritten = self.unwritten.lock();
        if written.is_err() {
            unwritten.buffer.put_back(batches);
        }
        if !unwritten.buffer.is_large() {
            unwritten.room = None;
        }
    }
}
