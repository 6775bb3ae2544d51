//! Shared commits: the deliveries that wait while one commit runs go into the next together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hookrail_store::ingest::{self, Delivery, Stored};
use hookrail_store::{Remedy, Store};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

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
/// After a commit that PostgreSQL was away for, which paces all the requests that try again.
const REST: Duration = Duration::from_millis(100);
const LARGE_BYTES: usize = 256 << 10;
const LARGE_ITEMS: usize = 100;

#[derive(Clone)]
pub struct Committer {
    shared: mpsc::Sender<Waiting>,
    large: mpsc::Sender<Waiting>,
}

/// A delivery, with the memory that its body holds.
pub struct Parcel {
    pub delivery: Delivery,
    pub _share: Option<Share>,
}

/// What is known of a delivery before a commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// It is not stored, and its rules are.
    Usual,
    /// Its rules may not be stored.
    Unproven,
    /// An earlier commit has failed, or its outcome is unknown.
    Repeat,
}

struct Waiting {
    parcel: Arc<Parcel>,
    attempt: Attempt,
    outcome: oneshot::Sender<Result<usize, Remedy>>,
}

impl Committer {
    /// Its tasks end with the last clone.
    pub fn start(store: Store, relay: RelayHandle) -> Self {
        let writer = Arc::new(Writer { store, relay, in_outage: AtomicBool::new(false) });
        let queue = |batch: usize| {
            let (sender, receiver) = mpsc::channel(4 * BATCH);
            tokio::spawn(gather(writer.clone(), receiver, batch));
            sender
        };
        Self { shared: queue(BATCH), large: queue(1) }
    }

    /// One try. It gives the number of duplicates only when the delivery is on disk.
    pub async fn commit(&self, parcel: &Arc<Parcel>, attempt: Attempt) -> Result<usize, Remedy> {
        let Delivery { body, items, .. } = &parcel.delivery;
        let is_large = body.len() > LARGE_BYTES || items.len() > LARGE_ITEMS;
        let queue = if is_large { &self.large } else { &self.shared };
        let (outcome, told) = oneshot::channel();
        let _ = queue.send(Waiting { parcel: parcel.clone(), attempt, outcome }).await;
        told.await.unwrap_or(Err(Remedy::Isolate))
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
        let (mut parts, mut is_away) = (vec![batch], false);
        while let Some(mut part) = parts.pop() {
            part.retain(|waiting| !waiting.outcome.is_closed());
            let error = match self.store(&mut part).await {
                None => continue,
                Some(Err(error)) => error,
                Some(Ok(outcomes)) => {
                    self.in_outage.store(false, Relaxed);
                    for (waiting, stored) in part.into_iter().zip(outcomes) {
                        let _ = waiting.outcome.send(Ok(stored.duplicates));
                        self.relay.send(stored.work);
                    }
                    continue;
                }
            };
            match (error.remedy(), &part[..]) {
                // An outage is logged when it begins, and not for every request.
                (Remedy::AwaitServer, _) => {
                    is_away = true;
                    if !self.in_outage.swap(true, Relaxed) {
                        tracing::error!("PostgreSQL takes no deliveries: {error}");
                    }
                }
                (_, [Waiting { attempt: Attempt::Repeat, parcel, .. }]) => {
                    let Delivery { id, source, .. } = &parcel.delivery;
                    tracing::error!(delivery = %id, source, "a delivery was not stored: {error}");
                }
                (_, [_]) => {}
                // One delivery may be at fault. Halving finds it, and stores the others.
                _ => {
                    parts.push(part.split_off(part.len() / 2));
                    parts.push(part);
                    continue;
                }
            }
            part.into_iter().for_each(|waiting| _ = waiting.outcome.send(Err(error.remedy())));
        }
        if is_away {
            sleep(REST).await;
        }
    }

    /// `None` once nobody waits for any of them: a commit that hangs must not keep its turn.
    async fn store(&self, part: &mut [Waiting]) -> Option<hookrail_store::Result<Vec<Stored>>> {
        let parcels: Vec<_> = part.iter().map(|waiting| waiting.parcel.clone()).collect();
        let deliveries: Vec<_> = parcels.iter().map(|parcel| &parcel.delivery).collect();
        let is_usual = part.iter().all(|waiting| waiting.attempt == Attempt::Usual);
        let abandoned = async {
            for waiting in part {
                waiting.outcome.closed().await;
            }
        };
        tokio::select! {
            biased;
            () = abandoned => None,
            stored = ingest::store(&self.store, &deliveries), if is_usual => Some(stored),
            stored = ingest::store_once(&self.store, &deliveries), if !is_usual => Some(stored),
        }
    }
}
