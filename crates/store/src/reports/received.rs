//! Deliveries and events as reports show them, and which carried which.

use hookrail_core::enums::{Meaning, Reason, Status};
use hookrail_core::forward::Origin;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::EntityName;
use crate::sql::{Params, record};
use crate::{Result, Store, evidence};

record! {
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct Delivery {
        pub id: Uuid,
        pub source: String,
        pub environment: Option<String>,
        pub received_at: Timestamp,
        /// `validated`, or `received` if it could not be read.
        pub status: String,
        /// Why some or all of it gave no event.
        pub problem: Option<String>,
        /// The provider's id for it.
        pub provider_id: Option<String>,
        /// The secret that verified it.
        pub key_id: Option<String>,
        pub handler_version: String,
        /// Of the body, in bytes.
        pub size: i32,
        /// Of the body, in hexadecimal.
        pub sha256: String,
        /// False once the body is purged or erased.
        pub has_body: bool,
        /// `catch_up` if it came from the provider's list, and otherwise `event`.
        #[serde(default)]
        pub origin: Origin,
    }
}

pub(super) const DELIVERY_COLUMNS: &str = "
    t.id, t.source, t.environment, t.received_at, t.status, t.problem, t.provider_id, t.key_id,
    t.handler_version, t.size, encode(t.sha256, 'hex') as sha256,
    exists (select from payloads where id = t.id offset 0) as has_body,
    case when (select is_listed from events where id > t.id and id <= last_event_of(t.id) limit 1)
         then 'catch_up' else 'event' end as origin";

record! {
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct Event {
        pub id: Uuid,
        pub source: String,
        /// What makes it a duplicate.
        pub key: String,
        #[serde(rename = "type")]
        pub event_type: String,
        pub entity: Option<EntityName>,
        pub meaning: Meaning,
        pub position: Option<String>,
        pub state: Option<String>,
        pub status: Status,
        pub reason: Option<Reason>,
        /// The reason in words. It names fields and states, and quotes nothing else.
        pub detail: Option<String>,
        pub received_at: Timestamp,
        /// The provider's time.
        pub occurred_at: Option<Timestamp>,
        pub handler_version: String,
        pub attempts: i32,
        pub last_error: Option<String>,
        pub last_attempt_at: Option<Timestamp>,
        pub erased: bool,
        /// `catch_up` if it came from the provider's list, and otherwise `event`.
        #[serde(default)]
        pub origin: Origin,
        /// Its entity's, or its own if it has none. For an action's `if_version`.
        #[serde(default)]
        pub version: String,
        /// It is applied because an operator said so. Dismissing it takes that back.
        #[serde(default)]
        pub applied_by_operator: bool,
        /// It is applied, and an operator has applied another of its entity's events since.
        #[serde(default)]
        pub overruled: bool,
        /// It came late, so applying it moves its entity back.
        #[serde(default)]
        pub rewinds: bool,
    }
}

pub(super) fn event_columns() -> String {
    format!(
        "t.*, t.type as event_type,
         case when t.is_listed then 'catch_up' else 'event' end as origin,
         case when t.kind is not null and t.entity_id is not null
              then array[t.kind, t.entity_id] end as entity,
         version_of(t.subject) as version, {} as applied_by_operator, {} as overruled,
         {} as rewinds",
        evidence::is_operators("t"),
        evidence::is_overruled("t"),
        evidence::rewinding("t.reason", "t.id"),
    )
}

pub(super) async fn deliveries_of(store: &Store, event: Uuid) -> Result<Vec<Delivery>> {
    let sql = format!(
        "select {DELIVERY_COLUMNS} from deliveries as t
         where id = any(delivery_of($1) || array(
             select delivery_id from repeats where event_id = $1 order by delivery_id limit 999))
         order by t.id <> delivery_of($1), t.id"
    );
    store.records(&sql, Params::new().one(event)).await
}

pub(super) async fn events_of(store: &Store, delivery: Uuid) -> Result<Vec<Event>> {
    let sql = format!(
        "select {} from events as t where id > $1 and id <= last_event_of($1)
         order by id limit 1000",
        event_columns()
    );
    store.records(&sql, Params::new().one(delivery)).await
}
