//! Consumes the queue while PostgreSQL takes what it has.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hookrail_broker::{Result, SpoolQueue, SpoolSubscription};
use hookrail_store::{crash, ids, probe};
use tokio::time::{Instant, sleep};

use crate::metrics::DRAINING;
use crate::route::Route;
use crate::{Spool, locked};

const NAME: &str = "hookrail spool, draining";

const RETRY: Duration = Duration::from_millis(250);
/// For this long after a commit, PostgreSQL is taken to be there.
const TRUST: Duration = Duration::from_secs(1);
/// How often it looks for held messages that are due.
const HELD: Duration = Duration::from_secs(5);

impl Spool {
    /// Stores what is in the spool, also if that has been turned off since. It never ends.
    pub(crate) async fn drain(&self) {
        let held = async {
            loop {
                sleep(HELD).await;
                self.unload_held().await;
            }
        };
        tokio::join!(self.keep_connected(&self.can_drain, || self.serve()), held);
    }

    async fn serve(&self) -> Result<()> {
        if !self.is_on() && !self.broker.has_spool(NAME).await? {
            return Ok(());
        }
        let queue = self.broker.open_spool(NAME).await?;
        let outcome = tokio::try_join!(self.watch(&queue), self.consume(&queue));
        self.in_hand.store(0, Relaxed);
        self.route.send_replace(Route::Database);
        outcome.map(drop)
    }

    /// In an outage it leaves the messages in the queue, where every process can count them and
    /// whichever reaches PostgreSQL first can take them.
    async fn consume(&self, queue: &SpoolQueue) -> Result<()> {
        let mut was_up_at = None;
        loop {
            let mut subscription = queue.subscribe().await?;
            self.unload_all(&mut subscription, was_up_at).await?;
            subscription.close().await?;
            self.in_hand.store(0, Relaxed);
            sleep(RETRY).await;
            while let Err(error) = probe::write(&self.store).await {
                self.metrics.failures.note(DRAINING, &error);
                sleep(RETRY).await;
            }
            was_up_at = Some(Instant::now());
        }
    }

    /// Until PostgreSQL fails.
    async fn unload_all(
        &self,
        subscription: &mut SpoolSubscription,
        mut was_up_at: Option<Instant>,
    ) -> Result<()> {
        loop {
            let batch = subscription.receive().await?;
            self.in_hand.store(batch.len() as u64, Relaxed);
            *locked(&self.oldest) = batch.iter().map(|message| ids::time_of(message.id)).min();
            if was_up_at.is_none_or(|at| at.elapsed() > TRUST) && !self.is_database_up().await {
                return Ok(());
            }
            if let Err(error) = self.unload(batch).await {
                self.metrics.failures.note(DRAINING, &error);
                return Ok(());
            }
            crash::point("spool-before-ack");
            subscription.ack().await?;
            self.in_hand.store(0, Relaxed);
            was_up_at = Some(Instant::now());
        }
    }
}
