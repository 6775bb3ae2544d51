//! An item that claims a key, and the event that has it.

use std::collections::HashMap;

use hookrail_core::event::key_hash;
use hookrail_core::read::{Identity, Item};
use jiff::Timestamp;
use uuid::Uuid;

use super::Delivery;
use crate::sql::batch;
use crate::{Error, Result};

batch! {
    /// What a row of `event_keys` is unique by.
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    pub(super) struct Slot { pub key_hash: Uuid, pub variant: i32 }
}

/// An item on its way to being a new event or a duplicate.
pub(super) struct Candidate<'a> {
    /// The index of its delivery.
    pub carrier: usize,
    pub delivery: &'a Delivery,
    pub item: &'a Item,
    pub id: Uuid,
    pub key: String,
    /// The one that it tries next.
    pub slot: Slot,
    /// That of its former key, until it has tried that.
    pub former_slot: Option<Slot>,
}

impl<'a> Candidate<'a> {
    pub fn new(carrier: usize, delivery: &'a Delivery, item: &'a Item, id: Uuid) -> Self {
        let key = item.key.clone().unwrap_or_else(|| id.to_string());
        let slot = |key: &str| Slot { key_hash: key_hash(&delivery.source, key), variant: 0 };
        Self {
            carrier,
            delivery,
            item,
            id,
            slot: slot(&key),
            former_slot: item.former_key.as_deref().map(slot),
            key,
        }
    }

    pub fn reuses_key(&self) -> bool {
        self.slot.variant & 1 == 1
    }
}

/// The event that has a slot.
#[derive(Clone)]
pub(super) struct Holder {
    pub id: Uuid,
    pub identity: Identity,
    pub erased: bool,
    /// That which first read it. `None` if it is of this batch.
    pub handler_version: Option<String>,
    /// A JSON Pointer to it in its delivery.
    pub item: String,
    pub occurred_at: Option<Timestamp>,
}

pub(super) fn holder_of(holders: &HashMap<Slot, Holder>, slot: Slot) -> Result<&Holder> {
    holders.get(&slot).ok_or_else(|| Error::Refused {
        code: "40001".into(),
        message: "an event key was purged just now".into(),
    })
}
