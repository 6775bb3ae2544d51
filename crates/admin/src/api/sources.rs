//! Sources, and the requests that they have refused.

use actix_web::web::{Data, Json, Path};
use hookrail_store::refusals::{Refusal, RefusalFilter};
use hookrail_store::reports::Page;

use super::extract::{NoQuery, Nothing, Paged};
use crate::query::PageQuery;
use crate::service::SourceDetail;
use crate::{Actor, Admin, Result};

/// The sources as they are set up, without their secrets
#[utoipa::path(
    get, path = "/sources",
    params(PageQuery),
    responses((status = OK, body = Page<SourceDetail>)),
)]
pub async fn sources(
    actor: Actor,
    admin: Data<Admin>,
    Paged(_, page): Paged<Nothing>,
) -> Result<Json<Page<SourceDetail>>> {
    admin.sources(&actor, &page).await.map(Json)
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
