//! Runs the listener for providers, and stops it without failing a request.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix_web::web::Data;
use actix_web::{App, HttpServer};
use hookrail_broker::Broker;
use hookrail_core::settings::{self, Live, SecretReader, Settings, SettingsHandle};
use hookrail_core::verify::Endpoint;
use hookrail_store::Store;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::commit::{self, Committer};
use crate::counters::{self, SourceCounters};
use crate::intake::{self, Ingest, SourceEndpoint, SourceEndpoints};
use crate::memory::Memory;
use crate::metrics::{self, Metrics};
use crate::relay::Relay;

/// How many database connections a gateway uses for ingest.
pub const CONNECTIONS: usize = commit::COMMITS;

/// Longer than a load balancer's 60 s, so that it is never the gateway that closes an idle
/// connection.
pub const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// Of all threads together. Each can hold a small body, and this bounds their sum.
const OPEN_CONNECTIONS: usize = 8192;

/// The pools and the broker that a gateway works with.
pub struct Services {
    /// A pool of [`CONNECTIONS`] that nothing else uses.
    pub ingest: Store,
    /// For the relay and the counts.
    pub background: Store,
    pub broker: Broker,
    pub metrics: Metrics,
}

pub struct Server {
    sources: Live<SourceEndpoints>,
    drain: Live<Duration>,
    services: Services,
}

impl Server {
    /// Fails if a source's secrets cannot be used.
    pub fn new(settings: &SettingsHandle, services: Services) -> Result<Self, String> {
        let metrics = services.metrics.clone();
        let sources = settings.derive(move |settings, secrets| {
            Ok::<_, String>(sources(endpoints(settings, secrets)?, &settings.gateway, &metrics))
        })?;
        let drain = settings.derive(|settings, _| Ok::<_, String>(settings.gateway.drain.0))?;
        Ok(Self { sources, drain, services })
    }

    /// Serves until `drain` after `stop`, and then finishes the requests that it has.
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> io::Result<()> {
        let Self { sources, drain, services: Services { ingest, background, broker, metrics } } =
            self;
        let (relay, relay_handle) = Relay::new(broker, background.clone(), metrics.clone());
        let relay = AbortOnDropHandle::new(tokio::spawn(relay.run()));
        let ingest = Data::new(Ingest {
            sources: sources.clone(),
            committer: Committer::start(ingest, relay_handle),
            draining: AtomicBool::new(false),
        });
        let store_counts = async || {
            let sources = sources.current();
            let all: Vec<_> = sources.values().map(|source| &source.counters).collect();
            counters::store(&background, &all).await
        };

        let draining = ingest.clone();
        let drained = async move {
            stop.cancelled().await;
            draining.draining.store(true, Ordering::Relaxed);
            sleep(*drain.current()).await;
        };
        let threads = std::thread::available_parallelism()?.get().div_ceil(2);
        let server =
            HttpServer::new(move || App::new().app_data(ingest.clone()).configure(intake::routes))
                .workers(threads)
                .max_connections(OPEN_CONNECTIONS.div_ceil(threads))
                .keep_alive(KEEP_ALIVE)
                .tcp_nodelay(true)
                .shutdown_signal(drained)
                .shutdown_timeout(20)
                .listen(listener)?
                .run();
        let counting = async {
            loop {
                sleep(Duration::from_secs(1)).await;
                if let Err(error) = store_counts().await {
                    metrics.failures.note(metrics::COUNTING, &error);
                }
            }
        };
        tokio::select! {
            served = server => served?,
            () = counting => {}
        }
        let last_words = async { tokio::join!(relay, store_counts()) };
        let _ = timeout(Duration::from_secs(1), last_words).await;
        Ok(())
    }
}

fn endpoints(settings: &Settings, secrets: &dyn SecretReader) -> Result<Vec<Endpoint>, String> {
    let endpoint = |(name, source): (&String, _)| {
        Endpoint::new(name, source, secrets).map_err(|problem| format!("sources.{name}.{problem}"))
    };
    settings.sources.iter().map(endpoint).collect()
}

fn sources(
    endpoints: Vec<Endpoint>,
    settings: &settings::Gateway,
    metrics: &Metrics,
) -> SourceEndpoints {
    let memory = Memory::shared(settings.body_memory.0, endpoints.len());
    let source = |(endpoint, memory): (Endpoint, Memory)| {
        let counters = SourceCounters::new(&endpoint.name, metrics.clone());
        (endpoint.name.clone(), Arc::new(SourceEndpoint { endpoint, counters, memory }))
    };
    endpoints.into_iter().zip(memory).map(source).collect()
}

#[deprecated(note = "use `Server`")]
pub struct Gateway {
    pub settings: settings::Gateway,
    pub endpoints: Vec<Endpoint>,
    pub ingest: Store,
    pub background: Store,
    pub broker: Broker,
    pub metrics: Metrics,
}

#[allow(deprecated)]
impl Gateway {
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> io::Result<()> {
        let Self { settings, endpoints, ingest, background, broker, metrics } = self;
        let sources = Live::fixed(sources(endpoints, &settings, &metrics));
        let services = Services { ingest, background, broker, metrics };
        Server { sources, drain: Live::fixed(settings.drain.0), services }.run(listener, stop).await
    }
}
