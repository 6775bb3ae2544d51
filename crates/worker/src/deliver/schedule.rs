//! When a dispatcher goes to the database, and for what.
//!
//! | Deadline | Once it has passed | It is set to |
//! |---|---|---|
//! | `renew_at` | The worker's lease is renewed, before anything else | The next whole second, which is the same for all dispatchers; now, when the breaker opens or closes |
//! | `lease_until` | No call begins: other workers may have its lanes | 6 s after the last good renewal *began* |
//! | `free_at` | A renewal also frees abandoned lanes | What [`ScanPace`] allows |
//! | `record_at` | Outcomes are a reason for an exchange | 10 ms after one; now, if a lane went straight on or was busy |
//! | `rest_until` | An exchange may begin, if it has a reason | See [`Schedule::exchanged`]; 100 ms after one that failed |
//!
//! Free slots are a reason for an exchange when the dispatcher has been woken, and after one
//! that was full or has failed.

use std::time::{Duration, Instant};

use hookrail_store::batching::{ScanPace, rest_after};
use hookrail_store::worker_leases::LEASE_LIFE;

/// How often it looks at its settings and its breaker.
const TICK: Duration = Duration::from_millis(100);
/// An exchange of this many lanes costs little more in two halves.
const LARGE: usize = 64;
/// How long outcomes wait for the next lease, to share its transaction.
const RECORDING: Duration = Duration::from_millis(10);
/// How soon an outcome is tried again whose lane another transaction had.
const LANE_BUSY: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Renew,
    /// Record outcomes, and lease effects.
    Exchange,
}

/// What an exchange came to, in lanes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Yield {
    /// Leased, without an outcome in the same exchange.
    pub new: usize,
    /// Leased again, for the effect after the one that was recorded.
    pub continued: usize,
    /// Not recorded, because another transaction had them.
    pub busy: usize,
    /// More may be due than it took.
    pub is_full: bool,
}

pub struct Schedule {
    epoch: Instant,
    renew_at: Instant,
    lease_until: Instant,
    free_at: Instant,
    freeing: ScanPace,
    has_due_lanes: bool,
    is_behind: bool,
    record_at: Instant,
    rest_until: Instant,
}

impl Schedule {
    pub fn new(epoch: Instant, now: Instant) -> Self {
        let [renew_at, lease_until, free_at, record_at, rest_until] = [now; 5];
        Self {
            epoch,
            renew_at,
            lease_until,
            free_at,
            freeing: ScanPace::default(),
            has_due_lanes: false,
            is_behind: false,
            record_at,
            rest_until,
        }
    }

    /// What to begin now, if no other operation is running.
    pub fn begin(&mut self, has_outcomes: bool, has_room: bool, now: Instant) -> Option<Operation> {
        if now >= self.renew_at {
            self.renew_at = self.epoch + Duration::from_secs((now - self.epoch).as_secs() + 1);
            return Some(Operation::Renew);
        }
        let has_reason =
            (has_outcomes && now >= self.record_at) || (has_room && self.has_due_lanes);
        (has_reason && now >= self.rest_until).then(|| {
            self.has_due_lanes &= !has_room;
            Operation::Exchange
        })
    }

    pub fn frees_lanes(&self, renewal_began: Instant) -> bool {
        renewal_began >= self.free_at
    }

    pub fn renewed(&mut self, began: Instant, search_time: Duration) {
        self.lease_until = began + LEASE_LIFE;
        if self.frees_lanes(began) {
            self.free_at = began + self.freeing.rest_after(search_time);
        }
    }

    /// Resting gathers new lanes into a larger batch. It would only slow those that go on from one
    /// effect to the next, and a backlog needs none.
    pub fn exchanged(&mut self, Yield { new, continued, busy, is_full }: Yield, now: Instant) {
        self.record_at = if continued + busy > 0 { now } else { now + RECORDING };
        self.rest_until = match (new + continued, busy) {
            (0, 1..) => now + LANE_BUSY,
            _ if is_full => now,
            _ => now + rest_after(new),
        };
        self.has_due_lanes |= is_full;
        self.is_behind = is_full && new + continued >= LARGE;
    }

