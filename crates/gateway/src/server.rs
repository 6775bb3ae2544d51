//! Runs the listener for providers, and stops it without failing a request.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix_web::web::Data;
use actix_web::{App, HttpServer};
use hookrail_broker::Broker;
use hookrail_core::settings::{self, Live, SettingsHandle};
use hookrail_core::verify::Endpoint;
use hookrail_spool::Spool;
use hookrail_store::Store;
use hookrail_store::batching::ScanPace;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::commit::{self, Committer};
use crate::counters;
use crate::intake::{self, Ingest};
use crate::keep::Keeper;
use crate::metrics::{self, Metrics};
use crate::relay::Relay;
use crate::sources::{SourceEndpoints, Sources};

/// How many database connections a gateway uses for ingest.
pub const CONNECTIONS: usize = commit::COMMITS;

/// Longer than any load balancer's, which is 600 s at Google. A request that it sends while the
/// gateway closes an idle connection gets a 502.
pub const KEEP_ALIVE: Duration = Duration::from_secs(620);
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
    sources: Arc<Sources>,
    endpoints: Live<SourceEndpoints>,
    spool: Option<Arc<Spool>>,
    drain: Live<Duration>,
    services: Services,
}

impl Server {
    /// Fails if a source's secrets cannot be used.
    pub fn new(settings: &SettingsHandle, services: Services) -> Result<Self, String> {
        let body_memory = settings.current().gateway.body_memory.0;
        let sources = Sources::new(services.metrics.clone(), body_memory);
        let lasting = sources.clone();
        let endpoints =
            settings.derive(move |settings, secrets| lasting.read(settings, secrets))?;
        let drain = settings.derive(|settings, _| Ok::<_, String>(settings.gateway.drain.0))?;
        Ok(Self { sources, endpoints, spool: None, drain, services })
    }

    /// Where deliveries go that PostgreSQL does not take, if it is on. The caller runs its tasks.
    pub fn with_spool(self, spool: Arc<Spool>) -> Self {
        Self { spool: spool.is_on().then_some(spool), ..self }
    }

    /// Serves until `drain` after `stop`, and then finishes the requests that it has.
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> io::Result<()> {
        let Self { sources, endpoints, spool, drain, services } = self;
        let Services { ingest, background, broker, metrics } = services;
        let (relay, relay_handle) = Relay::new(broker, background.clone(), metrics.clone());
        let relay = AbortOnDropHandle::new(tokio::spawn(relay.run()));
        let ingest = Data::new(Ingest {
            sources: endpoints,
            keeper: Keeper {
                timeout: ingest.timeout(),
                committer: Committer::start(ingest, relay_handle),
                spool,
            },
            draining: AtomicBool::new(false),
        });
        let store_counts = async || counters::store(&background, &sources.counters()).await;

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
            let (mut rest, mut pace) = (Duration::ZERO, ScanPace::default());
            loop {
                sleep(rest.max(Duration::from_secs(1))).await;
                let stored = store_counts().await;
                let noted = stored.inspect_err(|it| metrics.failures.note(metrics::COUNTING, it));
                rest = noted.map(|took| pace.rest_after(took)).unwrap_or_default();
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
        let sources = Sources::new(metrics.clone(), settings.body_memory.0);
        let (endpoints, drain) =
            (Live::fixed(sources.serve(endpoints)), Live::fixed(settings.drain.0));
        let services = Services { ingest, background, broker, metrics };
        Server { sources, endpoints, spool: None, drain, services }.run(listener, stop).await
    }
}
