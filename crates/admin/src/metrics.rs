//! What a gateway's dashboard and notifications count.

use prometheus::{IntCounterVec, Opts, Registry};

#[derive(Clone)]
pub(crate) struct Metrics {
    sign_in_failures: IntCounterVec,
    notifications: IntCounterVec,
}

impl Metrics {
    /// Makes each series at zero, so that Prometheus sees its first increase.
    pub fn new<'a>(channels: impl Iterator<Item = &'a String>) -> prometheus::Result<Self> {
        let failures = Opts::new("hookrail_sign_in_failures_total", "Sign-ins that were refused");
        let notifications =
            Opts::new("hookrail_notifications_total", "Attempts to notify a channel");
        let metrics = Self {
            sign_in_failures: IntCounterVec::new(failures, &["method"])?,
            notifications: IntCounterVec::new(notifications, &["channel", "result"])?,
        };
        for method in crate::sign_ins::Method::ALL {
            metrics.sign_in_failures.with_label_values(&[method.as_str()]);
        }
        metrics.declare(channels);
        Ok(metrics)
    }

    pub fn declare<'a>(&self, channels: impl Iterator<Item = &'a String>) {
        for (channel, result) in channels.flat_map(|name| [(name, "sent"), (name, "failed")]) {
            self.notifications.with_label_values(&[channel, result]);
        }
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.sign_in_failures.clone()))?;
        registry.register(Box::new(self.notifications.clone()))
    }

    pub fn sign_in_failed(&self, method: &str) {
        self.sign_in_failures.with_label_values(&[method]).inc();
    }

    pub fn notified(&self, channel: &str, is_sent: bool) {
        self.notifications
            .with_label_values(&[channel, if is_sent { "sent" } else { "failed" }])
            .inc();
    }
}
