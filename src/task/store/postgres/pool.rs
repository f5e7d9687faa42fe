//! The pooled connections that run this process's statements.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{Client, Row};

use super::connect::{Dialer, SESSION_SETTINGS};
use super::fault::{PostgresFault, PostgresResult, UrlResult, describe};
use super::timing::PATIENCE;
use super::{schema, url};
use crate::config::Secrets;
use crate::task::store::error::Result;
use crate::task::{StoreError, StoreErrorKind};

const POOL_SIZE: usize = 8;
/// A statement with more bytes has a connection and a thread of its own. The driver copies them twice, and
/// keeps buffers of their size for as long as the connection.
pub const SLOW_TO_SEND: usize = 4 << 20;
/// More at once would only slow each other down.
const LARGE_AT_ONCE: usize = 2;
/// A large statement gets a second more for each so many bytes.
const BYTES_A_SECOND: usize = 512 * 1024;

pub type SqlValues<'a> = &'a [&'a (dyn ToSql + Sync)];
pub type OwnedValues<'a> = Vec<Box<dyn ToSql + Send + Sync + 'a>>;

pub enum SqlText<'a> {
    Fixed(&'static str),
    /// Differs each time, so it is not worth keeping prepared.
    Composed(&'a str),
}

/// The way to the database, shared by all parts of the store. Its one lock guards `outage`.
pub struct PostgresPool {
    pub dialer: Arc<Dialer>,
    /// Set while the lease can't reach the database, so that no one else waits to learn the same.
    outage: Mutex<Option<StoreError>>,
    connections: Pool<PooledDialer>,
    large_permits: Arc<Semaphore>,
    /// The URL without its password or its options.
    name: String,
}

struct PooledDialer(Arc<Dialer>);

impl managed::Manager for PooledDialer {
    type Type = ClientWrapper;
    type Error = PostgresFault;

    async fn create(&self) -> PostgresResult<ClientWrapper> {
        let (client, connection) = self.0.connect().await?;
        let client = ClientWrapper::new(client, tokio::spawn(async { drop(connection.await) }));
        timeout(PATIENCE, client.batch_execute(SESSION_SETTINGS)).await??;
        Ok(client)
    }

    async fn recycle(&self, client: &mut ClientWrapper, _: &Metrics) -> RecycleResult<PostgresFault> {
        if client.is_closed() { Err(RecycleError::Backend(PostgresFault::Closed)) } else { Ok(()) }
    }
}

impl PostgresPool {
    pub fn new(url: &str) -> Result<Self> {
        let mut secrets = Secrets::default();
        secrets.add_password_of(url);
        let name = secrets.mask(&url::public_name(url));
        let build = || -> UrlResult<Self> {
            let dialer = Arc::new(Dialer::new(url)?);
            let connections = Pool::builder(PooledDialer(dialer.clone())).max_size(POOL_SIZE).build()?;
            let large_permits = Arc::new(Semaphore::new(LARGE_AT_ONCE));
            Ok(Self { dialer, outage: Mutex::new(None), connections, large_permits, name: name.clone() })
        };
        // The cause may quote the password, so only its masked text is kept.
        build().map_err(|cause| StoreError::new(StoreErrorKind::NeedsRepair, secrets.mask(&describe(&name, &*cause))))
    }

    pub fn error(&self, fault: PostgresFault) -> StoreError {
        fault.at(&self.name)
    }

    pub fn outage(&self) -> Option<StoreError> {
        self.outage.lock().clone()
    }

    /// Returns whether there was an outage until now.
    pub fn set_outage(&self, outage: Option<StoreError>) -> bool {
        if outage.is_some() {
            // They may be to a host that has gone silent.
            self.connections.retain(|_, _| false);
        }
        std::mem::replace(&mut *self.outage.lock(), outage).is_some()
    }

    /// Runs one statement on a pooled connection, which keeps it prepared.
    pub async fn query(&self, sql: &'static str, values: SqlValues<'_>) -> Result<Vec<Row>> {
        self.run(SqlText::Fixed(sql), values).await.map_err(|fault| self.error(fault))
    }

    /// Like [`Self::query`], for a statement whose rows don't matter.
    pub async fn execute(&self, sql: &'static str, values: SqlValues<'_>) -> Result<()> {
        self.query(sql, values).await?;
        Ok(())
    }

    /// The first column of the first row, unless there is none or it is NULL.
    pub async fn value<T: for<'a> FromSql<'a>>(&self, sql: &'static str, values: SqlValues<'_>) -> Result<Option<T>> {
        let rows = self.query(sql, values).await?;
        rows.first().map_or(Ok(None), |row| self.column(row, 0))
    }

    pub fn column<'a, T: FromSql<'a>>(&self, row: &'a Row, index: usize) -> Result<T> {
        row.try_get(index).map_err(|cause| self.error(cause.into()))
    }

    pub async fn run(&self, sql: SqlText<'_>, values: SqlValues<'_>) -> PostgresResult<Vec<Row>> {
        self.check_outage()?;
        let client = timeout(PATIENCE, self.connection()).await??;
        let query = async {
            match sql {
                SqlText::Fixed(sql) => client.query(&client.prepare_cached(sql).await?, values).await,
                SqlText::Composed(sql) => client.query(sql, values).await,
            }
        };
        match timeout(PATIENCE, query).await {
            Ok(rows) => Ok(rows?),
            Err(_) => {
                tokio::spawn(cancel_statement(&client, &self.dialer));
                // The next user of this connection would wait behind the statement.
                drop(Object::take(client));
                Err(PostgresFault::SlowStatement)
            }
        }
    }

    /// For a statement that sends or gets about `size` bytes. `values` takes them from `source`.
    pub async fn run_sized<Source: Send + Sync + 'static>(
        &self,
        sql: &'static str,
        size: usize,
        source: Source,
        values: fn(&Source) -> OwnedValues<'_>,
    ) -> PostgresResult<Vec<Row>> {
        if size <= SLOW_TO_SEND {
            return self.run(SqlText::Fixed(sql), &borrow(&values(&source))).await;
        }
        let permit = self.large_permits.clone().acquire_owned().await;
        self.check_outage()?;
        let dialer = self.dialer.clone();
        let patience = PATIENCE + Duration::from_secs((size / BYTES_A_SECOND) as u64);
        let run = async move {
            let _permit = permit;
            let (client, connection) = dialer.connect().await?;
            tokio::spawn(connection);
            let Ok(rows) = timeout(patience, client.query(sql, &borrow(&values(&source)))).await else {
                cancel_statement(&client, &dialer).await;
                return Err(PostgresFault::SlowStatement);
            };
            // Or the server would log a connection that broke.
            drop(client);
            tokio::task::yield_now().await;
            Ok(rows?)
        };
        let on_own_thread = || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run);
        tokio::task::spawn_blocking(on_own_thread).await.map_err(std::io::Error::other)?
    }

    fn check_outage(&self) -> PostgresResult<()> {
        self.outage().map_or(Ok(()), |error| Err(PostgresFault::Outage(error)))
    }

    async fn connection(&self) -> PostgresResult<Object<PooledDialer>> {
        self.connections.get().await.map_err(|error| match error {
            PoolError::Backend(fault) => fault,
            _ => PostgresFault::Closed,
        })
    }

    /// Brings the schema up to date, and returns the signing key.
    pub async fn migrate(&self) -> Result<Vec<u8>> {
        let migrate = async { schema::migrate(&mut *self.connection().await?).await };
        migrate.await.map_err(|fault| self.error(fault))
    }
}

fn borrow<'a>(values: &'a OwnedValues) -> Vec<&'a (dyn ToSql + Sync)> {
    values.iter().map(|value| &**value as _).collect()
}

fn cancel_statement(client: &Client, dialer: &Dialer) -> impl Future<Output = ()> + use<> {
    let statement = client.cancel_token();
    let tls = dialer.tls.clone();
    async move { drop(timeout(PATIENCE, statement.cancel_query(tls)).await) }
}
