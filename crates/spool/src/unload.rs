//! Stores messages as deliveries. One that is none yet, or that PostgreSQL refuses, is held in a
//! table, so that it stops no other.

use std::sync::Arc;

use bytes::Bytes;
use hookrail_broker::SpoolMessage;
use hookrail_store::counts::{self, Activity};
use hookrail_store::spooled::{self, Part};
use hookrail_store::{Error, Remedy, Result, ingest};
use uuid::Uuid;

use crate::Spool;
use crate::metrics::DRAINING;

impl Spool {
    /// Once it succeeds, PostgreSQL has every one of these in one form or the other.
    pub(crate) async fn unload(&self, batch: Vec<SpoolMessage>) -> Result<()> {
        let (whole, mut held): (Vec<_>, Vec<_>) = batch.iter().partition(|it| it.parts == 1);
        let mut halves = vec![&whole[..]];
        while let Some(half) = halves.pop().filter(|half| !half.is_empty()) {
            let messages = half.iter().map(|it| (it.id, it.bytes.clone())).collect();
            match (self.store_deliveries(messages).await, half) {
                (Ok(()), _) => {}
                (Err(error), _)
                    if matches!(error.remedy(), Remedy::AwaitServer | Remedy::AwaitLock) =>
                {
                    return Err(error);
                }
                (Err(_), [one]) => held.push(one),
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
                if let Err(error) = self.store_deliveries(vec![(id, bytes.into())]).await {
                    self.metrics.failures.note(DRAINING, &error);
                    spooled::fail(&self.store, id, &error.to_string()).await?;
                }
                spooled::clear(&self.store).await?;
            }
            Ok(())
        };
        all.await.unwrap_or_else(|error| self.metrics.failures.note(DRAINING, &error));
    }

    async fn store_deliveries(&self, messages: Vec<(Uuid, Bytes)>) -> Result<()> {
        let codec = Arc::clone(&self.codec);
        let decode = move || messages.iter().map(|(id, bytes)| codec.decode(*id, bytes)).collect();
        let decoded: Result<Result<Vec<_>>, _> = tokio::task::spawn_blocking(decode).await;
        let deliveries = decoded.map_err(|_| Error::Unreadable("it ran into a bug".into()))??;
        let stored = ingest::store_once(&self.store, &Vec::from_iter(&deliveries)).await?;

        // The gateway that took them may be gone, and its counts with it.
        let duplicates = deliveries.iter().zip(stored).filter(|(_, it)| it.duplicates > 0);
        let figures: Vec<_> = duplicates
            .map(|(delivery, it)| (&*delivery.source, Activity::Duplicates, it.duplicates as u64))
            .collect();
        let latest = deliveries.iter().map(|it| (&*it.source, it.received_at));
        let latest = std::collections::BTreeMap::from_iter(latest);
        let counted = counts::fold(&self.store, &figures, &Vec::from_iter(latest)).await;
        counted.unwrap_or_else(|error| self.metrics.failures.note(DRAINING, &error));
        Ok(())
    }
}
