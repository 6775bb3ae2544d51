//! Watches the queue's depth, and says where a gateway's next delivery goes first.
//!
//! When PostgreSQL is back, deliveries go on joining the spool until that is empty. Otherwise each
//! would overtake its entity's earlier events, and make them late.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hookrail_broker::{Result, SpoolQueue};
use hookrail_store::{ingest, probe};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use crate::{Spool, locked};

const LOOK: Duration = Duration::from_millis(250);
/// PostgreSQL counts as away if it takes longer for one small write.
const PROBE_TIME: Duration = Duration::from_secs(1);
/// A spool that has not shrunk for this long, with PostgreSQL there, is not waited for.
const STALL: Duration = Duration::from_secs(10);
/// How long deliveries wait for the spool's last ones to be stored.
const HANDOVER: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Database,
    Spool,
    /// Back to the database, in a moment.
    Handover,
}

impl Spool {
    /// Whether a delivery is to try the spool before PostgreSQL.
    pub async fn goes_first(&self) -> bool {
        let mut route = self.route.subscribe();
        let settled = timeout(HANDOVER, route.wait_for(|route| *route != Route::Handover)).await;
        matches!(settled, Ok(Ok(route)) if *route == Route::Spool)
    }

    /// The next deliveries are to follow one that PostgreSQL did not take.
    pub fn divert(&self) {
        if self.route.send_replace(Route::Spool) == Route::Database && self.can_fill.load(Relaxed) {
            tracing::warn!("deliveries go to the spool until PostgreSQL has taken all that waits");
        }
    }

    pub(crate) async fn is_database_up(&self) -> bool {
        matches!(timeout(PROBE_TIME, probe::write(&self.store)).await, Ok(Ok(())))
    }

    pub(crate) async fn watch(&self, queue: &SpoolQueue) -> Result<()> {
        let (mut lowest, mut shrank_at) = (u64::MAX, Instant::now());
        loop {
            let (known, (waiting, is_consumed)) = (self.depth.load(Relaxed), queue.depth().await?);
            let depth = waiting + self.in_hand.load(Relaxed);
            self.can_drain.store(true, Relaxed);
            if known == 0 && depth == 0 && *self.route.borrow() == Route::Database {
                lowest = u64::MAX;
                sleep(2 * LOOK).await;
                continue;
            }
            self.depth.fetch_max(depth, Relaxed);
            locked(&self.oldest).get_or_insert_with(Timestamp::now);
            // Without PostgreSQL nothing has left the queue: another process only holds it.
            let is_up = self.is_database_up().await;
            if is_up || !is_consumed {
                self.depth.fetch_sub(known.saturating_sub(depth), Relaxed);
                locked(&self.oldest).take_if(|_| depth == 0);
            }
            if !is_up || waiting < lowest {
                (lowest, shrank_at) = (if is_up { waiting } else { u64::MAX }, Instant::now());
            }
            if !is_up || (waiting > 0 && shrank_at.elapsed() < STALL) {
                self.divert();
            } else if *self.route.borrow() != Route::Database {
                self.hand_over().await;
            }
            sleep(LOOK).await;
        }
    }

    /// The queue is empty, but its consumer may still be storing the last messages.
    async fn hand_over(&self) {
        self.route.send_replace(Route::Handover);
        let stored = async {
            loop {
                let newest = *locked(&self.newest);
                let is_stored = match newest {
                    Some(id) => ingest::is_stored(&self.store, id).await.unwrap_or(false),
                    None => true,
                };
                if is_stored
                    && self.unconfirmed.load(Relaxed) == 0
                    && newest == *locked(&self.newest)
                {
                    return;
                }
                sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = timeout(HANDOVER, stored).await;
        self.route.send_replace(Route::Database);
        if self.can_fill.load(Relaxed) {
            tracing::info!("deliveries go to PostgreSQL again");
        }
    }
}
