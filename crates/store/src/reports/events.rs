//! Events, with their deliveries and decisions.

use hookrail_core::enums::{Reason, Status};
use hookrail_core::event::{Subject, key_hash};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::effects::{self, Effect};
pub use super::received::Event;
use super::received::{Delivery, deliveries_of, event_columns};
use super::search::{ANY_SOURCE, Search};
use super::{Page, Paging};
use crate::sql::record;
use crate::sql::{Params, column};
use crate::{Result, Store};

record! {
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct Decision {
        pub event_id: Uuid,
        pub at: Timestamp,
        pub status: Status,
        pub reason: Option<Reason>,
        pub detail: Option<String>,
        pub handler_version: String,
        /// The operator's job that led to it, and who asked for that.
        pub job_id: Option<Uuid>,
        pub requested_by: Option<String>,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EventDetail {
    #[serde(flatten)]
    pub event: Event,
    /// Those that carried it, oldest first, up to 1,000.
    pub deliveries: Vec<Delivery>,
    /// Oldest first.
    pub decisions: Vec<Decision>,
    pub effects: Vec<Effect>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    pub source: Option<String>,
    pub kind: Option<String>,
    pub entity_id: Option<String>,
    pub status: Option<Status>,
    pub reason: Option<Reason>,
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub key: Option<String>,
    pub state: Option<String>,
    /// Pending events whose processing has failed at least once.
    pub retrying: Option<bool>,
    /// Those that never came by webhook, and were taken from the provider's list.
    pub recovered: Option<bool>,
    /// Received at this time or later.
    pub since: Option<Timestamp>,
    /// Received before this time.
    pub until: Option<Timestamp>,
}

/// Newest first. `unstored` are the subjects that the filter's entity id may have before a worker
/// has made its entity.
pub async fn list(
    store: &Store,
    filter: &EventFilter,
    unstored: &[Subject],
    paging: Paging,
) -> Result<Page<Event>> {
    let search = search(store, filter, unstored, paging.after).await?;
    search.page(store, &event_columns(), paging.limit).await
}

pub(super) async fn search<'a>(
    store: &Store,
    filter: &'a EventFilter,
    unstored: &[Subject],
    before: Option<Uuid>,
) -> Result<Search<'a>> {
    let mut subjects = Vec::new();
    if let Some(id) = &filter.entity_id {
        subjects = [unstored, &super::entities::subjects_of(store, id).await?].concat();
    }
    let mut key_hashes = Vec::new();
    if let Some(key) = &filter.key {
        let sources = column::<String>(
            &store.rows("select name from sources", Params::new()).await?,
            "name",
        )?;
        key_hashes.extend(sources.iter().map(|source| key_hash(source, key)));
    }
    let retrying = "t.id in (select event_id from outbox where retry_at is not null)";
    let is_nobodys = filter.entity_id.is_some() && subjects.is_empty();
    Ok(Search::newest_first("events", before)
        .and_if(is_nobodys, "false")
        .between(filter.since, filter.until)
        .and("t.source = ?", filter.source.as_ref())
        .and_if(filter.source.is_none() && filter.event_type.is_some(), ANY_SOURCE)
        .and("t.type = ?", filter.event_type.as_ref())
        .and_any("t.subject = any(?)", subjects)
        .and("t.kind = ?", filter.kind.as_ref())
        .and("t.status = ?", filter.status)
        .and("t.reason = ?", filter.reason)
        .and("t.state = ?", filter.state.as_ref())
        .and_any(
            "t.id = any(array(select event_id from event_keys where key_hash = any(?)))",
            key_hashes,
        )
        .and_if(filter.recovered == Some(true), "t.is_listed")
        .and_if(filter.recovered == Some(false), "t.is_listed is null")
        .and_if(filter.retrying == Some(true), retrying)
        .and_if(filter.retrying == Some(false), &format!("not {retrying}")))
}

pub async fn get(store: &Store, id: Uuid) -> Result<Option<Event>> {
    store
        .record(
            &format!("select {} from events as t where id = $1", event_columns()),
            Params::new().one(id),
        )
        .await
}

pub async fn detail(store: &Store, id: Uuid) -> Result<Option<EventDetail>> {
    let Some(event) = get(store, id).await? else { return Ok(None) };
    Ok(Some(EventDetail {
        event,
        deliveries: deliveries_of(store, id).await?,
        decisions: decisions(store, &[id]).await?,
        effects: effects::of_event(store, id).await?,
    }))
}

pub(super) async fn decisions(store: &Store, events: &[Uuid]) -> Result<Vec<Decision>> {
    let sql = "
        select *, (select requested_by from jobs where id = job_id) as requested_by
        from all_decisions where event_id = any($1) order by at";
    store.records(sql, Params::new().all(events.iter().copied())).await
}
