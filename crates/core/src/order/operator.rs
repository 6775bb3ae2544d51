//! What an operator's decision does to an entity.
//!
//! Applying, dismissing and replaying take events out of doubt. The caller then gives those that
//! are still open to [`Entity::recount`], which is the one thing here that costs more with more
//! events.

use std::time::Duration;

use uuid::Uuid;

use super::doubts::Open;
use super::sequence::Sequence;
use super::step::{Outcome, Reopen, Step};
use super::view::Write;
use super::watermark::Watermark;
use super::writes::Writes;
use super::{Entity, View};
use crate::enums::{EffectType, Meaning, Order, Reason};
use crate::event::Event;
use crate::position::Position;
use crate::rules::Kind;

impl Entity {
    /// Applies an event whatever the rules say, and moves the position to the event's, backwards
    /// too. What could not be read of it stays as the entity has it. The events in review are then
    /// decided again: it supersedes some, and others may follow from it.
    pub fn apply(&mut self, kind: &Kind, event: &Event) -> Step {
        let (before, mut step) = self.begin(kind);
        let reading = &event.reading;
        step.outcome = Some(Outcome::APPLIED.because("an operator applied it"));
        step.position = if kind.is_ordered_by(Order::State) {
            kind.place(reading.meaning, reading.state.as_deref())
        } else {
            reading.position
        };
        if !reading.meaning.writes() {
            if reading.meaning == Meaning::Signal && kind.reconcile.is_some() {
                self.ask(Some(event.cause()), true, None);
                step.fetch = Some(Duration::ZERO);
            } else {
                step.notice = Some(EffectType::Fact);
            }
            step.ahead = self.fill_number(event, step.position);
            return step;
        }
        let mut write = Write::of(event);
        if reading.meaning != Meaning::Delete {
            write.state = write.state.or_else(|| before.state.clone());
            write.data =
                write.data.or_else(|| before.data.clone().filter(|_| reading.data.is_none()));
        }
        // A time in the future would make every real event late until then.
        let believed = step.position.filter(|_| !reading.has_defect(Reason::FutureTimestamp));
        let position = believed.or(self.position()).unwrap_or(Position::ORIGIN);
        // After a counter reset, the numbers of the events before it mean nothing any more.
        let resets_counter = Some(position) < self.position();
        let through = if kind.is_ordered_by(Order::State) { Position::ORIGIN } else { position };
        let settled = if resets_counter { event.turn.unwrap_or(self.evidence_number) } else { 0 };
        let live = View { deleted: false, ..before.clone() };
        self.overrule(
            position,
            live.after([&write]),
            write.event,
            self.watermark_now(through, settled),
        );
        (self.doubts.missing, self.doubts.unknown_answer) = (false, false);
        self.scale = Some(kind.scale());
        if let Some(sequence) = &mut self.sequence {
            if resets_counter {
                sequence.restart_at(position);
            }
            sequence.jump_to(position);
        }
        step.reopen = Some(Reopen::All);
        self.finish(&before, &mut step, Some(event.cause()));
        step
    }

    /// Takes an event for true, and leaves newer ones standing. The newest is
    /// [applied](Self::apply). An older one takes the place of what it disputed, and counts for
    /// what nothing has overwritten since.
    pub fn uphold(&mut self, kind: &Kind, event: &Event) -> Step {
        let reading = &event.reading;
        let is_older = |position: &Position| match kind.order {
            Some(Order::State) => {
                self.writes.tombstone().is_some()
                    || kind.advances(reading.state.as_deref(), self.view().state.as_deref())
            }
            _ => Some(*position) < self.position(),
        };
        let position = kind.position_of(reading).filter(|_| self.is_comparable(kind));
        let Some(position) = position.filter(|_| reading.meaning.writes()).filter(is_older) else {
            return self.apply(kind, event);
        };
        let (before, mut step) = self.begin(kind);
        self.writes.uphold(kind, position, Write::of(event));
        if reading.meaning == Meaning::Delete {
            self.last_delete = self.last_delete.max(Some(position));
        }
        step.position = Some(position);
        step.ahead = self.fill_number(event, step.position);
        step.outcome = Some(match self.writes.counts(event.id) {
            true => Outcome::APPLIED.because("an operator applied it, under the newer events"),
            false => Outcome::ignored(Reason::Superseded)
                .because("an operator applied it, and newer events have overwritten it"),
        });
        self.finish(&before, &mut step, Some(event.cause()));
        step
    }

    /// Sets an event aside for good. In a sequence it still fills its number.
    pub fn dismiss(&mut self, kind: &Kind, event: &Event) -> Step {
        let (before, mut step) = self.begin(kind);
        let unsettled = self.writes.unsettled().count();
        self.writes.withdraw(kind, event.id);
        step.outcome = Some(Outcome::ignored(Reason::Dismissed));
        step.position = event.reading.position;
        step.ahead = self.fill_number(event, step.position);
        step.reopen = (self.writes.unsettled().count() < unsettled).then_some(Reopen::Ties);
        self.finish(&before, &mut step, None);
        step
    }

    /// Stops waiting for the first run of missing numbers, or for all of them.
    pub fn skip_gap(&mut self, kind: &Kind, all: bool) -> Step {
        let (_, step) = self.begin(kind);
        if let Some(sequence) = &mut self.sequence {
            let first_gap_end = sequence.lowest_ahead.filter(|_| !all).map(Position::previous);
            sequence.jump_to(first_gap_end.unwrap_or(sequence.highest));
        }
        step
    }

