//! The figures of the whole system as metrics. Gateways serve them, so they go on when no worker
//! does.

use hookrail_core::enums::{EffectStatus, Flag, Reason, Status};
use hookrail_core::settings::{SOURCES_WITH_ZEROS, Settings};
use hookrail_store::gauges::Gauges;
use jiff::Timestamp;
use prometheus::{GaugeVec, Registry, Result, register_gauge_vec_with_registry};

/// `stored` is `None` if the database did not answer. Its figures are then absent, not stale.
pub fn export(
    takes_writes: bool,
    stored: Option<&Gauges>,
    settings: &Settings,
) -> Result<Registry> {
    let registry = Registry::new();
    let up = gauge(
        &registry,
        "hookrail_database_up",
        "1 if PostgreSQL answered this scrape, and took a write.",
        &[],
    )?;
    up.with_label_values::<&str>(&[]).set((takes_writes && stored.is_some()).into());
    if let Some(stored) = stored {
        let workers = gauge(&registry, "hookrail_workers", "Workers that are running.", &[])?;
        workers.with_label_values::<&str>(&[]).set(stored.workers as f64);
        let help = "Deliveries that have left the spool, and cannot be stored.";
        let count = stored.unstored.as_ref().map_or(0, |unstored| unstored.count);
        let unstored = gauge(&registry, "hookrail_spool_unstored", help, &[])?;
        unstored.with_label_values::<&str>(&[]).set(count as f64);
        sources(&registry, stored, settings)?;
        fetches(&registry, stored, settings)?;
        catch_ups(&registry, stored, settings)?;
        destinations(&registry, stored)?;
    }
    Ok(registry)
}

/// A gauge whose first label is a source.
struct BySource {
    gauge: GaugeVec,
    shows_zero: bool,
}

impl BySource {
    fn add(&self, labels: &[&str], value: f64) {
        if value != 0.0 || self.shows_zero {
            self.gauge.with_label_values(labels).add(value);
        }
    }
}

/// Gives a function from a name, a help and any further labels to such a gauge.
fn by_source(
    registry: &Registry,
    settings: &Settings,
) -> impl Fn(&str, &str, &[&str]) -> Result<BySource> {
    let shows_zero = settings.sources.len() <= SOURCES_WITH_ZEROS;
    move |name, help, labels| {
        let gauge = gauge(registry, name, help, &[&["source"], labels].concat())?;
        Ok(BySource { gauge, shows_zero })
    }
}

fn sources(registry: &Registry, stored: &Gauges, settings: &Settings) -> Result<()> {
    let new = by_source(registry, settings);
    let queue_age = new("hookrail_queue_age_seconds", "Age of the oldest pending event.", &[])?;
    let retrying =
        new("hookrail_events_retrying", "Pending events whose processing has failed before.", &[])?;
    let silence =
        new("hookrail_last_delivery_age_seconds", "Time since the last authentic delivery.", &[])?;
    let events = new("hookrail_events", "Stored events.", &["status", "reason"])?;
    let flagged = new("hookrail_flagged_entities", "Entities that carry a flag.", &["flag"])?;
    for source in &stored.sources {
        let name = source.name.as_str();
        queue_age.add(&[name], source.queue_age.as_secs_f64());
        retrying.add(&[name], source.retrying as f64);
        // A source that was taken out of the settings is silent on purpose.
        if let Some(last) = source.last_delivery_at.filter(|_| settings.sources.contains_key(name))
        {
            silence.add(&[name], seconds_since(last));
        }
        Status::ALL.iter().for_each(|status| events.add(&[name, status.as_str(), ""], 0.0));
        Flag::ALL.iter().for_each(|flag| flagged.add(&[name, flag.as_str()], 0.0));
    }
    for (source, status, reason, count) in &stored.events {
        events.add(&[source, status.as_str(), reason.map_or("", Reason::as_str)], *count as f64);
    }
    for (source, flag, count) in &stored.flags {
        flagged.add(&[source, flag.as_str()], *count as f64);
    }
    Ok(())
}

fn fetches(registry: &Registry, stored: &Gauges, settings: &Settings) -> Result<()> {
    let new = by_source(registry, settings);
    let waiting =
        new("hookrail_fetch_backlog", "Fetches that are due, or wait to be tried again.", &[])?;
    let age = new(
        "hookrail_fetch_age_seconds",
        "How long the oldest fetch has been due or failing.",
        &[],
    )?;
    for (name, source) in &settings.sources {
        let backlog = stored.fetch_backlog(name, &source.handler.rules);
        waiting.add(&[name], backlog.waiting as f64);
        age.add(&[name], backlog.age_seconds);
    }
    Ok(())
}

fn catch_ups(registry: &Registry, stored: &Gauges, settings: &Settings) -> Result<()> {
    let new = by_source(registry, settings);
    let failing = new(
        "hookrail_catch_up_failing_seconds",
        "How long a list of events has not been read to its end.",
        &[],
    )?;
    let age = new(
        "hookrail_catch_up_age_seconds",
        "Time since the start of the last round of catching up that had no error.",
        &[],
    )?;
    for (name, source) in settings.sources.iter().filter(|it| it.1.intake.catch_up.is_some()) {
        let health = stored.catch_up(name, source);
        failing.add(&[name], health.failing_seconds);
        if let Some(through) = health.listed_through {
            age.add(&[name], seconds_since(through));
        }
    }
    Ok(())
}

fn seconds_since(time: Timestamp) -> f64 {
    Timestamp::now().duration_since(time).as_secs_f64().max(0.0)
}

fn destinations(registry: &Registry, stored: &Gauges) -> Result<()> {
    let by_destination = |name, help| gauge(registry, name, help, &["destination"]);
    let age = by_destination(
        "hookrail_effect_age_seconds",
        "Age of the oldest effect that is still to be delivered.",
    )?;
    let paused =
        by_destination("hookrail_destination_paused", "1 while an operator has it paused.")?;
    let open = by_destination(
        "hookrail_destination_breaker_open",
        "1 while a worker's circuit breaker is open.",
    )?;
    let effects =
        gauge(registry, "hookrail_effects", "Stored effects.", &["destination", "status"])?;
    for destination in &stored.destinations {
        let name = destination.name.as_str();
        age.with_label_values(&[name]).set(destination.effect_age.as_secs_f64());
        paused.with_label_values(&[name]).set(destination.paused_at.is_some().into());
        open.with_label_values(&[name]).set(destination.breaker_open.into());
        EffectStatus::ALL
            .iter()
            .for_each(|status| drop(effects.with_label_values(&[name, status.as_str()])));
    }
    for (_, destination, status, count) in &stored.effects {
        effects.with_label_values(&[destination.as_str(), status.as_str()]).add(*count as f64);
    }
    Ok(())
}

fn gauge(registry: &Registry, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
    register_gauge_vec_with_registry!(name, help, labels, registry)
}
