//! Effects.

use actix_web::HttpResponse;
use actix_web::web::{Data, Json, Path};
use hookrail_core::settings::Format;
use hookrail_store::reports::Page;
use hookrail_store::reports::effects::{Effect, EffectDetail, EffectFilter};

use super::download;
use super::extract::{Id, Paged, Purpose, Query};
use crate::query::PageQuery;
use crate::service::Payload;
use crate::{Actor, Admin, Result};

/// Search effects, newest first
#[utoipa::path(
    get, path = "/effects",
    params(EffectFilter, PageQuery),
    responses((status = OK, body = Page<Effect>)),
)]
pub async fn effects(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<EffectFilter>,
) -> Result<Json<Page<Effect>>> {
    admin.effects(&actor, &filter, &page).await.map(Json)
}

/// An effect with its attempts
///
/// The answers' excerpts need the role `reader`, and reading them is audited.
#[utoipa::path(
    get, path = "/effects/{id}",
    params(Id, Purpose),
    responses((status = OK, body = EffectDetail)),
)]
pub async fn effect(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Query(purpose): Query<Purpose>,
) -> Result<Json<EffectDetail>> {
    admin.effect_with_excerpts(&actor, path.id, purpose.reason.as_deref()).await.map(Json)
}

/// The bytes that the destination is sent
///
/// Needs the role `reader`, and is audited. 410 once it is purged or erased, and 409 for an ordered
/// destination's effect that still waits or was withheld.
#[utoipa::path(
    get, path = "/effects/{id}/body",
    params(Id, Purpose),
    responses((status = OK, content_type = "application/json")),
)]
pub async fn effect_body(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Query(purpose): Query<Purpose>,
) -> Result<HttpResponse> {
    let bytes = admin.payload(&actor, Payload::Effect, path.id, purpose.reason.as_deref()).await?;
    // A provider's request may be a form, or packed.
    Ok(match admin.effect(&actor, path.id).await?.effect.format {
        Some(Format::Provider) => download(path.id.to_string(), "application/octet-stream", bytes),
        _ => download(format!("{}.json", path.id), "application/json", bytes),
    })
}
