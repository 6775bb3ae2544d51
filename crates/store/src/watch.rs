//! Lets one gateway at a time watch the health, and keeps what it remembers for the next.

use std::time::Duration;

use uuid::Uuid;

use crate::sql::{Bytea, Params, column};
use crate::{Result, Store};

/// Takes or renews the lease, and gives the stored state. `None` while another holds it, unless
/// this one `insists`.
pub async fn take(
    store: &Store,
    holder: Uuid,
    lease: Duration,
    insists: bool,
) -> Result<Option<Vec<u8>>> {
    let sql = "
        update watch set holder = $1, leased_until = now() + make_interval(secs => $2)
        where $3 or holder is null or holder = $1 or leased_until < now()
        returning coalesce(state, '') as state";
    let rows = store.rows(sql, Params::new().one(holder).one(lease).one(insists)).await?;
    Ok(column::<Bytea>(&rows, "state")?.pop().map(|state| state.0))
}

/// Does nothing if another has taken over.
pub async fn save(store: &Store, holder: Uuid, state: &[u8]) -> Result<()> {
    let sql = "update watch set state = $2 where holder = $1";
    store.rows(sql, Params::new().one(holder).one(state)).await.map(drop)
}

pub async fn release(store: &Store, holder: Uuid) -> Result<()> {
    let sql = "update watch set holder = null where holder = $1";
    store.rows(sql, Params::new().one(holder)).await.map(drop)
}

pub async fn state(store: &Store) -> Result<Vec<u8>> {
    let rows = store.rows("select coalesce(state, '') as state from watch", Params::new()).await?;
    Ok(column::<Bytea>(&rows, "state")?.pop().map(|state| state.0).unwrap_or_default())
}
