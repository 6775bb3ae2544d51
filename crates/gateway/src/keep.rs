//! Gets a delivery onto a disk before its deadline: PostgreSQL's, or else the spool's.
//!
//! Whichever is tried second begins when the first has failed or is slow, and both go on until one
//! has it. Both may then have it, under one id.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hookrail_spool::{Closed, Spool};
use hookrail_store::Remedy;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::HttpError;
use crate::commit::{Attempt, Committer, Parcel};

/// How long the first has a delivery to itself, and as long again for each `BYTES_IN_TIME`. Some
/// providers hang up after 3 seconds.
const HEAD_START: Duration = Duration::from_secs(1);
const BYTES_IN_TIME: usize = 4 << 20;
const SPOOL_RETRY: Duration = Duration::from_millis(100);

pub struct Keeper {
    pub committer: Committer,
    /// If it is on.
    pub spool: Option<Arc<Spool>>,
    pub timeout: Duration,
}

impl Keeper {
    /// Gives the number of its duplicates, as far as that is known. `is_proven` notes that
    /// PostgreSQL has its rules.
    pub async fn keep(&self, parcel: Parcel, is_proven: &AtomicBool) -> Result<usize, HttpError> {
        let (parcel, failed) = (Arc::new(parcel), Notify::new());
        let committed = self.commit(&parcel, is_proven, &failed);
        let kept = async {
            let Some(spool) = &self.spool else { return committed.await };
            let is_spool_first = spool.goes_first().await;
            let size = 1 + parcel.delivery.body.len() / BYTES_IN_TIME;
            let head_start = (HEAD_START * size as u32).min(self.timeout / 2);
            let turn = async |is_first: bool| {
                if !is_first {
                    let _ = timeout(head_start, failed.notified()).await;
                }
            };
            let in_database = async {
                turn(!is_spool_first).await;
                committed.await
            };
            let in_spool = async {
                turn(is_spool_first).await;
                while spool.put(&parcel.delivery).await.is_err() {
                    failed.notify_one();
                    sleep(SPOOL_RETRY).await;
                }
                if !is_spool_first {
                    spool.divert();
                }
            };
            tokio::select! {
                Some(duplicates) = in_database => Some(duplicates),
                () = in_spool => Some(0),
            }
        };
        timeout(self.timeout, kept).await.ok().flatten().ok_or_else(|| self.refusal())
    }

    /// Tries until it is stored. `None` if PostgreSQL refuses this very delivery.
    async fn commit(
        &self,
        parcel: &Arc<Parcel>,
        is_proven: &AtomicBool,
        failed: &Notify,
    ) -> Option<usize> {
        let mut attempt = if is_proven.load(Relaxed) { Attempt::Usual } else { Attempt::Unproven };
        loop {
            let remedy = match self.committer.commit(parcel, attempt).await {
                Ok(duplicates) => {
                    is_proven.store(true, Relaxed);
                    return Some(duplicates);
                }
                Err(remedy) => remedy,
            };
            failed.notify_one();
            if attempt == Attempt::Repeat
                && !matches!(remedy, Remedy::AwaitServer | Remedy::AwaitLock)
            {
                return None;
            }
            attempt = Attempt::Repeat;
        }
    }

    fn refusal(&self) -> HttpError {
        HttpError::unavailable(match self.spool.as_ref().map(|spool| spool.status().closed) {
            None => "the delivery could not be stored; send it again",
            Some(Some(Closed::Full)) => {
                "the delivery could not be stored, and the spool is full (`gateway.spool_limit`); \
                 send it again"
            }
            Some(_) => "the delivery could be neither stored nor spooled; send it again",
        })
    }
}
