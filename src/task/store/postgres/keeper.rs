//! One connection of its own, on which this process renews its lease and hears from the others.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_postgres::AsyncMessage;

use super::SLOW_POLL;
use super::connect::{Database, PATIENCE, cause_of};
use super::slots::Slots;
use crate::protocol::json;
use crate::task::store::{Result, StoreError};
use crate::task::{Presence, ProcessId, TaskId};

/// A fifth of the lease in `lro_living`.
const RENEWAL: Duration = Duration::from_secs(2);
const RECONNECT: Duration = Duration::from_millis(250);
/// Changes past this many are left to the slow poll.
const MAX_CHANGES: usize = 10_000;

const RENEW: &str = "INSERT INTO lro_processes VALUES ($1, now(), $2)
                     ON CONFLICT (id) DO UPDATE SET seen_at = now(), presence = $2";
/// If no lease was renewed lately, all were cut off, and all get time to come back.
const GRANT_GRACE: &str = "UPDATE lro_meta SET grace_until = now() + interval '10 seconds' WHERE NOT EXISTS
                           (SELECT FROM lro_processes WHERE seen_at > now() - interval '3 seconds')";

pub struct Keeper {
    pub process: ProcessId,
    pub departed: Notify,
    pub news: broadcast::Sender<String>,
    database: Database,
    slots: Arc<Slots>,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    /// `None` for a process that only looks, and so needs no lease.
    presence: Option<String>,
    changes: HashMap<TaskId, i64>,
    next_poll: Instant,
}

impl Keeper {
    pub fn start(database: Database, process: ProcessId, slots: Arc<Slots>) -> Arc<Self> {
        let state = State { presence: None, changes: HashMap::new(), next_poll: Instant::now() };
        let (departed, changed, news) = (Notify::new(), Notify::new(), broadcast::Sender::new(256));
        let keeper = Arc::new(Self { process, departed, news, database, slots, state: state.into(), changed });
        tokio::spawn(keeper.clone().keep());
        keeper
    }

    pub fn outage(&self) -> Option<StoreError> {
        self.database.outage.lock().clone().map(|cause| self.database.error(&StoreError(cause)))
    }

    pub async fn announce(&self, presence: &Presence) -> Result<()> {
        let presence = json::encode(presence);
        self.state.lock().presence = Some(presence.clone());
        self.database.query(RENEW, &[&self.process.to_string(), &presence.as_bytes()]).await.map(drop)
    }

    pub async fn leave(&self) {
        self.state.lock().presence = None;
        let sql = "WITH gone AS (DELETE FROM lro_processes WHERE id = $1)
                   SELECT pg_notify('lro', 'departure'), pg_notify('lro', 'slots')";
        let _ = timeout(RENEWAL, self.database.query(sql, &[&self.process.to_string()])).await;
    }

    /// The changes that were heard of, or `None` when it is time for the slow poll.
    pub async fn notified_changes(&self) -> Option<Vec<(TaskId, i64)>> {
        let next_poll = self.state.lock().next_poll;
        let _ = timeout_at(next_poll, self.changed.notified()).await;
        let mut state = self.state.lock();
        if state.next_poll <= Instant::now() {
            state.changes.clear();
            state.next_poll = Instant::now() + SLOW_POLL;
            return None;
        }
        Some(state.changes.drain().collect())
    }

    async fn keep(self: Arc<Self>) {
        loop {
            let Err(cause) = self.keep_one_connection().await;
            if self.database.outage.lock().replace(cause_of(&*cause)).is_none() {
                tracing::error!("{}", self.database.error(&*cause));
            }
            sleep(RECONNECT).await;
        }
    }

    async fn keep_one_connection(&self) -> std::result::Result<Infallible, Box<dyn std::error::Error + Send + Sync>> {
        let connect = self.database.config.connect(self.database.tls.clone());
        let (client, mut connection) = timeout(PATIENCE, connect).await??;
        let hear = async {
            while let Some(message) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message? {
                    self.hear(notification.payload());
                }
            }
            Err("the connection closed".into())
        };
        let renew = async {
            timeout(PATIENCE, client.batch_execute("LISTEN lro")).await??;
            if self.outage().is_some() {
                timeout(PATIENCE, client.execute(GRANT_GRACE, &[])).await??;
            }
            loop {
                let presence = self.state.lock().presence.clone();
                if let Some(presence) = presence {
                    let (id, presence) = (self.process.to_string(), presence.as_bytes());
                    timeout(RENEWAL + RENEWAL, client.execute(RENEW, &[&id, &presence])).await??;
                }
                if self.database.outage.lock().take().is_some() {
                    tracing::info!("the task store is back");
                    // Whatever was sent while no one listened is found by a poll.
                    self.state.lock().next_poll = Instant::now();
                    self.changed.notify_one();
                }
                sleep(RENEWAL).await;
            }
        };
        tokio::select! {
            ended = hear => ended,
            ended = renew => ended,
        }
    }

    fn hear(&self, payload: &str) {
        match payload.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["task", id, version] => {
                let mut state = self.state.lock();
                if state.changes.len() < MAX_CHANGES {
                    state.changes.extend(id.parse::<TaskId>().ok().zip(version.parse::<i64>().ok()));
                }
                self.changed.notify_one();
            }
            ["news", from, news] if from.parse() != Ok(self.process) => drop(self.news.send(news.into())),
            ["departure"] => self.departed.notify_one(),
            ["slots"] => self.slots.freed(),
            _ => {}
        }
    }
}
