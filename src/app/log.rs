//! The log: masked, free of control characters, and written by threads of its own, so that a
//! reader who never reads stalls nothing.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use super::audit::{self, AuditFile};
use crate::config::{Secrets, StoreConfig};
use crate::os;
use crate::protocol::escape_controls;

/// In the demo, `rmcp` would warn of each error that it replies with.
const DEFAULT_FILTER: &str = "warn,lro=info,audit=info,stderr=info,rmcp=error";
/// Lines past this many waiting ones are dropped, and counted.
const QUEUE: usize = 4096;
/// Between two writes, so that a flood of lines doesn't wake a thread for each.
const WRITE_GAP: Duration = Duration::from_millis(2);
/// The file is moved aside at this size, over the one that was moved aside before.
const LARGEST_FILE: u64 = 4 * 1024 * 1024;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// A handle on the process's one log. The tracing subscriber holds a clone, and writes through it.
#[derive(Clone, Default)]
pub struct Log(Arc<LogState>);

#[derive(Default)]
struct LogState {
    format: LogFormat,
    /// The secrets of every config so far. The lock is held only to add some or to mask one text.
    secrets: Mutex<Secrets>,
    file: OnceLock<PathBuf>,
    /// What must come before a line on stderr.
    prefix: OnceLock<&'static str>,
    has_left_stderr: AtomicBool,
    /// Two queues, so that the file is whole even if stderr is never read.
    to_file: LogQueue,
    to_stderr: LogQueue,
    audit: AuditFile,
}

/// The log's handle for the lines of `audit.log`.
struct AuditWriter(Log);

/// The lines that wait for one destination. The thread that writes them starts with the first line,
/// since a process with threads can't detach.
#[derive(Default)]
struct LogQueue {
    sender: OnceLock<SyncSender<QueuedLog>>,
    /// How many lines found the queue full since the last one that did not.
    dropped: AtomicUsize,
}

enum QueuedLog {
    Line(String),
    /// The sender is dropped once the lines before it are written, which wakes [`Log::flush`].
    Flush(SyncSender<()>),
}

impl LogFormat {
    fn layer(
        self,
        writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
    ) -> Box<dyn Layer<Registry> + Send + Sync> {
        let layer = tracing_subscriber::fmt::layer().with_writer(writer);
        match self {
            Self::Text => layer.boxed(),
            Self::Json => layer.json().flatten_event(true).boxed(),
        }
    }
}

impl Log {
    pub fn install(format: LogFormat) -> Result<Self, String> {
        let filter = std::env::var("LRO_LOG").ok().filter(|filter| !filter.is_empty());
        let filter: Targets =
            filter.as_deref().unwrap_or(DEFAULT_FILTER).parse().map_err(|cause| {
                format!("LRO_LOG is not a filter ({cause}); try `debug`, `off` or `warn,audit=info`")
            })?;
        // A typo in the filter reads as the name of a target, and must not silence errors.
        let filter = if filter.default_level().is_some() { filter } else { filter.with_default(tracing::Level::WARN) };
        let log = Self(Arc::new(LogState { format, ..LogState::default() }));
        let writer = log.clone();
        let auditor = log.clone();
        let audited = Targets::new().with_target(audit::TARGET, tracing::Level::INFO);
        let layers = vec![
            format.layer(move || writer.clone()).with_filter(filter),
            format.layer(move || AuditWriter(auditor.clone())).with_filter(audited),
        ];
        tracing_subscriber::registry().with(layers).try_init().map_err(|cause| cause.to_string())?;
        Ok(log)
    }

    pub fn format(&self) -> LogFormat {
        self.0.format
    }

    /// Masks these secrets too, from now on.
    pub fn hide(&self, secrets: &Secrets) {
        self.0.secrets.lock().extend(secrets);
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.secrets.lock().mask(text)
    }

    /// From now on, lines also go to a file.
    pub fn keep_beside(&self, store: &StoreConfig) {
        if let Some(file) = beside(store, "lro.log") {
            let _ = self.0.file.set(file);
        }
    }

    /// From now on, audit lines also go to a file of their own.
    pub fn keep_audit_beside(&self, store: &StoreConfig) {
        if let Some(file) = beside(store, "audit.log") {
            self.0.audit.keep_at(file);
        }
    }

    pub fn file(&self) -> Option<&Path> {
        self.0.file.get().map(PathBuf::as_path)
    }

    /// Has each line wipe out the spinner that it would otherwise be appended to.
    pub fn share_terminal(&self) {
        let _ = self.0.prefix.set("\r\x1b[K");
    }

