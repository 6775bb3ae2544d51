//! An entity together with its waiting events, in memory: for `simulate`, rebuilds and tests.
//! The worker does the same bookkeeping in PostgreSQL.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use uuid::Uuid;

use super::{Answer, Entity, Open, Outcome, Step, Verdict, View, queue_key};
use crate::enums::{Flag, Reason, Status};
use crate::event::Event;
use crate::position::Position;
use crate::rules::Kind;

/// One step, with the entity as it stood afterwards.
#[derive(Debug, Clone)]
pub struct Decided {
    /// `None` for an answer or a skipped gap.
    pub event: Option<Uuid>,
    pub step: Step,
    pub revision: u64,
    pub view: View,
    pub flags: Vec<Flag>,
}

#[derive(Debug, Clone)]
pub struct History<'a> {
    kind: &'a Kind,
    pub entity: Entity,
    /// Events to decide next, by their [`queue_key`].
    pending: BTreeMap<(Vec<u8>, Uuid), Event>,
    ahead: BTreeSet<(Position, Uuid)>,
    held: HashMap<Uuid, Event>,
    open: BTreeMap<Uuid, (Event, Outcome, Option<Position>)>,
}

impl<'a> History<'a> {
    pub fn new(kind: &'a Kind) -> Self {
        let (pending, ahead, held, open) = Default::default();
        Self { kind, entity: Entity::default(), pending, ahead, held, open }
    }

    /// Decides an event, and then those that it lets through.
    pub fn receive(&mut self, event: Event) -> Vec<Decided> {
        self.enqueue(event);
        self.decide_pending()
    }

    /// Makes a new event pending, as storing it does.
    pub fn enqueue(&mut self, event: Event) {
        let key = queue_key(self.kind.position_of(&event.reading), event.reading.meaning, false);
        self.pending.insert((key, event.id), event);
    }

    /// Decides the first of the pending events. Each result holds a copy of the entity, so a caller
    /// who may be let through many takes them one at a time.
    pub fn decide_next(&mut self) -> Option<Decided> {
        let (_, event) = self.pending.pop_first()?;
        let step = self.entity.decide(self.kind, &event);
        Some(self.record(Some(event), step))
    }

    pub fn take_answer(&mut self, answer: &Answer) -> (Verdict, Vec<Decided>) {
        let (verdict, step) = self.entity.take_answer(self.kind, answer);
        (verdict, self.follow(None, step))
    }

    pub fn apply(&mut self, event: Event) -> Vec<Decided> {
        let step = self.entity.apply(self.kind, &event);
        self.follow_operator(event, step)
    }

    pub fn uphold(&mut self, event: Event) -> Vec<Decided> {
        let step = self.entity.uphold(self.kind, &event);
        self.follow_operator(event, step)
    }

    pub fn dismiss(&mut self, event: Event) -> Vec<Decided> {
        let step = self.entity.dismiss(self.kind, &event);
        self.follow_operator(event, step)
    }

    /// Decides again an event that was not applied, as it reads now.
    pub fn replay(&mut self, event: Event) -> Vec<Decided> {
        let step = self.entity.decide(self.kind, &event);
        self.follow_operator(event, step)
    }

    /// Forgets the entity's data, and the events that wait.
    pub fn erase(&mut self) {
        self.entity.erase();
        *self = Self { entity: std::mem::take(&mut self.entity), ..Self::new(self.kind) };
    }

    pub fn skip_gap(&mut self, all: bool) -> Vec<Decided> {
        let step = self.entity.skip_gap(self.kind, all);
        self.follow(None, step)
    }

    /// The events that stand beyond a gap, lowest first.
    pub fn ahead(&self) -> impl Iterator<Item = (Position, Uuid)> {
        self.ahead.iter().copied()
    }

    /// Sets the flags from the events that are still open, after an operator's decision.
    pub fn recount(&mut self) {
        let open = self.open.values().filter_map(|(event, outcome, position)| {
            let (meaning, state) = (event.reading.meaning, event.reading.state.clone());
            Some(Open {
                reason: outcome.reason?,
                meaning,
                position: *position,
                state,
                turn: event.turn?,
            })
        });
        self.entity.recount(self.kind, &open.collect::<Vec<_>>());
    }

    fn follow_operator(&mut self, event: Event, step: Step) -> Vec<Decided> {
        let decided = self.follow(Some(event), step);
        self.recount();
        decided
    }

    fn follow(&mut self, event: Option<Event>, step: Step) -> Vec<Decided> {
        let first = self.record(event, step);
        [first].into_iter().chain(self.decide_pending()).collect()
    }

    fn decide_pending(&mut self) -> Vec<Decided> {
        std::iter::from_fn(|| self.decide_next()).collect()
    }

    /// Notes a step that the entity has just taken, and makes the events that it lets through
    /// pending.
    pub fn record(&mut self, event: Option<Event>, step: Step) -> Decided {
        let id = event.as_ref().map(|event| event.id);
        if let Some((mut event, outcome)) = event.zip(step.outcome.clone()) {
            event.turn.get_or_insert(self.entity.evidence_number());
            self.held.remove(&event.id);
            self.open.remove(&event.id);
            self.ahead
                .extend(step.position.filter(|_| step.ahead).map(|position| (position, event.id)));
            if outcome.status == Status::Held {
                self.held.insert(event.id, event);
            } else if matches!(outcome.status, Status::Review | Status::Failed)
                || outcome.reason == Some(Reason::UnknownState)
            {
                self.open.insert(event.id, (event, outcome, step.position));
            }
        }
        let let_through = |position, event: Event| {
            ((queue_key(position, event.reading.meaning, true), event.id), event)
        };
        if let Some(reopen) = step.reopen {
            let reopened = self.open.extract_if(.., |_, (_, outcome, _)| {
                reopen.includes(outcome.status, outcome.reason)
            });
            self.pending
                .extend(reopened.map(|(_, (event, _, position))| let_through(position, event)));
        }
        while self.entity.can_release() {
            let lowest: Vec<_> = self.ahead.iter().take(2).map(|(position, _)| *position).collect();
            for _ in 0..self.entity.release(&lowest, self.ahead.len() > lowest.len()) {
                let Some((position, id)) = self.ahead.pop_first() else { break };
                self.pending
                    .extend(self.held.remove(&id).map(|event| let_through(Some(position), event)));
            }
        }
        Decided {
            event: id,
            step,
            revision: self.entity.revision(),
            view: self.entity.view(),
            flags: self.entity.flags(),
        }
    }
}
