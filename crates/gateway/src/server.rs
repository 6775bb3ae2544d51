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
use crate::intake::{self, Door, Doors, Intake};
use crate::memory::Memory;
use crate::metrics::{self, Metrics};
use crate::relay::Relay;
use crate::tally::{self, Tally};

/// How many database connections a gateway uses for ingest.
pub const CONNECTIONS: usize = commit::COMMITS;

/// Longer than a load balancer's 60 s, so that it is never the gateway that closes an idle connection.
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
    doors: Live<Doors>,
    drain: Live<Duration>,
    services: Services,
}

impl Server {
    /// Fails if a source's secrets cannot be used.
    pub fn new(settings: &SettingsHandle, services: Services) -> Result<Self, String> {
        let metrics = services.metrics.clone();
        let doors = settings.derive(move |settings, secrets| {
            Ok::<_, String>(doors(endpoints(settings, secrets)?, &settings.gateway, &metrics))
        })?;
        let drain = settings.derive(|settings, _| Ok::<_, String>(settings.gateway.drain.0))?;
        Ok(Self { doors, drain, services })
    }

    /// Serves until `drain` after `stop`, and then finishes the requests that it has.
    pub async fn run(self, listener: TcpListener, stop: CancellationToken) -> io::Result<()> {
        let Self { doors, drain, services: Services { ingest, background, broker, metrics } } = self;
        let (relay, outlet) = Relay::new(broker, background.clone(), metrics.clone());
        let relay = AbortOnDropHandle::new(tokio::spawn(relay.run()));
        let intake = Data::new(Intake {
            doors: doors.clone(),
            committer: Committer::start(ingest, outlet),
            draining: AtomicBool::new(false),
        });
        let store_counts = async || {
            let doors = doors.current();
            let tallies: Vec<_> = doors.values().map(|door| &door.tally).collect();
            tally::store(&background, &tallies).await
        };

        let draining = intake.clone();
        let drained = async move {
            stop.cancelled().await;
            draining.draining.store(true, Ordering::Relaxed);
            sleep(*drain.current()).await;
        };
        let threads = std::thread::available_parallelism()?.get().div_ceil(2);
        let server = HttpServer::new(move || App::new().app_data(intake.clone()).configure(intake::routes))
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

fn doors(endpoints: Vec<Endpoint>, settings: &settings::Gateway, metrics: &Metrics) -> Doors {
    let memory = Memory::shared(settings.body_memory.0, endpoints.len());
    let door = |(endpoint, memory): (Endpoint, Memory)| {
        let tally = Tally::new(&endpoint.name, metrics.clone());
        (endpoint.name.clone(), Arc::new(Door { endpoint, tally, memory }))
    };
    endpoints.into_iter().zip(memory).map(door).collect()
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
        let doors = Live::fixed(doors(endpoints, &settings, &metrics));
        let services = Services { ingest, background, broker, metrics };
        Server { doors, drain: Live::fixed(settings.drain.0), services }.run(listener, stop).await
    }
}
