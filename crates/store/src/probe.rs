//! Whether PostgreSQL would take a delivery now. Reading does not show that: a standby, a primary
//! that waits for its standby and one with a full disk all answer a query.

use std::sync::atomic::Ordering::Relaxed;

use crate::sql::Params;
use crate::{Result, Store, Tx, ids, migrate};

/// Commits a write.
pub async fn write(store: &Store) -> Result<()> {
    migrate::require_current(store).await?;
    if store.server.is_suspect.load(Relaxed) {
        rehearse(store).await?;
        store.server.is_suspect.store(false, Relaxed);
    }
    let mut tx = store.begin().await?;
    touch(&mut tx).await?;
    tx.commit().await
}

/// Makes the commit wait for the disk and for synchronous standbys, and so for every commit before
/// it.
pub(crate) async fn touch(tx: &mut Tx) -> Result<()> {
    tx.run("update probe set written_at = now()", Params::new()).await.map(drop)
}

/// One small row fits on a full disk, so this writes a delivery of 256 KiB, and takes it back.
async fn rehearse(store: &Store) -> Result<()> {
    let sql = "
        with delivery as (
            insert into deliveries (id, received_at, size, source, status, handler_version, sha256)
            values ($1, now(), 0, '', 'received', '', ''))
        insert into payloads (id, body)
        select $1, string_agg(uuid_send(gen_random_uuid()), '') from generate_series(1, 16384)";
    let mut tx = store.begin().await?;
    tx.run(sql, Params::new().one(ids::new_delivery())).await?;
    tx.rollback().await
}
