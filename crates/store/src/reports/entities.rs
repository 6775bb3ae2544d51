//! Entities without their data, and the fetches that they wait for.

use hookrail_core::enums::Flag;
use hookrail_core::event::Subject;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::search::{ANY_SOURCE, Search};
use super::{Change, EntityName, Page, Paging};
use crate::sql::record;
use crate::sql::{Bytea, Params, column};
use crate::{Result, Store};
use utoipa::ToSchema;

record! {
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct Entity {
        pub source: String,
        pub kind: String,
        pub id: String,
        pub state: Option<String>,
        pub position: Option<String>,
        /// 0 while nothing is applied.
        pub revision: i64,
        pub deleted: bool,
        /// Why it may not be in its newest state.
        pub flags: Vec<Flag>,
        pub updated_at: Timestamp,
        /// Some of its evidence is purged or erased, so it cannot be rebuilt.
        pub history_purged: bool,
        /// Set while it stays erased: until a newer event comes, or an admin lifts that.
        #[serde(default)]
        pub erased_at: Option<Timestamp>,
        /// For an action's `if_version`.
        #[serde(default)]
        pub version: String,
    }
}

pub(super) const COLUMNS: &str = "
    t.source, t.kind, t.id, t.state, t.position, t.revision, t.deleted, t.flags, t.updated_at,
    t.history_purged, t.erased_at, version_of(t.subject) as version";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EntityFilter {
    pub source: Option<String>,
    pub kind: Option<String>,
    pub id: Option<String>,
    pub state: Option<String>,
    pub flag: Option<Flag>,
    /// Those with any flag.
    pub flagged: Option<bool>,
    /// The latest changed first. One that changes between two pages may then be missed.
    pub latest: Option<bool>,
}

/// In an order that means nothing, and never changes.
pub async fn list(store: &Store, filter: &EntityFilter, paging: Paging) -> Result<Page<Entity>> {
    let search = narrowed(Search::by_subject("entities", paging.after), filter);
    search.page(store, COLUMNS, paging.limit).await
}

pub async fn latest(
    store: &Store,
    filter: &EntityFilter,
    paging: Paging<Change>,
) -> Result<Page<Entity>> {
    narrowed(Search::latest_changed(paging.after), filter).page(store, COLUMNS, paging.limit).await
}

pub(super) fn narrowed<'a>(search: Search<'a>, filter: &'a EntityFilter) -> Search<'a> {
    search
        .and("t.source = ?", filter.source.as_ref())
        .and_if(
            filter.source.is_none() && filter.kind.as_ref().or(filter.state.as_ref()).is_some(),
            ANY_SOURCE,
        )
        .and("t.kind = ?", filter.kind.as_ref())
        .and("t.id = ?", filter.id.as_ref())
        .and("t.state = ?", filter.state.as_ref())
        .and("t.flags <> '{}' and ? = any(t.flags)", filter.flag)
        .and_if(filter.flagged == Some(true), "t.flags <> '{}'")
        .and_if(filter.flagged == Some(false), "t.flags = '{}'")
}

pub async fn get(store: &Store, subject: Subject) -> Result<Option<Entity>> {
    store
        .record(
            &format!("select {COLUMNS} from entities as t where subject = $1"),
            Params::new().one(subject),
        )
        .await
}

pub(super) async fn awaits(store: &Store, subject: Subject) -> Result<Option<String>> {
    let sql = "select memory from entities where subject = $1 and 'gap' = any(flags)";
    let memory =
        column::<Bytea>(&store.rows(sql, Params::new().one(subject)).await?, "memory")?.pop();
    let entity = memory
        .map(|memory| serde_json::from_slice::<hookrail_core::order::Entity>(&memory.0))
        .transpose()?;
    Ok(entity.and_then(|entity| entity.awaits()).map(|number| number.0.to_string()))
}

/// The entities of any source and kind that have this id.
pub(super) async fn subjects_of(store: &Store, id: &str) -> Result<Vec<Subject>> {
    column(
        &store.rows("select subject from entities where id = $1", Params::new().one(id)).await?,
        "subject",
    )
}

record! {
    /// A fetch of an entity from its provider that has not been answered yet.
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct Reconciliation {
        pub source: String,
        pub entity: Option<EntityName>,
        pub due_at: Timestamp,
        pub in_flight: bool,
        pub failures: i32,
        pub last_error: Option<String>,
    }
}

const FETCH_COLUMNS: &str = "
    t.*, coalesce(t.leased_until > now(), false) as in_flight,
    (select array[kind, id] from entities where subject = t.subject) as entity";

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReconciliationFilter {
    pub source: Option<String>,
    pub kind: Option<String>,
    /// Those whose last call failed.
    pub failing: Option<bool>,
}

pub async fn reconciliations(
    store: &Store,
    filter: &ReconciliationFilter,
    paging: Paging,
) -> Result<Page<Reconciliation>> {
    Search::by_subject("fetches", paging.after)
        .and("t.source = ?", filter.source.as_ref())
        .and("t.kind = ?", filter.kind.as_ref())
        .and("(t.failures > 0) = ?", filter.failing)
        .page(store, FETCH_COLUMNS, paging.limit)
        .await
}

pub(super) async fn reconciliation(
    store: &Store,
    subject: Subject,
) -> Result<Option<Reconciliation>> {
    store
        .record(
            &format!("select {FETCH_COLUMNS} from fetches as t where subject = $1"),
            Params::new().one(subject),
        )
        .await
}
