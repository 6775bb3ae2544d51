//! What a process shows of the spool.

use hookrail_store::failures::TaskFailures;
use prometheus::{
    Gauge, IntCounter, IntGauge, Registry, register_gauge_with_registry,
    register_int_gauge_with_registry,
};

use crate::{Closed, Status};

pub(crate) const DRAINING: &str = "draining_spool";

pub(crate) struct Metrics {
    depth: IntGauge,
    age: Gauge,
    closed: IntGauge,
    pub spooled: IntCounter,
    pub failures: TaskFailures,
}

impl Metrics {
    pub fn new(
        registry: &Registry,
        failures: TaskFailures,
        fills: bool,
    ) -> prometheus::Result<Self> {
        failures.declare(DRAINING);
        let metrics = Self {
            depth: register_int_gauge_with_registry!(
                "hookrail_spool_depth",
                "Messages that wait in the spool.",
                registry
            )?,
            age: register_gauge_with_registry!(
                "hookrail_spool_age_seconds",
                "Time since the oldest delivery in the spool was received.",
                registry
            )?,
            closed: IntGauge::new(
                "hookrail_spool_closed",
                "1 while the spool is on, and this gateway cannot add to it.",
            )?,
            spooled: IntCounter::new(
                "hookrail_spooled_total",
                "Deliveries that RabbitMQ has confirmed for the spool.",
            )?,
            failures,
        };
        if fills {
            registry.register(Box::new(metrics.closed.clone()))?;
            registry.register(Box::new(metrics.spooled.clone()))?;
        }
        Ok(metrics)
    }

    pub fn set(&self, status: Status) {
        self.depth.set(status.depth as i64);
        self.age.set(status.age.as_secs_f64());
        self.closed.set(status.closed.is_some_and(|why| why != Closed::Off).into());
    }
}
