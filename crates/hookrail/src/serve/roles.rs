//! Puts the gateway and the worker together. Each function fails on what is set up wrongly, and
//! otherwise gives the service, which runs until it is stopped.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Result, anyhow};
use hookrail_admin::Admin;
use hookrail_broker::Broker;
use hookrail_core::settings::SettingsHandle;
use hookrail_gateway::{Server, Services};
use hookrail_store::{Store, handlers};
use hookrail_worker::{Observer, Worker};
use prometheus::Registry;
use tokio_util::sync::CancellationToken;

use super::ops::Ops;
use super::store;
use crate::config::{Config, Invalid};

/// Each purpose has a pool of its own, so that neither a slow search nor a scrape can hold up
/// ingest.
const ADMIN_CONNECTIONS: usize = 4;
const BACKGROUND_CONNECTIONS: usize = 2;
const OPS_CONNECTIONS: usize = 2;

pub async fn gateway(
    config: &Config,
    handle: &SettingsHandle,
    stop: CancellationToken,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let (settings, registry) = (&config.settings, registry()?);
    let background = store(config, BACKGROUND_CONNECTIONS)?;
    let services = Services {
        ingest: store(config, hookrail_gateway::CONNECTIONS)?,
        background: background.clone(),
        broker: broker(config, &background)?,
        metrics: hookrail_gateway::Metrics::new(&registry)?,
    };
    let gateway = Server::new(handle, services).map_err(Invalid::because)?;
    let admin =
        Admin::following(handle, store(config, ADMIN_CONNECTIONS)?).map_err(Invalid::because)?;
    admin.register(&registry)?;
    handlers::mark_served(&background, settings).await?;
    let ops = Ops {
        registry,
        store: store(config, OPS_CONNECTIONS)?,
        gateway: Some((admin.clone(), handle.clone())),
        stop: stop.clone(),
    };
    let listener = listen(settings.gateway.listen, "gateway.listen")?;
    let ops_listener = listen(settings.gateway.ops_listen, "gateway.ops_listen")?;
    tracing::info!(listen = %listener.local_addr()?, ops_listen = %ops_listener.local_addr()?, "the gateway is running");
    Ok(ops.serve_during(ops_listener, async move {
        let watching = stop.child_token();
        let serving = async {
            let _ends_the_watch = watching.clone().drop_guard();
            gateway.run(listener, stop).await
        };
        Ok(tokio::join!(serving, admin.watch(&watching)).0?)
    }))
}

pub async fn worker(
    config: &Config,
    handle: &SettingsHandle,
    observer: Option<Observer>,
    stop: CancellationToken,
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let (settings, registry) = (&config.settings, registry()?);
    let ops_listener = listen(settings.worker.ops_listen, "worker.ops_listen")?;
    let pool = store(config, Worker::connections(settings))?;
    let (broker, metrics) =
        (broker(config, &pool)?, hookrail_worker::Metrics::new(&registry, settings)?);
    let worker = Worker::new(handle.clone(), pool, broker, metrics, observer, stop.clone()).await;
    let worker = worker.map_err(|error| anyhow!("{error}"))?;
    let ops = Ops { registry, store: store(config, 1)?, gateway: None, stop };
    tracing::info!(ops_listen = %ops_listener.local_addr()?, "the worker is running");
    Ok(ops.serve_during(ops_listener, async { Ok(worker.run().await?) }))
}

fn broker(config: &Config, store: &Store) -> Result<Broker> {
    let settings = &config.settings.broker;
    Ok(Broker::new(&config.reveal(&settings.url)?, settings, store.clone())
        .map_err(Invalid::because)?)
}

fn registry() -> Result<Registry> {
    let registry = Registry::new();
    #[cfg(target_os = "linux")]
    registry.register(Box::new(prometheus::process_collector::ProcessCollector::new(
        std::process::id() as i32,
        "hookrail",
    )))?;
    Ok(registry)
}

/// With a backlog for providers that open hundreds of connections at once.
fn listen(address: SocketAddr, key: &str) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() {
            tokio::net::TcpSocket::new_v4()
        } else {
            tokio::net::TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)?.into_std()
    };
    bind().map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; free the port, or change `{key}`")
    })
}
