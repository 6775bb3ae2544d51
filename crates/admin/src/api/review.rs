//! What waits for a provider.

use actix_web::web::{Data, Json};
use hookrail_store::reports::Page;
use hookrail_store::reports::entities::{Reconciliation, ReconciliationFilter};

use super::extract::Paged;
use crate::query::PageQuery;
use crate::{Actor, Admin, Result};

/// The fetches that have not been answered yet
#[utoipa::path(
    get, path = "/reconciliations",
    params(ReconciliationFilter, PageQuery),
    responses((status = OK, body = Page<Reconciliation>)),
)]
pub async fn reconciliations(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<ReconciliationFilter>,
) -> Result<Json<Page<Reconciliation>>> {
    admin.reconciliations(&actor, &filter, &page).await.map(Json)
}
