//! Deliveries, without their headers and bodies.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

pub use super::received::Delivery;
use super::received::{DELIVERY_COLUMNS, Event, events_of};
use super::search::Search;
use super::{Page, Paging};
use crate::sql::Params;
use crate::{Result, Store};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DeliveryDetail {
    #[serde(flatten)]
    pub delivery: Delivery,
    /// The events that it was the first to carry, up to 1,000.
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeliveryFilter {
    pub source: Option<String>,
    /// Those of which some or all gave no event.
    pub unread: Option<bool>,
    pub provider_id: Option<String>,
    pub key_id: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// Newest first.
pub async fn list(
    store: &Store,
    filter: &DeliveryFilter,
    paging: Paging,
) -> Result<Page<Delivery>> {
    search(filter, paging.after).page(store, DELIVERY_COLUMNS, paging.limit).await
}

pub(super) fn search(filter: &DeliveryFilter, before: Option<Uuid>) -> Search<'_> {
    Search::newest_first("deliveries", before)
        .between(filter.since, filter.until)
        .and("t.source = ?", filter.source.as_ref())
        .and(
            "hashtext(t.provider_id) = hashtext(?) and t.provider_id = ?",
            filter.provider_id.as_ref(),
        )
        .and("t.key_id = ?", filter.key_id.as_ref())
        .and_if(filter.unread == Some(true), "t.problem is not null")
        .and_if(filter.unread == Some(false), "t.problem is null")
}

pub async fn detail(store: &Store, id: Uuid) -> Result<Option<DeliveryDetail>> {
    let sql = format!("select {DELIVERY_COLUMNS} from deliveries as t where id = $1");
    let Some(delivery) = store.record(&sql, Params::new().one(id)).await? else { return Ok(None) };
    Ok(Some(DeliveryDetail { delivery, events: events_of(store, id).await? }))
}
