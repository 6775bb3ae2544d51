//! Sources, and the requests that they have refused.

use actix_web::web::{Data, Json, Path};
use hookrail_store::refusals::{Refusal, RefusalFilter};
use hookrail_store::reports::Page;

use super::extract::{NoQuery, Paged};
use crate::query::PageQuery;
use crate::service::{Items, SourceDetail};
use crate::{Actor, Admin, Result};

/// Every source as it is set up, without its secrets
#[utoipa::path(get, path = "/sources", responses((status = OK, body = Items<SourceDetail>)))]
pub async fn sources(
    actor: Actor,
    admin: Data<Admin>,
    _: NoQuery,
) -> Result<Json<Items<SourceDetail>>> {
    Ok(Json(Items { items: admin.sources(&actor).await? }))
}

/// A source: its URL, its keys, its rules in words, and what to enter at the provider
#[utoipa::path(
    get, path = "/sources/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = SourceDetail)),
)]
pub async fn source(
    actor: Actor,
    admin: Data<Admin>,
    name: Path<String>,
    _: NoQuery,
) -> Result<Json<SourceDetail>> {
    admin.source(&actor, &name).await.map(Json)
}

/// A sample of the refused requests, newest first
///
/// The newest 20 of each source and cause are kept, and the first since its last delivery.
#[utoipa::path(
    get, path = "/refusals",
    params(RefusalFilter, PageQuery),
    responses((status = OK, body = Page<Refusal>)),
)]
pub async fn refusals(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<RefusalFilter>,
) -> Result<Json<Page<Refusal>>> {
    admin.refusals(&actor, &filter, &page).await.map(Json)
}
