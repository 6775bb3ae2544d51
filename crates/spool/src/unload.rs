//! Stores messages as deliveries. One that is none yet, or that PostgreSQL refuses, is held in a
//! table, so that it stops no other.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use hookrail_broker::SpoolMessage;
use hookrail_store::counts::{self, Activity};
use hookrail_store::ingest::{self, Delivery};
use hookrail_store::spooled::{self, Part};
use hookrail_store::{Error, Remedy, Result};
use uuid::Uuid;

use crate::Spool;
use crate::message::Codec;
use crate::metrics::DRAINING;

/// A commit ends with the delivery that takes it past this many events, or bytes of them. A small
/// message may be a batch, or packed.
const EVENTS: usize = 2000;
const BYTES: usize = 8 << 20;

type Messages = VecDeque<(Uuid, Bytes)>;

impl Spool {
    /// Once it succeeds, PostgreSQL has every one of these in one form or the other.
    pub(crate) async fn unload(&self, batch: Vec<SpoolMessage>) -> Result<()> {
        let (whole, mut held): (Vec<_>, Vec<_>) = batch.iter().partition(|it| it.parts == 1);
        let mut halves = vec![&whole[..]];
        while let Some(half) = halves.pop() {
            let messages = half.iter().map(|it| (it.id, it.bytes.clone())).collect();
            match (self.store_all(messages).await, half) {
                (Ok(()), _) => {}
                (Err(error), _) if error.remedy() == Remedy::AwaitServer => return Err(error),
                (Err(error), [one]) => {
                    self.metrics.failures.note(DRAINING, &error);
                    held.push(one);
                }
                (Err(_), _) => {
                    let (earlier, later) = half.split_at(half.len() / 2);
                    halves.extend([later, earlier]);
                }
            }
        }
        if !held.is_empty() {
            let parts = held.into_iter().map(|SpoolMessage { id, part, parts, bytes }| Part {
                delivery_id: *id,
                part: *part,
                parts: *parts,
                bytes,
            });
            spooled::hold(&self.store, parts.collect()).await?;
            self.unload_held().await;
        }
        Ok(())
    }

    /// Tries those that are whole and due.
    pub(crate) async fn unload_held(&self) {
        let all = async {
            while let Some((id, bytes)) = spooled::take(&self.store).await? {
                match self.store_all([(id, bytes.into())].into()).await {
                    Ok(()) => spooled::remove(&self.store, id).await?,
                    Err(error) => {
                        self.metrics.failures.note(DRAINING, &error);
                        spooled::fail(&self.store, id, &error.to_string()).await?;
                    }
                }
            }
            spooled::clear(&self.store).await
        };
        all.await.unwrap_or_else(|error| self.metrics.failures.note(DRAINING, &error));
    }

    async fn store_all(&self, mut messages: Messages) -> Result<()> {
        while !messages.is_empty() {
            let codec = self.codec.clone();
            let decode = move || (next_commit(&codec, &mut messages), messages);
            let (deliveries, rest) = (tokio::task::spawn_blocking(decode).await)
                .map_err(|_| Error::Unreadable("it ran into a bug in Hookrail".into()))?;
            self.store_deliveries(&deliveries?).await?;
            messages = rest;
        }
        Ok(())
    }

    async fn store_deliveries(&self, deliveries: &[Delivery]) -> Result<()> {
        let stored = ingest::store_once(&self.store, &Vec::from_iter(deliveries)).await?;

        // The gateway that took them may be gone, and its counts with it.
        let duplicates = deliveries.iter().zip(stored).filter(|(_, it)| it.duplicates > 0);
        let figures: Vec<_> = duplicates
            .map(|(delivery, it)| (&*delivery.source, Activity::Duplicates, it.duplicates as u64))
            .collect();
        let latest: BTreeMap<_, _> =
            deliveries.iter().map(|it| (&*it.source, it.received_at)).collect();
        let counted = counts::fold(&self.store, &figures, &Vec::from_iter(latest)).await;
        counted.unwrap_or_else(|error| self.metrics.failures.note(DRAINING, &error));
        Ok(())
    }
}

fn next_commit(codec: &Codec, messages: &mut Messages) -> Result<Vec<Delivery>> {
    let (mut deliveries, mut events, mut bytes) = (Vec::new(), 0, 0);
    while events < EVENTS
        && bytes < BYTES
        && let Some((id, message)) = messages.pop_front()
    {
        let delivery = codec.decode(id, &message)?;
        events += delivery.items.len();
        bytes += delivery.items.iter().map(|item| item.payload.text().len()).sum::<usize>();
        deliveries.push(delivery);
    }
    Ok(deliveries)
}
