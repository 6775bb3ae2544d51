//! Queues events for ordered destinations, and tells lanes what they are to wait for.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use hookrail_core::enums::{Reason, Status};
use hookrail_core::event::Subject;
use hookrail_core::forward::{Claim, Entry, Origin, Progress};
use hookrail_core::lane::{Lane, Parent};
use hookrail_core::position::Position;
use hookrail_core::request::Request;
use hookrail_core::settings::Format;
use uuid::Uuid;

use crate::sql::{Bytea, Params, batch};
use crate::{Result, Tx, lanes};

#[derive(Debug, Clone)]
pub struct NewEntry {
    pub id: Uuid,
    pub subject: Subject,
    pub destination: String,
    pub source: String,
    pub format: Format,
    pub entry: Entry,
    pub event_status: Option<Status>,
    pub previous_state: Option<String>,
    pub settle: Duration,
    /// Its event is one part of a request that goes out whole.
    pub is_part: bool,
    /// Its event has no place of its own, so the provider's time gives it one.
    pub is_placed_by_time: bool,
}

/// What a step asks of a lane beyond its effects.
#[derive(Debug, Clone, Default)]
pub struct NewLane {
    pub source: String,
    /// At an ordered destination: how soon to look at it, and where it starts if it is new.
    pub order: Option<(Duration, Progress)>,
    pub has_create: bool,
    pub parents: Vec<Parent>,
}

/// Stores entries in this order, after their lanes are open. One that its event has had before is
/// left out.
pub async fn insert(tx: &mut Tx, entries: &[NewEntry]) -> Result<()> {
    batch! {
        struct EntryRow<'a> {
            id: Uuid,
            subject: Subject,
            destination: &'a str,
            source: &'a str,
            format: Format,
            origin: Origin,
            event_id: Option<Uuid>,
            event_type: Option<&'a str>,
            event_status: Option<Status>,
            event_reason: Option<Reason>,
            sort_key: Position,
            revision: Option<u64>,
            previous_state: Option<&'a str>,
            claim: Claim,
            is_create: bool,
            is_part: bool,
            settle: Duration,
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    let times = occurred_at(tx, entries).await?;
    let rows = entries.iter().map(|new| {
        let event_id = new.entry.cause.as_ref().map(|cause| cause.id);
        EntryRow {
            id: new.id,
            subject: new.subject,
            destination: &new.destination,
            source: &new.source,
            format: new.format,
            origin: new.entry.origin,
            event_id,
            event_type: new.entry.cause.as_ref().map(|cause| &*cause.event_type),
            event_status: new.event_status,
            event_reason: new.entry.reason,
            sort_key: event_id.and_then(|id| times.get(&id).copied()).unwrap_or(new.entry.place),
            revision: new.entry.revision,
            previous_state: new.previous_state.as_deref(),
            claim: new.entry.claim,
            is_create: new.entry.is_create,
            is_part: new.is_part,
            settle: new.settle,
        }
    });
    let sql = "
        insert into effects (
            id, subject, destination, source, format, origin, event_id, event_type, event_status,
            event_reason, sort_key, revision, previous_state, claim, is_create, is_part,
            ready_at, sequence, type, remark, size, own_data, body_origin)
        select id, subject, destination, source, format, origin, event_id, event_type, event_status,
               event_reason, sort_key, revision, previous_state, claim, is_create, is_part,
               now() + make_interval(secs => settle), first_unordered() + next_effect_number(),
               'event', 'settling', 0, false, case format when 'hookrail' then origin end
        from $new
        on conflict (event_id, destination, type) where type <> 'changed' do nothing";
    tx.run(sql, Params::new().batch("new", rows)).await.map(drop)
}

async fn occurred_at(tx: &mut Tx, entries: &[NewEntry]) -> Result<HashMap<Uuid, Position>> {
    let by_time = entries.iter().filter(|new| new.is_placed_by_time);
    let events: Vec<_> = by_time.filter_map(|new| Some(new.entry.cause.as_ref()?.id)).collect();
    if events.is_empty() {
        return Ok(HashMap::new());
    }
    let sql = "select id, coalesce(occurred_at, received_at) as at from events where id = any($1)";
    let rows = tx.rows(sql, Params::new().all(events)).await?;
    rows.iter().map(|row| Ok((row.get("id")?, row.get::<jiff::Timestamp>("at")?.into()))).collect()
}

/// Makes these lanes, or adds to them. A create wakes one that is failing or blocked, whose
/// effects the application may have refused for lack of it.
pub async fn open_lanes(
    tx: &mut Tx,
    new: &HashMap<(Subject, String), NewLane>,
    is_bulk: bool,
) -> Result<()> {
    batch! {
        struct LaneRow<'a> {
            subject: Subject,
            destination: &'a str,
            source: &'a str,
            wait: Option<Duration>,
            progress: Option<Bytea>,
            has_create: bool,
            parents: Option<Bytea>,
        }
    }
    if new.is_empty() {
        return Ok(());
    }
    let rows = new.iter().map(|((subject, destination), lane)| LaneRow {
        subject: *subject,
        destination,
        source: &lane.source,
        wait: lane.order.as_ref().map(|(wait, _)| *wait),
        progress: lane.order.as_ref().and_then(|(_, progress)| lanes::json(progress)),
        has_create: lane.has_create,
        parents: Some(&lane.parents).filter(|all| !all.is_empty()).and_then(lanes::json),
    });
    let sql = "
        with opened as (
            insert into lanes as l (
                subject, destination, source, is_bulk,
                state, due_at, order_at, has_new_create, progress, parents)
            select subject, destination, source, $1,
                   case when wait > 0 then 'waiting' else 'due' end,
                   now() + make_interval(secs => coalesce(wait, 0)),
                   now() + make_interval(secs => wait), has_create, progress, parents
            from $new order by subject, destination
            on conflict (subject, destination) do update set
                is_bulk = l.is_bulk and excluded.is_bulk,
                order_at = least(l.order_at, excluded.order_at),
                has_new_create = l.has_new_create or excluded.has_new_create,
                progress = coalesce(l.progress, excluded.progress),
                parents = coalesce(
                    case when l.parents_until is null then excluded.parents end, l.parents)
            returning subject, destination, state, failures, has_new_create
        ), stuck as (
            select * from opened where has_new_create and (failures > 0 or state = 'blocked')
        ), revived as (
            update effects set status = 'pending', finished_at = null where id = any(array(
                select id from stuck cross join lateral (
                    select id, status from effects
                    where subject = stuck.subject and destination = stuck.destination
                      and (finished_at is null or status = 'dead') offset 0
                ) as unfinished
                where stuck.state = 'blocked' and status = 'dead'))
        )
        select destination, array_agg(subject) as subjects from stuck group by destination";
    for row in tx.rows(sql, Params::new().one(is_bulk).batch("new", rows)).await? {
        let (destination, subjects): (String, Vec<Subject>) =
            (row.get("destination")?, row.get("subjects")?);
        lanes::change(tx, &destination, &subjects, Lane::wake).await?;
    }
    Ok(())
}

