//! One attempt at one effect.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookrail_core::enums::EffectStatus;
use hookrail_core::forward::Outgoing;
use hookrail_store::dispatch::{Finished, Leased};
use hookrail_store::{Remedy, crash, effects};
use jiff::Timestamp;
use uuid::Uuid;

use crate::Report;
use crate::context::{Context, Task};
use crate::destination::{LARGE_BODIES, Outcome, Target};

pub struct Attempted {
    pub finished: Finished,
    /// How long the destination asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Target {
    /// `start_by` is the end of the lease, as far as this worker knows.
    pub async fn attempt(
        self: Arc<Self>,
        context: Arc<Context>,
        mut leased: Leased,
        start_by: Instant,
    ) -> Option<Attempted> {
        let id = leased.effect_id?;
        let (body, _memory) = match leased.take_outgoing() {
            Some(body) => (Ok(Some(body)), None),
            None => {
                let share = self
                    .memory
                    .acquire_many(leased.size.div_ceil(1024).min(LARGE_BODIES) as u32)
                    .await;
                (load(&context, id).await, share.ok())
            }
        };
        let began = Instant::now();
        let outcome = match body {
            _ if began > start_by => return None,
            Ok(Some(body)) => self.send(body).await,
            Ok(None) => Outcome::failed("its data was purged or erased"),
            Err(error) if error.remedy() == Remedy::Isolate => Outcome::failed(error),
            Err(error) => {
                context.warn(Task::Delivering, &error);
                return None;
            }
        };
        crash::point("effect-after-call");
        let retry_after = outcome.retry_after;
        Some(Attempted {
            finished: self.judge(&context, id, &leased, outcome, began.elapsed()),
            retry_after,
        })
    }

    async fn send(&self, effect: Outgoing) -> Outcome {
        let message = self.encoder.encode(effect, Timestamp::now());
        crash::point("effect-before-call");
        match message {
            Ok(message) => self.transport.send(message).await,
            Err(error) => Outcome::failed(error),
        }
    }

    fn judge(
        &self,
        context: &Context,
        id: Uuid,
        leased: &Leased,
        outcome: Outcome,
        duration: Duration,
    ) -> Finished {
        let Outcome { http_status, error, excerpt, retry_after } = outcome;
        let wait = self.settings.backoff().wait(
            leased.failures + 1,
            leased.failing_for,
            retry_after,
            fastrand::f64(),
        );
        let (status, label, retry_in) = match (&error, wait) {
            (None, _) => (EffectStatus::Delivered, "delivered", Duration::ZERO),
            (Some(_), Some(wait)) => (EffectStatus::Pending, "failed", wait),
            (Some(_), None) => (EffectStatus::Dead, "dead", Duration::ZERO),
        };
        let destination = self.name.as_str();
        context.metrics.attempts.with_label_values(&[destination, label]).inc();
        context
            .metrics
            .call_seconds
            .with_label_values(&[destination])
            .observe(duration.as_secs_f64());
        match status {
            EffectStatus::Dead => {
                tracing::error!(destination, effect = %id, error, "an effect is dead")
            }
            _ => {
                tracing::debug!(destination, effect = %id, error, outcome = label, "an attempt ended")
            }
        }
        if let Some(observer) = &context.observer {
            let (destination, failures) = (destination.into(), leased.failures);
            observer(Report::Attempt { id, destination, status, failures, error: error.clone() });
        }
        Finished {
            subject: leased.subject,
            effect_id: Some(id),
            status,
            retry_in,
            duration,
            http_status,
            error,
            excerpt,
        }
    }
}

async fn load(context: &Context, id: Uuid) -> hookrail_store::Result<Option<Outgoing>> {
    let mut tx = context.store.begin().await?;
    let body = effects::outgoing(&mut tx, id).await?;
    tx.commit().await.map(|()| body)
}
