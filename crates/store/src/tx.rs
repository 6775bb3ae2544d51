//! A pool, and transactions that have a deadline on every call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use deadpool_postgres::{Object, Pool, PoolError};
use futures_util::future::try_join;
use jiff::Timestamp;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::connect::{Connector, url};
use crate::error::with_causes;
use crate::sql::{Params, Record, Row, records};
use crate::{Error, Remedy, Result};

/// How long the server lets a frozen or vanished client keep its locks.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);

/// How long a transaction that holds many entities waits for a lock.
const IMPATIENCE: Duration = Duration::from_millis(250);

/// What all of a process's pools know of their server.
pub(crate) struct Server {
    connector: Connector,
    /// It has refused a statement for a cause of its own, such as a full disk, and has not passed a
    /// [`probe`](crate::probe) since.
    pub is_suspect: AtomicBool,
    /// It has been seen to have this release's schema.
    pub is_migrated: AtomicBool,
}

#[derive(Clone)]
pub struct Store {
    pub(crate) server: Arc<Server>,
    pool: Pool,
    timeout: Duration,
    begin: Arc<str>,
    begin_impatient: Arc<str>,
    begin_report: Arc<str>,
}

impl Store {
    /// A pool of its own, which connects when first used.
    pub fn new(url: &str, connections: usize, timeout: Duration) -> Result<Self> {
        let connector = Connector::new(url, timeout).map_err(Error::Url)?;
        let pool = connector.pool(connections).map_err(Error::Url)?;
        let (is_suspect, is_migrated) = Default::default();
        let (statement, abandoned) = (timeout.as_millis(), ABANDONED_AFTER.as_millis());
        // The server gives up first, so that a slow statement is told from a dead connection.
        let begin_report = format!(
            "begin isolation level read committed; set local jit = off; \
             set local statement_timeout = {}; \
             set local idle_in_transaction_session_timeout = {abandoned}; \
             set local tcp_user_timeout = {abandoned};",
            (statement * 9 / 10).clamp(1, i32::MAX as u128),
        );
        // Queue tables swing between empty and huge faster than their statistics follow.
        let begin = format!("{begin_report} set local enable_seqscan = off;");
        let begin_impatient =
            format!("{begin} set local lock_timeout = {};", IMPATIENCE.as_millis()).into();
        Ok(Self {
            server: Arc::new(Server { connector, is_suspect, is_migrated }),
            pool,
            timeout,
            begin: begin.into(),
            begin_impatient,
            begin_report: begin_report.into(),
        })
    }

    /// Says what is wrong with a URL, without opening a file or a connection.
    pub fn check_url(url: &str) -> Result<(), String> {
        url::parse(url).map(drop)
    }

