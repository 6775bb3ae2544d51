//! What the steps of a unit of work queue for ordered destinations, and the parents for which
//! their lanes are to wait.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use hookrail_core::effect::Occasion;
use hookrail_core::event::Subject;
use hookrail_core::forward::{self, Batch, Entry, Origin, Progress};
use hookrail_core::lane::Parent;
use hookrail_core::order::Entity;
use hookrail_core::settings::{Destination, Format, Settings};
use hookrail_store::entities::StoredEntity;
use hookrail_store::events::StoredEvent;
use hookrail_store::forward::{self as store, NewEntry, NewLane};
use hookrail_store::{Result, Tx, ids, reread};
use uuid::Uuid;

use crate::context::Context;

/// How many bytes of envelopes are held before they are written.
const ENVELOPE_BYTES: usize = 4 << 20;

/// A step, with all that it was about.
#[derive(Clone, Copy)]
pub struct Noted<'a> {
    pub occasion: Occasion<'a>,
    pub subject: Subject,
    pub stored: Option<&'a StoredEvent>,
    /// The entity after the step, and where a new lane of it starts.
    pub entity: Option<(&'a Entity, &'a Progress)>,
    pub origin: Origin,
}

/// An event of a batch, whose effect needs an envelope of its own.
struct Cut {
    effect: Uuid,
    event: Uuid,
    path: String,
}

#[derive(Default)]
pub struct Forwarding {
    entries: Vec<NewEntry>,
    lanes: HashMap<(Subject, String), NewLane>,
    /// By delivery, source and handler version.
    cuts: BTreeMap<(Uuid, String, String), Vec<Cut>>,
}

impl Forwarding {
    /// Gives the entries that it has added.
    pub fn note(&mut self, settings: &Settings, noted: Noted<'_>) -> &[NewEntry] {
        let Noted { occasion, subject, stored, entity, origin } = noted;
        let (source, known) = (settings.sources.get(occasion.source), self.entries.len());
        let kind = source.zip(occasion.kind).and_then(|(source, kind)| source.kind(kind));
        for (name, destination) in &settings.destinations {
            if !destination.is_ordered() || !destination.follows(occasion.source, occasion.kind) {
                continue;
            }
            let entries = forward::entries(destination, source, occasion, entity.unzip().0, origin);
            // A change that `types` leaves out opens the lane too, so that an older event which
            // comes within `settle` of it is not late.
            if entries.is_empty() && occasion.step.change.is_none() {
                continue;
            }
            let settle = if entity.is_some() { destination.settle() } else { Duration::ZERO };
            let lane = self.lane(noted, name);
            let start = || entity.map(|(_, start)| start.clone()).unwrap_or_default();
            lane.order.get_or_insert_with(|| (settle, start()));
            lane.has_create |= entries.iter().any(|entry| entry.is_create);
            if !entries.is_empty() {
                self.await_parents(settings, name, noted);
            }
            let is_whole = source.is_some_and(|source| source.intake.forward.whole);
            for entry in entries {
                let id = Uuid::now_v7();
                let stored = stored.filter(|_| entry.cause.is_some());
                let in_batch = stored
                    .filter(|it| !it.item.is_empty() && destination.format == Format::Provider);
                if let Some(stored) = in_batch.filter(|_| !is_whole) {
                    self.cut_later(id, stored);
                }
                self.entries.push(NewEntry {
                    id,
                    subject,
                    destination: name.clone(),
                    source: occasion.source.into(),
                    format: destination.format,
                    event_status: stored.and(occasion.step.outcome.as_ref()).map(|it| it.status),
                    previous_state: occasion.step.previous_state.clone(),
                    settle,
                    is_part: is_whole && in_batch.is_some(),
                    is_placed_by_time: entity.is_some()
                        && kind.is_some_and(|it| it.order.is_none()),
                    entry,
                });
            }
        }
        &self.entries[known..]
    }

