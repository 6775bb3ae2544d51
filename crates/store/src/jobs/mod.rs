//! Jobs: an operator's request that workers carry out, entity by entity.
//!
//! A job first lists the subjects in its scope, and then works through them. Each step is one
//! transaction that holds the job's row, so a worker's death loses nothing. A job that catches up
//! or imports calls a provider, and so has a [`Lister`](crate::listing::Lister) for its steps.
//!
//! [`Job`] is the operator API's answer, and [`RunningJob`] is the row that workers go by.

mod items;
mod matches;
mod moves;
mod running;
mod scope;
mod shown;
mod upload;

pub use hookrail_core::action::JobAction as Action;
use hookrail_core::enums;
use hookrail_core::search::Terms;
use jiff::Timestamp;
use uuid::Uuid;

pub use self::items::{Item, ItemResult, ItemRole, Summary, finish_items};
pub use self::matches::{ErasureCounts, Match, Place};
pub use self::moves::Move;
pub use self::running::RunningJob;
pub use self::scope::Scope;
pub use self::shown::{DryRun, lock_dry_run, set_real_run};
pub use self::upload::upload;
use crate::sql::{Bytea, Params, stored_enums};
use crate::sql::{Record, record};
use crate::{Result, Tx};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

enums! {
    #[derive(utoipa::ToSchema)]
    pub enum JobStatus { Running, Done, Failed, Cancelled }
}

enums! {
    #[derive(utoipa::ToSchema)]
    pub enum Phase {
        /// A replay looks for events in the deliveries that gave none.
        Deliveries,
        /// `total` is still growing.
        Listing,
        Working,
        /// An import waits for the rest of its file.
        Uploading,
    }
}

stored_enums!(Action, JobStatus, Phase);

#[derive(Debug, Clone)]
pub struct NewJob {
    pub action: Action,
    pub source: String,
    pub scope: Scope,
    /// It must be stored for the source.
    pub handler_version: String,
    /// Reports before and after, and changes nothing.
    pub dry_run: bool,
    pub reason: String,
    pub requested_by: String,
}

record! {
    /// An operator's request, which workers carry out.
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct Job {
        pub id: Uuid,
        pub action: Action,
        /// Empty for a seed or a resend of all the destination's sources, as is `handler_version`.
        pub source: String,
        pub scope: Scope,
        pub handler_version: String,
        pub dry_run: bool,
        pub reason: String,
        pub requested_by: String,
        pub status: JobStatus,
        pub phase: Phase,
        /// No part of the API: it is here for the deprecated functions.
        #[serde(skip)]
        pub cursor: Option<Uuid>,
        /// How many entities, and events without one, are in scope. It grows until the phase is
        /// `working`.
        pub total: i64,
        /// How many of them the job has been to.
        pub done: i64,
        pub changed: i64,
        /// Left alone, for a reason that the item gives.
        pub skipped: i64,
        /// How many items it has read: of the provider's lists, of a file, or in a search.
        #[serde(default)]
        pub listed: i64,
        /// Why it has failed. While it runs, why its last call to the provider did.
        pub error: Option<String>,
        pub created_at: Timestamp,
        pub finished_at: Option<Timestamp>,
        /// Of a dry run: the job that has carried it out.
        #[serde(default)]
        pub real_run: Option<Uuid>,
        /// How much of the source a search or an erasure has read.
        #[serde(default)]
        pub percent: Option<i32>,
        /// What an erasure has removed so far, or would.
        #[serde(default)]
        pub erased: Option<ErasureCounts>,
    }
}

impl Job {
    /// It is a dry run that can be carried out.
    pub fn awaits_real_run(&self) -> bool {
        let is_shown = self.dry_run && self.status == JobStatus::Done;
        is_shown && self.real_run.is_none() && !self.scope.from_file
    }
}

