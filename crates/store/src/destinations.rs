//! What applies to all of a destination's effects at once.

use hookrail_core::event::Subject;
use hookrail_core::lane::Lane;
use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Params, column};
use crate::{Result, Store, Tx, lanes};

/// Since when and by whom it is paused, if it is. That holds until the transaction ends.
pub async fn lock_pause(tx: &mut Tx, destination: &str) -> Result<Option<(Timestamp, String)>> {
    let sql = "select paused_at, paused_by from destinations where name = $1 for no key update";
    let Some(row) = tx.row(sql, Params::new().one(destination)).await? else { return Ok(None) };
    Ok(row.get::<Option<Timestamp>>("paused_at")?.zip(row.get("paused_by")?))
}

/// Stops a destination's calls, and its give-up clock. False if there is no such destination.
pub async fn pause(tx: &mut Tx, destination: &str, by: &str) -> Result<bool> {
    let sql = "
        update destinations
        set paused_at = coalesce(paused_at, now()), paused_by = coalesce(paused_by, $2)
        where name = $1";
    Ok(tx.run(sql, Params::new().one(destination).one(by)).await? > 0)
}

/// False if there is no such destination.
pub async fn resume(tx: &mut Tx, destination: &str) -> Result<bool> {
    let sql = "
        update destinations set paused_total = paused_total + coalesce(now() - paused_at, '0'),
            paused_at = null, paused_by = null
        where name = $1";
    Ok(tx.run(sql, Params::new().one(destination)).await? > 0)
}

/// Frees the lanes that dead effects blocked before `on_dead` became `"continue"`.
pub async fn unblock(store: &Store, destination: &str) -> Result<()> {
    let sql = "
        select subject from lanes where destination = $1 and state = 'blocked' and subject > $2
        order by subject limit 1000 for update";
    let mut cursor = Some(Subject(Uuid::nil()));
    while let Some(after) = cursor {
        let mut tx = store.begin().await?;
        let blocked =
            column(&tx.rows(sql, Params::new().one(destination).one(after)).await?, "subject")?;
        lanes::change(&mut tx, destination, &blocked, Lane::unblock).await?;
        tx.commit().await?;
        cursor = blocked.last().copied();
    }
    Ok(())
}
