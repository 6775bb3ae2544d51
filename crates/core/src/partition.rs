//! How work reaches workers: what the store and the broker both speak of, neither knowing the
//! other.

use std::pin::Pin;

use uuid::Uuid;

use crate::event::Subject;

/// The message "this subject has work".
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Work {
    pub subject: Subject,
    /// The entity's id, or the event's key if it has no entity.
    pub routing_key: String,
}

/// A worker's place among the live ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rank {
    pub index: usize,
    pub of: usize,
}

pub type RegistryError = Box<dyn std::error::Error + Send + Sync>;
pub type RegistryCall<'a, T> = Pin<Box<dyn Future<Output = Result<T, RegistryError>> + Send + 'a>>;

/// Where processes agree on how many queues a prefix has, and on who binds them. The hash ring
/// depends on the order of binding, so one process binds at a time.
pub trait QueueRegistry: Send + Sync {
    /// Waits until nobody else is binding. Records that there may be this many queues, and gives
    /// how many there may be at most. The lock ends by itself if its holder is gone.
    fn lock<'a>(&'a self, prefix: &'a str, holder: Uuid, queues: u16) -> RegistryCall<'a, u16>;

    /// Ends the lock, and records that there are no more than this many queues.
    fn unlock<'a>(&'a self, prefix: &'a str, holder: Uuid, queues: u16) -> RegistryCall<'a, ()>;
}
