//! The rows that ingest writes.

use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Bytea, batch};

batch! {
    pub(super) struct DeliveryRow<'a> {
        pub id: Uuid,
        pub received_at: Timestamp,
        pub size: usize,
        pub source: &'a str,
        pub environment: Option<&'a str>,
        pub status: &'a str,
        pub problem: Option<&'a str>,
        pub provider_id: Option<&'a str>,
        pub key_id: Option<&'a str>,
        pub handler_version: &'a str,
        pub sha256: Bytea,
    }
}

batch! {
    /// The columns of an event that stay when it is read again. The others are its `ReadingRow`.
    pub(super) struct EventRow<'a> {
        pub source: &'a str,
        pub key: &'a str,
        pub item: Option<&'a str>,
        pub received_at: Timestamp,
        pub occurred_at: Option<Timestamp>,
        pub size: usize,
        pub own_payload: bool,
    }
}

batch! {
    pub(super) struct PayloadRow<'a> {
        pub id: Uuid,
        pub headers: Option<&'a [u8]>,
        pub body: &'a [u8],
    }
}

batch! {
    #[derive(PartialEq, Eq, Hash)]
    pub(super) struct RepeatRow { pub event_id: Uuid, pub delivery_id: Uuid }
}