    /// Another pool to the same server.
    pub fn with_own_pool(&self, connections: usize) -> Result<Self> {
        let pool = self.server.connector.pool(connections).map_err(Error::Url)?;
        Ok(Self { pool, ..self.clone() })
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A transaction whose statements all find their rows by index.
    pub async fn begin(&self) -> Result<Tx> {
        self.transaction(&self.begin).await
    }

    /// The same, where a lock that one row waits for would hold up others: it fails soon instead.
    pub async fn begin_impatient(&self) -> Result<Tx> {
        self.transaction(&self.begin_impatient).await
    }

    /// A transaction in which the planner may choose freely: for lists and searches.
    pub async fn begin_report(&self) -> Result<Tx> {
        self.transaction(&self.begin_report).await
    }

    pub async fn ping(&self) -> Result<()> {
        self.rows("select 1", Params::new()).await.map(drop)
    }

    /// The one clock that all processes share.
    pub async fn now(&self) -> Result<Timestamp> {
        let mut tx = self.begin().await?;
        let now = tx.now().await?;
        tx.commit().await.map(|()| now)
    }

    /// One statement in a transaction of its own.
    pub(crate) async fn rows(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let mut tx = self.begin().await?;
        let rows = tx.rows(sql, params).await?;
        tx.commit().await?;
        Ok(rows)
    }

    /// For a statement that finds its rows by key.
    pub(crate) async fn records<R: Record>(&self, sql: &str, params: Params<'_>) -> Result<Vec<R>> {
        records(&self.rows(sql, params).await?)
    }

    pub(crate) async fn record<R: Record>(
        &self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Option<R>> {
        Ok(self.records(sql, params).await?.pop())
    }

    /// For a statement whose plan depends on what is searched for.
    pub(crate) async fn report(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let mut tx = self.begin_report().await?;
        let rows = tx.rows(sql, params).await?;
        tx.commit().await.map(|()| rows)
    }

    /// For a statement that PostgreSQL refuses to run in one.
    pub(crate) async fn run_outside_transaction(&self, sql: &str) -> Result<()> {
        self.transaction(&"".into()).await?.script(sql).await
    }

    /// Lets the pool have at least this many connections.
    pub fn make_room_for(&self, connections: usize) {
        self.pool.resize(self.pool.status().max_size.max(connections));
    }

    async fn transaction(&self, begin: &Arc<str>) -> Result<Tx> {
        let client = match tokio::time::timeout(self.timeout, self.pool.get()).await {
            Ok(Ok(client)) => client,
            Ok(Err(PoolError::Backend(error))) => return Err(turned_away(&error)),
            Ok(Err(error)) => return Err(Error::Unreachable(error.to_string())),
            Err(_) => return Err(Error::Timeout(self.timeout)),
        };
        Ok(Tx {
            client: Some(client),
            server: self.server.clone(),
            pool: self.pool.clone(),
            timeout: self.timeout,
            begin: begin.clone(),
            is_open: false,
            failed: false,
            is_unanswered: false,
            last_call: Instant::now(),
        })
    }
}

/// Dropped without [`commit`](Self::commit) or [`rollback`](Self::rollback), it closes its
/// connection, whose state nobody knows.
pub struct Tx {
    client: Option<Object>,
    server: Arc<Server>,
    pool: Pool,
    timeout: Duration,
    /// Sent together with the first statement, to save a round trip.
    begin: Arc<str>,
    is_open: bool,
    /// After an error PostgreSQL answers COMMIT with ROLLBACK, which the driver reports as success.
    failed: bool,
    /// A call has run out of time, or its caller has stopped waiting.
    is_unanswered: bool,
    last_call: Instant,
}

impl Tx {
    pub async fn commit(mut self) -> Result<()> {
        self.end("commit").await
    }

    pub async fn rollback(mut self) -> Result<()> {
        self.failed = false;
        self.end("rollback").await
    }

    /// Marks a point that [`rollback_to`](Self::rollback_to) can return to.
    pub async fn savepoint(&mut self) -> Result<()> {
        self.script("savepoint mark").await
    }

    /// Undoes all since the last [`savepoint`](Self::savepoint), an error included.
    pub async fn rollback_to(&mut self) -> Result<()> {
        self.failed = false;
        self.script("rollback to savepoint mark; release savepoint mark").await
    }

    #[deprecated(note = "use `savepoint`")]
    pub async fn mark(&mut self) -> Result<()> {
        self.savepoint().await
    }

    #[deprecated(note = "use `rollback_to`")]
    pub async fn undo(&mut self) -> Result<()> {
        self.rollback_to().await
    }

    /// When the transaction began, by the database's clock.
    pub async fn now(&mut self) -> Result<Timestamp> {
        let row = self.row("select now()", Params::new()).await?;
        row.ok_or_else(|| Error::Unreachable("it did not tell the time".into()))?.get("now")
    }

    /// For long work between statements: lets other tasks run, and shows the server that the
    /// transaction is not abandoned. It does nothing soon after a statement.
    pub async fn keep_alive(&mut self) -> Result<()> {
        if self.last_call.elapsed() > Duration::from_millis(50) {
            self.script("select").await?;
        }
        Ok(())
    }

    pub(crate) async fn rows(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        let (sql, params) = (params.expand(sql), params.typed());
        let rows = self.call(async |client| client.query_typed(&sql, &params).await).await?;
        Ok(rows.into_iter().map(Row).collect())
    }

    /// Calls one of the functions that the migrations define, and gives these columns of its
    /// result.
    pub(crate) async fn routine(
        &mut self,
        name: &str,
        columns: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>> {
        self.rows(&format!("select {columns} from {name}({})", params.arguments()), params).await
    }

    /// The first row, if there is any.
    pub(crate) async fn row(&mut self, sql: &str, params: Params<'_>) -> Result<Option<Row>> {
        Ok(self.rows(sql, params).await?.into_iter().next())
    }

    /// Runs a statement, and gives the number of rows that it changed.
    pub(crate) async fn run(&mut self, sql: &str, params: Params<'_>) -> Result<u64> {
        let (sql, params) = (params.expand(sql), params.typed());
        self.call(async |client| client.execute_typed(&sql, &params).await).await
    }

    pub(crate) async fn script(&mut self, sql: &str) -> Result<()> {
        self.call(async |client| client.batch_execute(sql).await).await
    }

    async fn end(&mut self, verb: &str) -> Result<()> {
        if self.is_open {
            self.script(verb).await?;
        }
        self.is_open = false;
        Ok(())
    }

    async fn call<T>(
        &mut self,
        statement: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let (Some(client), false) = (&self.client, self.failed) else {
            return Err(Error::Refused {
                code: "25P02".into(),
                message: "an earlier statement of the transaction failed".into(),
            });
        };
        let begin = (!std::mem::replace(&mut self.is_open, true)).then_some(&self.begin);
        let begin = async {
            match &begin {
                Some(begin) => client.batch_execute(begin).await,
                None => Ok(()),
            }
        };
        // Set until the call succeeds, so that it also covers a caller who stops waiting.
        (self.failed, self.is_unanswered) = (true, true);
        let answer = tokio::time::timeout(self.timeout, try_join(begin, statement(client))).await;
        let answer = answer.map_err(|_| Error::Timeout(self.timeout))?.map_err(Error::from);
        (self.failed, self.is_unanswered) = (answer.is_err(), false);
        self.last_call = Instant::now();
        if let Err(error @ Error::Refused { .. }) = &answer
            && error.remedy() == Remedy::AwaitServer
        {
            self.server.is_suspect.store(true, Relaxed);
        }
        Ok(answer?.1)
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        let client = self.client.take().filter(|_| self.is_open).map(Object::take);
        if let Some(client) = client.filter(|_| self.is_unanswered) {
            // What hangs one connection has usually hung the idle ones too.
            self.pool.retain(|_, _| false);
            self.server.connector.abandon(client);
        }
    }
}

/// Tells a URL that is wrong from a server that is away.
fn turned_away(error: &tokio_postgres::Error) -> Error {
    let wrong = [SqlState::INVALID_PASSWORD, SqlState::INVALID_CATALOG_NAME];
    match error.as_db_error() {
        Some(refusal) if wrong.contains(refusal.code()) => Error::Url(refusal.message().into()),
        Some(refusal) => Error::Unreachable(refusal.message().into()),
        None => Error::Unreachable(with_causes(error)),
    }
}
