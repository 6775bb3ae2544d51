//! Holds back the first effects of locked lanes for their parents'.

use std::collections::HashMap;

use hookrail_core::event::Subject;
use hookrail_core::lane::{Awaited, Parent, ParentStatus};
use itertools::Itertools;
use jiff::Timestamp;

use super::Forwarding;
use crate::lanes::LockedLanes;
use crate::sql::{Params, Row, batch};
use crate::{Result, Tx};

/// What an exchange has found of parents.
#[derive(Debug, Default)]
pub struct ParentWaits {
    /// How many lanes have waited and seen their parents come, and how many go without.
    pub came: u64,
    pub gave_up: u64,
    /// Parents whose own waits are to end by these times.
    hurried: HashMap<Subject, Timestamp>,
}

batch! {
    struct NoteRow { subject: Subject, note: String }
}

pub(crate) async fn await_parents(
    tx: &mut Tx,
    destination: &str,
    by: Forwarding<'_>,
    locked: &mut LockedLanes,
) -> Result<ParentWaits> {
    let (clock, longest) = (locked.clock, by.destination.parent_wait());
    let mut children: Vec<_> = locked.lanes.iter_mut().collect();
    children.retain(|one| one.lane.is_due(clock) && !one.lane.queue.parent_wait.parents.is_empty());
    let mut waits = ParentWaits::default();
    if children.is_empty() {
        return Ok(waits);
    }
    let families = children.iter().flat_map(|one| {
        one.lane.queue.parent_wait.parents.iter().map(|parent| parent.subject).chain([one.subject])
    });
    let statuses = statuses(tx, destination, families.unique().collect()).await?;
    let status = |subject: &Subject| statuses.get(subject).copied().unwrap_or_default();

    let (mut notes, mut needed) = (Vec::new(), Vec::new());
    for one in children {
        let is_first = !status(&one.subject).is_accepted;
        let holds_up = |parent: &Parent| match status(&parent.subject) {
            status if parent.is_seeded => status.has_unfinished,
            status => is_first && status.holds_up(),
        };
        let awaited = one.lane.await_parents(holds_up, longest, clock);
        notes.extend(awaited.note().map(|note| NoteRow { subject: one.subject, note }));
        if !one.is_bulk {
            needed.extend(one.lane.queue.parent_wait.parents.iter().map(|parent| parent.subject));
        }
        match awaited {
            Awaited::Nothing | Awaited::Waiting(None) => {}
            Awaited::Waiting(Some(until)) => {
                for parent in &one.lane.queue.parent_wait.parents {
                    let sooner = waits.hurried.entry(parent.subject).or_insert(until);
                    *sooner = until.min(*sooner);
                }
            }
            Awaited::Came(_) => waits.came += 1,
            Awaited::GaveUp(_) => waits.gave_up += 1,
        }
    }
    // The exchange finds its own lanes by where their rows lie, which a write would change.
    needed.retain(|parent| locked.lanes.iter().all(|own| own.subject != *parent));
    promote(tx, destination, needed).await?;
    if !notes.is_empty() {
        let sql = "
            update effects as f set parents_note = new.note
            from $new cross join lateral (
                select id from effects
                where subject = new.subject and destination = $1 and finished_at is null
                order by sequence limit 16) as first
            where f.id = any(array[first.id])";
        tx.run(sql, Params::new().one(destination).batch("new", notes)).await?;
    }
    Ok(waits)
}

/// A parent that live traffic waits for yields no longer.
async fn promote(tx: &mut Tx, destination: &str, parents: Vec<Subject>) -> Result<()> {
    let sql = "
        update lanes set is_bulk = false where ctid = any(array(
            select lane.ctid from unnest($2) as parent (subject) cross join lateral (
                select ctid from lanes
                where subject = parent.subject and destination = $1 and is_bulk is true
                for update skip locked) as lane))";
    if !parents.is_empty() {
        tx.run(sql, Params::new().one(destination).all(parents)).await?;
    }
    Ok(())
}

/// After the exchange has stored its own lanes, which may be among these.
pub(crate) async fn hurry(tx: &mut Tx, destination: &str, waits: &ParentWaits) -> Result<()> {
    if waits.hurried.is_empty() {
        return Ok(());
    }
    let subjects: Vec<_> = waits.hurried.keys().copied().collect();
    let mut locked = LockedLanes::lock(tx, destination, &subjects).await?;
    for one in &mut locked.lanes {
        if let Some(until) = waits.hurried.get(&one.subject) {
            one.lane.hurry(*until, locked.clock);
        }
    }
    locked.store(tx, Vec::new(), Vec::new()).await.map(drop)
}

async fn statuses(
    tx: &mut Tx,
    destination: &str,
    subjects: Vec<Subject>,
) -> Result<HashMap<Subject, ParentStatus>> {
    // Each half of a subject's effects has an index of its own. The last byte of a queue key is 0
    // for a create.
    let sql = "
        select key,
               coalesce((select revision > 0 from entities where subject = key), false)
                   as is_written,
               exists (select from effects where subject = key and type = 'changed'
                       and destination = $1 and status = 'delivered' offset 0)
               or exists (select from effects where subject = key and type <> 'changed'
                          and destination = $1 and status = 'delivered' offset 0) as is_accepted,
               unfinished.count > 0 as has_unfinished,
               unfinished.has_create is true or exists (
                   select from (select queue_key from outbox where subject = key limit 256) as next
                   where get_byte(queue_key, length(queue_key) - 1) = 0) as has_unfinished_create
        from unnest($2) as wanted (key) cross join lateral (
            select count(*), bool_or(is_create) as has_create from (
                select is_create from effects where subject = key and destination = $1
                  and (finished_at is null or status = 'dead') limit 256) as first
        ) as unfinished";
    let status = |row: &Row| {
        let (is_accepted, has_unfinished) = (row.get("is_accepted")?, row.get("has_unfinished")?);
        let status = ParentStatus {
            is_known: is_accepted || has_unfinished || row.get("is_written")?,
            is_accepted,
            has_unfinished,
            has_unfinished_create: row.get("has_unfinished_create")?,
        };
        Ok((row.get("key")?, status))
    };
    tx.rows(sql, Params::new().one(destination).all(subjects)).await?.iter().map(status).collect()
}
