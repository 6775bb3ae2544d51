//! The rules that each source has had.

use jiff::Timestamp;

use crate::sql::record;
use crate::sql::{Params, batch};
use crate::{Result, Store};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

record! {
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct HandlerVersion {
        pub source: String,
        pub version: String,
        pub created_at: Timestamp,
        /// When gateways last changed over to it.
        #[serde(default)]
        pub in_use_since: Option<Timestamp>,
        /// It is what this gateway's settings say.
        pub current: bool,
        /// As TOML, without secrets.
        pub rules: String,
    }
}

/// By source, the last in use first. `current` holds (source, version).
pub async fn list(
    store: &Store,
    source: Option<&str>,
    version: Option<&str>,
    current: &[(&str, &str)],
) -> Result<Vec<HandlerVersion>> {
    batch! {
        struct Current<'a> { source: &'a str, version: &'a str }
    }
    let current = current.iter().map(|&(source, version)| Current { source, version });
    let sql = "
        select source, version, created_at, rules,
               coalesce(in_use_since, created_at) as in_use_since,
               (source, version) in (select source, version from $present) as current
        from handler_versions where ($1 is null or source = $1) and ($2 is null or version = $2)
        order by source, coalesce(in_use_since, created_at) desc";
    store.records(sql, Params::new().one(source).one(version).batch("present", current)).await
}

/// Whether the settings have ever had this source.
pub async fn knows_source(store: &Store, name: &str) -> Result<bool> {
    Ok(!store
        .rows("select from sources where name = $1", Params::new().one(name))
        .await?
        .is_empty())
}
