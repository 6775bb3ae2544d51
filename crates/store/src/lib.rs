#![doc = include_str!("../README.md")]

pub mod accounts;
pub mod audit;
pub mod batching;
pub mod counts;
pub mod crash;
pub mod decisions;
pub mod destinations;
pub mod dispatch;
pub mod effects;
pub mod entities;
pub mod erase;
pub mod events;
pub mod evidence;
pub mod failures;
pub mod fetches;
pub mod former;
pub mod forward;
pub mod gauges;
pub mod handlers;
pub mod ids;
pub mod ingest;
pub mod jobs;
pub mod key_uses;
pub mod listing;
pub mod migrate;
pub mod mirror;
pub mod outbox;
pub mod rechecks;
pub mod refusals;
pub mod reports;
pub mod reread;
pub mod resend;
pub mod retention;
pub mod retry_or_skip;
pub mod scan;
pub mod sent_forms;
pub mod sessions;
pub mod symptoms;
pub mod tokens;
pub mod topology;
pub mod versions;
pub mod watch;
pub mod worker_leases;
pub mod workers;

mod connect;
mod deprecated;
mod error;
mod lanes;
mod sql;
mod strict;
mod tx;

#[allow(deprecated)]
pub use crate::deprecated::{fleet, mend, seats};
pub use crate::error::{Error, Remedy, Result};
pub use crate::tx::{Store, Tx};
