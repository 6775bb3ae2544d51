//! The worker: decides pending events, and does everything that follows from a decision.
//!
//! `apply` decides, `deliver` sends effects, `reconcile` asks providers, `jobs` carries out what
//! operators asked for, and `retention` purges. All keep their state in PostgreSQL, so any number of
//! workers can run, and any of them can die at any point.

mod apply;
mod context;
mod deliver;
mod destination;
mod handlers;
mod http;
mod jobs;
mod metrics;
mod reconcile;
mod report;
mod reread;
mod retention;
mod service;
mod unit_of_work;

pub use crate::metrics::Metrics;
pub use crate::report::{Observer, Report};
#[allow(deprecated)]
pub use crate::service::Parts;
pub use crate::service::{Error, Worker};
