//! The thread that owns the SQLite connection. Writes that wait together share one commit.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::roster::Roster;
use crate::os;
use crate::task::store::{Result, StoreError, newer_format};

const MIGRATIONS: [&str; 1] = [include_str!("001_tasks.sql")];
/// "LRO1", which tells this file from another program's database.
const APPLICATION_ID: i64 = 0x4c52_4f31;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Does the work if it is given a connection, and returns what to do once the commit is known.
type Job = Box<dyn FnOnce(Option<&Connection>) -> Done + Send>;

/// Is told why the work is undone, if it is.
type Reply = Box<dyn FnOnce(Option<&String>) + Send>;

struct Done {
    error: Option<String>,
    reply: Reply,
}

enum Access {
    Read,
    Write,
}

pub struct Database {
    path: PathBuf,
    roster: Arc<Roster>,
    /// Each sender waits for its reply, so the calls in flight bound this queue.
    jobs: OnceLock<mpsc::Sender<(Access, Job)>>,
    failed_write: Mutex<Option<(Instant, StoreError)>>,
}

impl Database {
    pub fn new(path: PathBuf, roster: Arc<Roster>) -> Self {
        Self { path, roster, jobs: OnceLock::new(), failed_write: Mutex::default() }
    }

    pub fn error(&self, cause: &dyn Display) -> StoreError {
        StoreError(format!(
            "can't use the task store {}: {cause}. Mend that, or set [store] path to another file",
            self.path.display()
        ))
    }

    /// The error of the latest write, if it failed in the last few seconds.
    pub fn last_write_error(&self) -> Option<StoreError> {
        self.failed_write.lock().clone().filter(|(at, _)| at.elapsed() < BUSY_TIMEOUT).map(|f| f.1)
    }

    /// A store that doesn't exist yet is read as an empty one, and is not created.
    pub async fn read<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        if self.jobs.get().is_none() && matches!(self.path.try_exists(), Ok(false)) {
            return Ok(T::default());
        }
        self.run(Access::Read, work).await
    }

    /// Returns once the write is on the disk.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let result = self.run(Access::Write, work).await;
        *self.failed_write.lock() = result.as_ref().err().map(|error| (Instant::now(), error.clone()));
        result
    }

    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        let job = move |connection: Option<&Connection>| {
            let result = connection.map(work);
            let error = result.as_ref().and_then(|result| result.as_ref().err()).map(|e| e.to_string());
            let reply = move |failure: Option<&String>| {
                let value = result.and_then(Fallible::ok).filter(|_| failure.is_none());
                let _ = reply.send(value.ok_or_else(|| failure.cloned().unwrap_or_default()));
            };
            Done { error, reply: Box::new(reply) }
        };
        let _ = self.jobs.get_or_init(|| self.start()).send((access, Box::new(job)));
        let result = replied.await.map_err(|_| self.error(&"its thread could not run"))?;
        result.map_err(|cause| self.error(&cause))
    }

    fn start(&self) -> mpsc::Sender<(Access, Job)> {
        let (jobs, queue) = mpsc::channel();
        let (path, roster) = (self.path.clone(), self.roster.clone());
        // If the thread can't start, the queue closes and each job says so.
        let _ = std::thread::Builder::new().name("sqlite".into()).spawn(move || serve(&path, &roster, &queue));
        jobs
    }
}

fn serve(path: &Path, roster: &Roster, queue: &mpsc::Receiver<(Access, Job)>) {
    let (mut open_connection, mut opened) = (None, None);
    while let Ok(first) = queue.recv() {
        let batch = std::iter::once(first).chain(queue.try_iter().take(1024));
        // A file that was deleted or replaced would take writes that no one else can read.
        let current = open_connection.take().filter(|_| os::file_identity(path) == opened);
        let connection =
            match current.map_or_else(|| open(path, roster).inspect(|_| opened = os::file_identity(path)), Ok) {
                Ok(connection) => open_connection.insert(connection),
                Err(cause) => {
                    batch.for_each(|(_, job)| (job(None).reply)(Some(&cause.to_string())));
                    continue;
                }
            };
        let mut writes = Vec::new();
        for (access, job) in batch {
            match access {
                Access::Write => writes.push(job),
                Access::Read => {
                    let done = job(Some(connection));
                    (done.reply)(done.error.as_ref());
                }
            }
        }
        if !writes.is_empty() {
            commit(connection, roster, writes);
        }
    }
}

/// All of the writes or none: after a full disk, SQLite may have rolled back the earlier ones.
fn commit(connection: &Connection, roster: &Roster, writes: Vec<Job>) {
    let run = |sql| {
        let done = connection.prepare_cached(sql).and_then(|mut statement| statement.execute([]));
        done.err().map(|cause| cause.to_string())
    };
    // Without its lock, this process would count as dead, and its tasks with it.
    let mut failure = roster.renew().err().map(|cause| cause.to_string());
    failure = failure.or_else(|| run("BEGIN IMMEDIATE")).or_else(|| run("UPDATE clock SET now = now + 1"));
    let mut replies = Vec::new();
    for job in writes {
        let done = job(failure.is_none().then_some(connection));
        failure = failure.or(done.error);
        replies.push(done.reply);
    }
    failure = failure.or_else(|| run("COMMIT"));
    if !connection.is_autocommit() {
        run("ROLLBACK");
    }
    replies.into_iter().for_each(|reply| reply(failure.as_ref()));
}

fn open(path: &Path, roster: &Roster) -> Fallible<Connection> {
    // Switching a new file to WAL doesn't wait for other processes, so they take turns.
    let _turn = roster.take_turn()?;
    if !path.exists() {
        os::private_file().open(path)?;
    }
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
    let version = number("PRAGMA user_version")?;
    if number("PRAGMA application_id")? != APPLICATION_ID && number("SELECT count(*) FROM sqlite_schema")? > 0 {
        return Err("it is another program's database".into());
    }
    let pending = usize::try_from(version).ok().and_then(|done| MIGRATIONS.get(done..));
    let pending = pending.ok_or_else(|| newer_format(version, MIGRATIONS.len()))?;
    if version == 0 {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
    }
    // FULL, because a power cut must not undo the note that a call was sent.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608")?;
    if !pending.is_empty() {
        let transaction = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        transaction.execute_batch(&pending.concat())?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i64)?;
        transaction.commit()?;
    }
    Ok(connection)
}

/// Gives the write-ahead log's space back, unless another process is using it.
pub fn shrink_log(connection: &Connection) -> Fallible<()> {
    connection.busy_timeout(Duration::from_millis(20))?;
    let shrunk = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(shrunk?)
}
