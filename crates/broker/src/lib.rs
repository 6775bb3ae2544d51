#![doc = include_str!("../README.md")]

mod consume;
mod error;
mod exchange;
mod link;
mod publish;
mod topology;

pub use crate::consume::{Receipt, Subscription};
pub use crate::error::{Error, Result};
pub use crate::exchange::{Exchange, Publication};
pub use crate::link::{Broker, Link};
pub use crate::publish::Publisher;
