//! The outbox relay: publishes new work at once, and again what has stayed pending too long.
//!
//! No request waits for it. What it cannot publish is still in the outbox.

use std::collections::HashSet;
use std::time::Duration;

use hookrail_broker::{Broker, Publisher, Result};
use hookrail_store::Store;
use hookrail_store::batching::{ScanPace, linger};
use hookrail_store::outbox::{self, Work};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use crate::metrics::{Metrics, RELAYING};

const NAME: &str = "hookrail gateway";

/// How much work waits in memory for a broker that is slow or away.
const WAITING: usize = 16_384;
/// How many overdue events one round of publishing again looks at.
const OVERDUE: usize = 10_000;
const FIRST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Where committed work goes.
#[derive(Clone)]
pub struct RelayHandle(mpsc::Sender<Work>);

impl RelayHandle {
    pub fn send(&self, work: Vec<Work>) {
        work.into_iter().for_each(|work| drop(self.0.try_send(work)));
    }
}

pub struct Relay {
    broker: Broker,
    store: Store,
    metrics: Metrics,
    new_work: mpsc::Receiver<Work>,
}

impl Relay {
    pub fn new(broker: Broker, store: Store, metrics: Metrics) -> (Self, RelayHandle) {
        let (sender, new_work) = mpsc::channel(WAITING);
        (Self { broker, store, metrics, new_work }, RelayHandle(sender))
    }

    /// Ends when the last [`RelayHandle`] is gone and its work is published.
    pub async fn run(mut self) {
        let mut link = self.broker.connect(NAME).await;
        loop {
            let relayed = async {
                let (publisher, blocked) =
                    (Publisher::new(link?).await?, self.metrics.broker_blocked.clone());
                let watch = async {
                    loop {
                        sleep(Duration::from_secs(1)).await;
                        blocked.set(publisher.is_blocked().into());
                        publisher.check()?;
                    }
                };
                tokio::select! {
                    relayed = self.relay(&publisher) => relayed,
                    lost = watch => lost,
                }
            };
            let Err(failure) = relayed.await else { return };
            self.metrics.broker_connected.set(0);
            self.metrics.broker_blocked.set(0);
            link = Ok(self.broker.reconnect(NAME, failure).await);
        }
    }

    async fn relay(&mut self, publisher: &Publisher) -> Result<()> {
        self.metrics.broker_connected.set(1);
        let (mut wait, mut again_at) = (FIRST_WAIT, Instant::now());
        let (mut batch, mut pace) = (Vec::new(), ScanPace::default());
        loop {
            tokio::select! {
                taken = self.new_work.recv_many(&mut batch, WAITING) => {
                    if taken == 0 {
                        return Ok(());
                    }
                    let mut seen = HashSet::new();
                    batch.retain(|work| seen.insert(work.subject));
                    self.publish(publisher, &batch).await?;
                    linger(batch.len()).await;
                    batch.clear();
                }
                () = sleep_until(again_at) => {
                    let began = Instant::now();
                    let is_behind = self.publish_overdue(publisher).await?;
                    wait = if is_behind { (wait * 2).min(LONGEST_WAIT) } else { FIRST_WAIT };
                    again_at = Instant::now() + wait.max(pace.rest_after(began.elapsed()));
                }
            }
        }
    }

    /// Says whether any work is overdue. Queues that hold a message for each overdue subject are
    /// only backed up, and more messages would not help them.
    async fn publish_overdue(&self, publisher: &Publisher) -> Result<bool> {
        let overdue = outbox::overdue_work(&self.store, OVERDUE).await;
        let Ok(overdue) = overdue.inspect_err(|error| self.metrics.failures.note(RELAYING, error))
        else {
            return Ok(true);
        };
        if !overdue.is_empty() && publisher.depth().await? < overdue.len() {
            tracing::info!(subjects = overdue.len(), "publishing overdue work again");
            self.publish(publisher, &overdue).await?;
        }
        Ok(!overdue.is_empty())
    }

    async fn publish(&self, publisher: &Publisher, work: &[Work]) -> Result<()> {
        for part in work.chunks(1024) {
            publisher.publish(part).await?;
            self.metrics.published.inc_by(part.len() as u64);
        }
        Ok(())
    }
}
