//! Which event is newer, and what becomes of each.

use hookrail_core::enums::{Reason, Status};
use hookrail_core::order::decide_alone;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

#[test]
fn the_highest_version_wins_as_a_number_and_jumps_are_normal() {
    let events = [
        snapshot("a", 2, "new"),
        snapshot("b", 9, "paid"),
        snapshot("c", 10, "paid").with("note", "x"),
        snapshot("d", "100", "void"),
    ];
    Shop::new(&[VERSION, FLOW]).in_every_order(&events, |run| {
        assert_eq!((run.summary(), run.position()), ("void".into(), "100".into()));
    });
}

#[test]
fn an_older_event_is_late_and_has_no_effect() {
    let shop = Shop::new(&[VERSION, FLOW]);
    let run = shop.play(&[snapshot("b", 13, "void"), snapshot("a", 12, "paid")]);
    assert_eq!((run.summary(), run.outcome("a")), ("void".into(), "ignored late".into()));
    assert_eq!(run.effects(), ["changed b"]);
}

#[test]
fn instants_compare_across_zones_and_to_the_nanosecond() {
    let events = [
        snapshot("a", "1970-01-02T10:00:00Z", "first"),
        snapshot("b", "1970-01-02T05:10:00.000000001-05:00", "second"),
        snapshot("c", "1970-01-02T11:10:00.000000002+01:00", "third"),
    ];
    let shop = Shop::new(&[&SECONDS.replace("seconds", "rfc3339")]);
    shop.in_every_order(&events, |run| assert_eq!(run.summary(), "third"));
}

#[test]
fn fractions_of_seconds_and_milliseconds_order_events() {
    for format in ["seconds", "millis"] {
        let events = [
            snapshot("a", 9, "first"),
            snapshot("b", "10.25", "second"),
            snapshot("c", 10.5, "third"),
        ];
        let shop = Shop::new(&[&SECONDS.replace("seconds", format)]);
        shop.in_every_order(&events, |run| assert_eq!(run.summary(), "third"));
    }
}

#[test]
fn a_newer_event_with_the_same_content_moves_only_the_position() {
    let events = [snapshot("a", 1, "paid"), snapshot("b", 2, "paid")];
    Shop::new(&[VERSION]).in_every_order(&events, |run| {
        assert_eq!((run.outcome("b"), run.position()), ("applied".into(), "2".into()));
        assert_eq!(run.effects().len(), 1);
    });
}

#[test]
fn the_same_position_and_content_is_a_repeat_under_every_order() {
    for order in [VERSION, SEQUENCE, SECONDS, STATE] {
        let shop = Shop::new(&[order, FLOW]);
        let run = shop
            .play(&[snapshot("a", 1, "new").with("n", 1), snapshot("b", 1, "new").with("n", 1.0)]);
        assert_eq!((run.summary(), run.outcome("b")), ("new".into(), "ignored repeat".into()));
    }
}

#[test]
fn one_number_with_two_contents_is_a_conflict_that_a_newer_event_does_not_clear() {
    for order in [VERSION, SEQUENCE] {
        let events =
            [snapshot("a", 1, "new").with("total", 1), snapshot("b", 1, "new").with("total", 2)];
        Shop::new(&[order]).in_every_order(&events, |run| {
            assert_eq!(run.with_status("review same_position").len(), 1);
            assert_eq!((run.summary(), run.effects().len()), ("new conflict".into(), 1));
            run.send(&snapshot("c", 2, "paid"));
            assert_eq!(run.summary(), "paid conflict");
        });
    }
}

#[test]
fn a_move_may_skip_states_and_they_are_not_announced() {
    let shop = Shop::new(&[VERSION, FLOW]);
    let run = shop.play(&[snapshot("a", 1, "new"), snapshot("c", 3, "sent")]);
    assert_eq!(run.effects(), ["changed a", "changed c"]);
}

#[test]
fn a_forbidden_move_is_a_conflict_whichever_side_comes_first() {
    for order in [VERSION, SECONDS] {
        Shop::new(&[order, FLOW]).in_every_order(
            &[snapshot("a", 1, "void"), snapshot("b", 2, "paid")],
            |run| {
                assert_eq!(run.with_status("review forbidden_transition").len(), 1);
                assert_eq!((run.flags(), run.effects().len()), (vec!["conflict"], 1));
            },
        );
    }
}

