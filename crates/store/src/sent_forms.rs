//! The dashboard's forms that have been sent, so that each acts once on whichever gateway.

use uuid::Uuid;

use crate::sql::{Bytea, Params};
use crate::{Result, Store};

pub enum Sent {
    /// It is this request's to act.
    First,
    /// An earlier request is still at it.
    Running,
    Done(Vec<u8>),
}

/// Also clears away those whose session has ended.
pub async fn claim(store: &Store, key: Uuid) -> Result<Sent> {
    let sql = "
        with old as (delete from sent_forms where at < now() - interval '1 day'),
             new as (insert into sent_forms (key) values ($1) on conflict do nothing returning 1)
        select exists (select from new) as is_first,
               (select outcome from sent_forms where key = $1) as outcome";
    let Some(row) = store.rows(sql, Params::new().one(key)).await?.pop() else {
        return Ok(Sent::Running);
    };
    Ok(match row.get::<Option<Bytea>>("outcome")? {
        _ if row.get("is_first")? => Sent::First,
        Some(outcome) => Sent::Done(outcome.0),
        None => Sent::Running,
    })
}

/// Without an outcome nothing was done, and the form may be sent again.
pub async fn conclude(store: &Store, key: Uuid, outcome: Option<&[u8]>) -> Result<()> {
    let sql = "
        with refused as (delete from sent_forms where key = $1 and $2 is null)
        update sent_forms set outcome = $2 where key = $1 and $2 is not null";
    store.rows(sql, Params::new().one(key).one(outcome)).await.map(drop)
}
