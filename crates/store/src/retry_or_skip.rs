//! Sends effects again, or gives up on them, for an operator.

use hookrail_core::event::Subject;
use hookrail_core::lane::Lane;
use uuid::Uuid;

use crate::sql::{Params, column};
use crate::{Result, Tx, lanes};

/// Of the effect `f`: a later change of its entity has been sent, or is being sent.
pub(crate) const IS_OVERTAKEN: &str = "exists (
    select from (
        select id, status from effects
        where f.type = 'changed' and subject = f.subject and destination = f.destination
          and type = 'changed' and revision > f.revision
        union all
        select id, status from effects
        where f.format is not null and subject = f.subject and destination = f.destination
          and type <> 'changed' and sequence > f.sequence and revision > 0
          and (revision > f.revision or sort_key > f.sort_key)
    ) as later
    where later.status = 'delivered' or later.id = (
        select effect_id from lanes where subject = f.subject and destination = f.destination))";

/// Sends these effects again now: dead ones become pending, and pending ones stop backing off.
/// Returns those that it did this for. A dead change that a later one has overtaken is left,
/// because sending it would move the application backwards.
pub async fn retry(tx: &mut Tx, effects: &[Uuid]) -> Result<Vec<Uuid>> {
    lock_lanes(tx, effects).await?;
    let sql = format!(
        "update effects as f set status = 'pending', finished_at = null
         where id = any($1) and (status = 'pending' or status = 'dead' and not {IS_OVERTAKEN})
         returning id"
    );
    let retried = column(&tx.rows(&sql, Params::new().all(effects.iter().copied())).await?, "id")?;
    wake_lanes(tx, &retried).await?;
    Ok(retried)
}

/// Gives up on these pending or dead effects, so that their entities' later ones go on. Returns
/// those that it did this for. One that is in flight may still arrive.
pub async fn skip(tx: &mut Tx, effects: &[Uuid]) -> Result<Vec<Uuid>> {
    lock_lanes(tx, effects).await?;
    let sql = "
        update effects set status = 'skipped', finished_at = now()
        where id = any($1) and status in ('pending', 'dead') returning id";
    let skipped = column(&tx.rows(sql, Params::new().all(effects.iter().copied())).await?, "id")?;
    wake_lanes(tx, &skipped).await?;
    Ok(skipped)
}

/// Like [`skip`], but leaves the effects that are being sent, since those may yet arrive.
/// Returns those that it skipped, and those that it left for this reason.
pub async fn skip_unsent(tx: &mut Tx, effects: &[Uuid]) -> Result<(Vec<Uuid>, Vec<Uuid>)> {
    lock_lanes(tx, effects).await?;
    let sql = "
        select id from effects as f where id = any($1) and status = 'pending'
        and id = (select effect_id from lanes
                  where subject = f.subject and destination = f.destination)";
    let in_flight: Vec<Uuid> =
        column(&tx.rows(sql, Params::new().all(effects.iter().copied())).await?, "id")?;
    let unsent: Vec<_> = effects.iter().copied().filter(|id| !in_flight.contains(id)).collect();
    Ok((skip(tx, &unsent).await?, in_flight))
}

/// In the order in which workers lock them. A missing lane is made; a dispatcher removes it if it
/// stays empty.
async fn lock_lanes(tx: &mut Tx, effects: &[Uuid]) -> Result<()> {
    let sql = "
        insert into lanes (subject, destination, source, state, due_at)
        select distinct subject, destination, source, 'due', now() from effects
        where id = any($1) and status in ('pending', 'dead') order by 1, 2
        on conflict (subject, destination) do update set failures = lanes.failures where false";
    tx.run(sql, Params::new().all(effects.iter().copied())).await.map(drop)
}

async fn wake_lanes(tx: &mut Tx, changed: &[Uuid]) -> Result<()> {
    let sql = "
        select destination, array_agg(distinct subject) as subjects
        from effects where id = any($1) group by destination";
    for row in tx.rows(sql, Params::new().all(changed.iter().copied())).await? {
        let (destination, subjects): (String, Vec<Subject>) =
            (row.get("destination")?, row.get("subjects")?);
        lanes::change(tx, &destination, &subjects, Lane::wake).await?;
    }
    Ok(())
}
