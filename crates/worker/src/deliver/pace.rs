//! How fast a destination is called: its rate limit, its own signs of load, and its circuit
//! breaker.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use hookrail_core::event::Subject;
use hookrail_core::lane::Pick;
use hookrail_core::settings::Destination;

/// Effects are leased this far ahead of their calls, so that the slots stay busy between two
/// commits.
const LOOKAHEAD: Duration = Duration::from_millis(50);
const MOST_AHEAD: usize = 256;
/// Timers are coarse, so calls that are late by up to this much are made up for.
const SLACK: Duration = Duration::from_millis(5);
/// How many effects try a destination whose breaker is open.
const PROBES: usize = 4;
/// The answers at which Standard Webhooks asks a sender to slow down.
const OVERLOADED: [u16; 3] = [429, 502, 504];
/// How long all calls then wait without a `Retry-After`, and at most.
const HOLD: Duration = Duration::from_millis(500);
const LONGEST_HOLD: Duration = Duration::from_secs(60);

pub struct Pace {
    /// For each slot, since workers share the rate as they share the slots.
    rate_per_slot: Option<f64>,
    next_call: Instant,
    /// After a sign of load: no call begins before this, and this many slots are used.
    held_until: Instant,
    window: usize,
    usual_call: Duration,
    threshold: usize,
    cooldown: Duration,
    /// The subjects with an effect that failed its first attempt since the last success. Retries do
    /// not count, so a few poison entities cannot open the breaker.
    failing: HashSet<Subject>,
    /// Set while the breaker is open.
    next_probe: Option<Instant>,
}

impl Pace {
    pub fn new(settings: &Destination, now: Instant) -> Self {
        Self {
            rate_per_slot: settings
                .rate_limit
                .map(|rate| rate.per_second / f64::from(settings.concurrency)),
            next_call: now,
            held_until: now,
            window: usize::MAX,
            usual_call: settings.timeout.0.min(LOOKAHEAD),
            threshold: settings.breaker.failures as usize,
            cooldown: settings.cooldown(),
            failing: HashSet::new(),
            next_probe: None,
        }
    }

    /// Takes up changed settings, and keeps what it knows of the destination.
    pub fn follow(&mut self, settings: &Destination, now: Instant) {
        let new = Self::new(settings, now);
        if new.rate_per_slot != self.rate_per_slot {
            self.next_call = now;
        }
        self.next_probe = self.next_probe.map(|at| at.min(now + new.cooldown));
        (self.rate_per_slot, self.threshold, self.cooldown) =
            (new.rate_per_slot, new.threshold, new.cooldown);
    }

    pub fn usable(&self, slots: usize) -> usize {
        slots.min(self.window)
    }

    /// For an effect's first attempt, so that one entity's retries slow no other. If the answer is a
    /// sign of load, all calls wait, and then half as many go at once until successes have added
    /// the others again. Says whether a wait has begun.
    pub fn slow_down(
        &mut self,
        status: Option<u16>,
        retry_after: Option<Duration>,
        slots: usize,
        now: Instant,
    ) -> bool {
        if !status.is_some_and(|status| OVERLOADED.contains(&status)) {
            return false;
        }
        let begins = now >= self.held_until;
        if begins {
            self.window = self.usable(slots).div_ceil(2).max(1);
        }
        self.held_until = self.held_until.max(now + retry_after.unwrap_or(HOLD).min(LONGEST_HOLD));
        begins
    }

    pub fn is_open(&self) -> bool {
        self.next_probe.is_some()
    }

    /// When the rate limit and the destination allow the next call.
    pub fn next_call(&self) -> Instant {
        self.next_call.max(self.held_until)
    }

    pub fn call_started(&mut self, slots: usize, now: Instant) {
        if let Some(rate) = self.rate_per_slot {
            let spacing = Duration::from_secs_f64(1.0 / (rate * slots.max(1) as f64));
            self.next_call = self.next_call.max(now.checked_sub(SLACK).unwrap_or(now)) + spacing;
        }
    }

    pub fn call_succeeded(&mut self, took: Duration) {
        self.usual_call = (self.usual_call * 7 + took) / 8;
        self.window = self.window.saturating_add(1);
        self.failing.clear();
        self.next_probe = None;
    }

