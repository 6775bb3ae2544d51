//! Sign-ins to the dashboard. They are kept here so that every gateway knows of them, and of their
//! end.

use std::time::Duration;

use uuid::Uuid;

use crate::sql::{Params, record};
use crate::{Result, Store};

record! {
    #[derive(Debug, Clone)]
    pub struct Session {
        pub key: Uuid,
        /// Of someone who signed in through their company, with the groups that have a role.
        pub name: Option<String>,
        pub groups: Option<Vec<String>>,
    }
}

pub async fn open(store: &Store, key: Uuid, lifetime: Duration) -> Result<()> {
    begin(store, Session { key, name: None, groups: None }, lifetime).await
}

/// Also clears away those that have expired.
pub async fn begin(store: &Store, session: Session, lifetime: Duration) -> Result<()> {
    let sql = "
        with expired as (delete from sessions where expires_at < now())
        insert into sessions (key, expires_at, name, groups)
        values ($1, now() + make_interval(secs => $2), $3, $4)";
    let params = Params::new().one(session.key).one(lifetime).one(session.name.as_ref());
    store.rows(sql, params.all(session.groups.iter().flatten())).await.map(drop)
}

/// The one of these keys that is a live session's.
pub async fn find(store: &Store, keys: &[Uuid]) -> Result<Option<Uuid>> {
    Ok(live(store, keys).await?.map(|session| session.key))
}

pub async fn live(store: &Store, keys: &[Uuid]) -> Result<Option<Session>> {
    let sql = "select * from sessions where key = any($1) and expires_at > now()";
    store.record(sql, Params::new().all(keys.iter().copied())).await
}

pub async fn close(store: &Store, keys: &[Uuid]) -> Result<()> {
    store
        .rows("delete from sessions where key = any($1)", Params::new().all(keys.iter().copied()))
        .await
        .map(drop)
}
