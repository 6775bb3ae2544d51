//! The word of an answer, an operator or an erasure, which the events before it cannot undo.
//!
//! A watermark is *dated* if its position is known. An answer without a position is undated: it
//! stands at the newest position seen, and an event beyond that may still be older than the answer.
//! A write *agrees* if it would change nothing. It is *clearly newer* if its state can only come
//! after the entity's, or its time is later than the answer's by more than the clock skew.
//!
//! The first row that fits a write gives its [`Standing`]:
//!
//! | Row | The write | Standing |
//! |---|---|---|
//! | 1 | Is a snapshot that bears out an answer at its position, which left the data out | `Completes` |
//! | 2 | Is a delete at a dated watermark, of an entity that lives | `Free` |
//! | 3 | Was first decided before the watermark was given, which settles it | `Superseded` |
//! | 4 | Is ordered by state, unless the watermark is an undated deletion | `Free` |
//! | 5 | Is before the watermark, or at it and overwritten by a newer snapshot | `Late` |
//! | 6 | Is beyond a dated watermark, or beyond any and overwritten | `Free` |
//! | 7 | Is at the watermark, and agrees | `Repeat` |
//! | 8 | Is at a dated watermark, and positions are not times | `Superseded` |
//! | 9 | Is a snapshot or a delete, and clearly newer | `Newer` |
//! | 10 | Is clearly newer, or agrees | `Free` |
//! | 11 | Is none of these | `Disputes` |

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::view::Write;
use super::{Entity, View};
use crate::enums::{Meaning, Order};
use crate::event::Event;
use crate::position::Position;
use crate::rules::Kind;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Watermark {
    /// It covers the positions up to this one,
    pub through: Position,
    /// and every event that was decided up to this evidence number.
    #[serde(rename = "turn")]
    pub settled_through: u64,
    /// Its own evidence number.
    #[serde(default)]
    pub given: u64,
    /// When an answer without a position was given.
    pub undated: Option<Timestamp>,
    /// The answer moved the entity and gave only its state or single fields, so the rest is an
    /// older event's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_data: bool,
}

impl Watermark {
    /// Whether it settles an event that was first decided at this evidence number.
    pub fn settles(&self, number: u64, position: Option<Position>) -> bool {
        let is_covered = position.is_some_and(|position| position <= self.through);
        number <= self.settled_through || (number <= self.given && is_covered)
    }

    /// Rows 7 to 11: the position cannot tell, so the content has to.
    fn standing_by_content(
        &self,
        kind: &Kind,
        before: &View,
        position: Position,
        write: &Write,
    ) -> Standing {
        let (is_at, by_time) = (position == self.through, kind.is_ordered_by(Order::Timestamp));
        let after = before.after([write]);
        // Where answers give only the state, other data beyond one is no disagreement.
        let state_only = kind.reconcile.as_ref().is_some_and(|reconcile| reconcile.data.is_none());
        let same_state = (after.deleted, &after.state) == (before.deleted, &before.state);
        let agrees = after == *before || (state_only && !is_at && same_state);
        let after_skew = |answered| {
            position.0 > Position::from(answered).0 + kind.clock_skew().as_nanos() as i128
        };
        let clearly_newer = kind.advances(before.state.as_deref(), write.state.as_deref())
            || (by_time && self.undated.is_some_and(after_skew));
        if is_at && agrees {
            Standing::Repeat
        } else if is_at && self.undated.is_none() && !by_time {
            Standing::Superseded
        } else if clearly_newer && write.resets() {
            Standing::Newer
        } else if clearly_newer || agrees {
            Standing::Free
        } else {
            Standing::Disputes
        }
    }
}

/// Where a write stands against the watermark.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// The watermark has nothing to say of it.
    Free,
    /// It is newer than an answer without a position, and so is whatever follows it.
    Newer,
    /// It has the data that an answer left out.
    Completes,
    Late,
    Repeat,
    Superseded,
    /// It disagrees, and may be older or newer.
    Disputes,
}

impl Entity {
    /// A watermark given now. What an earlier one settled stays settled.
    pub(super) fn watermark_now(&self, through: Position, settled_through: u64) -> Watermark {
        let earlier = self.watermark.map_or(0, |earlier| earlier.settled_through);
        let (settled_through, given) = (settled_through.max(earlier), self.evidence_number);
        Watermark { through, settled_through, given, undated: None, lacks_data: false }
    }

    /// Whether the event had been decided before the watermark was given, and is settled by it.
    pub(super) fn is_settled(&self, event: &Event, position: Option<Position>) -> bool {
        event.turn.zip(self.watermark).is_some_and(|(number, mark)| mark.settles(number, position))
    }

    /// Rows 1 to 6, in order, and then the rest.
    pub(super) fn standing(
        &self,
        kind: &Kind,
        before: &View,
        position: Position,
        write: &Write,
        settled: bool,
    ) -> Standing {
        let Some(mark) = self.watermark else { return Standing::Free };
        let (dated, is_delete) = (mark.undated.is_none(), write.meaning == Meaning::Delete);
        let bears_out = || {
            (is_delete, &write.state) == (before.deleted, &before.state)
                && !kind.contradicts(before.data.as_ref(), write.data.as_ref())
        };
        let overwritten = Some(position) < self.writes.newest_where(Write::resets);
        if mark.lacks_data && write.resets() && bears_out() && self.writes.is_answer_at(position) {
            Standing::Completes
        } else if is_delete && dated && position == mark.through && !before.deleted {
            // A delete comes last at its position, so it comes after an answer of that position
            // too.
            Standing::Free
        } else if settled {
            Standing::Superseded
        } else if kind.is_ordered_by(Order::State) && (dated || !before.deleted) {
            Standing::Free
        } else if position < mark.through || (position == mark.through && overwritten) {
            Standing::Late
        } else if position > mark.through && (dated || overwritten) {
            Standing::Free
        } else {
            mark.standing_by_content(kind, before, position, write)
        }
    }
}
