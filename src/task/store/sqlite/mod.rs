//! The SQLite store: one file, shared by any number of processes on one machine.

mod database;
mod roster;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use database::Database;
use roster::Roster;
use rusqlite::{Connection, OptionalExtension, params, params_from_iter};

use super::{Inserted, Presence, Query, Result, Row, Store, StoreError, decode};
use crate::task::{ProcessId, Task, TaskId, Time};

/// How often the file is looked at while this process has tasks.
const POLL: Duration = Duration::from_millis(25);
const SWEEP_BATCH: usize = 500;

pub struct Sqlite {
    database: Database,
    roster: Arc<Roster>,
    /// The store's clock when changes were last read. Negative before the first time.
    seen: AtomicI64,
}

impl Sqlite {
    pub fn new(path: PathBuf, process: ProcessId) -> Self {
        // Processes that name the file through different links must still find each other.
        let path = path.canonicalize().unwrap_or(path);
        let roster = Arc::new(Roster::beside(&path, process));
        Self { database: Database::new(path, roster.clone()), roster, seen: AtomicI64::new(-1) }
    }

    async fn with_roster<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Roster) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let roster = self.roster.clone();
        let done = tokio::task::spawn_blocking(move || work(&roster)).await;
        done.map_err(std::io::Error::other).flatten().map_err(|cause| self.database.error(&cause))
    }
}

fn clock(connection: &Connection) -> rusqlite::Result<i64> {
    connection.prepare_cached("SELECT now FROM clock")?.query_row([], |row| row.get(0))
}

#[async_trait]
impl Store for Sqlite {
    async fn insert(&self, task: Arc<Task>, max_tasks: u32) -> Result<Inserted> {
        let roster = self.roster.clone();
        self.database
            .write(move |connection| {
                roster.enrol()?;
                let row = Row::of(&task);
                let mut insert = connection.prepare_cached(
                    "INSERT OR REPLACE INTO tasks
                     (id, caller, listed, owner, version, created_at, expires_at, record, request, reply)
                     SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10
                     WHERE coalesce((SELECT tasks FROM unfinished WHERE caller = ?2), 0) < ?11",
                )?;
                let request = task.request.text().as_bytes();
                let inserted = insert.execute(params![
                    row.id,
                    row.caller,
                    task.listed,
                    row.owner,
                    task.version,
                    task.created_at.0,
                    row.expires_at,
                    row.record,
                    request,
                    row.reply,
                    max_tasks
                ])?;
                Ok(if inserted == 1 { Inserted::Yes } else { Inserted::Full })
            })
            .await
    }

    async fn replace(&self, task: Arc<Task>) -> Result<bool> {
        let roster = self.roster.clone();
        self.database
            .write(move |connection| {
                if task.process() == Some(roster.process) {
                    roster.enrol()?;
                }
                let row = Row::of(&task);
                let mut update = connection.prepare_cached(
                    "UPDATE tasks SET listed = ?2, owner = ?3, version = ?4, expires_at = ?5,
                     record = ?6, reply = ?7, changed = (SELECT now FROM clock)
                     WHERE id = ?1 AND version = ?4 - 1",
                )?;
                let values =
                    params![row.id, task.listed, row.owner, task.version, row.expires_at, row.record, row.reply];
                Ok(update.execute(values)? == 1)
            })
            .await
    }

    async fn get(&self, id: TaskId) -> Result<Option<Task>> {
        self.database
            .read(move |connection| {
                let sql = "SELECT record, request, reply FROM tasks WHERE id = ?1";
                let task = connection.prepare_cached(sql)?.query_row([id.to_string()], |row| {
                    let (request, reply) = (row.get_ref(1)?, row.get_ref(2)?);
                    Ok(decode(row.get_ref(0)?.as_str()?, request.as_blob().ok(), reply.as_blob().ok()))
                });
                Ok(task.optional()?.transpose()?)
            })
            .await
    }