    /// Whether to exchange in two transactions side by side. One can use only a single core of
    /// PostgreSQL, which is then all that a backlog waits for.
    pub fn halves(&self, wanted: usize) -> bool {
        self.is_behind && wanted >= LARGE
    }

    pub fn exchange_failed(&mut self, now: Instant) {
        (self.rest_until, self.has_due_lanes) = (now + TICK, true);
    }

    pub fn effects_due(&mut self) {
        self.has_due_lanes = true;
    }

    /// Operators learn of it through the lease.
    pub fn breaker_changed(&mut self, now: Instant) {
        self.renew_at = now;
    }

    pub fn lease_until(&self) -> Instant {
        self.lease_until
    }

    /// The first deadline to come, or the rate limit's `next_call` if that is sooner.
    pub fn wake_at(&self, next_call: Instant, now: Instant) -> Instant {
        let times = [self.renew_at, self.record_at, self.rest_until, next_call];
        times.into_iter().filter(|time| *time > now).fold(now + TICK, Instant::min)
    }
}

#[cfg(test)]
mod tests {
    use Operation::{Exchange, Renew};

    use super::*;

    /// One that has just renewed its lease and begun an exchange, and its time in milliseconds.
    fn exchanging() -> (Schedule, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let mut schedule = Schedule::new(start, start);
        schedule.effects_due();
        assert_eq!(
            [(); 2].map(|()| schedule.begin(false, true, start)),
            [Some(Renew), Some(Exchange)]
        );
        (schedule, move |millis| start + Duration::from_millis(millis))
    }

    #[test]
    fn an_exchange_decides_how_soon_outcomes_and_free_slots_lead_to_the_next() {
        let none = Yield::default();
        for (result, expected) in [
            // At 1000 comes the next renewal.
            (Some(none), [10, 1000]),
            (Some(Yield { new: 200, is_full: true, ..none }), [10, 0]),
            (Some(Yield { new: 200, ..none }), [40, 1000]),
            (Some(Yield { continued: 200, ..none }), [0, 1000]),
            (Some(Yield { busy: 1, is_full: true, ..none }), [1, 1]),
            (None, [100, 100]),
        ] {
            let next = [true, false].map(|has_outcomes| {
                let (mut schedule, at) = exchanging();
                match result {
                    Some(result) => schedule.exchanged(result, at(0)),
                    None => schedule.exchange_failed(at(0)),
                }
                (0..).find(|time| schedule.begin(has_outcomes, !has_outcomes, at(*time)).is_some())
            });
            assert_eq!(next, expected.map(Some), "{result:?}");
        }
    }

    #[test]
    fn only_a_large_backlog_is_exchanged_in_halves() {
        let full = |new| Yield { new, is_full: true, ..Yield::default() };
        for (last, wanted, expected) in [
            (full(200), 200, true),
            (Yield { is_full: false, ..full(200) }, 200, false),
            (full(8), 200, false),
            (full(200), 4, false),
        ] {
            let (mut schedule, at) = exchanging();
            schedule.exchanged(last, at(0));
            assert_eq!(schedule.halves(wanted), expected, "{last:?}, {wanted}");
        }
    }

    #[test]
    fn new_effects_and_the_breaker_do_not_wait_and_a_renewal_comes_first() {
        let (mut schedule, at) = exchanging();
        assert_eq!(
            (schedule.begin(false, true, at(5)), schedule.wake_at(at(0), at(5))),
            (None, at(105))
        );
        schedule.effects_due();
        schedule.breaker_changed(at(5));
        assert_eq!(
            [(); 2].map(|()| schedule.begin(false, true, at(5))),
            [Some(Renew), Some(Exchange)]
        );
        assert_eq!(
            [999, 1000].map(|time| schedule.begin(false, false, at(time))),
            [None, Some(Renew)]
        );
        schedule.renewed(at(5), Duration::from_millis(100));
        schedule.renewed(at(1005), Duration::from_millis(100));
        assert_eq!(schedule.lease_until(), at(7005));
        assert_eq!([3000, 4000].map(|time| schedule.frees_lanes(at(time))), [false, true]);
    }
}
