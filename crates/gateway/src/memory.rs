//! Shares `gateway.body_memory` between sources, as the bytes of their large bodies come.
//!
//! A stranger can send a part of a body and stall. That holds only as much as was sent, and however
//! much that is, no more than half of the whole.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bodies that each hold a part could wait for one another for ever, and one may be larger than its
/// source's half. So a body that finds no memory may go on without: this many at once, and one of a
/// source.
const OVERDRAFTS: usize = 2;

/// Memory in KiB, and overdrafts: those of the process, or those that one source may have of them.
#[derive(Clone)]
pub struct Pool {
    total: u32,
    kibibytes: Arc<Semaphore>,
    overdrafts: Arc<Semaphore>,
}

impl Pool {
    fn new(kibibytes: u32, overdrafts: usize) -> Self {
        Self {
            total: kibibytes,
            kibibytes: Arc::new(Semaphore::new(kibibytes as usize)),
            overdrafts: Arc::new(Semaphore::new(overdrafts)),
        }
    }

    pub fn of_process(bytes: usize) -> Self {
        Self::new(u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX), OVERDRAFTS)
    }

    /// A way to it for each source.
    pub fn shared(&self, sources: usize) -> impl Iterator<Item = Memory> {
        let limit = if sources > 1 { self.total / 2 } else { self.total };
        (0..sources).map(move |_| Memory { pools: [Self::new(limit, 1), self.clone()], limit })
    }
}

/// One source's way to the memory.
#[derive(Clone)]
pub struct Memory {
    /// Its own, and then the process's.
    pools: [Pool; 2],
    limit: u32,
}

impl Memory {
    /// One that holds nothing yet.
    pub fn share(&self) -> Share {
        Share { memory: self.clone(), held: Vec::new(), kibibytes: 0 }
    }

    async fn take(
        &self,
        of: fn(&Pool) -> &Arc<Semaphore>,
        amount: u32,
    ) -> Vec<OwnedSemaphorePermit> {
        let mut permits = Vec::new();
        for pool in &self.pools {
            permits.extend(of(pool).clone().acquire_many_owned(amount).await);
        }
        permits
    }
}

/// What one body holds. It is given back when dropped.
pub struct Share {
    memory: Memory,
    held: Vec<OwnedSemaphorePermit>,
    /// The most that it may be, which an overdraft makes unlimited.
    kibibytes: u32,
}

impl Share {
    /// Waits until the body may be this large.
    pub async fn grow_to(&mut self, bytes: usize) {
        // In steps, so that a sender of single bytes does not make a permit of each.
        let wanted = u32::try_from(bytes.div_ceil(1024).next_multiple_of(16)).unwrap_or(u32::MAX);
        if wanted <= self.kibibytes {
            return;
        }
        let memory = &self.memory;
        let (permits, kibibytes) = tokio::select! {
            biased;
            permits = memory.take(|pool| &pool.kibibytes, wanted - self.kibibytes), if wanted <= memory.limit => (permits, wanted),
            permits = memory.take(|pool| &pool.overdrafts, 1) => (permits, u32::MAX),
        };
        self.held.extend(permits);
        self.kibibytes = kibibytes;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn taken(memory: &Memory, bytes: usize) -> Option<Share> {
        let mut share = memory.share();
        share.grow_to(bytes).now_or_never().map(|()| share)
    }

    #[test]
    fn a_source_that_has_all_it_can_get_leaves_the_others_half_and_a_body_of_any_size() {
        let [greedy, other] =
            Vec::from_iter(Pool::of_process(1 << 20).shared(2)).try_into().ok().unwrap();
        let held = Vec::from_iter(std::iter::from_fn(|| taken(&greedy, 128 << 10)));
        assert_eq!(held.len(), 4 + 1);
        let others = [256 << 10, 256 << 10, 64 << 20].map(|bytes| taken(&other, bytes));
        assert!(others.iter().all(Option::is_some) && taken(&other, 1).is_none());
        drop(held);
        assert!(taken(&greedy, 512 << 10).is_some());
    }
}
