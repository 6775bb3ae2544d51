//! Deliveries, and their original bytes.

use actix_web::HttpResponse;
use actix_web::web::{Data, Json, Path};
use hookrail_store::reports::Page;
use hookrail_store::reports::deliveries::{Delivery, DeliveryDetail, DeliveryFilter};

use super::download;
use super::extract::{Id, NoQuery, Paged, Purpose, Query};
use crate::query::PageQuery;
use crate::service::{Header, Items, Payload};
use crate::{Actor, Admin, Result};

/// Search deliveries, newest first
#[utoipa::path(
    get, path = "/deliveries",
    params(DeliveryFilter, PageQuery),
    responses((status = OK, body = Page<Delivery>)),
)]
pub async fn deliveries(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<DeliveryFilter>,
) -> Result<Json<Page<Delivery>>> {
    admin.deliveries(&actor, &filter, &page).await.map(Json)
}

/// A delivery with its events
#[utoipa::path(
    get, path = "/deliveries/{id}",
    params(Id),
    responses((status = OK, body = DeliveryDetail)),
)]
pub async fn delivery(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    _: NoQuery,
) -> Result<Json<DeliveryDetail>> {
    admin.delivery(&actor, path.id).await.map(Json)
}

/// A delivery's original bytes
///
/// Needs the role `reader`, and is audited. 410 once it is purged or erased.
#[utoipa::path(
    get, path = "/deliveries/{id}/body",
    params(Id, Purpose),
    responses((status = OK, content_type = "application/octet-stream")),
)]
pub async fn delivery_body(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Query(purpose): Query<Purpose>,
) -> Result<HttpResponse> {
    let bytes =
        admin.payload(&actor, Payload::Delivery, path.id, purpose.reason.as_deref()).await?;
    Ok(download(format!("{}.bin", path.id), "application/octet-stream", bytes))
}

/// A delivery's headers, without credentials
///
/// Needs the role `reader`, and is audited.
#[utoipa::path(
    get, path = "/deliveries/{id}/headers",
    params(Id, Purpose),
    responses((status = OK, body = Items<Header>)),
)]
pub async fn delivery_headers(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Query(purpose): Query<Purpose>,
) -> Result<Json<Items<Header>>> {
    Ok(Json(Items {
        items: admin.delivery_headers(&actor, path.id, purpose.reason.as_deref()).await?,
    }))
}
