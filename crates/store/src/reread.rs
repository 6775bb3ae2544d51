//! Loads stored events and their original bytes, and stores what is read from them anew.

use std::collections::HashMap;

use hookrail_core::enums::{Reason, Status};
use hookrail_core::event::Subject;
use hookrail_core::read::{Item, read_at};
use hookrail_core::request::Request;
use hookrail_core::rules::Rules;
use jiff::Timestamp;
use uuid::Uuid;

use crate::events::{PAYLOAD, ReadingRow, StoredEvent, request_in};
use crate::jobs::{Job, RunningJob};
use crate::sql::{Params, Row, batch, column};
use crate::{Result, Tx, ids};

/// A delivery as it was received.
pub struct Original {
    pub id: Uuid,
    pub received_at: Timestamp,
    pub request: Request,
}

/// Those of the deliveries that still have their payload, which is kept from being purged
/// meanwhile.
pub async fn originals(tx: &mut Tx, deliveries: &[Uuid]) -> Result<Vec<Original>> {
    let sql = "
        select id, headers, body,
               (select received_at from deliveries where id = p.id) as received_at
        from payloads as p where id = any($1) for key share";
    let original = |row: &Row| {
        Ok(Original {
            id: row.get("id")?,
            received_at: row.get("received_at")?,
            request: request_in(row)?,
        })
    };
    tx.rows(sql, Params::new().all(deliveries.iter().copied()))
        .await?
        .iter()
        .map(original)
        .collect()
}

/// What these rules find at each event's place in its delivery. An event whose delivery is purged
/// is left out, and one that they do not find there has `None`.
pub async fn items(
    tx: &mut Tx,
    rules: &Rules,
    events: &[(Uuid, &str)],
) -> Result<HashMap<Uuid, Option<Item>>> {
    let mut by_delivery: HashMap<Uuid, Vec<(Uuid, &str)>> = HashMap::new();
    for event in events {
        by_delivery.entry(ids::delivery_of(event.0)).or_default().push(*event);
    }
    let mut items = HashMap::new();
    for original in originals(tx, &by_delivery.keys().copied().collect::<Vec<_>>()).await? {
        let carried = by_delivery.remove(&original.id).unwrap_or_default();
        let paths = carried.iter().map(|(_, path)| *path).collect();
        let found =
            read_at(rules, &original.request, original.received_at, &paths).unwrap_or_default();
        let mut found: HashMap<_, _> =
            found.into_iter().map(|item| (item.path.clone(), item)).collect();
        items.extend(carried.into_iter().map(|(id, path)| (id, found.remove(path))));
    }
    Ok(items)
}

/// The next deliveries in a job's scope of which some or all gave no event.
pub async fn deliveries_in_scope(tx: &mut Tx, job: &RunningJob, limit: usize) -> Result<Vec<Uuid>> {
    let (from, before) = job.id_range();
    let sql = "
        select id from deliveries
        where problem is not null and source = $1 and id > $2 and id >= $3 and id < $4
          and ($6 is null or exists (
              select from job_items where job_id = $6 and subject = id offset 0))
        order by id limit $5";
    let params = Params::new()
        .one(&job.source)
        .one(job.cursor.unwrap_or_default())
        .one(from)
        .one(before)
        .one(limit)
        .one(job.scope.shown_by);
    column(&tx.rows(sql, params).await?, "id")
}

/// An event's id, with the size of its delivery.
pub type Listed = (Uuid, usize);

fn listed(rows: &[Row]) -> Result<Vec<Listed>> {
    rows.iter()
        .map(|row| Ok((row.get("id")?, row.get::<Option<usize>>("size")?.unwrap_or(0))))
        .collect()
}

const LISTED: &str = "e.id, (select size from deliveries where id = delivery_of(e.id)) as size";

/// A subject's events that are in the job's scope, in order of position.
pub async fn events_in_scope(
    tx: &mut Tx,
    job: &RunningJob,
    subject: Subject,
) -> Result<Vec<Listed>> {
    let (condition, params) = job.event_condition();
    let sql = format!(
        "select {LISTED} from (select * from events where subject = $10 offset 0) as e
         where not e.erased and {condition} order by queue_key(e.sort_key, e.meaning), e.id"
    );
    listed(&tx.rows(&sql, params.one(subject)).await?)
}

/// All of a subject's events that have been decided, in the order in which they first were.
pub async fn decided(tx: &mut Tx, subject: Subject) -> Result<Vec<Listed>> {
    let sql = format!(
        "select {LISTED} from events as e
         where subject = $1 and (turn is not null or status <> 'pending') order by turn, id"
    );
    listed(&tx.rows(&sql, Params::new().one(subject)).await?)
}

/// The history of a subject that has only events, all of them decided.
pub struct PlainHistory {
    /// As [`decided`] gives them.
    pub events: Vec<Listed>,
    /// The subject's [version](crate::versions).
    pub version: String,
}

/// Of those subjects that have one of at most `limit` events, and to which the job has moved none.
pub async fn plain_histories(
    tx: &mut Tx,
    job: Uuid,
    subjects: &[Subject],
    limit: usize,
) -> Result<HashMap<Subject, PlainHistory>> {
    let sql = format!(
        "select wanted.subject, version_of(wanted.subject) as version, ids, sizes
         from unnest($2) as wanted (subject) cross join lateral (
             select array_agg(id order by turn, id) as ids,
                    array_agg(coalesce(size, 0) order by turn, id) as sizes
             from (select {LISTED}, turn from events as e
                   where subject = wanted.subject limit $3 + 1) as own
             having count(*) between 1 and $3) as history
         where not exists (select from outbox where subject = wanted.subject offset 0)
           and not exists (select from evidence where subject = wanted.subject offset 0)
           and not exists (
               select from job_moves where job_id = $1 and target = wanted.subject offset 0)"
    );
    let history = |row: &Row| {
        let (ids, sizes): (Vec<Uuid>, Vec<usize>) = (row.get("ids")?, row.get("sizes")?);
        let events = ids.into_iter().zip(sizes).collect();
        Ok((row.get("subject")?, PlainHistory { events, version: row.get("version")? }))
    };
    let params = Params::new().one(job).all(subjects.iter().copied()).one(limit);
    tx.rows(&sql, params).await?.iter().map(history).collect()
}

