//! Jobs, and what they did to each entity.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use uuid::Uuid;

use super::search::Search;
use super::{EntityName, Page, Paging};
use crate::jobs::{Action, ItemResult, Job, JobStatus, Place, Summary};
use crate::sql::Params;
use crate::sql::record;
use crate::{Result, Store};
use utoipa::ToSchema;

record! {
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct JobItem {
        #[serde(default)]
        pub source: String,
        /// Null for an event that has none.
        pub entity: Option<EntityName>,
        /// That event.
        pub event_id: Option<Uuid>,
        /// Null until the job has been there.
        pub result: Option<ItemResult>,
        /// What was done, or why not.
        pub note: Option<String>,
        pub before: Option<Summary>,
        pub after: Option<Summary>,
        /// Set in place of an entity or an event, for a delivery that gave no event.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub delivery_id: Option<Uuid>,
    }
}

record! {
    /// A payload in which a search or an erasure has found what it looks for.
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct JobMatch {
        pub place: Place,
        /// Of the event, the delivery, the answer or the effect. Null for an entity.
        pub id: Option<Uuid>,
        pub entity: Option<EntityName>,
        /// An event's type, an effect's destination, or why a delivery could not be read.
        pub what: Option<String>,
        /// When it was received or made, or when an entity last changed.
        pub at: Option<Timestamp>,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    pub source: Option<String>,
    pub action: Option<Action>,
    pub status: Option<JobStatus>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ItemFilter {
    pub result: Option<ItemResult>,
}

/// Newest first, of these actions.
pub async fn list(
    store: &Store,
    filter: &JobFilter,
    actions: &[Action],
    paging: Paging,
) -> Result<Page<Job>> {
    let search = search(filter, paging.after).and_any("t.action = any(?)", actions.to_vec());
    search.page(store, "t.*", paging.limit).await
}

pub(super) fn search(filter: &JobFilter, before: Option<Uuid>) -> Search<'_> {
    Search::newest_first("jobs", before)
        .and("t.source = ?", filter.source.as_ref())
        .and("t.action = ?", filter.action)
        .and("t.status = ?", filter.status)
}

pub async fn get(store: &Store, id: Uuid) -> Result<Option<Job>> {
    store.record("select * from jobs where id = $1", Params::new().one(id)).await
}

/// In the order in which the job works.
pub async fn items(
    store: &Store,
    job: Uuid,
    filter: &ItemFilter,
    paging: Paging,
) -> Result<Page<JobItem>> {
    let columns = "
        t.*,
        coalesce(nullif((select source from jobs where id = t.job_id), ''),
                 (select source from entities where subject = t.subject),
                 (select source from events where id = t.subject), '') as source,
        case when kind is not null and entity_id is not null then array[kind, entity_id] end
            as entity,
        (select id from events where id = t.subject and t.entity_id is null) as event_id,
        (select id from deliveries where id = t.subject and t.entity_id is null) as delivery_id";
    Search::by_subject("job_items", paging.after)
        .and("t.job_id = ?", Some(job))
        .and("t.result = ?", filter.result)
        .page(store, columns, paging.limit)
        .await
}

/// Newest first, with entities among them in no order. An erasure has its dry run's.
pub async fn matches(store: &Store, job: &Job, paging: Paging) -> Result<Page<JobMatch>> {
    let sql = "
        select t.id::text as page_key, place, case when place <> 'entity' then t.id end as id,
               coalesce((select array[kind, id] from entities where subject = t.subject),
                        (select array[kind, entity_id] from events
                         where id = t.id and entity_id is not null)) as entity,
               coalesce((select type from events where id = t.id),
                        (select destination from effects where id = t.id),
                        (select problem from deliveries where id = t.id)) as what,
               case when place = 'entity'
                    then (select updated_at from entities where subject = t.subject)
                    else to_timestamp(('x' || left(replace(t.id::text, '-', ''), 12))
                                      ::bit(48)::bigint / 1000.0) end as at
        from (select * from job_matches where job_id = $1 and id < $2
              order by id desc limit $3) as t
        order by t.id desc";
    let params = Params::new().one(job.scope.shown_by.unwrap_or(job.id));
    let params = params.one(paging.after.unwrap_or(Uuid::max())).one(paging.limit + 1);
    Page::of(store.report(sql, params).await?, paging.limit)
}
