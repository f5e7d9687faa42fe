//! The PostgreSQL store, for replicas on any number of machines.

mod certificates;
mod cluster;
mod connect;
mod keeper;
mod slots;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use connect::{Database, Sql, Values};
use keeper::Keeper;
use slots::Slots;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql};

use super::{Cluster, Inserted, Presence, Query, Result, Row, Store, decode};
use crate::task::{ProcessId, Task, TaskId, Time};

/// Behind the notifications, so that a missed one only delays.
const SLOW_POLL: Duration = Duration::from_secs(2);

pub struct Postgres {
    database: Database,
    keeper: Arc<Keeper>,
    slots: Arc<Slots>,
    signing_key: Vec<u8>,
}

impl Postgres {
    pub async fn connect(url: &str, process: ProcessId) -> Result<Arc<Self>> {
        let database = Database::new(url)?;
        let signing_key = database.migrate().await?;
        let slots = Slots::start(database.clone(), process);
        let keeper = Keeper::start(database.clone(), process, slots.clone());
        Ok(Arc::new(Self { database, keeper, slots, signing_key }))
    }

    fn column<'a, T: FromSql<'a>>(&self, row: &'a tokio_postgres::Row, index: usize) -> Result<T> {
        row.try_get(index).map_err(|cause| self.database.error(&cause))
    }

    /// The first column of the first row, unless there is none or it is NULL.
    async fn value<T: for<'a> FromSql<'a>>(&self, sql: &'static str, values: Values<'_>) -> Result<Option<T>> {
        let rows = self.database.query(sql, values).await?;
        rows.first().map_or(Ok(None), |row| self.column(row, 0))
    }

    fn task(&self, row: &tokio_postgres::Row) -> Result<Task> {
        let record = String::from_utf8_lossy(self.column(row, 0)?);
        decode(&record, row.try_get(1).ok(), row.try_get(2).ok())
    }

    async fn versions(&self, ids: Vec<TaskId>) -> Result<Vec<(TaskId, i64)>> {
        let ids: Vec<_> = ids.iter().map(TaskId::to_string).collect();
        let rows = self.database.query("SELECT id, version FROM lro_tasks WHERE id = ANY($1)", &[&ids]).await?;
        let version =
            |row: &tokio_postgres::Row| Some((row.try_get::<_, &str>(0).ok()?.parse().ok()?, row.try_get(1).ok()?));
        Ok(rows.iter().filter_map(version).collect())
    }
}

#[async_trait]
impl Store for Postgres {
    async fn insert(&self, task: Arc<Task>, max_tasks: u32) -> Result<Inserted> {
        let sql = "INSERT INTO lro_tasks
                   (id, caller, listed, owner, version, twin_key, created_at, expires_at, record, request, reply)
                   SELECT $1, $2::text, $3, $4, $5, $6, $7, $8, $9, $10, $11 WHERE lro_has_room($2::text, $12)
                   ON CONFLICT (id) DO UPDATE SET listed = $3, owner = $4, version = $5,
                   expires_at = $8, record = $9, reply = $11 WHERE lro_tasks.version <= $5 RETURNING 1";
        let (row, twin_key) = (Row::of(&task), task.twin_key.map(|key| key.to_string()));
        let values: Values = &[
            &row.id,
            &row.caller,
            &task.listed,
            &row.owner,
            &task.version,
            &twin_key,
            &task.created_at.0,
            &row.expires_at,
            &row.record.as_bytes(),
            &task.request.text().as_bytes(),
            &row.reply,
            &i64::from(max_tasks),
        ];
        let is_twin = |cause: &tokio_postgres::Error| cause.code() == Some(&SqlState::UNIQUE_VIOLATION);
        match self.database.run(Sql::Fixed(sql), values).await {
            Ok(rows) => Ok(if rows.is_empty() { Inserted::Full } else { Inserted::Yes }),
            Err(cause) if cause.downcast_ref().is_some_and(is_twin) => Ok(Inserted::Twin),
            Err(cause) => Err(self.database.error(&*cause)),
        }
    }

    async fn replace(&self, task: Arc<Task>) -> Result<bool> {
        let sql = "UPDATE lro_tasks SET listed = $2, owner = $3, version = $4, expires_at = $5,
                   record = $6, reply = $7 WHERE id = $1 AND version = $4::bigint - 1 RETURNING 1";
        let row = Row::of(&task);
        let values: Values =
            &[&row.id, &task.listed, &row.owner, &task.version, &row.expires_at, &row.record.as_bytes(), &row.reply];
        Ok(!self.database.query(sql, values).await?.is_empty())
    }