    async fn list(&self, query: Query) -> Result<Vec<Task>> {
        let (clauses, text) = query.to_sql(Time::now());
        self.database
            .read(move |connection| {
                let mut select = connection.prepare(&format!("SELECT record FROM tasks {clauses}"))?;
                let records = select.query_map(params_from_iter(text), |row| row.get::<_, String>(0))?;
                records.map(|record| Ok(decode(&record?, None, None)?)).collect()
            })
            .await
    }

    async fn changes(&self, watched: &(dyn Fn() -> Vec<TaskId> + Sync)) -> Vec<(TaskId, i64)> {
        tokio::time::sleep(POLL).await;
        let seen = self.seen.load(Ordering::Relaxed);
        let changes = self.database.read(move |connection| {
            let now = clock(connection)?;
            // After a long absence, looking at each watched task is cheaper than catching up.
            if seen < 0 || !(0..=1000).contains(&(now - seen)) {
                return Ok(Some((now, None)));
            }
            let mut select = connection.prepare_cached("SELECT id, version FROM tasks WHERE changed > ?1")?;
            let rows = select.query_map([seen], |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))?;
            let rows = rows.map(|row| row.map(|(id, version)| Some((id.parse().ok()?, version))));
            Ok(Some((now, Some(rows.filter_map(rusqlite::Result::transpose).collect::<rusqlite::Result<_>>()?))))
        });
        let Ok(Some((now, changes))) = changes.await else { return Vec::new() };
        self.seen.store(now, Ordering::Relaxed);
        changes.unwrap_or_else(|| watched().into_iter().map(|id| (id, i64::MAX)).collect())
    }

    async fn sweep(&self, now: Time) -> Result<Option<Time>> {
        let next_expiry = || {
            self.database.read(|connection| {
                let sql = "SELECT min(expires_at) FROM tasks WHERE expires_at IS NOT NULL";
                Ok(connection.query_row(sql, [], |row| row.get::<_, Option<i64>>(0))?.map(Time))
            })
        };
        let mut swept = false;
        while next_expiry().await?.is_some_and(|next| next <= now) {
            let delete = move |connection: &Connection| {
                let sql = "DELETE FROM tasks WHERE rowid IN
                           (SELECT rowid FROM tasks WHERE expires_at <= ?1 LIMIT ?2)";
                connection.execute(sql, params![now.0, SWEEP_BATCH as i64])?;
                connection.execute("DELETE FROM unfinished WHERE tasks = 0", [])?;
                // Each step of this pragma frees one page.
                Ok(connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?)
            };
            self.database.write(delete).await?;
            swept = true;
        }
        if swept {
            self.database.read(database::shrink_log).await?;
        }
        next_expiry().await
    }

    async fn owners(&self) -> Result<Vec<(Option<ProcessId>, u64)>> {
        self.database
            .read(|connection| {
                let sql = "SELECT owner, count(*) FROM tasks WHERE expires_at IS NULL GROUP BY owner";
                let mut select = connection.prepare_cached(sql)?;
                let owners = select.query_map([], |row| {
                    let owner = row.get::<_, Option<String>>(0)?.and_then(|id| id.parse().ok());
                    Ok((owner, row.get::<_, i64>(1)?.unsigned_abs()))
                })?;
                Ok(owners.collect::<rusqlite::Result<_>>()?)
            })
            .await
    }

    async fn announce(&self, presence: Presence) -> Result<()> {
        self.with_roster(move |roster| roster.describe(&presence)).await
    }

    async fn leave(&self) {
        let _ = self.with_roster(Roster::leave).await;
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool> {
        self.with_roster(move |roster| roster.is_alive(process)).await
    }

    async fn processes(&self) -> Result<Vec<Presence>> {
        self.with_roster(Roster::living).await
    }

    async fn departure(&self) {
        self.roster.departure().await;
    }

    async fn health(&self) -> Result<()> {
        self.with_roster(Roster::enrol).await?;
        self.database.read(|connection| Ok(clock(connection).map(drop)?)).await?;
        self.database.last_write_error().map_or(Ok(()), |error: StoreError| Err(error))
    }
}
