//! Plays a file of deliveries through to one destination, on a clock of its own, with the same
//! rules as a worker. The application accepts everything at once, and no provider is asked.

mod lanes;

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use self::lanes::{Lanes, Waiting};
use super::input::{self, Arrival, Fate};
use super::{EntityName, LineError};
use crate::effect::{Occasion, owed};
use crate::enums::{EffectType, Reason};
use crate::event::{Event, Subject};
use crate::forward::{self, Origin, Progress, Queued, QueuedEvent, Remark};
use crate::json::Json;
use crate::lane::after;
use crate::order::{Decided, History, Step, decide_alone};
use crate::request::Request;
use crate::settings::{Destination, Settings, Source};

/// What a destination gets of one event, or why it gets nothing.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Forwarded {
    /// Seconds after the first delivery. Null for what never goes out.
    pub at: Option<f64>,
    /// Null for a change that no event led to.
    pub line: Option<usize>,
    #[serde(rename = "type")]
    pub event_type: String,
    pub entity: Option<EntityName>,
    pub effect: Option<EffectType>,
    /// `sent`, `refreshed`, `withheld` or `waiting`.
    pub outcome: &'static str,
    pub remark: Option<Remark>,
    pub why: String,
    /// The event as it goes out to an ordered destination.
    pub payload: Option<Json>,
    /// The same in the provider's format, before it is signed.
    #[serde(skip)]
    pub request: Option<Request>,
}

/// One source's entities, and one destination's lanes.
struct Model<'a> {
    settings: &'a Settings,
    source: (&'a str, &'a Source),
    destination: (&'a str, &'a Destination),
    arrivals: HashMap<Uuid, &'a Arrival>,
    histories: HashMap<Subject, (EntityName, History<'a>)>,
    /// The reason of each event's last decision.
    reasons: HashMap<Uuid, Option<Reason>>,
    lanes: Lanes,
    began: Timestamp,
    rows: Vec<Forwarded>,
}

/// `arrives` gives the time of each delivery after the first, by its number from 0. Nothing comes
/// of a source or a destination that the settings do not have.
pub fn forwarding(
    settings: &Settings,
    (source, destination): (&str, &str),
    text: &str,
    now: Timestamp,
    arrives: impl Fn(usize) -> Duration,
) -> Result<Vec<Forwarded>, LineError> {
    let (Some(of_source), Some(of_destination)) =
        (settings.sources.get(source), settings.destinations.get(destination))
    else {
        return Ok(Vec::new());
    };
    let arrivals = input::arrivals(of_source, text, now)?;
    let new = || arrivals.iter().filter(|arrival| matches!(arrival.fate, Fate::New));
    let mut model = Model {
        settings,
        source: (source, of_source),
        destination: (destination, of_destination),
        arrivals: new().map(|arrival| (arrival.event.id, arrival)).collect(),
        histories: HashMap::new(),
        reasons: HashMap::new(),
        lanes: Lanes::default(),
        began: now,
        rows: Vec::new(),
    };
    for arrival in new() {
        let at = after(now, arrives(arrival.delivery));
        model.run_until(at);
        model.receive(arrival, at);
    }
    model.run_until(Timestamp::MAX);
    for arrival in new().filter(|_| of_destination.is_ordered()) {
        let why = match model.reasons.get(&arrival.event.id).copied().flatten() {
            Some(Reason::Gap) => "it is held until an earlier number comes",
            Some(Reason::SamePosition | Reason::ForbiddenTransition) => {
                "it is in conflict, until an answer or an operator decides"
            }
            _ => continue,
        };
        let row = model.row(model.subject(arrival), Some(arrival.event.id));
        model.rows.push(Forwarded { outcome: "waiting", why: why.into(), ..row });
    }
    Ok(model.rows)
}

impl<'a> Model<'a> {
    fn subject(&self, arrival: &Arrival) -> Subject {
        arrival.event.reading.subject(self.source.0, arrival.event.id)
    }

