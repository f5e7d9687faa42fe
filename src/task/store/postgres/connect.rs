//! Connecting to PostgreSQL: the URL, TLS as `sslmode` asks, the pool and migrations.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool};
use parking_lot::Mutex;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificates::{Check, Roots};
use crate::config::Secrets;
use crate::protocol::tls;
use crate::task::store::{Result, StoreError, newer_format};

const MIGRATIONS: [&str; 1] = [include_str!("001_tasks.sql")];
const POOL_SIZE: usize = 8;
/// A database that takes longer than this over one statement counts as down.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub type Fallible<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub enum Sql<'a> {
    Fixed(&'static str),
    /// Differs each time, so it is not worth keeping prepared.
    Composed(&'a str),
}

#[derive(Clone)]
pub struct Database {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// Set while the keeper can't reach it, so that no one else waits to learn the same.
    pub outage: Arc<Mutex<Option<String>>>,
    pool: Pool,
    /// The URL without its password or its options.
    name: Arc<str>,
}

impl Database {
    pub fn new(url: &str) -> Result<Self> {
        let (address, _) = split_options(url);
        let host = address.rsplit_once('@').map(|(_, host)| format!("postgres://***@{host}"));
        let mut secrets = Secrets::default();
        secrets.add_password_of(url);
        let name: Arc<str> = secrets.mask(host.as_deref().unwrap_or(address)).into();
        let build = || -> Fallible<Self> {
            let (config, tls) = parse(url)?;
            let pool = Pool::builder(Manager::new(config.clone(), tls.clone())).max_size(POOL_SIZE).build()?;
            Ok(Self { config, tls, outage: Arc::default(), pool, name: name.clone() })
        };
        build().map_err(|cause| StoreError(secrets.mask(&describe(&name, &*cause))))
    }

    pub fn error(&self, cause: &dyn Error) -> StoreError {
        StoreError(describe(&self.name, cause))
    }

    /// Runs one statement on a pooled connection, which keeps it prepared.
    pub async fn query(&self, sql: &'static str, values: Values<'_>) -> Result<Vec<Row>> {
        self.run(Sql::Fixed(sql), values).await.map_err(|cause| self.error(&*cause))
    }

    pub async fn run(&self, sql: Sql<'_>, values: Values<'_>) -> Fallible<Vec<Row>> {
        if let Some(cause) = self.outage.lock().clone() {
            return Err(cause.into());
        }
        let client = tokio::time::timeout(PATIENCE, self.pool.get()).await??;
        let query = async {
            match sql {
                Sql::Fixed(sql) => client.query(&client.prepare_cached(sql).await?, values).await,
                Sql::Composed(sql) => client.query(sql, values).await,
            }
        };
        match tokio::time::timeout(PATIENCE, query).await {
            Ok(rows) => Ok(rows?),
            Err(_) => {
                let (statement, tls) = (client.cancel_token(), self.tls.clone());
                tokio::spawn(async move { tokio::time::timeout(PATIENCE, statement.cancel_query(tls)).await });
                // The next user of this connection would wait behind the statement.
                drop(deadpool_postgres::Object::take(client));
                Err("it did not answer in time".into())
            }
        }
    }

    /// Brings the schema up to date, one replica at a time, and returns the signing key.
    pub async fn migrate(&self) -> Result<Vec<u8>> {
        let migrate = async || -> Fallible<Vec<u8>> {
            let mut client = tokio::time::timeout(2 * PATIENCE, self.pool.get()).await??;
            let transaction = client.transaction().await?;
            transaction.execute("SELECT pg_advisory_xact_lock(hashtext('lro schema'), 0)", &[]).await?;
            let exists = transaction.query_one("SELECT to_regclass('lro_meta') IS NOT NULL", &[]).await?;
            if !exists.try_get::<_, bool>(0)? {
                transaction.batch_execute("CREATE TABLE lro_meta AS SELECT 0::bigint AS version").await?;
            }
            let version: i64 = transaction.query_one("SELECT version FROM lro_meta", &[]).await?.try_get(0)?;
            let pending = usize::try_from(version).ok().and_then(|done| MIGRATIONS.get(done..));
            for migration in pending.ok_or_else(|| newer_format(version, MIGRATIONS.len()))? {
                transaction.batch_execute(migration).await?;
                transaction.execute("UPDATE lro_meta SET version = version + 1", &[]).await?;
            }
            let key = transaction.query_one("SELECT signing_key FROM lro_meta", &[]).await?.try_get(0)?;
            transaction.commit().await?;
            Ok(key)
        };
        migrate().await.map_err(|cause| self.error(&*cause))
    }
}

fn describe(name: &str, error: &dyn Error) -> String {
    format!("can't use the task store {name}: {}", cause_of(error))
}

/// The last two causes say what happened; those before them only say where.
pub fn cause_of(error: &dyn Error) -> String {
    let causes: Vec<_> = std::iter::successors(Some(error), |&e| e.source()).map(|e| e.to_string()).collect();
    causes[causes.len().saturating_sub(2)..].join(": ").trim_start_matches("db error: ").into()
}

/// A password may have a question mark in it.
fn split_options(url: &str) -> (&str, &str) {
    let host = url.find('@').unwrap_or(0);
    url[host..].find('?').map_or((url, ""), |at| (&url[..host + at], &url[host + at + 1..]))
}

/// The driver knows neither the `verify-` modes nor `sslrootcert`, so they are taken out first.
fn parse(url: &str) -> Fallible<(Config, MakeRustlsConnect)> {
    let (address, options) = split_options(url);
    let option = |name| url::form_urlencoded::parse(options.as_bytes()).find(|(key, _)| key == name);
    let is_ours = |option: &&str| option.starts_with("sslmode=") || option.starts_with("sslrootcert=");
    let others: Vec<_> = options.split('&').filter(|option| !is_ours(option)).collect();
    let mut config: Config = format!("{address}?{}", others.join("&")).parse()?;

    let root = option("sslrootcert").map(|(_, root)| root);
    let trusts_system = root.as_deref() == Some("system");
    let mode = option("sslmode").map_or(if trusts_system { "verify-full" } else { "prefer" }.into(), |(_, mode)| mode);
    let roots = || Roots::load(root.as_deref().filter(|_| !trusts_system));
    let (mode, check) = match &*mode {
        "verify-full" => (SslMode::Require, Check::IssuerAndName(roots()?)),
        _ if trusts_system => return Err("sslrootcert=system needs sslmode=verify-full".into()),
        "disable" => (SslMode::Disable, Check::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
        "require" if root.is_none() => (SslMode::Require, Check::Nothing),
        "require" | "verify-ca" => (SslMode::Require, Check::Issuer(roots()?)),
        _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
    };
    config.ssl_mode(mode).connect_timeout(PATIENCE);
    if config.get_application_name().is_none() {
        config.application_name("lro");
    }
    let tls = tls::client()?.dangerous().with_custom_certificate_verifier(Arc::new(check)).with_no_client_auth();
    Ok((config, MakeRustlsConnect::new(tls)))
}
