//! Missing numbers in a sequence.

use std::time::Duration;

use hookrail_core::enums::Reason;
use serde_json::Value;

use crate::support::*;

const EAGER: &str = "on_gap = 'apply'";

fn awaited(run: &Run<'_>) -> Option<i128> {
    run.entity().awaits().map(|number| number.0)
}

#[test]
fn a_held_run_is_applied_in_order_each_event_with_its_effect() {
    let events = [
        snapshot("a", 1, "new"),
        snapshot("b", 2, "paid"),
        fact("c", 3),
        patch("d", 4).with("n", 1),
        snapshot("e", 5, "void"),
    ];
    Shop::new(&[SEQUENCE, FLOW, PATCHES]).in_every_order(&events, |run| {
        assert_eq!(run.effects(), ["changed a", "changed b", "fact c", "changed d", "changed e"]);
        assert_eq!(run.summary(), "void");
    });
}

#[test]
fn a_gap_is_flagged_and_nothing_is_invented() {
    Shop::new(&[SEQUENCE]).in_every_order(
        &[snapshot("a", 1, "new"), snapshot("c", 3, "sent")],
        |run| {
            assert_eq!((run.summary(), run.outcome("c")), ("new gap".into(), "held gap".into()));
            assert_eq!((run.effects().len(), run.fetches.len()), (1, 0));
        },
    );
}

#[test]
fn a_sequence_begins_at_first() {
    let events = [snapshot("b", 1, "paid")];
    let shop = Shop::new(&[SEQUENCE, "first = 0"]);
    let mut run = shop.play(&events);
    assert_eq!((run.summary(), run.entity().revision()), ("- gap".into(), 0));
    run.send(&snapshot("a", 0, "new"));
    assert_eq!(run.effects(), ["changed a", "changed b"]);
}

#[test]
fn every_event_fills_its_number_whatever_its_outcome() {
    let shop = Shop::new(&[SEQUENCE, FLOW]);
    let unreadable = snapshot("b", 2, "paid").set("status", Value::Null);
    for (second, expected) in [
        (snapshot("b", 2, "lost"), "sent"),
        (unreadable, "sent"),
        (snapshot("b", 2, "new"), "sent conflict"),
        (signal("b", 2), "sent"),
    ] {
        let events = [snapshot("a", 1, "paid"), second, snapshot("c", 3, "sent")];
        shop.in_every_order(&events, |run| assert_eq!(run.summary(), expected));
    }
    let mut run = shop.play(&[snapshot("a", 1, "paid"), snapshot("c", 3, "sent")]);
    run.send_with(&snapshot("b", 2, "paid"), Some(Reason::Error));
    assert_eq!(run.summary(), "sent failed");
}

#[test]
fn two_held_events_of_one_number_are_a_repeat_or_a_conflict() {
    for (state, expected) in [("paid", "sent"), ("void", "sent conflict")] {
        let events = [snapshot("a", 1, "new"), snapshot("b", 2, "paid"), snapshot("c", 2, state)];
        Shop::new(&[SEQUENCE]).in_every_order(&events, |run| {
            run.send(&snapshot("d", 3, "sent"));
            assert_eq!((run.summary(), run.effects().len()), (expected.into(), 3));
        });
    }
}

#[test]
fn on_gap_apply_jumps_and_the_flag_stays_until_nothing_is_missing() {
    let events =
        [snapshot("a", 1, "new"), snapshot("c", 4, "paid"), snapshot("f", 1_000_000_000, "void")];
    Shop::new(&[SEQUENCE, FLOW, EAGER]).in_every_order(&events, |run| {
        assert_eq!((run.summary(), awaited(run)), ("void gap".into(), Some(2)));
    });
    let events = [
        snapshot("a", 1, "new"),
        snapshot("b", 2, "paid"),
        snapshot("c", 3, "paid"),
        snapshot("d", 4, "void"),
    ];
    Shop::new(&[SEQUENCE, FLOW, EAGER]).in_every_order(&events, |run| {
        assert_eq!((run.summary(), awaited(run)), ("void".into(), None));
        assert_eq!(run.effects().last().unwrap(), "changed d");
    });
}

#[test]
fn on_gap_apply_makes_no_forbidden_move() {
    let shop = Shop::new(&[SEQUENCE, FLOW, EAGER]);
    let run = shop.play(&[snapshot("a", 1, "void"), snapshot("c", 3, "paid")]);
    assert_eq!(run.summary(), "void conflict gap");
}

#[test]
fn the_type_of_the_event_beyond_the_gap_chooses_the_policy() {
    let shop = Shop::new(&[SEQUENCE, "rules.'order.deleted'.on_gap = 'apply'"]);
    let mut run = shop.play(&[snapshot("b", 2, "paid"), fact("c", 3), delete("d", 4)]);
    assert_eq!(
        (run.summary(), run.with_status("held")),
        ("deleted gap".into(), vec!["b".into(), "c".into()])
    );
    run.send(&snapshot("a", 1, "new"));
    assert_eq!(
        (run.summary(), run.effects()),
        ("deleted".into(), vec!["changed d".into(), "fact c".into()])
    );
}

#[test]
fn a_gap_asks_for_a_fetch_after_its_timeout_unless_it_closes() {
    for policy in ["", EAGER] {
        let shop = Shop::new(&[SEQUENCE, policy, "gap_timeout = '7s'", API, DATED]);
        let mut run = shop.play(&[snapshot("b", 2, "paid")]);
        assert_eq!(
            (&run.fetches[..], run.entity().needs_answer()),
            (&[Duration::from_secs(7)][..], true)
        );
        run.send(&snapshot("a", 1, "new"));
        assert!(!run.entity().needs_answer());
    }
}
