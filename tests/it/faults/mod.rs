//! The promises under faults, with real processes under load.

mod broker;
mod connections;
mod contention;
mod cost;
mod database;
mod destinations;
mod fair_shares;
mod go_live;
mod hosted;
mod live_settings;
mod newer;
mod processes;
mod senders;
mod spool;
mod steady;
mod traffic;
mod unwritable;
