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
        /// The name of the token.
        pub actor: String,
        pub action: Act,
        /// An id, a destination's name, or `SOURCE/KIND/ID`.
        pub target: String,
        pub reason: Option<String>,
        /// The scope of a job or of a bulk action, or an erasure's counts.
        #[schema(value_type = Option<Object>)]
        pub detail: Option<Json>,
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    pub action: Option<Act>,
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
    Search::newest_first("audit_log", paging.after)
        .and("t.actor = ?", filter.actor.as_ref())
        .and("t.action = ?", filter.action)
        .and("t.target = ?", filter.target.as_ref())
        .and("t.at >= ?", filter.since)
        .and("t.at < ?", filter.until)
        .page(store, "t.*", paging.limit)
        .await
}
