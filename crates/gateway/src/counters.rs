//! Counts what happens at one source, for Prometheus and for the dashboard.
//!
//! No request writes its own count. The sums go to the database once a second.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use actix_web::http::StatusCode;
use hookrail_core::settings::Source;
use hookrail_core::verify::{Cause, Handshake};
use hookrail_store::counts::{self, Activity, Unknown};
use hookrail_store::key_uses::{self, KeyUse};
use hookrail_store::{Result, Store, gauges, refusals};

use crate::Metrics;
use crate::notes::Notes;

/// How many different unknown values of a source are logged, and how much of each.
const LOGGED_VALUES: usize = 1000;
const LOGGED_CHARACTERS: usize = 100;

pub struct SourceCounters {
    source: String,
    metrics: Metrics,
    requests: AtomicU64,
    errors: AtomicU64,
    refused: AtomicU64,
    duplicates: AtomicU64,
    notes: Mutex<Notes>,
    logged: Mutex<HashSet<(String, String)>>,
}

impl SourceCounters {
    pub fn new(source: &str, metrics: Metrics) -> Self {
        let (requests, errors, refused, duplicates, notes, logged) = Default::default();
        Self {
            source: source.into(),
            metrics,
            requests,
            errors,
            refused,
            duplicates,
            notes,
            logged,
        }
    }

    /// Makes each series at zero.
    pub fn declare(&self, Source { intake, .. }: &Source) {
        let (source, metrics) = (&*self.source, &self.metrics);
        for code in ["200", "400", "401", "408", "413", "415", "422", "503"] {
            metrics.requests.with_label_values(&[source, code]);
        }
        for cause in Cause::ALL {
            metrics.refused.with_label_values(&[source, cause.as_str()]);
        }
        for field in ["type", "state"] {
            metrics.unknown_values.with_label_values(&[source, field]);
        }
        metrics.duplicates.with_label_values(&[source]);
        metrics.ack_seconds.with_label_values(&[source]);
        if intake.auth.fetches_keys() || intake.handshake.as_ref().is_some_and(Handshake::confirms)
        {
            for outcome in ["answered", "failed"] {
                metrics.provider_calls.with_label_values(&[source, outcome]);
            }
        }
    }

    /// A failure is logged once for each of its causes.
    pub fn called<T>(&self, outcome: &Result<T, String>) {
        let label = if outcome.is_ok() { "answered" } else { "failed" };
        self.metrics.provider_calls.with_label_values(&[&*self.source, label]).inc();
        if let Some(error) = outcome.as_ref().err().filter(|error| self.is_new("call", error)) {
            tracing::warn!(source = self.source, error, "a call to the provider has failed");
        }
    }

    pub fn without_id(&self, kind: &str) {
        self.metrics.without_id.with_label_values(&[&*self.source, kind]).inc();
        *self.notes().without_id.entry(kind.into()).or_default() += 1;
        if self.is_new("id", kind) {
            let message =
                "the kind's `id` finds nothing in an event, which is therefore not ordered";
            tracing::warn!(source = self.source, kind, "{message}");
        }
    }

    pub fn answered(&self, status: StatusCode, took: Duration) {
        self.metrics.requests.with_label_values(&[&self.source, status.as_str()]).inc();
        self.metrics.ack_seconds.with_label_values(&[&self.source]).observe(took.as_secs_f64());
        self.requests.fetch_add(1, Relaxed);
        self.errors.fetch_add(u64::from(!status.is_success()), Relaxed);
    }

    pub fn refused(&self, cause: Cause) {
        self.metrics.refused.with_label_values(&[&self.source, cause.as_str()]).inc();
        self.refused.fetch_add(1, Relaxed);
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stored(&self, duplicates: usize) {
        if duplicates > 0 {
            self.metrics.duplicates.with_label_values(&[&self.source]).inc_by(duplicates as u64);
            self.duplicates.fetch_add(duplicates as u64, Relaxed);
        }
    }

    /// `field` comes from the settings. The value is logged the first time that it is seen.
    pub fn unknown(&self, field: &str, value: &str) {
        self.metrics.unknown_values.with_label_values(&[&self.source, field]).inc();
        let value: String = value.chars().take(LOGGED_CHARACTERS).collect();
        if self.is_new(field, &value) {
            tracing::warn!(
                source = self.source,
                field,
                value,
                "a value that the rules do not know"
            );
        }
    }

    fn is_new(&self, field: &str, value: &str) -> bool {
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        logged.len() < LOGGED_VALUES && logged.insert((field.into(), value.into()))
    }

    fn take(&self) -> impl Iterator<Item = (&str, Activity, u64)> {
        let sums = [
            (Activity::Requests, &self.requests),
            (Activity::Errors, &self.errors),
            (Activity::Refused, &self.refused),
            (Activity::Duplicates, &self.duplicates),
        ];
        sums.into_iter().map(|(figure, sum)| (&*self.source, figure, sum.swap(0, Relaxed)))
    }
}

/// Stores the sums since the last call, with the present queue ages. Says how long it took to find
/// those.
pub async fn store(store: &Store, all: &[Arc<SourceCounters>]) -> Result<Duration> {
    // First, so that the sums are kept while the database is away.
    let (mut tx, began) = (store.begin().await?, Instant::now());
    let sources = gauges::sources(&mut tx).await?;
    let scan_time = began.elapsed();
    let notes: Vec<_> =
        all.iter().map(|it| (&*it.source, std::mem::take(&mut *it.notes()))).collect();
    let (mut refused, mut uses, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for (source, notes) in &notes {
        refused.extend_from_slice(&notes.refusals);
        for (key_id, &last_at) in &notes.key_uses {
            uses.push(KeyUse { source: (*source).into(), key_id: key_id.clone(), last_at });
        }
        let types = notes.rejected_types.iter();
        unknown.extend(types.map(|(name, count)| (*source, Unknown::Type(name), *count)));
        let kinds = notes.without_id.iter();
        unknown.extend(kinds.map(|(kind, count)| (*source, Unknown::Id { kind }, *count)));
    }
    refusals::add(&mut tx, &refused).await?;
    key_uses::note(&mut tx, &uses).await?;
    if !unknown.is_empty() {
        counts::add_unknown(&mut tx, &unknown).await?;
    }
    tx.commit().await?;

    let ages = sources.iter().map(|source| {
        (&*source.name, Activity::QueueAgeMillis, source.queue_age.as_millis() as u64)
    });
    let figures = all
        .iter()
        .flat_map(|counters| counters.take())
        .chain(ages)
        .filter(|(_, _, amount)| *amount > 0);
    let deliveries: Vec<_> =
        notes.iter().filter_map(|(source, notes)| Some((*source, notes.delivered_at?))).collect();
    counts::fold(store, &figures.collect::<Vec<_>>(), &deliveries).await.map(|()| scan_time)
}
