#![doc = include_str!("../README.md")]

mod consume;
mod error;
mod link;
mod publish;
mod topology;

pub use crate::consume::{Receipt, Subscription};
pub use crate::error::{Error, Result};
pub use crate::link::{Broker, Link};
pub use crate::publish::Publisher;
