//! Sign-ins to the dashboard. They are kept here so that every gateway knows of them, and of their
//! end.

use std::time::Duration;

use uuid::Uuid;

use crate::sql::{Params, column};
use crate::{Result, Store};

/// Also clears away those that have expired.
pub async fn open(store: &Store, key: Uuid, lifetime: Duration) -> Result<()> {
    let sql = "
        with expired as (delete from sessions where expires_at < now())
        insert into sessions (key, expires_at) values ($1, now() + make_interval(secs => $2))";
    store.rows(sql, Params::new().one(key).one(lifetime)).await.map(drop)
}

/// The one of these keys that is a live session's.
pub async fn find(store: &Store, keys: &[Uuid]) -> Result<Option<Uuid>> {
    let sql = "select key from sessions where key = any($1) and expires_at > now()";
    Ok(column(&store.rows(sql, Params::new().all(keys.iter().copied())).await?, "key")?.pop())
}

pub async fn close(store: &Store, keys: &[Uuid]) -> Result<()> {
    store
        .rows("delete from sessions where key = any($1)", Params::new().all(keys.iter().copied()))
        .await
        .map(drop)
}
