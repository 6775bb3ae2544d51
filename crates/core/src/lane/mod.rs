//! The delivery rules: what a destination's queue for one subject does next.
//!
//! Only a lane's first pending effect is ever leased. That keeps an entity's effects in order, and
//! a stuck entity out of the others' way. The store locks a [`Lane`], calls any number of these
//! methods on it, and writes the result once.
//!
//! | State | Method | Because | Next state |
//! |---|---|---|---|
//! | due, or waiting and its time has come | [`lease`](Lane::lease) | A slot is free | leased |
//! | leased | [`finish`](Lane::finish) | The effect was delivered | due |
//! | | | It is to be tried again | waiting |
//! | | | It is dead | blocked; due under `on_dead = "continue"` |
//! | leased | [`release`](Lane::release) | Its worker has gone | due |
//! | waiting; blocked and no effect is dead | [`wake`](Lane::wake) | Its queue changed | due |
//! | blocked | [`unblock`](Lane::unblock) | `on_dead` became `"continue"` | due |
//! | due | [`await_parents`](Lane::await_parents) | A parent has yet to be accepted | waiting |
//! | waiting for a parent | [`hurry`](Lane::hurry) | Its child's wait is running out | due |
//! | due | [`take_order`](Lane::take_order) | Its events were [put in order](crate::forward) | due; waiting if none can go yet |
//!
//! Any other pair leaves the state as it is. A lane with no pending effect is empty where the table
//! says due, waiting or leased, unless it has events to put in order: then it waits for those.
//! A new effect makes an empty lane due, and queues behind any other.
//!
//! Three choices are kept apart from the states. Which effect is first is the order of
//! [`Queue::pending`]; whoever changes that wakes the lane. How long a free lane waits is decided
//! in one place, `ready_after`. Which due lane goes first is a [`Pick`], within its source's
//! [turn](in_turn).

mod parents;
#[cfg(test)]
mod tests;
mod turns;

use std::cmp::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use uuid::Uuid;

pub use self::parents::{Awaited, Parent, ParentStatus, ParentWait};
pub use self::turns::in_turn;
use crate::enums::EffectStatus;
use crate::forward::Progress;
use crate::settings::OnDead;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lane {
    pub state: LaneState,
    /// Failed attempts in a row.
    pub failures: u32,
    /// When the first of those was, on the destination's [clock](Clock).
    pub failing_since: Option<Timestamp>,
    pub queue: Queue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaneState {
    /// Its first effect can go now.
    Due { since: Timestamp },
    /// Its first effect can go at this time.
    Waiting { until: Timestamp },
    /// The worker with this lease is sending the effect. An older release also leases empty lanes.
    Leased { holder: Uuid, effect: Option<Uuid> },
    /// A dead effect holds it up until an operator retries or skips that.
    Blocked,
    /// It has nothing to send, and is not stored.
    Empty,
}

/// What the rules need to know of a lane's effects.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Queue {
    /// The first two that are pending, in the order in which they are to go.
    pub pending: Vec<Uuid>,
    /// An operator has skipped the effect that is being sent.
    pub leased_is_skipped: bool,
    /// Known only of a blocked lane.
    pub has_dead: bool,
    /// When to look at the effects that are not in order yet, if it has any.
    pub order_at: Option<Timestamp>,
    /// One of those is a create that has not been looked at, and may have to overtake.
    pub has_new_create: bool,
    /// What an ordered destination has been sent.
    pub progress: Option<Progress>,
    pub parent_wait: ParentWait,
}

/// A destination's time. No effect comes closer to dying while the destination is paused.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    pub now: Timestamp,
    /// The length of all its pauses that have ended.
    pub paused_for: Duration,
    pub is_paused: bool,
}

impl Clock {
    fn without_pauses(self) -> Timestamp {
        self.now.checked_sub(self.paused_for).unwrap_or(Timestamp::MIN)
    }
}

/// The end of a lease.
#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    pub holder: Uuid,
    pub effect: Option<Uuid>,
    /// `Pending` if it is to be tried again, after `retry_in`.
    pub status: EffectStatus,
    pub retry_in: Duration,
}

impl Lane {
    /// Gives the effect to send, if the lane has one that can go now.
    pub fn lease(&mut self, holder: Uuid, clock: Clock) -> Option<Uuid> {
        if !self.is_due(clock) {
            return None;
        }
        let effect = self.queue.pending.first().copied();
        self.state = match effect {
            Some(_) => LaneState::Leased { holder, effect },
            None => self.ready_after(Duration::ZERO, clock),
        };
        effect
    }

    /// Whether its events are to be put in order before it is leased.
    pub fn needs_order(&self, clock: Clock) -> bool {
        let Queue { pending, order_at, has_new_create, .. } = &self.queue;
        self.is_due(clock) && order_at.is_some() && (pending.is_empty() || *has_new_create)
    }

    /// Takes the effects that are now in order: those that overtake the pending ones, and those
    /// that follow. `next` is when to look at the rest.
    pub fn take_order(
        &mut self,
        [ahead, behind]: [Vec<Uuid>; 2],
        next: Option<Timestamp>,
        clock: Clock,
    ) {
        if !ahead.is_empty() {
            self.forget_failures();
        }
        let queue = &mut self.queue;
        queue.pending = [ahead, std::mem::take(&mut queue.pending), behind].concat();
        (queue.order_at, queue.has_new_create) = (next, false);
        if queue.pending.is_empty() {
            self.state = self.ready_after(Duration::ZERO, clock);
        }
    }

