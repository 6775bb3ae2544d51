//! Entities, their histories, and the receipts of their erasure.

use actix_web::HttpResponse;
use actix_web::web::{Data, Json, Path};
use hookrail_store::reports::Page;
use hookrail_store::reports::entities::{Entity, EntityFilter};
use hookrail_store::reports::history::History;
use serde::Deserialize;
use utoipa::IntoParams;

use super::download;
use super::extract::{Id, Nothing, Paged, Purpose, Query};
use crate::query::PageQuery;
use crate::service::{EntityKey, EntityWithData, Payload, Receipt};
use crate::{Actor, Admin, Result};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct EntityPath {
    source: String,
    kind: String,
    /// Percent-encoded.
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EntityQuery {
    source: String,
    kind: String,
    id: String,
    /// Why the data is read, for the audit log.
    reason: Option<String>,
}

/// Search entities, without their data, in a fixed order or the latest changed first
#[utoipa::path(
    get, path = "/entities",
    params(EntityFilter, PageQuery),
    responses((status = OK, body = Page<Entity>)),
)]
pub async fn entities(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<EntityFilter>,
) -> Result<Json<Page<Entity>>> {
    admin.entities(&actor, &filter, &page).await.map(Json)
}

/// An entity
///
/// Its data needs the role `reader`, and reading it is audited.
#[utoipa::path(
    get, path = "/entities/{source}/{kind}/{id}",
    params(EntityPath, Purpose),
    responses((status = OK, body = EntityWithData)),
)]
pub async fn entity(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<EntityPath>,
    Query(purpose): Query<Purpose>,
) -> Result<Json<EntityWithData>> {
    let EntityPath { source, kind, id } = path.into_inner();
    admin
        .entity_with_data(&actor, &EntityKey { source, kind, id }, purpose.reason.as_deref())
        .await
        .map(Json)
}

/// An entity, named in the query
///
/// For ids that clients and proxies would alter in a path, such as `..`.
#[utoipa::path(
    get, path = "/entity",
    params(EntityQuery),
    responses((status = OK, body = EntityWithData)),
)]
pub async fn entity_by_query(
    actor: Actor,
    admin: Data<Admin>,
    Query(query): Query<EntityQuery>,
) -> Result<Json<EntityWithData>> {
    let EntityQuery { source, kind, id, reason } = query;
    admin
        .entity_with_data(&actor, &EntityKey { source, kind, id }, reason.as_deref())
        .await
        .map(Json)
}

/// An entity's events in arrival and logical order, with decisions, evidence and effects
#[utoipa::path(
    get, path = "/history",
    params(EntityKey, PageQuery),
    responses((status = OK, body = History)),
)]
pub async fn history(
    actor: Actor,
    admin: Data<Admin>,
    Paged(key, page): Paged<EntityKey>,
) -> Result<Json<History>> {
    admin.history(&actor, &key, &page).await.map(Json)
}

/// What the provider's API answered
///
/// Needs the role `reader`, and is audited. 410 once it is purged or erased.
#[utoipa::path(
    get, path = "/answers/{id}/body",
    params(Id, Purpose),
    responses((status = OK, content_type = "application/json")),
)]
pub async fn answer_body(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Query(purpose): Query<Purpose>,
) -> Result<HttpResponse> {
    let bytes = admin.payload(&actor, Payload::Answer, path.id, purpose.reason.as_deref()).await?;
    Ok(download(format!("{}.json", path.id), "application/json", bytes))
}

/// The receipts of erasures, newest first
///
/// Needs the role `operator`.
#[utoipa::path(
    get, path = "/erasures",
    params(PageQuery),
    responses((status = OK, body = Page<Receipt>)),
)]
pub async fn erasures(
    actor: Actor,
    admin: Data<Admin>,
    Paged(_, page): Paged<Nothing>,
) -> Result<Json<Page<Receipt>>> {
    admin.erasures(&actor, &page).await.map(Json)
}
