//! What one worker counts. Every label's values come from the settings or the code, never from a
//! sender.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use hookrail_core::forward::Remark;
use hookrail_core::settings::{SOURCES_WITH_ZEROS, Settings};
use hookrail_store::failures::TaskFailures;
use prometheus::{
    HistogramVec, IntCounter, IntCounterVec, IntGauge, Registry,
    register_histogram_vec_with_registry, register_int_counter_vec_with_registry,
    register_int_counter_with_registry, register_int_gauge_with_registry,
};

use crate::context::Task;

const LAG_BUCKETS: [f64; 14] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0, 1800.0];

pub struct Metrics {
    apply_lag: HistogramVec,
    pub(crate) decisions: IntCounterVec,
    pub(crate) attempts: IntCounterVec,
    pub(crate) call_seconds: HistogramVec,
    pub(crate) slowdowns: IntCounterVec,
    pub(crate) forwarded: IntCounterVec,
    pub(crate) parent_waits: IntCounterVec,
    pub(crate) fetches: IntCounterVec,
    pub(crate) list_calls: IntCounterVec,
    pub(crate) token_requests: IntCounterVec,
    pub(crate) recovered: IntCounterVec,
    pub(crate) swept: IntCounter,
    pub(crate) purged: IntCounterVec,
    pub(crate) broker_connected: IntGauge,
    pub failures: TaskFailures,
    /// By source, the number and the sum of the lags that the dashboard's figures do not have yet.
    unstored_lags: Mutex<HashMap<String, (u64, Duration)>>,
}

impl Metrics {
    pub fn new(registry: &Registry, settings: &Settings) -> prometheus::Result<Self> {
        let counter = |name: &str, help: &str, labels: &[&str]| {
            register_int_counter_vec_with_registry!(name, help, labels, registry)
        };
        let metrics = Self {
            apply_lag: register_histogram_vec_with_registry!(
                "hookrail_apply_lag_seconds",
                "Time from an event's receipt to the commit of its first decision.",
                &["source"],
                LAG_BUCKETS.into(),
                registry
            )?,
            decisions: counter(
                "hookrail_decisions_total",
                "Decisions on events.",
                &["source", "status", "reason"],
            )?,
            attempts: counter(
                "hookrail_effect_attempts_total",
                "Attempts to deliver an effect.",
                &["destination", "outcome"],
            )?,
            call_seconds: register_histogram_vec_with_registry!(
                "hookrail_effect_call_seconds",
                "Time that a destination took to answer.",
                &["destination"],
                registry
            )?,
            slowdowns: counter(
                "hookrail_destination_slowdowns_total",
                "Times that a destination's 429, 502 or 504 held back all its calls.",
                &["destination"],
            )?,
            forwarded: counter(
                "hookrail_forwarded_total",
                "Events of an ordered destination that got their body or were withheld.",
                &["destination", "remark"],
            )?,
            parent_waits: counter(
                "hookrail_parent_waits_total",
                "Waits of an entity's first effect for its parents that have ended.",
                &["destination", "outcome"],
            )?,
            fetches: counter(
                "hookrail_fetches_total",
                "Calls to a provider's API.",
                &["source", "outcome"],
            )?,
            list_calls: counter(
                "hookrail_list_calls_total",
                "Calls for a provider's lists.",
                &["source", "outcome"],
            )?,
            token_requests: counter(
                "hookrail_token_requests_total",
                "Requests for a token for a provider's API.",
                &["source", "outcome"],
            )?,
            recovered: counter(
                "hookrail_recovered_events_total",
                "Events that never came by webhook, and were taken from the provider's list.",
                &["source"],
            )?,
            swept: register_int_counter_with_registry!(
                "hookrail_swept_total",
                "Overdue subjects that were taken from PostgreSQL without a message.",
                registry
            )?,
            purged: counter("hookrail_purged_total", "Rows that retention removed.", &["table"])?,
            broker_connected: register_int_gauge_with_registry!(
                "hookrail_broker_connected",
                "1 while this process is connected to RabbitMQ.",
                registry
            )?,
            failures: TaskFailures::new(
                registry,
                &Task::ALL.iter().map(|task| task.as_str()).collect::<Vec<_>>(),
            )?,
            unstored_lags: Mutex::default(),
        };
        for table in hookrail_store::retention::Table::ALL {
            metrics.purged.with_label_values(&[table.as_str()]);
        }
        metrics.declare(settings);
        Ok(metrics)
    }

    /// Prometheus sees no increase in a series that appears with its first count.
    pub(crate) fn declare(&self, settings: &Settings) {
        for source in
            settings.sources.keys().filter(|_| settings.sources.len() <= SOURCES_WITH_ZEROS)
        {
            self.apply_lag.with_label_values(&[source]);
            self.decisions.with_label_values(&[source, "applied", ""]);
            for outcome in ["accepted", "failed"] {
                self.fetches.with_label_values(&[source, outcome]);
            }
            self.recovered.with_label_values(&[source]);
            self.list_calls.with_label_values(&[source, "failed"]);
            self.token_requests.with_label_values(&[source, "failed"]);
        }
        for (destination, of_destination) in &settings.destinations {
            let shown = |remark: &&Remark| {
                **remark == Remark::Unchanged || (of_destination.is_ordered() && !remark.is_wait())
            };
            for remark in Remark::ALL.iter().filter(shown) {
                self.forwarded.with_label_values(&[destination, remark.as_str()]);
            }
            for outcome in ["came", "gave_up"] {
                self.parent_waits.with_label_values(&[destination, outcome]);
            }
            self.call_seconds.with_label_values(&[destination]);
            self.slowdowns.with_label_values(&[destination]);
            for outcome in ["delivered", "failed", "dead"] {
                self.attempts.with_label_values(&[destination, outcome]);
            }
        }
    }

    pub(crate) fn observe_lag(&self, source: String, lag: Duration) {
        self.apply_lag.with_label_values(&[&source]).observe(lag.as_secs_f64());
        let mut lags = self.unstored_lags.lock().unwrap_or_else(PoisonError::into_inner);
        let (count, sum) = lags.entry(source).or_default();
        (*count, *sum) = (*count + 1, *sum + lag);
    }

    pub(crate) fn take_lags(&self) -> HashMap<String, (u64, Duration)> {
        std::mem::take(&mut self.unstored_lags.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
