//! Stores deliveries, their new events and the events' outbox rows, many to a commit.

mod candidate;
mod former_keys;
mod keys;
mod rows;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use hookrail_core::event::{Reading, Subject};
use hookrail_core::read::Item;
use hookrail_core::rules::Handler;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio_postgres::error::SqlState;
use uuid::Uuid;

use self::candidate::Candidate;
use self::rows::{DeliveryRow, EventRow, PayloadRow, RepeatRow};
use crate::events::ReadingRow;
use crate::outbox::Work;
use crate::sql::{Bytea, Params, column};
use crate::{Error, Result, Store, Tx, accounts, crash, former, handlers, ids, migrate, probe};

pub struct Delivery {
    /// From [`ids::new_delivery`].
    pub id: Uuid,
    pub source: String,
    pub environment: Option<String>,
    pub received_at: Timestamp,
    pub key_id: Option<String>,
    pub provider_id: Option<String>,
    /// Without credentials, one to a line.
    pub headers: String,
    pub body: Bytes,
    pub handler: Arc<Handler>,
    pub items: Vec<Item>,
    /// Why some or all of it gave no event.
    pub problem: Option<String>,
}

/// What storing one delivery led to.
#[derive(Debug, Default)]
pub struct Stored {
    /// One for each new event whose subject needs a message.
    pub work: Vec<Work>,
    /// The subjects of the other new events. They have overdue work, so a message is waiting or the
    /// sweep is coming, and a backlog does not grow the queues.
    pub behind: Vec<Subject>,
    pub duplicates: usize,
    /// It repeats an event that was erased, so its body is not kept.
    carries_erased: bool,
}

/// Commits the deliveries together, or none of them.
pub async fn store(store: &Store, deliveries: &[&Delivery]) -> Result<Vec<Stored>> {
    let mut tx = store.begin().await?;
    let stored = insert(&mut tx, deliveries).await?;
    commit(tx).await.map(|()| stored)
}

/// The same for deliveries that may be stored already, as after a commit whose outcome is unknown,
/// or whose rules may not be. One that is stored leads to nothing.
pub async fn store_once(store: &Store, deliveries: &[&Delivery]) -> Result<Vec<Stored>> {
    migrate::require_current(store).await?;
    match store_missing(store, deliveries).await {
        // It has waited for another transaction with the same delivery, and that has committed.
        Err(Error::Refused { code, .. }) if code == SqlState::UNIQUE_VIOLATION.code() => {
            store_missing(store, deliveries).await
        }
        outcome => outcome,
    }
}

pub async fn is_stored(store: &Store, delivery: Uuid) -> Result<bool> {
    let sql = "select from deliveries where id = $1";
    Ok(!store.rows(sql, Params::new().one(delivery)).await?.is_empty())
}

async fn store_missing(store: &Store, deliveries: &[&Delivery]) -> Result<Vec<Stored>> {
    let mut tx = store.begin().await?;
    handlers::keep(&mut tx, deliveries.iter().map(|it| (&*it.source, &*it.handler))).await?;
    let ids = Params::new().all(deliveries.iter().map(|delivery| delivery.id));
    let rows = tx.rows("select id from deliveries where id = any($1)", ids).await?;
    let mut known: HashSet<Uuid> = column(&rows, "id")?.into_iter().collect();
    let new: Vec<_> = deliveries.iter().copied().filter(|it| known.insert(it.id)).collect();
    let stored = insert(&mut tx, &new).await?;
    // What it has found may be a commit that no standby has yet.
    if new.is_empty() {
        probe::touch(&mut tx).await?;
    }
    commit(tx).await?;
    let mut by_id: HashMap<_, _> = new.iter().map(|delivery| delivery.id).zip(stored).collect();
    Ok(deliveries.iter().map(|it| by_id.remove(&it.id).unwrap_or_default()).collect())
}

async fn insert(tx: &mut Tx, deliveries: &[&Delivery]) -> Result<Vec<Stored>> {
    let (stored, repeats) = add_events(tx, deliveries, 0).await?;
    let outcomes: Vec<_> = deliveries.iter().copied().zip(&stored).collect();
    insert_deliveries(tx, &outcomes, repeats).await?;
    accounts::note(tx, deliveries).await.map(|()| stored)
}

