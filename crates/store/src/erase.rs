//! Removes what payloads said, and keeps what stops it from coming back.

use std::collections::HashSet;

use hookrail_core::event::Subject;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::entities::{self, StoredEntity};
use crate::sql::{Params, column};
use crate::{Result, Tx, fetches, retry_or_skip};

/// How many records one statement takes, so that none is too slow however large the entity.
const PAGE: usize = 2000;

/// What an erasure removed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Erased {
    pub events: i64,
    /// Bodies of deliveries, events, effects and answers.
    pub payloads: i64,
    /// Deliveries that also carried other entities' events. Their raw bodies are gone too; the
    /// other events keep their own payloads and go on as usual, but cannot be read again under
    /// other rules.
    pub shared_deliveries: i64,
    pub effects: i64,
    /// Those of the effects that had not been delivered, and now never will be.
    pub effects_skipped: i64,
    /// Those that were being sent, and may still arrive. Left out while it is 0.
    #[serde(default, skip_serializing_if = "crate::reports::is_zero")]
    pub effects_in_flight: i64,
    pub answers: i64,
}

/// Some of what is stored, by id.
#[derive(Debug, Clone, Default)]
pub struct Records {
    /// With them go the deliveries that carried them, and their effects.
    pub events: Vec<Uuid>,
    pub effects: Vec<Uuid>,
    pub answers: Vec<Uuid>,
    pub deliveries: Vec<Uuid>,
}

/// All of one entity. `None` if nothing is known of it.
pub async fn erase(tx: &mut Tx, subject: Subject) -> Result<Option<Erased>> {
    entities::lock(tx, subject).await?;
    let mut ids = async |sql| column(&tx.rows(sql, Params::new().one(subject)).await?, "id");
    let records = Records {
        events: ids("select id from events where subject = $1").await?,
        effects: ids(&format!("select id from {EFFECTS_OF_SUBJECT}")).await?,
        answers: ids("select id from evidence where subject = $1 and verdict is not null").await?,
        deliveries: Vec::new(),
    };
    let stored = match entities::load(tx, &[subject]).await?.pop() {
        None => undecided(tx, subject).await?,
        stored => stored,
    };
    let Some(mut stored) = stored else { return Ok(None) };
    fetches::cancel(tx, &[subject]).await?;
    stored.entity.erase();
    stored.erased_at = Some(tx.now().await?);
    entities::save(tx, &[&stored]).await?;
    remove(tx, subject, records).await.map(Some)
}

/// Only these of a locked subject's records. Its entity keeps its data.
pub async fn erase_some(tx: &mut Tx, subject: Subject, mut records: Records) -> Result<Erased> {
    let sql = format!(
        "select id from {EFFECTS_OF_SUBJECT}
         where coalesce(event_id, resent_event) in (select unnest($2))"
    );
    let caused = tx.rows(&sql, Params::new().one(subject).all(records.events.clone())).await?;
    records.effects.extend(column::<Uuid>(&caused, "id")?);
    remove(tx, subject, records).await
}

/// Lets an erased entity take data again. False if it is not erased.
pub async fn lift(tx: &mut Tx, subject: Subject) -> Result<bool> {
    entities::lock(tx, subject).await?;
    let sql = "
        update entities set erased_at = null, updated_at = now(), changed_minute = default
        where subject = $1 and erased_at is not null";
    Ok(tx.run(sql, Params::new().one(subject)).await? > 0)
}

/// Each half has an index of its own.
const EFFECTS_OF_SUBJECT: &str = "(
    select * from effects where subject = $1 and type = 'changed'
    union all select * from effects where subject = $1 and type <> 'changed' offset 0) as own";

/// The entity that a subject's events are about to make.
async fn undecided(tx: &mut Tx, subject: Subject) -> Result<Option<StoredEntity>> {
    let sql = "
        select source, kind, entity_id from events where subject = $1 and entity_id is not null
        limit 1";
    let Some(row) = tx.row(sql, Params::new().one(subject)).await? else { return Ok(None) };
    let [source, kind, id] = ["source", "kind", "entity_id"].map(|name| row.get::<String>(name));
    Ok(Some(StoredEntity::new(&source?, &kind?, &id?)))
}

