use EffectStatus::{Dead, Delivered, Pending, Skipped};
use LaneState::{Blocked, Due, Empty, Leased, Waiting};

use super::*;

const WORKER: Uuid = Uuid::from_u128(100);
const FIRST: Uuid = Uuid::from_u128(1);
const SECOND: Uuid = Uuid::from_u128(2);
const LEASED: LaneState = Leased { holder: WORKER, effect: Some(FIRST) };

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn clock(second: i64) -> Clock {
    Clock { now: at(second), ..Clock::default() }
}

fn lane(state: LaneState, pending: &[Uuid]) -> Lane {
    let queue = Queue { pending: pending.into(), ..Queue::default() };
    Lane { state, failures: 0, failing_since: None, queue }
}

fn attempt(status: EffectStatus) -> Attempt {
    let retry_in = Duration::from_secs(if status == Pending { 5 } else { 0 });
    Attempt { holder: WORKER, effect: Some(FIRST), status, retry_in }
}

#[test]
fn each_method_moves_only_the_states_that_the_table_gives_it() {
    let (earlier, now) = (Due { since: at(1) }, Due { since: at(10) });
    let (passed, ahead) = (Waiting { until: at(10) }, Waiting { until: at(11) });
    let after = |step: fn(&mut Lane, Clock)| {
        [earlier, passed, ahead, LEASED, Blocked].map(|state| {
            let mut lane = lane(state, &[FIRST, SECOND]);
            step(&mut lane, clock(10));
            lane.state
        })
    };
    assert_eq!(
        after(|lane, clock| _ = lane.lease(WORKER, clock)),
        [LEASED, LEASED, ahead, LEASED, Blocked]
    );
    assert_eq!(
        after(|lane, clock| _ = lane.finish(attempt(Delivered), OnDead::Block, clock)),
        [earlier, passed, ahead, now, Blocked]
    );
    assert_eq!(after(Lane::release), [earlier, passed, ahead, now, Blocked]);
    assert_eq!(after(Lane::wake), [now, now, now, LEASED, now]);
    assert_eq!(after(Lane::unblock), [earlier, passed, ahead, LEASED, now]);
}

#[test]
fn an_attempt_decides_its_effects_status_and_what_the_lane_does_next() {
    let (due, waiting) = (Due { since: at(10) }, Waiting { until: at(15) });
    for (pending, outcome, on_dead, expected) in [
        (&[FIRST][..], Delivered, OnDead::Block, (Delivered, Empty)),
        (&[FIRST, SECOND], Delivered, OnDead::Block, (Delivered, due)),
        (&[FIRST], Pending, OnDead::Block, (Pending, waiting)),
        (&[FIRST], Dead, OnDead::Block, (Dead, Blocked)),
        (&[FIRST], Dead, OnDead::Continue, (Dead, Empty)),
        (&[FIRST, SECOND], Dead, OnDead::Continue, (Dead, due)),
        // An operator has skipped it in flight.
        (&[SECOND], Delivered, OnDead::Block, (Delivered, due)),
        (&[SECOND], Pending, OnDead::Block, (Skipped, waiting)),
        (&[SECOND], Dead, OnDead::Block, (Skipped, due)),
        (&[], Pending, OnDead::Block, (Skipped, Empty)),
    ] {
        let mut lane = lane(LEASED, pending);
        lane.queue.leased_is_skipped = !pending.contains(&FIRST);
        let status = lane.finish(attempt(outcome), on_dead, clock(10)).unwrap();
        assert_eq!((status, lane.state), expected, "{pending:?} {outcome} {on_dead}");
    }
}

#[test]
fn an_outcome_under_another_lease_or_for_another_effect_is_dropped() {
    let before = lane(LEASED, &[FIRST, SECOND]);
    let (mut lane, own) = (before.clone(), attempt(Delivered));
    for stale in [Attempt { holder: Uuid::nil(), ..own }, Attempt { effect: Some(SECOND), ..own }] {
        assert_eq!(lane.finish(stale, OnDead::Block, clock(10)), None);
    }
    assert_eq!(lane, before);
}

#[test]
fn a_lane_goes_straight_on_to_its_next_effect_and_is_emptied_after_its_last() {
    let mut going = lane(LEASED, &[FIRST, SECOND]);
    going.finish(attempt(Delivered), OnDead::Block, clock(10));
    assert_eq!(going.lease(WORKER, clock(10)), Some(SECOND));

    let mut emptied = lane(Due { since: at(1) }, &[]);
    assert_eq!((emptied.lease(WORKER, clock(10)), emptied.state), (None, Empty));
}

#[test]
fn failures_count_until_a_success_or_an_operator_and_pauses_do_not_age_them() {
    let mut lane = lane(Due { since: at(0) }, &[FIRST]);
    for second in [10, 20] {
        lane.lease(WORKER, clock(second));
        lane.finish(attempt(Pending), OnDead::Block, clock(second));
    }
    assert_eq!(lane.lease(WORKER, Clock { is_paused: true, ..clock(50) }), None);
    let resumed = Clock { paused_for: Duration::from_secs(60), ..clock(100) };
    lane.lease(WORKER, resumed);
    lane.release(resumed);
    assert_eq!((lane.failures, lane.failing_for(resumed).as_secs()), (2, 30));

    let mut woken = lane.clone();
    woken.wake(resumed);
    lane.lease(WORKER, resumed);
    lane.finish(attempt(Delivered), OnDead::Block, resumed);
    assert_eq!([woken, lane].map(|lane| (lane.failures, lane.failing_since)), [(0, None); 2]);
}

#[test]
fn a_lane_stays_blocked_while_any_of_its_effects_is_dead() {
    let mut lane = lane(Blocked, &[SECOND]);
    lane.queue.has_dead = true;
    lane.wake(clock(10));
    assert_eq!(lane.state, Blocked);
}

#[test]
fn the_oldest_lane_goes_first_but_a_probe_takes_the_newest_that_has_failed_least() {
    let order = |pick: Pick| {
        let mut lanes = [(2, 0), (3, 7), (1, 0)].map(|(second, failures)| Lane {
            failures,
            ..lane(Due { since: at(second) }, &[FIRST])
        });
        lanes.sort_by(|a, b| pick.compare(a, b));
        lanes.map(|lane| lane.due_at().unwrap().as_second())
    };
    assert_eq!([order(Pick::Oldest), order(Pick::Promising)], [[1, 2, 3], [2, 1, 3]]);
}
