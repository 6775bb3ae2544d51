//! Purges what is past its time, a short batch to a transaction, and never unfinished work.

use hookrail_core::enums;
use hookrail_core::event::{Subject, key_hash};
use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Params, column};
use crate::{Result, Store, Tx, entities, ids};

const BATCH: usize = 500;

enums! {
    /// The tables that are purged, in the order in which to do it.
    pub enum Table {
        Payloads,
        Attempts,
        /// Only those that never existed: a signal or an operator named them, and the provider did
        /// not know them.
        Entities,
        Effects,
        Events,
        Deliveries,
        Evidence,
        Jobs,
    }
}

impl Table {
    /// Whether it goes with `retention.payloads`, and not with `retention.event_keys`.
    pub fn holds_payloads(self) -> bool {
        matches!(self, Self::Payloads | Self::Attempts | Self::Entities)
    }
}

/// Whether `events as e` is still needed: by the rules, an operator, or an effect yet to be sent.
const EVENT_IN_USE: &str = "(e.status not in ('applied', 'ignored') or e.ahead or exists (
    select from effects where subject = e.subject and (finished_at is null or status = 'dead')
        and e.id in (event_id, resent_event) offset 0))";

#[derive(Debug, Clone, Copy)]
pub struct Purged {
    pub rows: u64,
    /// Where the next batch begins; `None` at the end, or if another worker is purging.
    pub next: Option<Uuid>,
}

/// Looks at one batch of the rows after `cursor` that were made before `cutoff`.
pub async fn purge(store: &Store, table: Table, cursor: Uuid, cutoff: Timestamp) -> Result<Purged> {
    let mut tx = store.begin().await?;
    let (key, rows) = match table {
        Table::Attempts => ("effect_id", table.as_str()),
        Table::Entities => {
            ("id", "(select id from evidence where verdict = 'missing') as not_found")
        }
        _ => ("id", table.as_str()),
    };
    let sql = format!(
        "select {key} as id from {rows} where {key} > $1 and {key} < $2
         and (select pg_try_advisory_xact_lock(hashtext('hookrail'), hashtext('purge')))
         order by {key} limit {BATCH}"
    );
    let old: Vec<Uuid> =
        column(&tx.rows(&sql, Params::new().one(cursor).one(ids::first_at(cutoff))).await?, "id")?;
    let rows = if old.is_empty() { 0 } else { delete(&mut tx, table, &old, cutoff).await? };
    tx.commit().await?;
    Ok(Purged { rows, next: old.last().copied().filter(|_| old.len() == BATCH) })
}

async fn delete(tx: &mut Tx, table: Table, old: &[Uuid], cutoff: Timestamp) -> Result<u64> {
    let params = Params::new().all(old.iter().copied());
    let sql = match table {
        Table::Payloads => return delete_payloads(tx, old).await,
        Table::Attempts => format!(
            "delete from attempts as a where effect_id = any($1) and not {}",
            effect_in_use("id = a.effect_id")
        ),
        Table::Effects => "
            delete from effects
            where id = any($1) and status in ('delivered', 'skipped', 'withheld')"
            .into(),
        Table::Entities => return delete_never_found(tx, old, cutoff).await,
        Table::Events => return delete_events(tx, old, cutoff).await,
        Table::Deliveries => "
            delete from deliveries as d where id = any($1)
            and not exists (
                select from events where id > d.id and id <= last_event_of(d.id) offset 0)"
            .into(),
        Table::Evidence => format!(
            "with {} delete from evidence
             where id = any($1) and subject = any(array(select subject from marked))",
            mark_purged("select subject from evidence where id = any($1)"),
        ),
        Table::Jobs => "delete from jobs where id = any($1) and status <> 'running'".into(),
    };
    tx.run(&sql, params).await
}

fn effect_in_use(which: &str) -> String {
    format!("exists (select from effects where {which} and status in ('pending', 'dead') offset 0)")
}

/// A delivery's payload serves all its events; an event's own serves that event.
async fn delete_payloads(tx: &mut Tx, old: &[Uuid]) -> Result<u64> {
    let (is_own, is_shared) = (effect_in_use("id = p.id"), effect_in_use("data_id = p.id"));
    let sql = format!(
        "with unused as materialized (
             select id, last from payloads as p, lateral (
                 select case when id = delivery_of(id) then last_event_of(id) else id end
             ) as range (last)
             where id = any($1) and not {is_own} and not {is_shared} and not exists (
                 select from events as e
                 where e.id between p.id and last and {EVENT_IN_USE} offset 0)
             for update of p skip locked
         ), extras as (
             update events set extra = null where id = any(array(
                 select e.id from unused cross join lateral (
                     select id from events where id between unused.id and unused.last
                         and extra is not null offset 0) as e))
         )
         select id from unused"
    );
    let unused = tx.rows(&sql, Params::new().all(old.iter().copied())).await?;
    // A statement of its own, so that it sees an effect that came to share one before the lock.
    let sql = format!("delete from payloads as p where id = any($1) and not {is_shared}");
    tx.run(&sql, Params::new().all(column::<Uuid>(&unused, "id")?)).await
}

