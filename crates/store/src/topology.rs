//! How many queues the broker has, and who is binding them. No transaction waits for the broker.

use std::time::Duration;

use hookrail_core::partition::{QueueRegistry, RegistryCall};
use uuid::Uuid;

use crate::sql::{Params, column};
use crate::{Result, Store};

/// Binding takes milliseconds. Two that bind at once can only route a key elsewhere, which costs
/// time.
const LOCK_LIFE: Duration = Duration::from_secs(5);
const LOCK_POLL: Duration = Duration::from_millis(25);

/// How many queues a prefix has, if it has been declared.
pub async fn partitions(store: &Store, prefix: &str) -> Result<Option<u16>> {
    let rows = store
        .rows("select partitions from topologies where prefix = $1", Params::new().one(prefix))
        .await?;
    Ok(column(&rows, "partitions")?.pop())
}

pub(crate) async fn lock(store: &Store, prefix: &str, holder: Uuid, queues: u16) -> Result<u16> {
    let sql = "
        insert into topologies as t (prefix, locked_by, partitions, locked_until)
        values ($1, $2, $3, now() + make_interval(secs => $4))
        on conflict (prefix) do update set locked_by = $2, locked_until = excluded.locked_until,
            partitions = greatest(t.partitions, $3)
        where t.locked_until is null or t.locked_until <= now() returning partitions";
    loop {
        let params = Params::new().one(prefix).one(holder).one(queues).one(LOCK_LIFE);
        match column(&store.rows(sql, params).await?, "partitions")?.pop() {
            Some(known) => return Ok(known),
            None => tokio::time::sleep(LOCK_POLL).await,
        }
    }
}

pub(crate) async fn unlock(store: &Store, prefix: &str, holder: Uuid, queues: u16) -> Result<()> {
    let sql = "
        update topologies set partitions = $3, locked_by = null, locked_until = null
        where prefix = $1 and locked_by = $2";
    store.rows(sql, Params::new().one(prefix).one(holder).one(queues)).await.map(drop)
}

impl QueueRegistry for Store {
    fn lock<'a>(&'a self, prefix: &'a str, holder: Uuid, queues: u16) -> RegistryCall<'a, u16> {
        Box::pin(async move { Ok(lock(self, prefix, holder, queues).await?) })
    }

    fn unlock<'a>(&'a self, prefix: &'a str, holder: Uuid, queues: u16) -> RegistryCall<'a, ()> {
        Box::pin(async move { Ok(unlock(self, prefix, holder, queues).await?) })
    }
}
