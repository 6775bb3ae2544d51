//! The pages that only read. Each module has its templates' data, and the handlers that fill it.

pub mod audit;
pub mod deliveries;
pub mod effects;
pub mod entities;
pub mod events;
pub mod jobs;
pub mod overview;
pub mod review;
pub mod rules;
pub mod search;
pub mod sources;
