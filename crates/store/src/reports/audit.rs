//! The audit log.

use hookrail_core::json::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::search::Search;
use super::{Page, Paging};
use crate::audit::Act;
use crate::sql::record;
use crate::{Result, Store};
use utoipa::ToSchema;

record! {
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct AuditEntry {
        pub id: i64,
        pub at: Timestamp,
        /// The name of the token, or of the person.
        pub actor: String,
        pub action: Act,
        /// An id, a destination's name, or `SOURCE/KIND/ID`.
        pub target: String,
        pub reason: Option<String>,
        /// The scope of a job or of a bulk action, or an erasure's counts.
        #[schema(value_type = Option<Object>)]
        pub detail: Option<Json>,
        /// Up to three of the entities that it is about, each as `SOURCE/KIND/ID`.
        #[serde(default)]
        pub entities: Vec<String>,
    }
}

impl AuditEntry {
    pub fn is_dry_run(&self) -> bool {
        let said = self.detail.as_ref().and_then(|detail| detail.get("dry_run"));
        said.is_some_and(|value| value.text() == "true")
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    pub action: Option<Act>,
    /// A target, or an entity that the entries are about: its id, or `SOURCE/KIND/ID`.
    pub target: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// Newest first.
pub async fn list(
    store: &Store,
    filter: &AuditFilter,
    paging: Paging<i64>,
) -> Result<Page<AuditEntry>> {
    let columns = "
        t.*, array(select (select source || '/' || kind || '/' || id from entities
                           where subject = a.subject) as name
                   from audited_subjects as a where entry = t.id
                   and exists (select from entities where subject = a.subject offset 0) limit 3)
             as entities";
    search(filter, paging.after).page(store, columns, paging.limit).await
}

pub(super) fn search(filter: &AuditFilter, before: Option<i64>) -> Search<'_> {
    let named = "
        from entities where id in (?, substring(? from '^[^/]*/[^/]*/(.*)$'))
        and ? in (id, source || '/' || kind || '/' || id)";
    let about = format!(
        "t.target = any(? || array(select source || '/' || kind || '/' || id {named}))
         or t.id = any(array(select entry from audited_subjects
                             where subject = any(array(select subject {named}))))"
    );
    Search::newest_first("audit_log", before)
        .and("t.actor = ?", filter.actor.as_ref())
        .and("t.action = ?", filter.action)
        .and(&about, filter.target.as_ref())
        .and("t.at >= ?", filter.since)
        .and("t.at < ?", filter.until)
}