    /// Asks for a fetch. `None` if the kind has no `reconcile`.
    pub fn ask_for_answer(&mut self, kind: &Kind) -> Option<Step> {
        kind.reconcile.as_ref()?;
        let (_, step) = self.begin(kind);
        self.ask(None, true, None);
        Some(Step { fetch: Some(Duration::ZERO), ..step })
    }

    /// Sets the flags from the events that are still open.
    pub fn recount(&mut self, kind: &Kind, open: &[Open]) {
        self.doubts = self.doubts.of_fetches();
        let tied: Vec<_> = self.writes.unsettled().collect();
        for event in open {
            let settled = self
                .watermark
                .is_some_and(|watermark| watermark.settles(event.turn, event.position));
            let in_tie = event.reason == Reason::Ambiguous
                && event.position.is_some_and(|position| tied.contains(&position));
            if !settled && !in_tie {
                self.doubts.add(event);
            }
        }
        if open.iter().all(|event| event.reason != Reason::Ambiguous) {
            self.writes.clear_overflow(kind);
        }
    }

    /// Forgets the data and keeps state and position, so that no event up to there brings it back.
    pub fn erase(&mut self) {
        self.count_evidence();
        let position = self.position();
        let through = position
            .filter(|_| self.scale != Some(crate::position::Scale::State))
            .unwrap_or(Position::ORIGIN);
        let watermark = self.watermark_now(through, self.evidence_number);
        let deleted_by = self.writes.tombstone().map(|(_, event)| event);
        match position {
            Some(position) => {
                self.overrule(position, View { data: None, ..self.view() }, deleted_by, watermark)
            }
            None => self.watermark = Some(watermark),
        }
        if let Some(sequence) = &mut self.sequence {
            *sequence = Sequence::filled_to(sequence.highest);
        }
        (self.doubts, self.ask) = (Default::default(), None);
        self.values.clear();
        self.untold.clear();
    }

    /// Whether an event is no newer than all that the entity has had. `None` if it has no position
    /// to tell by.
    pub fn has_passed(&self, kind: &Kind, event: &Event) -> Option<bool> {
        let (reading, view) = (&event.reading, self.view());
        let position = kind.position_of(reading).filter(|_| self.is_comparable(kind))?;
        let highest = self.position().max(self.sequence.map(|sequence| sequence.highest))?;
        let goes_on = (reading.meaning == Meaning::Delete && !view.deleted)
            || kind.advances(view.state.as_deref(), reading.state.as_deref());
        Some(position < highest || (position == highest && !goes_on))
    }

    /// Becomes `rebuilt`, an entity that took all this one's evidence anew. Revisions keep rising,
    /// by one if the content differs. If no evidence writes it any more, it is deleted.
    pub fn rebuild_as(&mut self, mut rebuilt: Entity) -> Step {
        let before = self.view();
        let mut step = Step { previous_state: before.state.clone(), ..Step::default() };
        if self.revision > 0 && rebuilt.position().is_none() {
            let tombstone = Write::whole(View { deleted: true, ..View::default() }, None);
            rebuilt.writes = Writes::only(Position::ORIGIN, tombstone);
        }
        let newest = rebuilt.writes.newest_event();
        let evidence_number = self.evidence_number.max(rebuilt.evidence_number) + 1;
        let told_once = std::mem::take(&mut self.told_once);
        let untold = std::mem::take(&mut self.untold);
        *self = Entity {
            revision: self.revision,
            evidence_number,
            quiet_since: None,
            told_once,
            untold,
            ..rebuilt
        };
        self.finish(&before, &mut step, newest);
        step.fetch = self.needs_answer().then_some(Duration::ZERO);
        step
    }

    /// Carries an entity that cannot be rebuilt over to another `order`: it keeps its content, and
    /// takes the position that the new rules give the event which wrote it. Where that event is
    /// gone too, it stands before every position. The caller then decides again what the old
    /// position turned away.
    pub fn change_order(&mut self, kind: &Kind, position: Option<Position>) {
        self.count_evidence();
        let view = self.view();
        let by_state = kind.is_ordered_by(Order::State);
        let placed = kind.place(Meaning::Snapshot, view.state.as_deref()).filter(|_| by_state);
        let position = position.or(placed).unwrap_or(Position::ORIGIN);
        self.last_delete = view.deleted.then_some(position);
        self.writes = Writes::only(position, Write::whole(view, self.writes.newest_event()));
        let through = if by_state { Position::ORIGIN } else { position };
        self.watermark =
            self.watermark.map(|watermark| Watermark { through, undated: None, ..watermark });
        self.ask.iter_mut().for_each(|ask| ask.at_least = None);
        (self.scale, self.sequence, self.doubts) =
            (Some(kind.scale()), None, self.doubts.of_fetches());
    }

    /// The event that wrote the entity last, unless an answer has since.
    pub fn newest_event(&self) -> Option<Uuid> {
        self.writes.newest_event().map(|cause| cause.id)
    }

    /// Makes the next evidence take this number, so that a rebuild keeps the record's count.
    pub fn resume_at(&mut self, number: u64) {
        self.evidence_number = number.saturating_sub(1);
    }
}