    pub fn call_failed(&mut self, subject: Subject, is_first: bool, took: Duration, now: Instant) {
        self.usual_call = (self.usual_call * 7 + took) / 8;
        if is_first
            && !self.is_open()
            && self.failing.insert(subject)
            && self.failing.len() >= self.threshold
        {
            self.next_probe = Some(now + self.cooldown);
        }
    }

    /// How many effects to lease now, and which, beside those in flight and those that wait for a
    /// slot.
    pub fn wanted(
        &self,
        slots: usize,
        in_flight: usize,
        waiting: usize,
        now: Instant,
    ) -> (usize, Pick) {
        if now < self.held_until {
            return (0, Pick::Oldest);
        }
        let free = slots.saturating_sub(in_flight);
        if let Some(next_probe) = self.next_probe {
            let probes = if now >= next_probe && waiting == 0 { free.min(PROBES) } else { 0 };
            return (probes, Pick::Promising);
        }
        let ahead = (slots as f64 * LOOKAHEAD.div_duration_f64(self.usual_call)) as usize;
        let allowed = self.rate_per_slot.map_or(usize::MAX, |rate| {
            let window = (now + LOOKAHEAD).checked_duration_since(self.next_call);
            window.map_or(0, |window| {
                1 + (window.min(LOOKAHEAD).as_secs_f64() * rate * slots as f64) as usize
            })
        });
        ((free + ahead.min(MOST_AHEAD)).min(allowed).saturating_sub(waiting), Pick::Oldest)
    }

    pub fn probes_leased(&mut self, now: Instant) {
        self.next_probe = self.next_probe.map(|_| now + self.cooldown);
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    fn pace(extra: serde_json::Value, now: Instant) -> Pace {
        let mut settings =
            serde_json::json!({ "url": "http://app", "secret": "s", "concurrency": 8 });
        settings.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        Pace::new(&serde_json::from_value(settings).unwrap(), now)
    }

    #[test]
    fn only_first_failures_of_many_entities_open_the_breaker() {
        let now = Instant::now();
        let mut pace =
            pace(serde_json::json!({ "breaker": { "failures": 3, "cooldown": "1s" } }), now);
        let subject = |number| Subject(Uuid::from_u128(number));
        for number in 0..100 {
            pace.call_failed(subject(number % 2), true, Duration::ZERO, now);
            pace.call_failed(subject(number), false, Duration::ZERO, now);
        }
        assert!(!pace.is_open());

        pace.call_failed(subject(2), true, Duration::ZERO, now);
        assert_eq!(pace.wanted(8, 0, 0, now), (0, Pick::Promising));
        assert_eq!(pace.wanted(8, 0, 0, now + Duration::from_secs(1)), (PROBES, Pick::Promising));
        pace.call_succeeded(Duration::ZERO);
        assert!(!pace.is_open());
    }

    #[test]
    fn a_sign_of_load_holds_all_calls_and_halves_the_slots_until_successes_add_them_again() {
        let now = Instant::now();
        let mut pace = pace(serde_json::json!({}), now);
        assert!(!pace.slow_down(Some(500), None, 8, now));
        assert!(pace.slow_down(Some(502), None, 8, now));
        assert!(!pace.slow_down(Some(429), Some(Duration::from_secs(9000)), 8, now));
        assert_eq!((pace.next_call(), pace.usable(8)), (now + LONGEST_HOLD, 4));
        assert_eq!(pace.wanted(4, 0, 0, now + HOLD).0, 0);
        (0..9).for_each(|_| pace.call_succeeded(Duration::ZERO));
        assert_eq!(pace.usable(8), 8);
    }

    #[test]
    fn a_worker_with_half_the_slots_gets_half_the_rate() {
        let now = Instant::now();
        let mut pace = pace(serde_json::json!({ "rate_limit": "2/s" }), now);
        assert_eq!(pace.wanted(4, 0, 0, now).0, 1);
        pace.call_started(4, now);
        assert_eq!(pace.next_call(), now + Duration::from_secs(1));
        assert_eq!(pace.wanted(4, 0, 0, now).0, 0);
    }
}