pub async fn create(tx: &mut Tx, job: &NewJob) -> Result<Uuid> {
    let id = Uuid::now_v7();
    let phase = if job.action == Action::Replay && job.scope.is_only_time() {
        Phase::Deliveries
    } else if job.scope.from_file {
        Phase::Uploading
    } else {
        Phase::Listing
    };
    let params = Params::new()
        .one(id)
        .one(job.action)
        .one(&job.source)
        .one(Bytea(serde_json::to_vec(&job.scope)?))
        .one(&job.handler_version)
        .one(job.dry_run)
        .one(&job.reason)
        .one(&job.requested_by)
        .one(phase)
        .one(job.action.lists())
        .one(if job.scope.from_file { upload::PATIENCE } else { Default::default() });
    let sql = "
        with lister as (
            insert into listers (id, source, is_job, due_at)
            select $1, $3, true, now() + make_interval(secs => $11) where $10)
        insert into jobs (
            id, action, source, scope, handler_version, dry_run, reason, requested_by, phase,
            leased_until)
        values ($1, $2, $3, $4, $5, $6, $7, $8, $9,
                case when $10 then 'infinity'::timestamptz end)";
    tx.run(sql, params).await?;
    Ok(id)
}

/// What only the store needs to know of a new job.
#[derive(Debug, Clone, Copy)]
pub struct Background<'a> {
    pub audit_entry: i64,
    /// Its source's handler version now, whichever it runs under.
    pub present_version: &'a str,
    pub terms: Option<&'a Terms>,
}

pub async fn set_background(tx: &mut Tx, id: Uuid, background: Background<'_>) -> Result<()> {
    let Background { audit_entry, present_version, terms } = background;
    let terms = terms.map(serde_json::to_vec).transpose()?.map(Bytea);
    let sql = "update jobs set audit_entry = $2, present_version = $3, terms = $4 where id = $1";
    let params = Params::new().one(id).one(audit_entry).one(present_version).one(terms);
    tx.run(sql, params).await.map(drop)
}

/// Ends a running job. What it has done stays done. False if it was not running.
pub async fn end(tx: &mut Tx, id: Uuid, status: JobStatus, error: Option<&str>) -> Result<bool> {
    let sql = "
        update jobs set status = $2, error = $3, finished_at = now(), terms = null
        where id = $1 and status = 'running'";
    let has_ended = tx.run(sql, Params::new().one(id).one(status).one(error)).await? > 0;
    // So that a worker removes what it has listed.
    let sql = "update listers set due_at = now() where id = $1 and lease is null";
    tx.run(sql, Params::new().one(id)).await.map(|_| has_ended)
}

/// Shows why a running job does not get on, or that it does again.
pub async fn note_error(tx: &mut Tx, id: Uuid, error: Option<&str>) -> Result<()> {
    let sql = "update jobs set error = $2 where id = $1 and error is distinct from $2";
    tx.run(sql, Params::new().one(id).one(error)).await.map(drop)
}

pub async fn advance(tx: &mut Tx, id: Uuid, phase: Phase, cursor: Option<Uuid>) -> Result<()> {
    tx.run(
        "update jobs set phase = $2, cursor = $3,
             passes = passes + (phase = 'working' and cursor is not null and $3 is null)::int
         where id = $1",
        Params::new().one(id).one(phase).one(cursor),
    )
    .await
    .map(drop)
}

#[deprecated(note = "use `RunningJob::take`")]
pub async fn take(tx: &mut Tx) -> Result<Option<Job>> {
    let Some(job) = RunningJob::take(tx).await? else { return Ok(None) };
    let row = tx.row("select * from jobs where id = $1", Params::new().one(job.id)).await?;
    row.as_ref().map(Job::from_row).transpose()
}

#[deprecated(note = "use `RunningJob::list_more`")]
pub async fn list_more(tx: &mut Tx, job: &Job, kinds: &[&str]) -> Result<Option<Uuid>> {
    RunningJob::from(job).list_more(tx, kinds).await
}

#[deprecated(note = "use `RunningJob::waiting_items`")]
pub async fn waiting_items(tx: &mut Tx, job: &Job, limit: usize) -> Result<Vec<Item>> {
    RunningJob::from(job).waiting_items(tx, limit).await
}

impl From<&Job> for RunningJob {
    fn from(job: &Job) -> Self {
        let Job {
            id,
            action,
            source,
            scope,
            handler_version,
            dry_run,
            phase,
            cursor,
            changed,
            skipped,
            ..
        } = job.clone();
        Self {
            id,
            action,
            source,
            scope,
            handler_version,
            dry_run,
            phase,
            cursor,
            changed,
            skipped,
            passes: 0,
        }
    }
}
