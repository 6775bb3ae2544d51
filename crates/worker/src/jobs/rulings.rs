//! Which of an operator's decisions on events a rebuild keeps.
//!
//! A decision answers a question that the rules could not. Corrected rules may not ask it, and then
//! it would only get in their way:
//!
//! | Decision | Counts if the event now | Otherwise |
//! |---|---|---|
//! | Apply | is open or dismissed, or stands as it did then | The rules' own outcome stays |
//! | Dismiss | is not applied | It stays applied |
//! | Dismiss, of an event that an operator had applied | Always, from its arrival on | |

use std::collections::HashMap;

use hookrail_core::enums::{Reason, Status};
use hookrail_core::order::Outcome;
use hookrail_store::evidence::Ruling;
use uuid::Uuid;

#[derive(Debug, PartialEq, Eq)]
pub enum Weight {
    Counts,
    /// It is the decision to apply a late event.
    Rewinds,
    Void,
}

pub struct Rulings {
    by_turn: HashMap<u64, Ruling>,
    /// The turn of the last dismissal that took each event back.
    taken_back: HashMap<Uuid, u64>,
    has_applied: bool,
    /// How many no longer count.
    pub lapsed: usize,
}

impl Rulings {
    pub fn new(all: Vec<Ruling>) -> Self {
        let takes_back = |it: &&Ruling| it.is_dismissal && it.status == Some(Status::Applied);
        Self {
            taken_back: all.iter().filter(takes_back).map(|it| (it.event_id, it.turn)).collect(),
            by_turn: all.into_iter().map(|ruling| (ruling.turn, ruling)).collect(),
            has_applied: false,
            lapsed: 0,
        }
    }

    pub fn is_taken_back(&self, event: Uuid) -> bool {
        self.taken_back.contains_key(&event)
    }

    /// Of the decision at this turn, whose event has this outcome so far.
    pub fn weigh(&mut self, turn: u64, now: Option<&Outcome>) -> Weight {
        let Some((then, now)) = self.by_turn.get(&turn).zip(now) else { return Weight::Void };
        if self.taken_back.get(&then.event_id).is_some_and(|back| turn <= *back) {
            return Weight::Void;
        }
        let is_open = !matches!(now.status, Status::Applied | Status::Ignored);
        let is_dismissed = now.reason == Some(Reason::Dismissed);
        let is_as_then = (then.status, then.reason) == (Some(now.status), now.reason);
        let counts = match now.status {
            status if then.is_dismissal => status != Status::Applied,
            // Applying what is applied only corrects an earlier decision.
            Status::Applied => is_as_then && self.has_applied,
            _ => is_open || is_dismissed || is_as_then,
        };
        self.has_applied |= counts && !then.is_dismissal;
        self.lapsed += usize::from(!counts);
        match counts {
            false => Weight::Void,
            true if then.rewinds && (is_as_then || is_dismissed) => Weight::Rewinds,
            true => Weight::Counts,
        }
    }
}