    /// From now on, lines go only to the file.
    pub fn leave_stderr(&self) {
        self.0.has_left_stderr.store(true, Ordering::Relaxed);
    }

    /// Waits a moment for what was logged to be written.
    pub fn flush(&self) {
        let (written, wait) = mpsc::sync_channel(0);
        for sender in [&self.0.to_file, &self.0.to_stderr].into_iter().filter_map(|queue| queue.sender.get()) {
            let _ = sender.try_send(QueuedLog::Flush(written.clone()));
        }
        drop(written);
        let _ = wait.recv_timeout(Duration::from_millis(200));
    }
}

/// Beside a SQLite store, else in the state folder.
fn beside(store: &StoreConfig, name: &str) -> Option<PathBuf> {
    match store {
        StoreConfig::Sqlite(path) => Some(path.with_file_name(name)),
        StoreConfig::Default | StoreConfig::Postgres(_) => os::state_folder().map(|folder| folder.join(name)),
    }
}

/// Several processes share a file.
fn with_pid(line: &str) -> String {
    let pid = std::process::id();
    match line.strip_prefix('{') {
        Some(fields) => format!("{{\"pid\":{pid},{fields}\n"),
        None => format!("{line} pid={pid}\n"),
    }
}

impl Write for AuditWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let log = &mut self.0;
        // It has no value of the config's or of a call's, and a mask could hide only who did what.
        let line = escape_controls(String::from_utf8_lossy(event).trim_end(), &[]);
        // No event can be logged while one is being written.
        match log.0.audit.add(&with_pid(&line)) {
            Some(failure) if line.starts_with('{') => {
                log.write_all(serde_json::json!({ "level": "ERROR", "message": failure }).to_string().as_bytes())?;
            }
            Some(failure) => log.write_all(format!("ERROR {failure}").as_bytes())?,
            None => {}
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The formatter writes each event in one piece.
impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = escape_controls(&self.mask(String::from_utf8_lossy(event).trim_end()), &[]);
        if let Some(file) = self.0.file.get().cloned() {
            self.0.to_file.send(with_pid(&line), move |text| append(&file, text));
        }
        if !self.0.has_left_stderr.load(Ordering::Relaxed) {
            let line = format!("{}{line}\n", self.0.prefix.get().unwrap_or(&""));
            self.0.to_stderr.send(line, |text| io::stderr().write_all(text.as_bytes()));
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl LogQueue {
    fn send(&self, line: String, write: impl Fn(&str) -> io::Result<()> + Send + 'static) {
        let sender = self.sender.get_or_init(|| {
            let (sender, entries) = mpsc::sync_channel(QUEUE);
            // If the thread can't start, the queue closes and there is no log.
            let _ = std::thread::Builder::new().name("log".into()).spawn(move || write_all(&entries, write));
            sender
        });
        let dropped = self.dropped.swap(0, Ordering::Relaxed);
        let line = match (dropped, line.trim_end().strip_suffix('}')) {
            (0, _) => line,
            (_, Some(fields)) if line.starts_with('{') => format!("{fields},\"lines_dropped\":{dropped}}}\n"),
            _ => format!("{} lines_dropped={dropped}\n", line.trim_end()),
        };
        if sender.try_send(QueuedLog::Line(line)).is_err() {
            self.dropped.fetch_add(dropped + 1, Ordering::Relaxed);
        }
    }
}

fn write_all(entries: &Receiver<QueuedLog>, write: impl Fn(&str) -> io::Result<()>) {
    while let Ok(first) = entries.recv() {
        let mut text = String::new();
        let mut flushes = Vec::new();
        for entry in std::iter::once(first).chain(entries.try_iter().take(QUEUE)) {
            match entry {
                QueuedLog::Line(line) => text += &line,
                QueuedLog::Flush(written) => flushes.push(written),
            }
        }
        if !text.is_empty() {
            // There is nowhere to report a log that can't be written.
            let _ = write(&text);
        }
        drop(flushes);
        std::thread::sleep(WRITE_GAP);
    }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    if path.metadata().is_ok_and(|file| file.len() + text.len() as u64 > LARGEST_FILE) {
        std::fs::rename(path, path.with_added_extension("1"))?;
    }
    os::append_private(path, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_and_its_predecessor_stay_within_their_size() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("lro.log");
        let text = "x".repeat(1 << 20);
        for _ in 0..13 {
            append(&file, &text).unwrap();
        }
        let sizes = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert_eq!(sizes.sum::<u64>(), LARGEST_FILE + (1 << 20));
    }
}
