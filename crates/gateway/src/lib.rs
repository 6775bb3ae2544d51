//! The gateway: takes deliveries from providers, and tells workers of them.
//!
//! A request is received (`body`), verified and read (`intake`), and committed together with those
//! that wait beside it (`commit`). Only then is it answered, and its work published (`relay`).

mod body;
mod commit;
mod intake;
mod memory;
mod metrics;
mod problem;
mod relay;
mod server;
mod tally;

pub use crate::metrics::Metrics;
pub use crate::problem::Problem;
#[allow(deprecated)]
pub use crate::server::Gateway;
pub use crate::server::{CONNECTIONS, KEEP_ALIVE, Server, Services};
