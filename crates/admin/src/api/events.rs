//! Events.

use actix_web::HttpResponse;
use actix_web::web::{Data, Json, Path};
use hookrail_store::reports::Page;
use hookrail_store::reports::events::{Event, EventDetail, EventFilter};

use super::download;
use super::extract::{Id, NoQuery, Paged, Purpose, Query};
use crate::query::PageQuery;
use crate::service::Payload;
use crate::{Actor, Admin, Result};

/// Search events, newest first
#[utoipa::path(
    get, path = "/events",
    params(EventFilter, PageQuery),
    responses((status = OK, body = Page<Event>)),
)]
pub async fn events(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<EventFilter>,
) -> Result<Json<Page<Event>>> {
    admin.events(&actor, &filter, &page).await.map(Json)
}

/// An event with its deliveries, decisions and effects
#[utoipa::path(
    get, path = "/events/{id}",
    params(Id),
    responses((status = OK, body = EventDetail)),
)]
pub async fn event(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    _: NoQuery,
) -> Result<Json<EventDetail>> {
    admin.event(&actor, path.id).await.map(Json)
}

/// An event's payload
///
/// Needs the role `reader`, and is audited. 410 once it is purged or erased.
#[utoipa::path(
    get, path = "/events/{id}/payload",
    params(Id, Purpose),
    responses((status = OK, content_type = "application/json")),
)]
pub async fn event_payload(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Query(purpose): Query<Purpose>,
) -> Result<HttpResponse> {
    let bytes = admin.payload(&actor, Payload::Event, path.id, purpose.reason.as_deref()).await?;
    Ok(download(format!("{}.json", path.id), "application/json", bytes))
}
