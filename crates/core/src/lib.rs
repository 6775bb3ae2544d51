//! Everything in Hookrail that needs no I/O and no clock.
//!
//! Data flows through the modules in this order: [`settings`] say what a source is, [`verify`]
//! authenticates a [`request`], [`read`] extracts its events under the source's [`rules`], [`order`]
//! decides what each event does to its entity, and [`effect`] says who is told.

pub mod action;
pub mod effect;
pub mod enums;
pub mod event;
pub mod json;
pub mod lane;
pub mod limits;
pub mod order;
pub mod partition;
pub mod position;
pub mod presets;
pub mod read;
pub mod request;
pub mod rules;
pub mod selector;
pub mod settings;
pub mod simulate;
pub mod template;
pub mod verify;

mod hash;

#[deprecated(note = "use `enums`")]
pub mod words {
    pub use crate::enums::*;
}

#[deprecated(note = "use `enums!`")]
#[macro_export]
macro_rules! words {
    ($($definition:tt)*) => { $crate::enums! { $($definition)* } };
}
