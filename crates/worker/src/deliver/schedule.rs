//! When a dispatcher goes to the database, and for what.
//!
//! | Deadline | Once it has passed | It is set to |
//! |---|---|---|
//! | `renew_at` | The worker's lease is renewed, before anything else | 1 s after a renewal begins; now, when the breaker opens or closes |
//! | `lease_until` | No call begins: other workers may have its lanes | 6 s after the last good renewal *began* |
//! | `look_at` | Free slots are a reason for an exchange | 100 ms after one begins; now, after a full one or when effects are made |
//! | `record_at` | Outcomes are a reason for an exchange | 10 ms after one; now, if a lane went straight on or was busy |
//! | `rest_until` | An exchange may begin, if it has a reason | See [`Schedule::exchanged`]; 100 ms after one that failed |

use std::time::{Duration, Instant};

use hookrail_store::batching::rest_after;
use hookrail_store::worker_leases::LEASE_LIFE;

const RENEWAL: Duration = Duration::from_secs(1);
/// How often it looks for retries that are due, and for effects that other workers made.
const POLL: Duration = Duration::from_millis(100);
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
    renew_at: Instant,
    lease_until: Instant,
    look_at: Instant,
    record_at: Instant,
    rest_until: Instant,
}

impl Schedule {
    pub fn new(now: Instant) -> Self {
        Self { renew_at: now, lease_until: now, look_at: now, record_at: now, rest_until: now }
    }

    /// What to begin now, if no other operation is running.
    pub fn begin(&mut self, has_outcomes: bool, has_room: bool, now: Instant) -> Option<Operation> {
        if now >= self.renew_at {
            self.renew_at = now + RENEWAL;
            return Some(Operation::Renew);
        }
        let has_reason =
            (has_outcomes && now >= self.record_at) || (has_room && now >= self.look_at);
        (has_reason && now >= self.rest_until).then(|| {
            self.look_at = now + POLL;
            Operation::Exchange
        })
    }

    pub fn renewed(&mut self, began: Instant) {
        self.lease_until = began + LEASE_LIFE;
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
        if is_full {
            self.look_at = now;
        }
    }

    pub fn exchange_failed(&mut self, now: Instant) {
        self.rest_until = now + POLL;
    }

    pub fn effects_made(&mut self, now: Instant) {
        self.look_at = now;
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
        let times = [self.renew_at, self.look_at, self.record_at, self.rest_until, next_call];
        times.into_iter().filter(|time| *time > now).fold(now + POLL, Instant::min)
    }
}

#[cfg(test)]
mod tests {
    use Operation::{Exchange, Renew};

    use super::*;

    /// One that has just renewed its lease and begun an exchange, and its time in milliseconds.
    fn exchanging() -> (Schedule, impl Fn(u64) -> Instant) {
        let start = Instant::now();
        let mut schedule = Schedule::new(start);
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
            (Some(none), [10, 100]),
            (Some(Yield { new: 200, is_full: true, ..none }), [10, 0]),
            (Some(Yield { new: 200, ..none }), [40, 100]),
            (Some(Yield { continued: 200, ..none }), [0, 100]),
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
    fn new_effects_and_the_breaker_do_not_wait_and_a_renewal_comes_first() {
        let (mut schedule, at) = exchanging();
        assert_eq!(
            (schedule.begin(false, true, at(5)), schedule.wake_at(at(0), at(5))),
            (None, at(100))
        );
        schedule.effects_made(at(5));
        schedule.breaker_changed(at(5));
        assert_eq!(
            [(); 2].map(|()| schedule.begin(false, true, at(5))),
            [Some(Renew), Some(Exchange)]
        );
        assert_eq!(
            [1004, 1005].map(|time| schedule.begin(false, false, at(time))),
            [None, Some(Renew)]
        );
        schedule.renewed(at(1005));
        assert_eq!(schedule.lease_until(), at(7005));
    }
}
