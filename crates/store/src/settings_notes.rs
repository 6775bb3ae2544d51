//! Why running processes do not have the settings that their files have.

use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Params, record};
use crate::{Result, Store};

/// How long a note outlives its last renewal, and so its process.
pub const NOTE_LIFE: Duration = Duration::from_secs(10);

record! {
    #[derive(Debug, Clone, PartialEq)]
    pub struct SettingsNote {
        /// Such as `gateway`.
        pub role: String,
        /// The files are wrong. Otherwise some of their keys need a restart.
        pub is_refused: bool,
        /// The mistakes, or those keys.
        pub detail: String,
        pub since: Timestamp,
    }
}

/// Stores, renews or removes a process's note.
pub async fn set(store: &Store, process: Uuid, note: Option<&SettingsNote>) -> Result<()> {
    let mut tx = store.begin_report().await?;
    let sql = "
        delete from settings_notes where process in (
            select process from settings_notes where process = $1 or expires_at < now()
            for update skip locked)";
    tx.run(sql, Params::new().one(process)).await?;
    if let Some(SettingsNote { role, is_refused, detail, since }) = note {
        let sql = "
            insert into settings_notes (process, role, is_refused, detail, since, expires_at)
            values ($1, $2, $3, $4, $5, now() + make_interval(secs => $6))";
        let params = Params::new().one(process).one(role).one(*is_refused).one(detail);
        tx.run(sql, params.one(*since).one(NOTE_LIFE)).await?;
    }
    tx.commit().await
}

/// The oldest first.
pub(crate) async fn read(store: &Store) -> Result<Vec<SettingsNote>> {
    let sql = "select * from settings_notes where expires_at > now() order by since";
    crate::sql::records(&store.report(sql, Params::new()).await?)
}