async fn commit(tx: Tx) -> Result<()> {
    crash::point("ingest-before-commit");
    tx.commit().await?;
    crash::point("ingest-after-commit");
    Ok(())
}

/// Stores those of these listed events that are new, for the sweep to take at once. Says of each
/// whether it was.
pub async fn store_listed(tx: &mut Tx, deliveries: &[&Delivery]) -> Result<Vec<bool>> {
    let (stored, mut repeats) = add_events(tx, deliveries, 0).await?;
    let is_new = |stored: &Stored| !stored.work.is_empty() || !stored.behind.is_empty();
    let mut new: Vec<_> = deliveries.iter().copied().zip(&stored).collect();
    new.retain(|(_, stored)| is_new(stored));
    repeats.retain(|repeat| new.iter().any(|(delivery, _)| delivery.id == repeat.delivery_id));
    insert_deliveries(tx, &new, repeats).await?;
    let sql = "
        with marked as (
            update events set is_listed = true where id = any(array(
                select e.id from unnest($1) as new (id) cross join lateral (
                    select id from events where id > new.id and id <= last_event_of(new.id) offset 0
                ) as e))
            returning id, subject, queue_key(sort_key, meaning)
        )
        update outbox set overdue_at = now() where ctid = any(array(
            select (select ctid from outbox where (subject, queue_key, event_id)
                                                = (marked.subject, marked.queue_key, marked.id))
            from marked))";
    tx.run(sql, Params::new().all(new.iter().map(|(delivery, _)| delivery.id))).await?;
    Ok(stored.iter().map(is_new).collect())
}

async fn insert_deliveries(
    tx: &mut Tx,
    deliveries: &[(&Delivery, &Stored)],
    repeats: HashSet<RepeatRow>,
) -> Result<()> {
    let kept = deliveries.iter().filter(|(_, stored)| !stored.carries_erased);
    let payloads = kept.map(|(delivery, _)| PayloadRow {
        id: delivery.id,
        headers: Some(delivery.headers.as_bytes()),
        body: &delivery.body,
    });
    let rows = deliveries.iter().map(|(delivery, _)| DeliveryRow {
        id: delivery.id,
        received_at: delivery.received_at,
        size: delivery.body.len(),
        source: &delivery.source,
        environment: delivery.environment.as_deref(),
        status: if delivery.items.is_empty() && delivery.problem.is_some() {
            "received"
        } else {
            "validated"
        },
        problem: delivery.problem.as_deref(),
        provider_id: delivery.provider_id.as_deref(),
        key_id: delivery.key_id.as_deref(),
        handler_version: &delivery.handler.version,
        sha256: Bytea(Sha256::digest(&delivery.body).to_vec()),
    });
    let params =
        Params::new().batch("new", rows).batch("payload", payloads).batch("repeat", repeats);
    tx.routine("insert_deliveries", "*", params).await.map(drop)
}

/// Stores the events that a stored delivery turns out to have when it is read again, and gives
/// their subjects.
pub async fn store_reread(tx: &mut Tx, mut delivery: Delivery) -> Result<Vec<Subject>> {
    let sql = "
        select id, coalesce(item, '') as item from events
        where id > $1 and id <= last_event_of($1)";
    let known = tx.rows(sql, Params::new().one(delivery.id)).await?;
    // An item without a key would be new each time.
    let paths: HashSet<String> = column(&known, "item")?.into_iter().collect();
    delivery.items.retain(|item| !paths.contains(&item.path));
    let last = column::<Uuid>(&known, "id")?.into_iter().max();
    let taken = last.map_or(0, |last| (last.as_u128() - delivery.id.as_u128()) as usize);
    let subjects =
        |stored: Stored| stored.work.into_iter().map(|work| work.subject).chain(stored.behind);
    Ok(add_events(tx, &[&delivery], taken).await?.0.into_iter().flat_map(subjects).collect())
}

