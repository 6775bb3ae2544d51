//! Shares a destination's concurrency between workers, and ends the leases of those that are gone.

use std::time::Duration;

use hookrail_core::event::Subject;
use hookrail_core::lane::Lane;
use uuid::Uuid;

use crate::lanes::{self, IS_LEASED};
use crate::sql::{Params, column};
use crate::{Result, Store, Tx};

/// How long a worker's lease, and every lane leased under it, outlives its last renewal.
pub const LEASE_LIFE: Duration = Duration::from_secs(6);

pub struct Renewal<'a> {
    pub destination: &'a str,
    /// The id of the lease.
    pub seat: Uuid,
    pub concurrency: usize,
    pub in_flight: usize,
    /// The lanes that this worker knows it has. Any other under its lease is freed.
    pub lanes: Vec<Subject>,
    pub breaker_open: bool,
    pub last_error: Option<&'a str>,
    pub succeeded: bool,
}

/// A worker's share of one destination.
#[derive(Debug, Clone, Copy, Default)]
pub struct WorkerLease {
    /// How many calls may be in flight from this worker.
    pub slots: usize,
    pub paused: bool,
}

/// Takes or renews a lease, with an equal share of the slots as soon as the others have let go of
/// it.
pub async fn renew(store: &Store, renewal: Renewal<'_>) -> Result<WorkerLease> {
    let Renewal { destination, seat: holder, concurrency, .. } = renewal;
    let mut tx = store.begin().await?;
    let sql = "
        update destinations set last_error = coalesce($2, last_error),
               last_error_at = case when $2 is null then last_error_at else now() end,
               last_success_at = case when $3 then now() else last_success_at end
        where name = $1 returning paused_at is not null as paused";
    let row = tx
        .row(sql, Params::new().one(destination).one(renewal.last_error).one(renewal.succeeded))
        .await?;
    let paused = row.map(|row| row.get("paused")).transpose()?.unwrap_or(false);

    let sql = "
        with expired as (
            delete from seats where destination = $1 and expires_at <= now() and id <> $2)
        select id, slots from seats where destination = $1 and expires_at > now() and id <> $2";
    let (mut others, mut rank, mut taken) = (0, 0, 0);
    for row in tx.rows(sql, Params::new().one(destination).one(holder)).await? {
        others += 1;
        rank += usize::from(row.get::<Uuid>("id")? < holder);
        taken += row.get::<usize>("slots")?;
    }
    let share = concurrency / (others + 1) + usize::from(rank < concurrency % (others + 1));
    let slots = share.min(concurrency.saturating_sub(taken));

    let sql = "
        insert into seats (id, destination, slots, breaker_open, expires_at)
        values ($2, $1, $3, $4, now() + make_interval(secs => $5))
        on conflict (id) do update set slots = excluded.slots,
            breaker_open = excluded.breaker_open, expires_at = excluded.expires_at";
    let params = Params::new().one(destination).one(holder).one(slots.max(renewal.in_flight));
    tx.run(sql, params.one(renewal.breaker_open).one(LEASE_LIFE)).await?;
    release_abandoned(&mut tx, destination, holder, renewal.lanes).await?;
    tx.commit().await?;
    Ok(WorkerLease { slots, paused })
}

/// Gives up a lease and its lanes, so that the others need not wait for it to expire.
pub async fn leave(store: &Store, destination: &str, holder: Uuid) -> Result<()> {
    let mut tx = store.begin().await?;
    tx.run("delete from seats where id = $1", Params::new().one(holder)).await?;
    release_abandoned(&mut tx, destination, holder, Vec::new()).await?;
    tx.commit().await
}

/// Releases the lanes of leases that have ended, and this one's own except those that it `keeps`.
async fn release_abandoned(
    tx: &mut Tx,
    destination: &str,
    holder: Uuid,
    keeps: Vec<Subject>,
) -> Result<()> {
    let sql = format!(
        "with abandoned as (
             select subject, effect_id, seat from lanes where destination = $1 and {IS_LEASED}
             and case when seat = $2 then subject <> all($3)
                      else seat not in (select id from seats) end
             for update skip locked
         ), noted as (
             insert into attempts (effect_id, error)
             select effect_id, 'its worker stopped before recording an outcome'
             from abandoned where seat <> $2 and effect_id is not null
         )
         select subject from abandoned"
    );
    let rows = tx.rows(&sql, Params::new().one(destination).one(holder).all(keeps)).await?;
    lanes::change(tx, destination, &column(&rows, "subject")?, Lane::release).await
}