/// Whether the bytes of any of a subject's events or answers are gone.
pub async fn lacks_payloads(tx: &mut Tx, subject: Subject) -> Result<bool> {
    let sql = "
        select from (select delivery_of(id) as id from events where subject = $1
                     union all
                     select id from evidence where subject = $1 and http_status < 300) as needed
        where not exists (select from payloads where id = needed.id offset 0) limit 1";
    Ok(tx.row(sql, Params::new().one(subject)).await?.is_some())
}

/// A subject's events that are in review or held, in order of position.
pub async fn waiting(tx: &mut Tx, subject: Subject) -> Result<Vec<Listed>> {
    let sql = format!(
        "select {LISTED} from (select * from events where subject = $1 offset 0) as e
         where status in ('review', 'held') order by queue_key(e.sort_key, e.meaning), e.id"
    );
    listed(&tx.rows(&sql, Params::new().one(subject)).await?)
}

/// These events, in this order.
pub async fn events(tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<StoredEvent>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!(
        "select e.*, {PAYLOAD} as payload
         from unnest($1) with ordinality as wanted (id, place)
         cross join lateral (select * from events where id = wanted.id offset 0) as e
         order by place"
    );
    tx.rows(&sql, Params::new().all(ids.iter().copied()))
        .await?
        .iter()
        .map(StoredEvent::from_row)
        .collect()
}

/// How many of these events no longer have this status and reason.
pub async fn changed_outcomes(
    tx: &mut Tx,
    before: &[(Uuid, Status, Option<Reason>)],
) -> Result<usize> {
    batch! {
        struct Before { id: Uuid, status: Status, reason: Option<Reason> }
    }
    let before = before.iter().map(|&(id, status, reason)| Before { id, status, reason });
    let sql = "
        select count(*)::int as n from $before
        where (select (status, reason) is distinct from (before.status, before.reason)
               from events where id = before.id)";
    let params = Params::new().batch("before", before);
    Ok(column(&tx.rows(sql, params).await?, "n")?.pop().unwrap_or(0))
}

/// Replaces the readings of decided events; their keys stay. An event that now belongs to another
/// subject gets an evidence number there when it is decided, and is not announced again.
pub async fn replace_readings(tx: &mut Tx, readings: &[ReadingRow]) -> Result<()> {
    if readings.is_empty() {
        return Ok(());
    }
    let sql = "
        update events as e set
            subject = new.subject, sort_key = new.sort_key, meaning = new.meaning,
            handler_version = new.handler_version, type = new.event_type, kind = new.kind,
            entity_id = new.entity_id, position = new.position, state = new.state,
            data_from = new.data_from, data_to = new.data_to, previous_from = new.previous_from,
            previous_to = new.previous_to, extra = new.extra, defect = new.defect,
            defect_detail = new.defect_detail, ahead = false,
            first_version = coalesce(e.first_version, e.handler_version),
            turn = case when e.subject = new.subject or e.turn is null then e.turn else 0 end
        from $new where e.id = any(array[new.id]) and (
            e.subject, e.sort_key, e.meaning, e.handler_version, e.type, e.kind, e.entity_id,
            e.position, e.state, e.data_from, e.data_to, e.previous_from, e.previous_to, e.extra,
            e.defect, e.defect_detail, e.ahead
        ) is distinct from (
            new.subject, new.sort_key, new.meaning, new.handler_version, new.event_type, new.kind,
            new.entity_id, new.position, new.state, new.data_from, new.data_to, new.previous_from,
            new.previous_to, new.extra, new.defect, new.defect_detail, false)";
    tx.run(sql, Params::new().batch("new", readings.iter().cloned())).await.map(drop)
}

/// Takes a subject's reopened events out of the outbox, because a rebuild decides them itself.
pub async fn dequeue_decided(tx: &mut Tx, subject: Subject) -> Result<()> {
    let sql = "
        with dequeued as (
            delete from outbox as o
            where subject = $1 and (select turn from events where id = o.event_id) is not null
            returning event_id
        )
        update events set status = 'held' where id = any(array(select event_id from dequeued))";
    tx.run(sql, Params::new().one(subject)).await.map(drop)
}

/// Marks exactly these of a subject's events as standing beyond a gap.
pub async fn set_ahead(tx: &mut Tx, subject: Subject, ahead: &[Uuid]) -> Result<()> {
    let sql = "
        update events set ahead = not ahead
        where subject = $1 and ahead <> (id in (select unnest($2)))";
    tx.run(sql, Params::new().one(subject).all(ahead.iter().copied())).await.map(drop)
}

#[deprecated(note = "use `deliveries_in_scope`")]
pub async fn unread_deliveries(tx: &mut Tx, job: &Job, limit: usize) -> Result<Vec<Uuid>> {
    deliveries_in_scope(tx, &job.into(), limit).await
}

#[deprecated(note = "use `events_in_scope`")]
pub async fn in_scope(tx: &mut Tx, job: &Job, subject: Subject) -> Result<Vec<Listed>> {
    events_in_scope(tx, &job.into(), subject).await
}
