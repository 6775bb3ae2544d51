#![doc = include_str!("../README.md")]

mod address;
mod consume;
mod error;
mod exchange;
mod link;
mod publish;
mod spool;
mod topology;

pub use crate::address::check_url;
pub use crate::consume::{Receipt, Subscription};
pub use crate::error::{Error, Result};
pub use crate::exchange::{Exchange, Publication};
pub use crate::link::{Broker, Link};
pub use crate::publish::Publisher;
pub use crate::spool::{SpoolMessage, SpoolQueue, SpoolSubscription};
