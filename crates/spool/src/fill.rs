//! Publishes deliveries. Those that wait while one batch is confirmed go into the next together.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::try_join_all;
use hookrail_broker::{Error, Result, SpoolMessage, SpoolQueue};
use hookrail_store::ingest::Delivery;
use tokio::sync::oneshot;
use tokio::time::{Instant, interval, timeout};

use crate::{Closed, Spool, locked};

const NAME: &str = "hookrail spool, filling";

pub(crate) const BATCH: usize = 256;
/// How many parts of one delivery are on their way at once, so that usual ones go between.
const WINDOW: usize = 16;
/// How often it looks at the connection.
const LOOK: Duration = Duration::from_millis(100);
const CONFIRM_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Waiting {
    message: SpoolMessage,
    /// Dropped if it is not confirmed.
    confirmed: oneshot::Sender<()>,
}

/// Counts messages against the limit until it is dropped.
struct Reservation<'a>(&'a AtomicU64, u64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl Spool {
    /// Returns once RabbitMQ has confirmed all of the delivery. It has no deadline of its own, and
    /// after a failure the delivery may be in the queue all the same.
    pub async fn put(&self, delivery: &Delivery) -> Result<(), Closed> {
        let messages = self.codec.encode(delivery);
        let count = messages.len() as u64;
        let ahead = self.unconfirmed.fetch_add(count, Relaxed);
        let _reserved = Reservation(&self.unconfirmed, count);
        if let Some(closed) = self.closed_to(self.depth.load(Relaxed) + ahead + count) {
            return Err(closed);
        }
        let send = async |message: SpoolMessage| {
            let (confirmed, confirm) = oneshot::channel();
            self.to_publish.send(Waiting { message, confirmed }).await.map_err(drop)?;
            confirm.await.map_err(drop)
        };
        for window in messages.chunks(WINDOW) {
            let sent = try_join_all(window.iter().cloned().map(send));
            sent.await.map_err(|()| Closed::Unreachable)?;
        }
        self.depth.fetch_add(count, Relaxed);
        locked(&self.oldest).get_or_insert(delivery.received_at);
        *locked(&self.newest) = Some(delivery.id);
        self.metrics.spooled.inc();
        Ok(())
    }

    /// Publishes what is [`put`](Self::put). It never ends while the spool is on.
    pub(crate) async fn fill(&self) {
        if self.fills && self.is_on() {
            self.keep_connected(&self.can_fill, || self.publish_all()).await;
        }
    }

    async fn publish_all(&self) -> Result<()> {
        let queue = self.broker.open_spool(NAME).await?;
        let (mut waiting, mut look) = (self.publishing.lock().await, interval(LOOK));
        loop {
            let mut batch = Vec::new();
            tokio::select! {
                _ = waiting.recv_many(&mut batch, BATCH) => self.publish(&queue, batch).await?,
                _ = look.tick() => self.look_at(&queue)?,
            }
        }
    }

    /// While an alarm blocks the broker it waits, because a new connection would be blocked too.
    async fn publish(&self, queue: &SpoolQueue, mut batch: Vec<Waiting>) -> Result<()> {
        batch.retain(|waiting| !waiting.confirmed.is_closed());
        let messages: Vec<_> = batch.iter().map(|waiting| waiting.message.clone()).collect();
        let (mut published, mut since) = (std::pin::pin!(queue.publish(&messages)), Instant::now());
        loop {
            match timeout(LOOK, &mut published).await {
                Ok(outcome) => break outcome?,
                Err(_) if queue.is_blocked() => since = Instant::now(),
                Err(_) if since.elapsed() > CONFIRM_TIME => {
                    return Err(Error::Lost(format!("no confirm within {CONFIRM_TIME:?}")));
                }
                Err(_) => {}
            }
            self.look_at(queue)?;
        }
        batch.into_iter().for_each(|waiting| _ = waiting.confirmed.send(()));
        Ok(())
    }

    fn look_at(&self, queue: &SpoolQueue) -> Result<()> {
        let is_blocked = queue.is_blocked();
        if self.can_fill.swap(!is_blocked, Relaxed) && is_blocked {
            tracing::warn!("RabbitMQ blocks the spool; see to its memory or disk alarm");
        }
        queue.is_connected().then_some(()).ok_or_else(|| Error::Lost("it was closed".into()))
    }
}