#[test]
fn without_transitions_every_move_is_allowed() {
    let events = [snapshot("a", 1, "void"), snapshot("b", 2, "paid"), snapshot("c", 3, "void")];
    Shop::new(&[VERSION]).in_every_order(&events, |run| assert_eq!(run.summary(), "void"));
}

#[test]
fn states_alone_order_events() {
    let events = ["new", "paid", "sent"].map(|state| snapshot(state, Value::Null, state));
    Shop::new(&[STATE, FLOW]).in_every_order(&events, |run| {
        assert_eq!((run.summary(), run.position()), ("sent".into(), String::new()));
        assert_eq!(run.outcome("paid") == "ignored late", run.arrived_before("sent", "paid"));
    });
}

#[test]
fn two_states_of_which_neither_reaches_the_other_are_a_conflict() {
    let events = ["new", "sent", "void"].map(|state| snapshot(state, Value::Null, state));
    Shop::new(&[STATE, FLOW]).in_every_order(&events, |run| {
        let (first, second) =
            if run.arrived_before("sent", "void") { ("sent", "void") } else { ("void", "sent") };
        assert_eq!(run.summary(), format!("{first} conflict"));
        assert_eq!(run.outcome(second), "review forbidden_transition");
    });
}

#[test]
fn under_state_order_the_first_data_of_a_state_stays() {
    let shop = Shop::new(&[STATE, FLOW]);
    let run =
        shop.play(&[snapshot("a", 1, "paid").with("n", 1), snapshot("b", 2, "paid").with("n", 2)]);
    assert_eq!((run.outcome("b"), run.data()), ("ignored repeat".into(), json!({ "n": 1 })));
}

#[test]
fn an_unknown_type_is_archived() {
    let event = snapshot("a", 1, "new")
        .set("type", "invoice.paid")
        .read(&Shop::new(&[VERSION]), Uuid::nil());
    let step = decide_alone(&event);
    let outcome = step.outcome.unwrap();
    assert_eq!(
        (outcome.status, outcome.reason, step.notice),
        (Status::Ignored, Some(Reason::UnknownType), None)
    );
}

#[test]
fn an_unknown_state_is_unread_until_it_is_known_to_be_older() {
    let events = [snapshot("a", 1, "new"), snapshot("b", 2, "lost")];
    Shop::new(&[VERSION, FLOW]).in_every_order(&events, |run| {
        assert_eq!(
            (run.summary(), run.outcome("b")),
            ("new unread".into(), "ignored unknown_state".into())
        );
        assert_eq!(run.position(), "1");
    });
    let events = [snapshot("a", 1, "new"), snapshot("b", 2, "lost"), snapshot("c", 3, "sent")];
    Shop::new(&[VERSION, FLOW]).in_every_order(&events, |run| assert_eq!(run.summary(), "sent"));
}

#[test]
fn a_patch_without_a_state_does_not_clear_an_unknown_state() {
    let events = [snapshot("a", 1, "new"), snapshot("b", 2, "lost"), patch("c", 3).with("n", 1)];
    Shop::new(&[VERSION, FLOW, PATCHES])
        .in_every_order(&events, |run| assert_eq!(run.summary(), "new unread"));
}

#[test]
fn an_unreadable_event_names_its_field_and_moves_nothing() {
    let events = [snapshot("a", 1, "new"), snapshot("b", 2, "paid").set("status", Value::Null)];
    Shop::new(&[VERSION]).in_every_order(&events, |run| {
        assert_eq!(
            (run.summary(), run.outcome("b")),
            ("new unread".into(), "review unreadable".into())
        );
        assert_eq!(
            (run.position(), run.detail("b")),
            ("1".into(), "`state` (/status) is missing".into())
        );
        run.send(&snapshot("c", 3, "sent"));
        assert_eq!(run.summary(), "sent");
    });
}

#[test]
fn an_event_without_a_readable_position_is_never_known_to_be_older() {
    let events = [snapshot("a", "soon", "paid"), snapshot("b", 900, "sent")];
    Shop::new(&[VERSION]).in_every_order(&events, |run| assert_eq!(run.summary(), "sent unread"));
    let events = [snapshot("a", Value::Null, "lost"), snapshot("b", Value::Null, "sent")];
    Shop::new(&[STATE, FLOW])
        .in_every_order(&events, |run| assert_eq!(run.summary(), "sent unread"));
}