/// Notes that these subjects' entities cannot be rebuilt, and gives them as `marked`. One that a
/// worker has just now is left for the next pass.
fn mark_purged(subjects: &str) -> String {
    format!(
        "known as materialized (
             select subject, history_purged from entities where subject = any(array({subjects}))
         ), newly as (
             update entities set history_purged = true where subject = any(array(
                 select subject from entities
                 where subject = any(array(select subject from known where not history_purged))
                 for update skip locked))
             returning subject
         ), marked as (
             select subject from known where history_purged union all select subject from newly)"
    )
}

/// Deletes the entities of these 404s that never were anything else, with their signals and
/// answers.
async fn delete_never_found(tx: &mut Tx, answers: &[Uuid], cutoff: Timestamp) -> Result<u64> {
    let never_found = "revision = 0 and flags = '{missing}' and updated_at < $2";
    let sql = format!(
        "select subject from entities
         where subject = any(array(select subject from evidence where id = any($1)))
           and {never_found}"
    );
    let found = column(
        &tx.rows(&sql, Params::new().all(answers.iter().copied()).one(cutoff)).await?,
        "subject",
    )?;
    let locked = entities::try_lock(tx, &found).await?;
    // The flag is lowered first, because only an update is counted.
    let sql = format!(
        "update entities as n set flags = '{{}}' where subject = any($1) and {never_found}
         and not exists (select from fetches where subject = n.subject offset 0)
         and not exists (select from events where subject = n.subject
                         and (meaning, status) <> ('signal', 'applied') offset 0)
         and not exists (select from effects where subject = n.subject
                         and (finished_at is null or status = 'dead') offset 0)
         returning subject"
    );
    let gone: Vec<Subject> =
        column(&tx.rows(&sql, Params::new().all(locked).one(cutoff)).await?, "subject")?;
    let sql = format!(
        "with entities as (delete from entities where subject = any($1)),
              answers as (delete from evidence where subject = any($1)),
              effects as (delete from effects where subject = any($1) and type <> 'changed')
         select id from events where subject = any($1) limit {}",
        20 * BATCH,
    );
    let signals: Vec<Uuid> =
        column(&tx.rows(&sql, Params::new().all(gone.iter().copied())).await?, "id")?;
    delete_events(tx, &signals, cutoff).await?;
    Ok(gone.len() as u64)
}

/// An id is made by a gateway's clock, and a key that goes too soon doubles an effect. So the time
/// of the decision, which is the database's, must be past too.
async fn delete_events(tx: &mut Tx, old: &[Uuid], cutoff: Timestamp) -> Result<u64> {
    let sql = format!(
        "with unused as materialized (
             select id, subject from events as e
             where id = any($1) and (applied_at is null or applied_at < $2) and not {EVENT_IN_USE}
             for update skip locked
         ), {}, gone as (
             delete from events where id = any(array(
                 select id from unused where subject in (select subject from marked)
                 or subject not in (select subject from known)))
             returning id, source, key
         ), decisions as (
             delete from decisions where event_id = any(array(select id from gone))
         ), repeats as (
             delete from repeats where event_id = any(array(select id from gone))
         ), aliases as (
             delete from key_aliases where event_id = any(array(select id from gone)) returning *
         ), alias_keys as (
             delete from event_keys where key_hash = any(array(select key_hash from aliases))
                 and event_id = any(array(select id from gone))
         )
         select id, source, key from gone",
        mark_purged("select subject from unused"),
    );
    let gone = tx.rows(&sql, Params::new().all(old.iter().copied()).one(cutoff)).await?;
    let keys = column::<String>(&gone, "source")?.into_iter().zip(column::<String>(&gone, "key")?);
    let hashes = keys.map(|(source, key)| key_hash(&source, &key));
    let params = Params::new().all(hashes).all(column::<Uuid>(&gone, "id")?);
    tx.run("delete from event_keys where key_hash = any($1) and event_id = any($2)", params).await
}

/// Drops a batch of what was listed and never taken, because its source has lost `catch_up`.
/// Should it get that back, they are listed again.
pub async fn purge_listed(store: &Store) -> Result<()> {
    let sql = format!(
        "with stale as (
             select id from listers where not is_job and due_at < now() - interval '7 days'
         ), rewound as (
             update listings set walk = null, through = least(through, (
                 select min(at) from listed where lister = listings.lister))
             where lister in (select id from stale)
               and exists (select from listed where lister = listings.lister)
         )
         delete from listed where ctid = any(array(
             select ctid from listed where lister in (select id from stale) limit {BATCH}))"
    );
    store.rows(&sql, Params::new()).await.map(drop)
}

/// Drops the figures by the minute that no chart shows any more, and counts that have gone to zero.
pub async fn purge_figures(store: &Store) -> Result<()> {
    let sql = "
        with minutes as (delete from activity where minute < now() - interval '8 days'),
             hours as (delete from recoveries where hour < now() - interval '2 days')
        delete from counts where ctid = any(array(
            select ctid from counts where measure in ('unknown_type', 'unknown_state') and n = 0
            limit 10000 for update skip locked))";
    store.rows(sql, Params::new()).await.map(drop)
}
