//! What operators read: lists, records and figures.
//!
//! The types here are also the operator API's answers, so their comments are its reference. None
//! holds a payload, an entity's data or an answer: those come from [`payloads`] alone.

pub mod audit;
pub mod deliveries;
pub mod effects;
pub mod entities;
pub mod events;
pub mod figures;
pub mod handlers;
pub mod history;
pub mod jobs;
pub mod payloads;
pub mod totals;

mod entity_name;
mod received;
mod search;
mod unfinished;

pub use self::entity_name::EntityName;
pub use self::search::{Change, Page, Paging};

/// For a count that an answer leaves out while it is 0.
pub(crate) fn is_zero(count: &i64) -> bool {
    *count == 0
}
