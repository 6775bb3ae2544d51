//! Destinations.

use actix_web::web::{Data, Json, Path};

use super::extract::NoQuery;
use crate::service::{Destination, Items};
use crate::{Actor, Admin, Result};

/// Each destination's backlog, last error, limits and breaker
#[utoipa::path(get, path = "/destinations", responses((status = OK, body = Items<Destination>)))]
pub async fn destinations(
    actor: Actor,
    admin: Data<Admin>,
    _: NoQuery,
) -> Result<Json<Items<Destination>>> {
    Ok(Json(Items { items: admin.destinations(&actor).await? }))
}

/// One destination
#[utoipa::path(
    get, path = "/destinations/{name}",
    params(("name" = String, Path)),
    responses((status = OK, body = Destination)),
)]
pub async fn destination(
    actor: Actor,
    admin: Data<Admin>,
    name: Path<String>,
    _: NoQuery,
) -> Result<Json<Destination>> {
    admin.destination(&actor, &name).await.map(Json)
}