/// Gives these queued effects requests of their own.
pub async fn keep_requests(tx: &mut Tx, requests: &[(Uuid, Request)]) -> Result<()> {
    batch! {
        struct RequestRow<'a> { id: Uuid, headers: Bytea, body: &'a [u8] }
    }
    if requests.is_empty() {
        return Ok(());
    }
    let rows = requests.iter().map(|(id, request)| RequestRow {
        id: *id,
        headers: Bytea(request.headers.to_lines().into()),
        body: &request.body,
    });
    let sql = "
        with kept as (
            update effects as f set own_message = true, size = octet_length(new.body)
            from $new where f.id = any(array[new.id]) returning new.*)
        insert into payloads (id, headers, body) select id, headers, body from kept";
    tx.run(sql, Params::new().batch("new", rows)).await.map(drop)
}

/// Each of these deliveries with the subject of each of its events.
pub async fn subjects_in(tx: &mut Tx, deliveries: Vec<Uuid>) -> Result<HashSet<(Uuid, Subject)>> {
    if deliveries.is_empty() {
        return Ok(HashSet::new());
    }
    let sql = "
        select delivery, subject from unnest($1) as wanted (delivery) cross join lateral (
            select subject from events
            where id > delivery and id <= last_event_of(delivery) offset 0) as e";
    let rows = tx.rows(sql, Params::new().all(deliveries)).await?;
    rows.iter().map(|row| Ok((row.get("delivery")?, row.get("subject")?))).collect()
}