async fn remove(tx: &mut Tx, subject: Subject, records: Records) -> Result<Erased> {
    let Records { events, mut effects, answers, deliveries } = records;
    let (mut payloads, mut shared) = ([&answers[..], &deliveries].concat(), HashSet::new());
    for page in events.chunks(PAGE) {
        let reach = erase_events(tx, subject, page).await?;
        payloads.extend(reach.payloads);
        shared.extend(reach.shared);
        effects.extend(reach.whole_events);
    }
    let sql = "
        select id, data_id from effects
        where data_id = any(array(select data_id from effects where id = any($1)))";
    for page in effects.clone().chunks(PAGE) {
        let sharing = tx.rows(sql, Params::new().all(page.iter().copied())).await?;
        effects.extend(column::<Uuid>(&sharing, "id")?);
        payloads.extend(column::<Uuid>(&sharing, "data_id")?);
    }
    effects.sort();
    effects.dedup();
    let mut erased = Erased {
        events: events.len() as i64,
        shared_deliveries: shared.len() as i64,
        effects: effects.len() as i64,
        answers: answers.len() as i64,
        ..Erased::default()
    };
    for page in effects.chunks(PAGE) {
        let (skipped, in_flight) = retry_or_skip::skip_unsent(tx, page).await?;
        retry_or_skip::skip(tx, &in_flight).await?;
        erased.effects_skipped += skipped.len() as i64;
        erased.effects_in_flight += in_flight.len() as i64;
        let sql =
            "update attempts set excerpt = null where effect_id = any($1) and excerpt is not null";
        tx.run(sql, Params::new().all(page.iter().copied())).await?;
    }
    payloads.extend(effects);
    for page in payloads.chunks(PAGE) {
        let params = Params::new().all(page.iter().copied());
        erased.payloads += tx.run("delete from payloads where id = any($1)", params).await? as i64;
    }
    let sql = "update entities set history_purged = true where subject = $1";
    if erased.events + erased.answers > 0 {
        tx.run(sql, Params::new().one(subject)).await?;
    }
    Ok(erased)
}

/// What else holds some events' data.
struct Reach {
    /// Their own, and those of the deliveries that carried them.
    payloads: Vec<Uuid>,
    /// The deliveries that also carried other subjects' events.
    shared: Vec<Uuid>,
    /// Other subjects' effects that send a whole request in which they have a part.
    whole_events: Vec<Uuid>,
}

async fn erase_events(tx: &mut Tx, subject: Subject, events: &[Uuid]) -> Result<Reach> {
    let sql = "
        with own as materialized (
            select id, own_payload, status, handler_version from events where id = any($2)
        ), carriers as materialized (
            select delivery_of(id) as id from own
            union select delivery_id from repeats where event_id = any($2)
        ), others as materialized (
            select c.id as carrier, other.* from carriers as c cross join lateral (
                select id, subject from events
                where id > c.id and id <= last_event_of(c.id) and subject <> $1 offset 0) as other
        ), dequeued as (
            delete from outbox where subject = $1 and event_id in (select id from own)
        ), emptied as (
            update events set erased = true, extra = null, ahead = false, turn = coalesce(turn, 0),
                   status = case when status in ('applied', 'ignored') then status
                                 else 'ignored' end,
                   reason = case when status in ('applied', 'ignored') then reason else 'erased' end
            where id = any($2)
        ), noted as (
            insert into decisions (event_id, status, reason, handler_version)
            select id, 'ignored', 'erased', handler_version from own
            where status not in ('applied', 'ignored')
        )
        select array(select id from own where own_payload union all select id from carriers)
                   as payloads,
               array(select distinct carrier from others) as shared,
               array(select f.id from others cross join lateral (
                         select id from effects
                         where subject = others.subject and type <> 'changed' and is_part
                           and others.id in (event_id, resent_event) offset 0) as f)
                   as whole_events";
    let rows = tx.rows(sql, Params::new().one(subject).all(events.iter().copied())).await?;
    let ids = |name| Ok::<_, crate::Error>(column::<Vec<Uuid>>(&rows, name)?.concat());
    Ok(Reach {
        payloads: ids("payloads")?,
        shared: ids("shared")?,
        whole_events: ids("whole_events")?,
    })
}
