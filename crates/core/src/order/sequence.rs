//! Gaps in a sequence.
//!
//! The entity keeps three numbers. The events beyond the first gap stay with the caller, and the
//! missing ranges are the spaces between them, so that many gaps cost no more than one.

use serde::{Deserialize, Serialize};

use super::Entity;
use crate::event::Event;
use crate::position::Position;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sequence {
    /// No number up to this one is missing.
    pub filled: Position,
    pub highest: Position,
    /// The lowest number among the events that the caller keeps.
    pub lowest_ahead: Option<Position>,
    /// The counter was reset, so the numbers of the events that the caller keeps fill nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    void: bool,
}

impl Sequence {
    pub fn filled_to(filled: Position) -> Self {
        Self { filled, highest: filled, lowest_ahead: None, void: false }
    }

    /// Counts from this number again, and lets go of every event beyond a gap.
    pub fn restart_at(&mut self, position: Position) {
        let lowest_ahead = self.lowest_ahead.and(Some(position));
        *self = Self { lowest_ahead, void: lowest_ahead.is_some(), ..Self::filled_to(position) };
    }

    pub fn has_gap(&self) -> bool {
        self.highest > self.filled
    }

    /// Notes an event's number, and says whether it lies beyond a gap.
    fn note(&mut self, position: Position) -> bool {
        self.highest = self.highest.max(position);
        let ahead = position > self.filled.next();
        if ahead {
            self.lowest_ahead =
                Some(self.lowest_ahead.map_or(position, |lowest| lowest.min(position)));
        } else {
            self.filled = self.filled.max(position);
        }
        ahead
    }

    /// Nothing up to this number is waited for any more.
    pub fn jump_to(&mut self, position: Position) {
        self.filled = self.filled.max(position);
        self.highest = self.highest.max(position);
    }
}

impl Entity {
    /// Every event fills its number, whatever becomes of it, unless an authority has counted since.
    /// Says whether it lies beyond a gap.
    pub(super) fn fill_number(&mut self, event: &Event, position: Option<Position>) -> bool {
        let position = position.filter(|_| !self.is_settled(event, position));
        self.sequence
            .as_mut()
            .zip(position)
            .is_some_and(|(sequence, position)| sequence.note(position))
    }

    /// The lowest number that is missing now.
    pub fn awaits(&self) -> Option<Position> {
        self.sequence.filter(Sequence::has_gap).map(|sequence| sequence.filled.next())
    }

    /// Whether a gap has closed. The caller must then [`release`](Self::release) before it decides
    /// another event.
    pub fn can_release(&self) -> bool {
        self.sequence.is_some_and(|sequence| {
            sequence.lowest_ahead.is_some_and(|lowest| lowest <= sequence.filled.next())
        })
    }

    /// Takes the positions of the lowest events that were kept as ahead, in order, and says how
    /// many of them are beyond no gap now. The caller stops keeping those, and decides the held
    /// ones again. `more` says that it keeps others beyond these.
    pub fn release(&mut self, ahead: &[Position], more: bool) -> usize {
        let Some(sequence) = &mut self.sequence else { return ahead.len() };
        if sequence.void {
            (sequence.void, sequence.lowest_ahead) = (more, more.then_some(sequence.filled));
            return ahead.len();
        }
        let mut released = 0;
        while let Some(position) =
            ahead.get(released).filter(|position| **position <= sequence.filled.next())
        {
            sequence.filled = sequence.filled.max(*position);
            released += 1;
        }
        sequence.lowest_ahead = ahead.get(released).copied().or(more.then_some(sequence.filled));
        released
    }
}
