//! Decides pending events, as messages name them (`consume`), once they are overdue (`sweep`), or
//! in their source's turn (`turns`).

pub mod consume;
mod corrected;
mod isolate;
pub mod round;
pub mod sweep;
pub mod turns;

/// How many subjects one transaction locks. Each lock takes a place in PostgreSQL's shared memory.
const BATCH: usize = 256;
