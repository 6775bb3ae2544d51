//! Jobs, and the replays and rebuilds among them.

use actix_web::web::{Data, Json, Path};
use hookrail_store::jobs::Job;
use hookrail_store::reports::Page;
use hookrail_store::reports::jobs::{ItemFilter, JobFilter, JobItem, JobMatch};

use super::extract::{Body, Id, NoQuery, Nothing, Paged};
use crate::query::PageQuery;
use crate::service::Upload;
use crate::{Actor, Admin, Result};

/// Replays and rebuilds, newest first
#[utoipa::path(
    get, path = "/replays",
    params(JobFilter, PageQuery),
    responses((status = OK, body = Page<Job>)),
)]
pub async fn replays(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<JobFilter>,
) -> Result<Json<Page<Job>>> {
    admin.replays(&actor, &filter, &page).await.map(Json)
}

/// A replay's progress
///
/// A replay is a job: `/jobs/{id}` has its items, and cancels it.
#[utoipa::path(get, path = "/replays/{id}", params(Id), responses((status = OK, body = Job)))]
pub async fn replay(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    _: NoQuery,
) -> Result<Json<Job>> {
    admin.job(&actor, path.id).await.map(Json)
}

/// All jobs, newest first
#[utoipa::path(
    get, path = "/jobs",
    params(JobFilter, PageQuery),
    responses((status = OK, body = Page<Job>)),
)]
pub async fn jobs(
    actor: Actor,
    admin: Data<Admin>,
    Paged(filter, page): Paged<JobFilter>,
) -> Result<Json<Page<Job>>> {
    admin.jobs(&actor, &filter, &page).await.map(Json)
}

/// A job's progress
#[utoipa::path(get, path = "/jobs/{id}", params(Id), responses((status = OK, body = Job)))]
pub async fn job(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    _: NoQuery,
) -> Result<Json<Job>> {
    admin.job(&actor, path.id).await.map(Json)
}

/// Each entity of a job, before and after
#[utoipa::path(
    get, path = "/jobs/{id}/items",
    params(Id, ItemFilter, PageQuery),
    responses((status = OK, body = Page<JobItem>)),
)]
pub async fn job_items(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Paged(filter, page): Paged<ItemFilter>,
) -> Result<Json<Page<JobItem>>> {
    admin.job_items(&actor, path.id, &filter, &page).await.map(Json)
}

/// What a search or an erasure has found
///
/// Needs the role `reader`. It names the payloads, and holds none of them.
#[utoipa::path(
    get, path = "/jobs/{id}/matches",
    params(Id, PageQuery),
    responses((status = OK, body = Page<JobMatch>)),
)]
pub async fn job_matches(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Paged(_, page): Paged<Nothing>,
) -> Result<Json<Page<JobMatch>>> {
    admin.job_matches(&actor, path.id, &page).await.map(Json)
}

/// Upload a part of an import's file
///
/// For whoever started the import, with `from_file`. A job whose next part does not come within
/// five minutes fails, and takes nothing.
#[utoipa::path(
    post, path = "/imports/{id}/objects",
    params(Id),
    request_body = Upload,
    responses((status = OK, body = Job)),
)]
pub async fn upload_objects(
    actor: Actor,
    admin: Data<Admin>,
    path: Path<Id>,
    Body(upload): Body<Upload>,
) -> Result<Json<Job>> {
    admin.upload(&actor, path.id, upload).await.map(Json)
}
