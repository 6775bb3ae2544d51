//! Ids are UUIDv7, and so sort by time. A delivery's ends in 16 zero bits, in which its events
//! count.

use jiff::Timestamp;
use uuid::Uuid;

const EVENT_BITS: u128 = 0xffff;

pub fn new_delivery() -> Uuid {
    delivery_of(Uuid::now_v7())
}

pub fn delivery_of(event: Uuid) -> Uuid {
    Uuid::from_u128(event.as_u128() & !EVENT_BITS)
}

/// The id of a delivery's event, counted from 1.
pub(crate) fn event_of(delivery: Uuid, number: usize) -> Uuid {
    Uuid::from_u128(delivery.as_u128() | (number as u128 & EVENT_BITS))
}

/// The lowest id that can be made at this time or later.
pub fn first_at(time: Timestamp) -> Uuid {
    Uuid::from_u128(u128::try_from(time.as_millisecond()).unwrap_or(0) << 80)
}

/// When an id was made, to the millisecond.
pub fn time_of(id: Uuid) -> Timestamp {
    Timestamp::from_millisecond((id.as_u128() >> 80) as i64).unwrap_or(Timestamp::MAX)
}
