//! Keeps an entity's history when its kind's `id` is corrected.
//!
//! An entity stored under `former_id` may hold the events of several objects. The one whose content
//! it has is its heir, whose events go on to it, so the application keeps the id that it knows.
//! Another object gets an entity under its corrected id, except that its stragglers go where they
//! are late.

use std::collections::{BTreeMap, HashMap};

use hookrail_core::event::{Reading, Subject};
use hookrail_core::position::Position;
use hookrail_core::rules::Rules;
use uuid::Uuid;

use crate::sql::{Params, Row, batch, record, records};
use crate::{Result, Tx, handlers, reread};

/// How many of an entity's newest events are read to find its objects, and how large they may be.
const SURVEYED: usize = 64;
const SURVEYED_BYTES: usize = 256 << 10;

batch! {
    /// An object's subject under its corrected id, and under its former one.
    #[derive(Clone, Copy)]
    struct Pair { subject: Subject, former: Subject }
}

batch! {
    /// An object that a former entity has events of, with the position of the newest.
    struct Object { subject: Subject, through: Option<Position> }
}

record! {
    /// What is known of one object and the entity under its former id.
    struct Lineage {
        subject: Subject,
        former: Subject,
        is_heir: bool,
        through: Option<Position>,
        /// The former entity exists, and nobody has looked at whose it is.
        needs_survey: bool,
    }
}

/// Gives each reading that belongs to the entity under its former id that id.
pub async fn resolve(
    tx: &mut Tx,
    source: &str,
    rules: &Rules,
    readings: Vec<(&mut Reading, &str)>,
) -> Result<()> {
    let subjects = |reading: &Reading, former_id: &str| {
        let (kind, id) = reading.entity()?;
        let subject = Subject::of_entity(source, kind, id);
        Some(Pair { subject, former: Subject::of_entity(source, kind, former_id) })
    };
    let pairs: Vec<_> =
        readings.iter().filter_map(|(reading, former_id)| subjects(reading, former_id)).collect();
    if pairs.is_empty() {
        return Ok(());
    }
    let mut known = lineages(tx, &pairs).await?;
    // In one order, so that gateways cannot deadlock. Of two claimants the first is kept.
    let unsurveyed = known.iter().rev().filter(|lineage| lineage.needs_survey);
    let unsurveyed: BTreeMap<_, _> =
        unsurveyed.map(|lineage| (lineage.former, lineage.subject)).collect();
    for (former, claimant) in &unsurveyed {
        survey(tx, source, rules, *former, *claimant).await?;
    }
    if !unsurveyed.is_empty() {
        known = lineages(tx, &pairs).await?;
    }
    let known: HashMap<_, _> =
        known.iter().map(|lineage| ((lineage.subject, lineage.former), lineage)).collect();
    for (reading, former_id) in readings {
        let lineage =
            subjects(reading, former_id).and_then(|pair| known.get(&(pair.subject, pair.former)));
        let is_straggler = |through| {
            reading.meaning.writes() && reading.position.is_some() && reading.position < through
        };
        if lineage.is_some_and(|lineage| lineage.is_heir || is_straggler(lineage.through)) {
            reading.entity_id = Some(former_id.into());
        }
    }
    Ok(())
}

async fn lineages(tx: &mut Tx, pairs: &[Pair]) -> Result<Vec<Lineage>> {
    let sql = "
        select pair.subject, pair.former, coalesce(f.is_heir, false) as is_heir, f.through,
               f.subject is null and not exists (
                   select from former_entities where former = pair.former and is_heir offset 0
               ) as needs_survey
        from $pair left join lateral (
            select * from former_entities
            where subject = pair.subject and former = pair.former offset 0) as f on true
        where exists (select from entities where subject = pair.former offset 0)";
    records(&tx.rows(sql, Params::new().batch("pair", pairs.iter().copied())).await?)
}

/// Reads an entity's newest events under the corrected rules, and records whose they are.
async fn survey(
    tx: &mut Tx,
    source: &str,
    rules: &Rules,
    former: Subject,
    claimant: Subject,
) -> Result<()> {
    let sql = format!(
        "select id, coalesce(item, '') as item, kind, handler_version,
             size <= {SURVEYED_BYTES} as is_small
         from (select * from events where subject = $1 offset 0) as e
         order by status = 'applied' and meaning not in ('fact', 'signal') desc,
                  sort_key desc nulls last, id desc limit {SURVEYED}"
    );
    let (rows, mut places) =
        (tx.rows(&sql, Params::new().one(former)).await?, Vec::<(Uuid, String)>::new());
    for row in &rows {
        if row.get("is_small")? {
            places.push((row.get("id")?, row.get("item")?));
        }
    }
    let places: Vec<_> = places.iter().map(|(id, path)| (*id, path.as_str())).collect();
    let (items, mut objects) = (reread::items(tx, rules, &places).await?, Vec::<Object>::new());
    for reading in places.iter().filter_map(|(id, _)| Some(&items.get(id)?.as_ref()?.reading)) {
        let Some((kind, id)) = reading.entity() else { continue };
        let (subject, position) = (
            Subject::of_entity(source, kind, id),
            reading.position.filter(|_| reading.meaning.writes()),
        );
        match objects.iter_mut().find(|known| known.subject == subject) {
            Some(known) => known.through = position.max(known.through),
            None => objects.push(Object { subject, through: position }),
        }
    }
    if objects.is_empty() {
        // Its payloads are gone. An entity that the corrected rules made is its own, and any other
        // the claimant's.
        let is_own = match rows.first() {
            Some(newest) => is_corrected(tx, source, newest).await?,
            None => false,
        };
        objects.push(Object { subject: if is_own { former } else { claimant }, through: None });
    }
    let sql = "
        insert into former_entities (subject, former, is_heir, through)
        select subject, $1, place = 1, through from $new
        order by place on conflict do nothing";
    tx.run(sql, Params::new().one(former).batch("new", objects)).await.map(drop)
}

/// Whether the rules that read this event had a `former_id` themselves.
async fn is_corrected(tx: &mut Tx, source: &str, event: &Row) -> Result<bool> {
    let (version, kind): (String, String) = (event.get("handler_version")?, event.get("kind")?);
    let handler = handlers::load_if_understood(tx, source, &version).await?;
    Ok(handler.is_none_or(|handler| {
        handler.rules.entities.get(&kind).is_some_and(|kind| kind.former_id.is_some())
    }))
}
