//! The commands that run against PostgreSQL and RabbitMQ.

mod gauges;
mod narrate;
mod ops;
mod roles;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use hookrail_core::settings::{Needs, Settings, Span};
use hookrail_store::{Store, handlers, migrate};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use crate::config::{Config, Invalid};
use crate::logs::{self, Format};
use crate::terminal::print;

/// A migration may have to rewrite a large table.
const MIGRATION_TIME: Duration = Duration::from_secs(24 * 3600);

pub async fn migrate(path: &Path) -> Result<()> {
    match apply_migrations(&Config::load(path, Needs { database: true, ..Needs::NONE })?).await?[..]
    {
        [] => print("The schema is up to date."),
        ref applied => print(format_args!("Applied {}.", applied.join(", "))),
    }
    Ok(())
}

pub async fn gateway(path: &Path, logs: logs::Options) -> Result<()> {
    let config = Config::load(path, Needs { outbound: false, ..Needs::ALL })?;
    logs.install();
    let stop = prepare(&config).await?;
    roles::gateway(&config, &config.handle(), stop).await?.await
}

pub async fn worker(path: &Path, logs: logs::Options) -> Result<()> {
    let config = Config::load(path, Needs { inbound: false, ..Needs::ALL })?;
    logs.install();
    let stop = prepare(&config).await?;
    roles::worker(&config, &config.handle(), None, stop).await?.await
}

pub async fn dev(path: &Path, stand_in: bool) -> Result<()> {
    let mut config = Config::load(path, Needs::ALL)?;
    logs::Options { log_level: LevelFilter::WARN, log_format: Format::Text }.install();
    let settings = Arc::make_mut(&mut config.settings);
    // No load balancer has to notice that it is going.
    settings.gateway.drain = Span(Duration::ZERO);
    if stand_in || settings.destinations.is_empty() {
        narrate::add_stand_in(settings)?;
    }
    apply_migrations(&config).await?;
    let stop = prepare(&config).await?;
    let handle = config.handle();
    let worker =
        roles::worker(&config, &handle, Some(Arc::new(narrate::report)), stop.clone()).await?;
    let gateway = roles::gateway(&config, &handle, stop).await?;
    narrate::welcome(&config.settings);
    tokio::try_join!(gateway, worker).map(drop)
}

/// A pool of its own.
fn store(config: &Config, connections: usize) -> Result<Store> {
    let database = &config.settings.database;
    Ok(Store::new(&config.reveal(&database.url)?, connections, database.timeout.0)
        .map_err(Invalid::because)?)
}

async fn reach(config: &Config) -> Result<Store> {
    let store = store(config, 1)?;
    store.ping().await.map_err(|error| {
        anyhow!("{error}; check that it runs, and that `database.url` is right")
    })?;
    Ok(store)
}

async fn apply_migrations(config: &Config) -> Result<Vec<&'static str>> {
    reach(config).await?;
    let patient = Store::new(&config.reveal(&config.settings.database.url)?, 1, MIGRATION_TIME)?;
    Ok(migrate::migrate(&patient).await?)
}

/// Makes sure of the database, stores the rules in it, and gives the token that a signal cancels.
async fn prepare(config: &Config) -> Result<CancellationToken> {
    let (store, settings): (_, &Settings) = (reach(config).await?, &config.settings);
    migrate::require_current(&store).await?;
    handlers::register(&store, settings).await?;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    for handlers::Reordered { source, kind, earlier_version } in
        handlers::reordered(&store, settings).await?
    {
        tracing::warn!(
            source,
            kind,
            earlier_version,
            "the rules have changed so that stored positions no longer compare with new ones; \
             rebuild the source with \
             `hookrail replay --source {source} --rebuild --reason …`; this is said until a \
             rebuild skips no entity"
        );
    }
    stop_on_signal()
}

/// The first signal begins a graceful stop, and a second ends the process.
fn stop_on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        let mut next =
            async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        next().await;
        tracing::info!("stopping; a second signal ends it at once");
        stopping.cancel();
        next().await;
        std::process::exit(130);
    });
    Ok(stop)
}