/// Also returns the events that the deliveries repeat.
async fn add_events(
    tx: &mut Tx,
    deliveries: &[&Delivery],
    numbers_taken: usize,
) -> Result<(Vec<Stored>, HashSet<RepeatRow>)> {
    let mut candidates = Vec::new();
    for (carrier, delivery) in deliveries.iter().enumerate() {
        let ids = (numbers_taken + 1..).map(|number| ids::event_of(delivery.id, number));
        candidates.extend(
            delivery
                .items
                .iter()
                .zip(ids)
                .map(|(item, id)| Candidate::new(carrier, delivery, item, id)),
        );
    }
    let (new, duplicates) = keys::claim(tx, candidates).await?;

    let mut stored: Vec<_> = deliveries.iter().map(|_| Stored::default()).collect();
    let mut repeats = HashSet::new();
    for (candidate, first) in duplicates {
        stored[candidate.carrier].duplicates += 1;
        stored[candidate.carrier].carries_erased |= first.erased;
        let is_later = ids::delivery_of(first.id) != candidate.delivery.id;
        repeats.extend(
            is_later
                .then_some(RepeatRow { event_id: first.id, delivery_id: candidate.delivery.id }),
        );
    }
    for (candidate, (work, is_behind)) in new.iter().zip(insert_events(tx, &new).await?) {
        if is_behind {
            stored[candidate.carrier].behind.push(work.subject);
        } else {
            stored[candidate.carrier].work.push(work);
        }
    }
    Ok((stored, repeats))
}

/// Each one's reading, with what only the stored events can say of it.
async fn readings(tx: &mut Tx, new: &[Candidate<'_>]) -> Result<Vec<Reading>> {
    let mut readings: Vec<_> = new.iter().map(|candidate| candidate.item.reading.clone()).collect();
    let mut corrected = BTreeMap::new();
    for (candidate, reading) in new.iter().zip(&mut readings) {
        if candidate.reuses_key() {
            reading.reuse_key(
                "an event with another type, entity, position or state has the same key",
            );
        }
        if let Some(former_id) = &candidate.item.former_entity_id {
            let Delivery { source, handler, .. } = candidate.delivery;
            corrected
                .entry(source)
                .or_insert((handler, Vec::new()))
                .1
                .push((reading, former_id.as_str()));
        }
    }
    for (source, (handler, readings)) in corrected {
        former::resolve(tx, source, &handler.rules, readings).await?;
    }
    Ok(readings)
}

/// Gives each one's message, and whether its subject had overdue work.
async fn insert_events(tx: &mut Tx, new: &[Candidate<'_>]) -> Result<Vec<(Work, bool)>> {
    if new.is_empty() {
        return Ok(Vec::new());
    }
    let (mut rows, mut events, mut payloads, mut messages) = (vec![], vec![], vec![], vec![]);
    for (candidate, reading) in new.iter().zip(readings(tx, new).await?) {
        let Candidate { delivery, item, id, ref key, .. } = *candidate;
        let routing_key = reading.entity_id.as_ref().unwrap_or(key).clone();
        let row = ReadingRow::new(id, &delivery.source, &delivery.handler, reading, &item.payload)?;
        messages.push(Work { subject: row.subject, routing_key });
        rows.push(row);
        // A payload that is its delivery's whole body is not stored a second time.
        let body = item.payload.text().as_bytes();
        let own_payload = delivery.body.trim_ascii() != body;
        payloads.extend(own_payload.then_some(PayloadRow { id, headers: None, body }));
        events.push(EventRow {
            source: &delivery.source,
            key,
            item: Some(&*item.path).filter(|path| !path.is_empty()),
            received_at: delivery.received_at,
            occurred_at: item.occurred_at,
            size: body.len(),
            own_payload,
        });
    }
    let params =
        Params::new().batch("reading", rows).batch("event", events).batch("payload", payloads);
    let behind: HashSet<Subject> =
        column(&tx.routine("insert_events", "*", params).await?, "behind")?.into_iter().collect();
    let with_backlog = |work: Work| {
        let is_behind = behind.contains(&work.subject);
        (work, is_behind)
    };
    Ok(messages.into_iter().map(with_backlog).collect())
}