    async fn get(&self, id: TaskId) -> Result<Option<Task>> {
        let sql = "SELECT record, request, reply FROM lro_tasks WHERE id = $1";
        let rows = self.database.query(sql, &[&id.to_string()]).await?;
        rows.first().map(|row| self.task(row)).transpose()
    }

    async fn list(&self, query: Query) -> Result<Vec<Task>> {
        let (clauses, text) = query.to_sql(Time::now());
        let sql = format!("SELECT record FROM lro_tasks {clauses}");
        let values: Vec<_> = text.iter().map(|text| text as &(dyn ToSql + Sync)).collect();
        let rows = self.database.run(Sql::Composed(&sql), &values).await;
        rows.map_err(|cause| self.database.error(&*cause))?.iter().map(|row| self.task(row)).collect()
    }

    async fn changes(&self, watched: &(dyn Fn() -> Vec<TaskId> + Sync)) -> Vec<(TaskId, i64)> {
        match self.keeper.notified_changes().await {
            Some(changes) => changes,
            None => self.versions(watched()).await.unwrap_or_default(),
        }
    }

    async fn sweep(&self, now: Time) -> Result<Option<Time>> {
        // In batches that skip what another replica is sweeping, so that no lock is held for long.
        let tasks = "WITH gone AS (DELETE FROM lro_tasks WHERE id IN (SELECT id FROM lro_tasks
                     WHERE expires_at <= $1 LIMIT 1000 FOR UPDATE SKIP LOCKED) RETURNING 1)
                     SELECT count(*) FROM gone";
        let rates = "WITH gone AS (DELETE FROM lro_rates WHERE (key, call) IN (SELECT key, call FROM lro_rates
                     WHERE expires_at < now() LIMIT 1000 FOR UPDATE SKIP LOCKED) RETURNING 1)
                     SELECT count(*) FROM gone";
        let sessions = "WITH gone AS (DELETE FROM lro_sessions WHERE key IN (SELECT key FROM lro_sessions
                        WHERE expires_at < now() LIMIT 1000 FOR UPDATE SKIP LOCKED) RETURNING 1)
                        SELECT count(*) FROM gone";
        for (sql, values) in [(tasks, &[&now.0 as &(dyn ToSql + Sync)][..]), (rates, &[]), (sessions, &[])] {
            while self.value::<i64>(sql, values).await? == Some(1000) {}
        }
        let processes = "DELETE FROM lro_processes WHERE seen_at < now() - interval '1 minute'
                         AND id NOT IN (SELECT id FROM lro_living)";
        self.database.query(processes, &[]).await?;
        // Rate counts and other replicas' tasks expire too, so come back within the minute.
        let soon = now + Duration::from_secs(60);
        let next = self.value("SELECT min(expires_at) FROM lro_tasks", &[]).await?;
        Ok(Some(next.map_or(soon, Time).min(soon)))
    }

    async fn owners(&self) -> Result<Vec<(Option<ProcessId>, u64)>> {
        let sql = "SELECT owner, count(*) FROM lro_tasks WHERE expires_at IS NULL GROUP BY owner";
        let owner = |row: &tokio_postgres::Row| {
            let owner = self.column::<Option<&str>>(row, 0)?.and_then(|id| id.parse().ok());
            Ok((owner, self.column::<i64>(row, 1)?.unsigned_abs()))
        };
        self.database.query(sql, &[]).await?.iter().map(owner).collect()
    }

    async fn announce(&self, presence: Presence) -> Result<()> {
        self.keeper.announce(&presence).await
    }

    async fn leave(&self) {
        self.keeper.leave().await;
    }

    async fn is_alive(&self, process: ProcessId) -> Result<bool> {
        // Just after an outage, this replica's own grace period may not be written yet.
        if self.keeper.outage().is_some() {
            return Ok(true);
        }
        let sql = "SELECT true FROM lro_living WHERE id = $1";
        Ok(self.value::<bool>(sql, &[&process.to_string()]).await?.is_some())
    }

    async fn processes(&self) -> Result<Vec<Presence>> {
        let rows = self.database.query("SELECT presence FROM lro_living", &[]).await?;
        let presence = |row: &tokio_postgres::Row| serde_json::from_slice(row.try_get(0).ok()?).ok();
        Ok(rows.iter().filter_map(presence).collect())
    }

    async fn departure(&self) {
        let _ = tokio::time::timeout(SLOW_POLL, self.keeper.departed.notified()).await;
    }

    async fn health(&self) -> Result<()> {
        self.keeper.outage().map_or(Ok(()), Err)
    }

    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }
}
