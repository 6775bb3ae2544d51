//! Shared commits: the deliveries that wait while one commit runs go into the next together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hookrail_store::ingest::{self, Delivery};
use hookrail_store::{Remedy, Store};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::HttpError;
use crate::memory::Share;
use crate::relay::RelayHandle;

/// How many commits each of the two queues can have running. Large bodies have a queue of their own
/// and go one to a commit, so that they delay no usual one.
const COMMITS_EACH: usize = 2;
pub const COMMITS: usize = 2 * COMMITS_EACH;

const BATCH: usize = 256;
/// A commit begins beside a running one only if this many wait, or if that one seems stuck. Two
/// small commits cost twice what one does.
const CROWD: usize = 96;
const STUCK: Duration = Duration::from_millis(50);
const LARGE_BYTES: usize = 256 << 10;
const LARGE_ITEMS: usize = 100;

#[derive(Clone)]
pub struct Committer {
    store: Store,
    shared: mpsc::Sender<Waiting>,
    large: mpsc::Sender<Waiting>,
}

struct Waiting {
    delivery: Delivery,
    _share: Option<Share>,
    /// Gets the number of duplicates once the commit is done. Dropped if it failed.
    stored: oneshot::Sender<usize>,
}

impl Committer {
    /// Its tasks end with the last clone.
    pub fn start(store: Store, relay: RelayHandle) -> Self {
        let writer =
            Arc::new(Writer { store: store.clone(), relay, in_outage: AtomicBool::new(false) });
        let queue = |batch: usize| {
            let (sender, receiver) = mpsc::channel(4 * BATCH);
            tokio::spawn(gather(writer.clone(), receiver, batch));
            sender
        };
        Self { shared: queue(BATCH), large: queue(1), store }
    }

    /// Returns, with the number of its duplicates, only when the delivery is on disk. A commit
    /// whose outcome is unknown counts as failed: the provider's retry is then a duplicate.
    pub async fn commit(
        &self,
        delivery: Delivery,
        share: Option<Share>,
    ) -> Result<usize, HttpError> {
        let is_large = delivery.body.len() > LARGE_BYTES || delivery.items.len() > LARGE_ITEMS;
        let (stored, outcome) = oneshot::channel();
        let committed = async {
            let queue = if is_large { &self.large } else { &self.shared };
            queue.send(Waiting { delivery, _share: share, stored }).await.ok()?;
            outcome.await.ok()
        };
        let duplicates = tokio::time::timeout(self.store.timeout(), committed).await.ok().flatten();
        duplicates.ok_or_else(|| {
            HttpError::unavailable("the delivery could not be stored; send it again")
        })
    }
}

async fn gather(writer: Arc<Writer>, mut queue: mpsc::Receiver<Waiting>, limit: usize) {
    let (mut batch, mut running, mut last_began) = (Vec::new(), JoinSet::new(), Instant::now());
    loop {
        let (room, may_begin) =
            (limit - batch.len(), !batch.is_empty() && running.len() < COMMITS_EACH);
        let stuck_at = last_began + STUCK;
        if may_begin
            && (running.is_empty() || batch.len() >= CROWD.min(limit) || Instant::now() >= stuck_at)
        {
            running.spawn(writer.clone().write(std::mem::take(&mut batch)));
            last_began = Instant::now();
            continue;
        }
        tokio::select! {
            biased;
            taken = queue.recv_many(&mut batch, room), if room > 0 => {
                if taken == 0 {
                    return;
                }
            }
            Some(_) = running.join_next() => {}
            () = sleep_until(stuck_at), if may_begin => {}
        }
    }
}

struct Writer {
    store: Store,
    relay: RelayHandle,
    in_outage: AtomicBool,
}

impl Writer {
    async fn write(self: Arc<Self>, batch: Vec<Waiting>) {
        let mut parts = vec![batch];
        while let Some(mut part) = parts.pop() {
            part.retain(|waiting| !waiting.stored.is_closed());
            if part.is_empty() {
                continue;
            }
            match ingest::store(
                &self.store,
                &part.iter().map(|waiting| &waiting.delivery).collect::<Vec<_>>(),
            )
            .await
            {
                Ok(outcomes) => {
                    self.in_outage.store(false, Relaxed);
                    for (waiting, stored) in part.into_iter().zip(outcomes) {
                        let _ = waiting.stored.send(stored.duplicates);
                        self.relay.send(stored.work);
                    }
                }
                // One delivery may be at fault. Halving finds it, and stores the others.
                Err(error) if part.len() > 1 && error.remedy() != Remedy::AwaitServer => {
                    parts.push(part.split_off(part.len() / 2));
                    parts.push(part);
                }
                // An outage is logged when it begins, and not for every request.
                Err(error)
                    if error.remedy() == Remedy::AwaitServer
                        && self.in_outage.swap(true, Relaxed) => {}
                Err(error) => tracing::error!("deliveries cannot be stored, and get 503: {error}"),
            }
        }
    }
}