    /// For a lane whose events cannot be put in order just now. What is in order goes on.
    pub fn postpone(&mut self, wait: Duration, clock: Clock) {
        self.queue.order_at = Some(after(clock.now, wait));
        if self.queue.pending.is_empty() {
            self.state = self.ready_after(Duration::ZERO, clock);
        }
    }

    /// Gives the effect's status now. `None` if the lease was lost: the effect then goes out again.
    pub fn finish(
        &mut self,
        attempt: Attempt,
        on_dead: OnDead,
        clock: Clock,
    ) -> Option<EffectStatus> {
        let Attempt { holder, effect, status, retry_in } = attempt;
        if self.state != (LaneState::Leased { holder, effect }) {
            return None;
        }
        // What a create is about to overtake may have failed for lack of it.
        let is_spared = status == EffectStatus::Dead && self.queue.has_new_create;
        let status = if is_spared { EffectStatus::Pending } else { status };
        if status == EffectStatus::Pending {
            self.failures = self.failures.saturating_add(1);
            self.failing_since.get_or_insert(clock.without_pauses());
        } else {
            self.forget_failures();
        }
        // A skip stands, unless the application got the effect all the same.
        let is_skipped = self.queue.leased_is_skipped && status != EffectStatus::Delivered;
        let status = if is_skipped { EffectStatus::Skipped } else { status };
        self.queue.pending.retain(|id| status == EffectStatus::Pending || Some(*id) != effect);
        self.state = match (status, on_dead) {
            (EffectStatus::Dead, OnDead::Block) => LaneState::Blocked,
            _ => self.ready_after(retry_in, clock),
        };
        Some(status)
    }

    /// Ends a lease that has no outcome. That is not the effect's failure.
    pub fn release(&mut self, clock: Clock) {
        if matches!(self.state, LaneState::Leased { .. }) {
            self.state = self.ready_after(Duration::ZERO, clock);
        }
    }

    /// Starts afresh after effects were retried or skipped.
    pub fn wake(&mut self, clock: Clock) {
        self.forget_failures();
        self.state = match self.state {
            LaneState::Leased { .. } => self.state,
            LaneState::Blocked if self.queue.has_dead => self.state,
            _ => self.ready_after(Duration::ZERO, clock),
        };
    }

    /// Goes on past its dead effects.
    pub fn unblock(&mut self, clock: Clock) {
        if self.state == LaneState::Blocked {
            self.state = self.ready_after(Duration::ZERO, clock);
        }
    }

    pub fn is_due(&self, clock: Clock) -> bool {
        !clock.is_paused && self.due_at().is_some_and(|due_at| due_at <= clock.now)
    }

    /// From when it can be leased, if time is all that it waits for.
    pub fn due_at(&self) -> Option<Timestamp> {
        match self.state {
            LaneState::Due { since: at } | LaneState::Waiting { until: at } => Some(at),
            LaneState::Leased { .. } | LaneState::Blocked | LaneState::Empty => None,
        }
    }

    /// How long it has been failing, not counting pauses.
    pub fn failing_for(&self, clock: Clock) -> Duration {
        let span = self.failing_since.map(|since| clock.without_pauses().duration_since(since));
        span.and_then(|span| span.try_into().ok()).unwrap_or_default()
    }

    /// The state of a lane that nobody holds and nothing blocks.
    fn ready_after(&self, wait: Duration, clock: Clock) -> LaneState {
        if self.queue.pending.is_empty() {
            self.queue.order_at.map_or(LaneState::Empty, |until| LaneState::Waiting { until })
        } else if wait.is_zero() || self.queue.has_new_create {
            LaneState::Due { since: clock.now }
        } else {
            LaneState::Waiting { until: after(clock.now, wait) }
        }
    }

    fn forget_failures(&mut self) {
        (self.failures, self.failing_since) = (0, None);
    }
}

pub(crate) fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// When to look again at something that nothing announces: the longer it has been, the less often.
pub(crate) fn look_again(since: Timestamp, now: Timestamp) -> Timestamp {
    let waited = Duration::try_from(now.duration_since(since)).unwrap_or_default();
    after(now, (waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(2)))
}

/// Which due lanes to lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    Oldest,
    /// To probe a destination that seems down: those least likely to be at fault themselves.
    Promising,
}

impl Pick {
    /// How many due lanes to choose `wanted` from, and whether those are the newest.
    pub fn candidates(self, wanted: usize) -> (usize, bool) {
        match self {
            Self::Promising if wanted > 0 => (500, true),
            _ => (wanted, false),
        }
    }

    /// The lesser lane goes first.
    pub fn compare(self, a: &Lane, b: &Lane) -> Ordering {
        match self {
            Self::Oldest => a.due_at().cmp(&b.due_at()),
            Self::Promising => a.failures.cmp(&b.failures).then(b.due_at().cmp(&a.due_at())),
        }
    }
}