#[test]
fn a_time_beyond_the_clock_skew_does_not_freeze_the_entity() {
    let events = [snapshot("a", NOW + 301, "bogus"), snapshot("b", 5, "real")];
    Shop::new(&[SECONDS]).in_every_order(&events, |run| {
        assert_eq!(
            (run.summary(), run.outcome("a")),
            ("real unread".into(), "review future_timestamp".into())
        );
        run.send(&snapshot("c", NOW + 300, "early"));
        assert_eq!(run.summary(), "early unread");
    });
}

#[test]
fn a_reused_key_and_a_failure_raise_their_flags_and_stop_no_later_event() {
    let shop = Shop::new(&[VERSION]);
    let mut run = shop.play(&[snapshot("a", 1, "new")]);
    run.send_with(&snapshot("b", 2, "paid"), Some(Reason::KeyReused));
    assert_eq!(
        (run.summary(), run.outcome("b")),
        ("new unread".into(), "review key_reused".into())
    );
    run.send_with(&snapshot("c", 3, "paid"), Some(Reason::Error));
    run.send(&snapshot("d", 4, "sent"));
    assert_eq!((run.summary(), run.outcome("c")), ("sent failed".into(), "failed error".into()));
}

fn late_run(shop: &Shop) -> Run<'_> {
    shop.play(&[snapshot("b", 2, "off"), snapshot("a", 1, "on")])
}

#[test]
fn on_late_alert_sends_the_event_to_review_and_flags_nothing() {
    let shop = Shop::new(&[VERSION, "on_late = 'alert'", API, DATED]);
    let mut run = late_run(&shop);
    assert_eq!(
        (run.summary(), run.outcome("a"), run.fetches.len()),
        ("off".into(), "review late".into(), 0)
    );
    run.answer(3, "on");
    assert_eq!(run.outcome("a"), "review late");
}

#[test]
fn on_late_reconcile_asks_the_provider() {
    let shop = Shop::new(&[VERSION, "on_late = 'reconcile'", API, DATED]);
    let mut run = late_run(&shop);
    assert_eq!((run.outcome("a"), run.entity().needs_answer()), ("ignored late".into(), true));
    run.answer(2, "off");
    assert_eq!((run.fetches.len(), run.entity().needs_answer()), (1, false));
}

#[test]
fn on_late_compensate_has_one_effect_and_leaves_the_state() {
    let shop = Shop::new(&[VERSION, "on_late = 'compensate'"]);
    let run = late_run(&shop);
    assert_eq!((run.summary(), run.outcome("a")), ("off".into(), "ignored late".into()));
    assert_eq!(run.effects(), ["changed b", "compensation a"]);
}

#[test]
fn a_type_overrides_its_kinds_on_late() {
    let shop =
        Shop::new(&[VERSION, "on_late = 'alert'", "rules.'order.created'.on_late = 'ignore'"]);
    let run =
        shop.play(&[snapshot("c", 3, "sent"), create("a", 1, "new"), snapshot("b", 2, "paid")]);
    assert_eq!([run.outcome("a"), run.outcome("b")], ["ignored late", "review late"]);
}

#[test]
fn two_events_of_one_state_are_a_conflict_only_where_they_differ_in_what_is_decisive() {
    let (shop, first) = (
        Shop::new(&[STATE, FLOW, "decisive = '/result'"]),
        snapshot("a", 0, "sent").with("result", "ok"),
    );
    for (second, summary) in [
        (snapshot("b", 0, "sent").with("result", "refused"), "sent conflict"),
        (snapshot("b", 0, "sent").with("result", "ok").with("note", 1), "sent"),
        (snapshot("b", 0, "sent"), "sent"),
    ] {
        shop.in_every_order(&[first.clone(), second], |run| assert_eq!(run.summary(), summary));
    }
}

#[test]
fn an_event_that_meets_delete_when_deletes_whatever_its_type_unless_it_is_a_fact() {
    let shop = Shop::new(&[VERSION, "delete_when = { '/data/gone' = true }"]);
    let events = [
        snapshot("a", 1, "new"),
        fact("b", 2).with("gone", true),
        snapshot("c", 3, "new").with("gone", true),
    ];
    shop.in_every_order(&events[..2], |run| assert_eq!(run.summary(), "new"));
    shop.in_every_order(&events, |run| assert_eq!(run.summary(), "deleted"));
}
