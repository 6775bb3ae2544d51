//! The modules of earlier releases, under the names that they had.

#![allow(deprecated)]

#[deprecated(note = "use `workers` and `topology`")]
pub mod fleet {
    pub use hookrail_core::partition::Rank;
    use uuid::Uuid;

    pub use crate::topology::partitions;
    pub use crate::workers::{check_in, check_out};
    use crate::{Result, Store, topology};

    /// See [`hookrail_core::partition::QueueRegistry`].
    pub struct TopologyLock {
        store: Store,
        prefix: String,
        holder: Uuid,
        pub known_partitions: u16,
    }

    impl TopologyLock {
        pub async fn take(store: &Store, prefix: &str, partitions: u16) -> Result<Self> {
            let holder = Uuid::now_v7();
            let known_partitions = topology::lock(store, prefix, holder, partitions).await?;
            Ok(Self { store: store.clone(), prefix: prefix.into(), holder, known_partitions })
        }

        pub async fn release(self, partitions: u16) -> Result<()> {
            topology::unlock(&self.store, &self.prefix, self.holder, partitions).await
        }
    }
}

#[deprecated(note = "use `retry_or_skip` and `destinations`")]
pub mod mend {
    pub use crate::destinations::{pause, resume};
    pub use crate::retry_or_skip::{retry, skip, skip_unsent};
}

#[deprecated(note = "use `worker_leases` and `destinations`")]
pub mod seats {
    pub use crate::destinations::unblock;
    pub use crate::worker_leases::{
        LEASE_LIFE as SEAT_LIFE, Renewal, WorkerLease as Seat, leave, renew,
    };
}
