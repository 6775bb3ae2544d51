//! Finds what holds a text, or belongs to a person's entities, a page to a step.

use std::collections::HashSet;

use hookrail_core::event::Subject;
use hookrail_core::limits;
use hookrail_core::read::read;
use hookrail_core::request::Request;
use hookrail_core::rules::Rules;
use hookrail_core::search::Terms;
use hookrail_store::jobs::{self, Action, JobStatus, Match, Phase, Place, RunningJob};
use hookrail_store::scan::{self, Delivery, Range, Record, Scanned};
use hookrail_store::{Result, Tx, entities, ids};
use uuid::Uuid;

use super::deliveries::one_holds_other;
use super::family::Family;
use crate::context::off_runtime;

/// What is read, in this order, each with about its share of the time in percent.
const STAGES: [(Place, i32); 4] =
    [(Place::Delivery, 60), (Place::Entity, 20), (Place::Answer, 5), (Place::Effect, 15)];
/// A search stops after this many matches. An erasure has no limit.
const MATCHES: i64 = 10_000;

struct Search<'a> {
    rules: &'a Rules,
    terms: Option<Terms>,
    family: Family<'a>,
    found: Vec<Match>,
}

pub async fn advance(tx: &mut Tx, job: &RunningJob, rules: &Rules) -> Result<()> {
    let Some(&(stage, share)) = STAGES.get(job.passes as usize) else {
        return jobs::advance(tx, job.id, Phase::Working, None).await;
    };
    let (from, before) = job.id_range();
    let mut range = Range { source: &job.source, from, before, cursor: job.cursor };
    // A destination's answers and the effects of moved events need no payload to be there.
    let oldest = scan::first_payload(tx).await?.unwrap_or(before).max(from);
    range.from = if stage == Place::Effect { from } else { oldest };
    let (terms, family) = (job.terms(tx).await?, Family::of(job, rules));
    let mut search = Search { rules, terms, family, found: Vec::new() };
    let (read, next) = match stage {
        Place::Entity => search.entities(tx, job, range).await?,
        Place::Answer => search.records(stage, scan::answers(tx, range).await?),
        Place::Effect => search.effects(tx, range).await?,
        Place::Delivery | Place::Event => search.deliveries(tx, range).await?,
    };
    if job.scope.only_copies {
        search.found.retain(|found| !search.family.has(found.subject));
    }
    let total = job.add_matches(tx, &search.found, read).await?;

    let (low, high) =
        if stage == Place::Entity { (Uuid::nil(), Uuid::max()) } else { (oldest, before) };
    let distance = |id: Uuid| high.as_u128().saturating_sub(id.as_u128()) as f64;
    let part = next.map_or(1.0, |next| (distance(next) / distance(low).max(1.0)).min(1.0));
    let done: i32 = STAGES.iter().take(job.passes as usize).map(|(_, share)| share).sum();
    let passes = job.passes + u32::from(next.is_none());
    job.searched_to(tx, (passes, next), done + (part * f64::from(share)) as i32).await?;
    if job.action == Action::Search && total >= MATCHES {
        let note = format!("it stopped at the limit of {MATCHES} matches; give a shorter time");
        jobs::end(tx, job.id, JobStatus::Done, Some(&note)).await?;
    }
    Ok(())
}

