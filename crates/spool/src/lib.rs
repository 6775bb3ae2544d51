#![doc = include_str!("../README.md")]

mod drain;
mod fill;
mod message;
mod metrics;
mod route;
mod unload;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hookrail_broker::Broker;
use hookrail_core::settings::{Live, Settings};
use hookrail_store::Store;
use hookrail_store::failures::TaskFailures;
use jiff::Timestamp;
use prometheus::Registry;
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::fill::Waiting;
use crate::message::Codec;
use crate::metrics::Metrics;
use crate::route::Route;

/// How many database connections a spool uses at most.
pub const CONNECTIONS: usize = 3;

/// One process's view of the queue that all of them share.
pub struct Spool {
    settings: Live<Settings>,
    broker: Broker,
    store: Store,
    /// It is a gateway's.
    fills: bool,
    metrics: Metrics,
    codec: Arc<Codec>,
    to_publish: mpsc::Sender<Waiting>,
    publishing: tokio::sync::Mutex<mpsc::Receiver<Waiting>>,
    /// Whether each of the two connections works.
    can_fill: AtomicBool,
    can_drain: AtomicBool,
    /// Messages in the queue, and those of them that this process is storing.
    depth: AtomicU64,
    in_hand: AtomicU64,
    /// Messages on their way to the queue.
    unconfirmed: AtomicU64,
    /// When the oldest was received, as far as this process has seen.
    oldest: Mutex<Option<Timestamp>>,
    /// The last delivery that this process has put.
    newest: Mutex<Option<Uuid>>,
    route: watch::Sender<Route>,
}

/// Why the spool takes nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closed {
    Off,
    /// RabbitMQ is away, or its alarm blocks publishing.
    Unreachable,
    Full,
}

#[derive(Debug, Clone, Copy)]
pub struct Status {
    pub closed: Option<Closed>,
    /// In messages.
    pub depth: u64,
    /// Of the oldest delivery.
    pub age: Duration,
}

impl Spool {
    /// `store` is a pool of [`CONNECTIONS`]. `fills` is for a gateway.
    pub fn new(
        settings: Live<Settings>,
        broker: Broker,
        store: Store,
        registry: &Registry,
        failures: TaskFailures,
        fills: bool,
    ) -> prometheus::Result<Arc<Self>> {
        let (to_publish, publishing) = mpsc::channel(4 * fill::BATCH);
        let (can_fill, can_drain, depth, in_hand, unconfirmed, oldest, newest) = Default::default();
        Ok(Arc::new(Self {
            metrics: Metrics::new(registry, failures, fills)?,
            codec: Codec::new(settings.clone()).into(),
            publishing: publishing.into(),
            route: watch::Sender::new(Route::Database),
            settings,
            broker,
            store,
            fills,
            to_publish,
            can_fill,
            can_drain,
            depth,
            in_hand,
            unconfirmed,
            oldest,
            newest,
        }))
    }

    /// Its tasks run until the result is dropped. What they have not stored stays queued.
    pub fn start(self: Arc<Self>) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::join!(self.fill(), self.drain());
        }))
    }

    pub fn is_on(&self) -> bool {
        self.settings.current().gateway.spool
    }

    pub fn status(&self) -> Status {
        let depth = self.depth.load(Relaxed);
        let oldest = locked(&self.oldest).filter(|_| depth > 0);
        let age = oldest.and_then(|at| Timestamp::now().duration_since(at).try_into().ok());
        Status { closed: self.closed_to(depth + 1), depth, age: age.unwrap_or_default() }
    }

    /// Brings the gauges up to date, for a scrape.
    pub fn measure(&self) {
        self.metrics.set(self.status());
    }

    fn closed_to(&self, depth: u64) -> Option<Closed> {
        let gateway = &self.settings.current().gateway;
        if !gateway.spool {
            Some(Closed::Off)
        } else if !self.can_fill.load(Relaxed) || !self.can_drain.load(Relaxed) {
            Some(Closed::Unreachable)
        } else {
            (depth > gateway.spool_limit).then_some(Closed::Full)
        }
    }

    /// Runs one connection's work again and again. Each different failure is logged once.
    async fn keep_connected<Work: Future<Output = hookrail_broker::Result<()>>>(
        &self,
        works: &AtomicBool,
        work: impl Fn() -> Work,
    ) {
        let mut logged = String::new();
        while let Err(failure) = work().await {
            let (has_worked, message) = (works.swap(false, Relaxed), failure.to_string());
            if self.is_on() && (has_worked || message != logged) {
                tracing::warn!("the spool cannot be used: {message}");
            }
            logged = message;
            tokio::time::sleep(Duration::from_millis(if has_worked { 20 } else { 500 })).await;
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
