//! The system as a whole: its figures, its rules, and its audit log.

use actix_web::web::{Data, Json, Path};
use hookrail_store::reports::Page;
use hookrail_store::reports::audit::{AuditEntry, AuditFilter};
use hookrail_store::reports::figures::{Stats, Unknowns};
use hookrail_store::reports::handlers::HandlerVersion;
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{NoQuery, Paged, Query};
use crate::health::Health;
use crate::query::PageQuery;
use crate::service::{Items, Overview, Window};
use crate::{Actor, Admin, Result};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OfSource {
    /// All of them, if unset.
    source: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OverviewQuery {
    /// All of them, if unset.
    source: Option<String>,
    /// `1h` if unset.
    window: Option<Window>,
}

/// The token's name and role
#[utoipa::path(get, path = "/me", responses((status = OK, body = Actor)))]
pub async fn me(actor: Actor, _: NoQuery) -> Json<Actor> {
    Json(actor)
}

/// Each source's and destination's figures, now and over time
///
/// The sources come in pages. The health and the destinations are whole on each.
#[utoipa::path(
    get, path = "/overview",
    params(OverviewQuery, PageQuery),
    responses((status = OK, body = Overview)),
)]
pub async fn overview(
    actor: Actor,
    admin: Data<Admin>,
    Paged(query, page): Paged<OverviewQuery>,
) -> Result<Json<Overview>> {
    admin
        .overview_page(&actor, query.source.as_deref(), query.window.unwrap_or_default(), &page)
        .await
        .map(Json)
}

/// What is wrong, since when, the likely cause and the next step
#[utoipa::path(get, path = "/health", params(OfSource), responses((status = OK, body = Health)))]
pub async fn health(
    actor: Actor,
    admin: Data<Admin>,
    Query(of): Query<OfSource>,
) -> Result<Json<Health>> {
    admin.health(&actor, of.source.as_deref()).await.map(Json)
}

/// Exact counts of events and effects by status
#[utoipa::path(get, path = "/stats", params(OfSource), responses((status = OK, body = Stats)))]
pub async fn stats(
    actor: Actor,
    admin: Data<Admin>,
    Query(of): Query<OfSource>,
) -> Result<Json<Stats>> {
    admin.stats(&actor, of.source.as_deref()).await.map(Json)
}

/// The types and states that the rules do not know, with counts
#[utoipa::path(
    get, path = "/unknowns",
    params(OfSource),
    responses((status = OK, body = Unknowns)),
)]
pub async fn unknowns(
    actor: Actor,
    admin: Data<Admin>,
    Query(of): Query<OfSource>,
) -> Result<Json<Unknowns>> {
    admin.unknowns(&actor, of.source.as_deref()).await.map(Json)
}

/// The rules that each source has had, the last in use first
#[utoipa::path(
    get, path = "/handlers",
    params(OfSource),
    responses((status = OK, body = Items<HandlerVersion>)),
)]
pub async fn handlers(
    actor: Actor,
    admin: Data<Admin>,
    Query(of): Query<OfSource>,
) -> Result<Json<Items<HandlerVersion>>> {
    Ok(Json(Items { items: admin.handlers(&actor, of.source.as_deref()).await? }))
}

/// One handler version
#[utoipa::path(
    get, path = "/handlers/{source}/{version}",
    params(("source" = String, Path), ("version" = String, Path)),
    responses((status = OK, body = HandlerVersion)),
)]
pub async fn handler(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<(String, String)>,
    _: NoQuery,
) -> Result<Json<HandlerVersion>> {
    admin.handler(&actor, &path.0, &path.1).await.map(Json)
}

/// The audit log, newest first
///
/// Needs the role `operator`.
#[utoipa::path(
    get, path = "/audit",
    params(AuditFilter, PageQuery),
    responses((status = OK, body = Page<AuditEntry>)),
)]
pub async fn audit(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<AuditFilter>,
) -> Result<Json<Page<AuditEntry>>> {
    admin.audit_log(&actor, &filter, &page).await.map(Json)
}
