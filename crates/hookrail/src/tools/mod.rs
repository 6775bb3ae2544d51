//! The commands that need no database and no broker.

pub mod notify;
pub mod send;
pub mod settings;
pub mod simulate;