/// Each gives how many it has read, and the cursor for the next.
impl Search<'_> {
    async fn deliveries(&mut self, tx: &mut Tx, range: Range<'_>) -> Result<(usize, Option<Uuid>)> {
        let Scanned { items, next } = scan::deliveries(tx, range).await?;
        let owners: Vec<_> =
            off_runtime(|| items.iter().map(|it| self.owners(range, it)).collect());
        let named = owners.iter().flatten().map(|(_, subject)| *subject);
        self.family.trace(tx, named.collect()).await?;
        off_runtime(|| {
            for (delivery, owners) in items.iter().zip(owners) {
                let own = owners.into_iter().filter(|(_, subject)| self.family.has(*subject));
                self.delivery(delivery, own.map(|(path, _)| path).collect());
            }
        });
        Ok((items.len(), next))
    }

    /// The entities that each part of a delivery is about: as it is stored, and as the present
    /// rules read it.
    fn owners(&self, range: Range<'_>, delivery: &Delivery) -> Vec<(String, Subject)> {
        if self.family.is_empty() {
            return Vec::new();
        }
        let mut owners: Vec<_> =
            delivery.events.iter().map(|it| (it.item.clone(), it.subject)).collect();
        let contents = delivery.request.as_ref().and_then(|request| {
            read(self.rules, request, limits::BODY_BYTES, ids::time_of(delivery.id)).ok()
        });
        for item in contents.into_iter().flat_map(|contents| contents.items) {
            let own = item.reading.subject(range.source, delivery.id);
            let all = self.family.subjects(&item.reading.parents).into_iter().chain([own]);
            owners.extend(all.map(|subject| (item.path.clone(), subject)));
        }
        owners
    }

    /// `paths` lead to its parts that are the family's.
    fn delivery(&mut self, delivery: &Delivery, paths: HashSet<String>) {
        let Delivery { id, request, events } = delivery;
        let (is_in_request, known) = (self.is_in(request.as_ref(), []), self.found.len());
        for event in events.iter().filter(|event| !event.erased) {
            // Under a wrong `split`, an event holds several parts, or a piece of one.
            let is_own = paths.contains(&event.item)
                || paths.iter().any(|path| one_holds_other(path, &event.item));
            if is_own || (is_in_request && !event.own_payload) || self.is_in(None, event.parts()) {
                self.found.push(Match {
                    id: event.id,
                    found_in: Place::Event,
                    subject: event.subject,
                });
            }
        }
        // Otherwise it goes with its events.
        if self.found.len() == known && (is_in_request || request.is_some() && !paths.is_empty()) {
            self.found.push(Match { id: *id, found_in: Place::Delivery, subject: Subject(*id) });
        }
    }

    async fn entities(
        &mut self,
        tx: &mut Tx,
        job: &RunningJob,
        range: Range<'_>,
    ) -> Result<(usize, Option<Uuid>)> {
        let times = (job.scope.since, job.scope.until);
        let Scanned { mut items, mut next } = scan::entities(tx, range, times).await?;
        let loaded = entities::load_within(tx, &items).await?;
        if let Some(place) = items.iter().position(|it| matches!(loaded.get(it), Some(None))) {
            items.truncate(place);
            next = items.last().map(|last| last.0);
        }
        self.family.trace(tx, items.clone()).await?;
        for &subject in &items {
            let holds = match (loaded.get(&subject), &self.terms) {
                (Some(Some(Ok(stored))), Some(terms)) => stored.entity.holds(terms),
                // What cannot be read may hold anything, and an erasure of it says so.
                (Some(Some(Err(_))), Some(_)) => true,
                _ => false,
            };
            if holds || self.family.has(subject) {
                self.found.push(Match { id: subject.0, found_in: Place::Entity, subject });
            }
        }
        Ok((items.len(), next))
    }

    async fn effects(&mut self, tx: &mut Tx, range: Range<'_>) -> Result<(usize, Option<Uuid>)> {
        let effects = scan::effects(tx, range).await?;
        self.family.trace(tx, effects.items.iter().filter_map(moved_cause).collect()).await?;
        Ok(self.records(Place::Effect, effects))
    }

    fn records(&mut self, place: Place, page: Scanned<Record>) -> (usize, Option<Uuid>) {
        for record in &page.items {
            let Record { id, subject, request, parts, .. } = record;
            if moved_cause(record).is_some_and(|cause| self.family.has(cause))
                || self.is_in(request.as_ref(), parts.iter().map(Vec::as_slice))
            {
                self.found.push(Match { id: *id, found_in: place, subject: *subject });
            }
        }
        (page.items.len(), page.next)
    }

    fn is_in<'p>(
        &self,
        request: Option<&Request>,
        parts: impl IntoIterator<Item = &'p [u8]>,
    ) -> bool {
        let json_field = self.rules.json_field.as_deref();
        self.terms.as_ref().is_some_and(|terms| {
            request.is_some_and(|request| terms.is_in_request(request, json_field))
                || parts.into_iter().any(|part| terms.is_in_part(part))
        })
    }
}

/// The entity that an effect's event has gone to since.
fn moved_cause(effect: &Record) -> Option<Subject> {
    effect.cause.filter(|cause| *cause != effect.subject)
}