    fn receive(&mut self, arrival: &'a Arrival, now: Timestamp) {
        let subject = self.subject(arrival);
        let Some((name, kind)) = arrival.entity(self.source.1) else {
            return self.note(arrival, &decide_alone(&arrival.event), &Progress::default(), now);
        };
        let (_, history) =
            self.histories.entry(subject).or_insert_with(|| (name, History::new(kind)));
        let start = Progress::starting_from(&history.entity);
        history.enqueue(arrival.event.clone());
        while let Some(Decided { event: Some(id), step, .. }) =
            self.histories.get_mut(&subject).and_then(|(_, history)| history.decide_next())
        {
            if let Some(decided) = self.arrivals.get(&id) {
                self.note(decided, &step, &start, now);
            }
        }
    }

    fn note(&mut self, arrival: &'a Arrival, step: &Step, start: &Progress, now: Timestamp) {
        let (subject, (name, destination)) = (self.subject(arrival), self.destination);
        let reason = step.outcome.as_ref().and_then(|outcome| outcome.reason);
        let last_reason = self.reasons.insert(arrival.event.id, reason);
        let event = Event { turn: last_reason.map(|_| 0), ..arrival.event.clone() };
        let (source, kind) = (self.source.0, event.reading.kind.as_deref());
        let occasion = Occasion {
            source,
            kind,
            event: Some(&event),
            last_reason: last_reason.flatten(),
            step,
        };
        if !destination.follows(source, kind) {
            return;
        }
        let mut entity = self.histories.get_mut(&subject).map(|(_, history)| &mut history.entity);
        let mut owed = owed(&self.settings.destinations, occasion, entity.as_deref_mut());
        owed.retain(|owed| owed.destination == name);
        let entity = entity.as_deref();
        let mut parents = entity
            .map(|it| forward::parents(destination, self.source, subject, it))
            .unwrap_or_default();
        if !destination.is_ordered() {
            for owed in owed {
                let row = self.row(subject, owed.cause.map(|cause| cause.id));
                let row = Forwarded { effect: Some(owed.effect_type), outcome: "sent", ..row };
                self.lanes.push(subject, row, parents.clone(), now);
            }
            return;
        }

        let entries =
            forward::entries(destination, Some(self.source.1), occasion, entity, Origin::Event);
        if entries.is_empty() && step.change.is_none() {
            return;
        }
        let ready_at = if entity.is_some() { after(now, destination.settle()) } else { now };
        let is_unordered =
            kind.and_then(|it| self.source.1.kind(it)).is_some_and(|it| it.order.is_none());
        let beside: Vec<_> = self.beside(arrival).map(|other| self.subject(other)).collect();
        parents.retain(|parent| !entries.is_empty() && !beside.contains(&parent.subject));
        self.lanes.open(subject, ready_at, start, parents);
        for mut entry in entries {
            if is_unordered {
                entry.place = arrival.occurred_at.unwrap_or(now).into();
            }
            let event = entry.cause.as_ref().map(|_| self.queued_event(arrival));
            let (id, number) = self.lanes.next_id();
            let parts = Vec::new();
            let queued =
                Queued { id, entry, number, ready_at, event, has_reached_head: false, parts };
            self.lanes.queue(subject, Waiting { queued, is_late: false });
        }
    }

    /// The other parts of an event that goes out whole.
    fn beside(&self, own: &'a Arrival) -> impl Iterator<Item = &'a Arrival> {
        let is_whole = self.source.1.intake.forward.whole
            && self.destination.1.format == crate::settings::Format::Provider;
        // A delivery's events have neighbouring ids.
        let ids = (own.event.id.as_u128().saturating_sub(own.items as u128)..).take(2 * own.items);
        let near = ids.filter_map(|id| self.arrivals.get(&Uuid::from_u128(id)).copied());
        near.filter(move |it| {
            is_whole && it.delivery == own.delivery && it.event.id != own.event.id
        })
    }

    fn queued_event(&self, arrival: &Arrival) -> QueuedEvent {
        QueuedEvent {
            event: arrival.event.clone(),
            reason: self.reasons.get(&arrival.event.id).copied().flatten(),
            path: arrival.path.clone(),
            payload: arrival.payload.clone(),
        }
    }

    fn row(&self, subject: Subject, event: Option<Uuid>) -> Forwarded {
        let arrival = event.and_then(|id| self.arrivals.get(&id));
        Forwarded {
            line: arrival.map(|arrival| arrival.line),
            event_type: arrival.map(|it| it.event.reading.event_type.clone()).unwrap_or_default(),
            entity: self.histories.get(&subject).map(|(name, _)| name.clone()),
            ..Forwarded::default()
        }
    }
}