    /// Opens a seed's lane, and at an ordered destination also gives it its entry.
    pub fn seed(
        &mut self,
        (name, destination): (&str, &Destination),
        stored: &StoredEntity,
        start: &Progress,
        parents: Vec<Parent>,
    ) {
        let order = destination.is_ordered().then(|| (Duration::ZERO, start.clone()));
        self.entries.extend(order.is_some().then(|| NewEntry {
            id: Uuid::now_v7(),
            subject: stored.subject,
            destination: name.into(),
            source: stored.source.clone(),
            format: destination.format,
            entry: Entry::of_content(&stored.entity, Origin::Seed),
            event_status: None,
            previous_state: stored.entity.view().state,
            settle: Duration::ZERO,
            is_part: false,
            is_placed_by_time: false,
        }));
        let lane = NewLane { source: stored.source.clone(), order, has_create: false, parents };
        self.lanes.insert((stored.subject, name.into()), lane);
    }

    /// For a lane that the step gives an effect.
    pub fn await_parents(&mut self, settings: &Settings, destination: &str, noted: Noted<'_>) {
        let (name, subject) = (noted.occasion.source, noted.subject);
        let named = settings.destinations.get(destination).zip(settings.sources.get(name));
        let Some(((of_lane, source), (entity, _))) = named.zip(noted.entity) else { return };
        let parents = forward::parents(of_lane, (name, source), subject, entity);
        if !parents.is_empty() {
            self.lane(noted, destination).parents = parents;
        }
    }

    fn lane(&mut self, noted: Noted<'_>, destination: &str) -> &mut NewLane {
        let new = || NewLane { source: noted.occasion.source.into(), ..NewLane::default() };
        self.lanes.entry((noted.subject, destination.into())).or_insert_with(new)
    }

    fn cut_later(&mut self, effect: Uuid, stored: &StoredEvent) {
        let event = stored.event.id;
        let batch =
            (ids::delivery_of(event), stored.source.clone(), stored.handler_version.clone());
        self.cuts.entry(batch).or_default().push(Cut { effect, event, path: stored.item.clone() });
    }

    pub async fn flush(&mut self, context: &Context, tx: &mut Tx, is_bulk: bool) -> Result<()> {
        let Self { entries, mut lanes, cuts } = std::mem::take(self);
        drop_parents_beside(tx, &entries, &mut lanes).await?;
        store::open_lanes(tx, &lanes, is_bulk).await?;
        store::insert(tx, &entries).await?;
        for ((delivery, source, version), cuts) in cuts {
            let handler = context.handlers.get(tx, &source, &version).await?;
            let original = reread::originals(tx, &[delivery]).await?.pop();
            let batch = original.as_ref().map(|it| Batch::of(&handler.rules, &it.request));
            let (mut requests, mut bytes) = (Vec::new(), 0);
            for Cut { effect, event, path } in cuts {
                let request = match &batch {
                    Some(batch) => batch.as_ref().and_then(|batch| batch.only(&path)),
                    None => {
                        let stored = reread::events(tx, &[event]).await?.pop();
                        stored.and_then(|stored| Some(Batch::bare(&path, &stored.payload?)))
                    }
                };
                bytes += request.as_ref().map_or(0, |request| request.body.len());
                requests.extend(request.map(|request| (effect, request)));
                if bytes > ENVELOPE_BYTES {
                    store::keep_requests(tx, &std::mem::take(&mut requests)).await?;
                    bytes = 0;
                }
            }
            store::keep_requests(tx, &requests).await?;
        }
        Ok(())
    }
}

/// A parent that is a part of the same event comes with its child.
async fn drop_parents_beside(
    tx: &mut Tx,
    entries: &[NewEntry],
    lanes: &mut HashMap<(Subject, String), NewLane>,
) -> Result<()> {
    let child = |new: &NewEntry| {
        let (lane, cause) = ((new.subject, new.destination.clone()), new.entry.cause.as_ref()?);
        (!lanes.get(&lane)?.parents.is_empty()).then(|| (ids::delivery_of(cause.id), lane))
    };
    let children: Vec<_> = entries.iter().filter(|new| new.is_part).filter_map(child).collect();
    let beside = store::subjects_in(tx, children.iter().map(|child| child.0).collect()).await?;
    for (delivery, lane) in children {
        lanes.entry(lane).and_modify(|lane| {
            lane.parents.retain(|parent| !beside.contains(&(delivery, parent.subject)));
        });
    }
    Ok(())
}
