//! When the provider is asked, and what an answer with a position does.

use std::time::Duration;

use hookrail_core::enums::Reason;
use hookrail_core::order::Verdict;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn ambiguous_conflict_and_unread_each_start_a_fetch_that_clears_them() {
    let shop = Shop::new(&[SECONDS, FLOW, API, DATED]);
    for (second, flag) in [
        (snapshot("b", 5, "paid").with("n", 1), "ambiguous"),
        (snapshot("b", 6, "new"), "conflict"),
        (snapshot("b", 6, "lost"), "unread"),
        (snapshot("b", "soon", "paid"), "unread"),
        (snapshot("b", 2 * NOW, "paid"), "unread"),
    ] {
        shop.in_every_order(&[snapshot("a", 5, "paid"), second], |run| {
            assert_eq!((run.flags(), run.fetches.first()), (vec![flag], Some(&Duration::ZERO)));
            assert_eq!(run.answer(7, "sent"), Verdict::Accepted);
            assert_eq!((run.summary(), run.with_status("review").len()), ("sent".into(), 0));
            assert!(!run.entity().needs_answer());
        });
    }
}

#[test]
fn events_that_raise_no_flag_start_no_fetch() {
    let events =
        [snapshot("a", 1, "new"), snapshot("b", 2, "paid"), fact("c", 3), snapshot("d", 2, "paid")];
    Shop::new(&[VERSION, FLOW, API, DATED])
        .in_every_order(&events, |run| assert_eq!(run.fetches, []));
}

#[test]
fn an_operator_may_ask_for_an_id_never_seen() {
    let shop = Shop::new(&[VERSION, API, DATED]);
    let mut run = shop.play(&[]);
    assert_eq!(run.history.entity.ask_for_answer(shop.kind()).unwrap().fetch, Some(Duration::ZERO));
    run.answer(4, "paid");
    assert_eq!((run.summary(), run.effects()), ("paid".into(), vec!["changed -".into()]));
    assert_eq!(run.history.entity.ask_for_answer(Shop::new(&[VERSION]).kind()), None);
}

#[test]
fn signals_merge_until_the_fetch_begins() {
    let shop = Shop::new(&[VERSION, API, DATED]);
    let mut run = shop.play(&[signal("a", Value::Null), signal("b", Value::Null)]);
    run.answer(1, "new");
    assert_eq!((run.effects(), run.entity().needs_answer()), (vec!["changed b".into()], false));

    run.send(&signal("c", Value::Null));
    let call = run.call(&json!({ "at": 2, "order": { "status": "paid" } }));
    run.send(&signal("d", Value::Null));
    assert_eq!(run.take_answer(call), Verdict::Accepted);
    assert_eq!((run.summary(), run.entity().needs_answer()), ("paid".into(), true));
}

#[test]
fn an_answer_that_says_nothing_new_has_no_effect() {
    let shop = Shop::new(&[VERSION, API, DATED]);
    let mut run = shop.play(&[snapshot("a", 1, "new").with("status", "new")]);
    run.answer(2, "new");
    assert_eq!((run.effects().len(), run.position()), (1, "2".into()));
}

#[test]
fn an_answer_jumps_a_gap_and_supersedes_what_was_held_but_sends_its_facts() {
    let events = [snapshot("a", 1, "new"), snapshot("c", 3, "paid"), fact("d", 4)];
    Shop::new(&[SEQUENCE, FLOW, API, DATED]).in_every_order(&events, |run| {
        run.answer(5, "sent");
        assert_eq!((run.summary(), run.outcome("c")), ("sent".into(), "ignored superseded".into()));
        assert_eq!((run.told.len(), run.effects().last().unwrap().as_str()), (2, "fact d"));
        run.send(&snapshot("b", 2, "paid"));
        run.send(&snapshot("e", 5, "sent").with("n", 1));
        run.send(&snapshot("f", 6, "sent").with("n", 2));
        assert_eq!(
            (run.summary(), run.told.len(), run.data()),
            ("sent".into(), 3, json!({ "n": 2 }))
        );
    });
}

#[test]
fn an_answer_below_the_highest_position_seen_is_lagging() {
    for (order, highest) in [
        (VERSION, snapshot("b", 5, "paid")),
        (VERSION, snapshot("b", 5, "lost")),
        (VERSION, signal("b", 5)),
        (SEQUENCE, snapshot("b", 5, "paid")),
        (SECONDS, snapshot("b", 5, "paid")),
    ] {
        Shop::new(&[order, FLOW, API, DATED]).in_every_order(
            &[snapshot("a", 1, "new"), highest],
            |run| {
                let before = run.summary();
                assert_eq!((run.answer(4, "void"), run.summary()), (Verdict::Lagging, before));
                assert_eq!(
                    (run.answer(5, "paid"), run.summary()),
                    (Verdict::Accepted, "paid".into())
                );
            },
        );
    }
}

#[test]
fn an_answer_of_the_entitys_own_instant_does_not_take_it_back_through_its_states() {
    let shop = Shop::new(&[SECONDS, FLOW, API, DATED]);
    let mut run = shop.play(&[snapshot("a", 5, "sent")]);
    assert_eq!((run.answer(5, "paid"), run.summary()), (Verdict::Lagging, "sent".into()));
}

#[test]
fn an_answer_overrides_transitions_and_settles_one_version() {
    let shop = Shop::new(&[VERSION, FLOW, API, DATED]);
    for at in [1, 2] {
        shop.in_every_order(&[snapshot("a", 1, "void"), snapshot("b", at, "paid")], |run| {
            run.answer(at, "paid");
            assert_eq!((run.summary(), run.with_status("review").len()), ("paid".into(), 0));
        });
    }
}

#[test]
fn an_answer_is_not_undone_by_what_it_covered() {
    let shop = Shop::new(&[VERSION, FLOW, PATCHES, API, DATED]);
    for straggler in [
        snapshot("a", 3, "void"),
        snapshot("a", 5, "new"),
        patch("a", 4).with("n", 1),
        delete("a", 4),
    ] {
        let mut run = shop.play(&[]);
        run.answer(5, "paid");
        run.send(&straggler);
        assert_eq!((run.summary(), run.effects().len()), ("paid".into(), 1));
    }
}

#[test]
fn a_newer_event_during_the_call_is_not_undone_by_the_answer() {
    let shop = Shop::new(&[VERSION, API, DATED]);
    let mut run = shop.play(&[signal("a", Value::Null)]);
    let call = run.call(&json!({ "at": 1, "order": { "status": "new" } }));
    run.send(&snapshot("b", 2, "paid"));
    assert_eq!((run.take_answer(call), run.summary()), (Verdict::Lagging, "paid".into()));
}

#[test]
fn an_answer_does_not_undo_a_delete_of_its_own_version() {
    let shop = Shop::new(&[VERSION, API, DATED]);
    let mut run = shop.play(&[delete("a", 5)]);
    run.answer(5, "paid");
    assert_eq!(run.summary(), "deleted");
    let mut run = shop.play(&[]);
    run.answer(5, "paid");
    run.send(&delete("a", 5));
    assert_eq!(run.summary(), "deleted");
}

#[test]
fn where_only_the_state_is_taken_the_data_stays_until_an_event_brings_it() {
    let shop = Shop::new(&[VERSION, STATE_API, DATED]);
    let mut run = shop.play(&[snapshot("a", 1, "new").with("n", 1)]);
    run.answer(2, "paid");
    assert_eq!((run.summary(), run.data()), ("paid".into(), json!({ "n": 1 })));
    run.send(&snapshot("b", 2, "paid").with("n", 2));
    assert_eq!((run.summary(), run.data()), ("paid".into(), json!({ "n": 2 })));
}

#[test]
fn a_404_flags_the_entity_or_deletes_it_and_is_not_asked_again() {
    for (policy, expected) in [("", "new missing"), (GONE_IS_DELETED, "deleted")] {
        let shop = Shop::new(&[VERSION, API, DATED, policy]);
        let mut run = shop.play(&[snapshot("a", 2, "new"), signal("b", Value::Null)]);
        run.answer_404();
        run.send(&snapshot("c", 1, "new"));
        assert_eq!((run.summary(), run.entity().needs_answer()), (expected.into(), false));
        run.answer(3, "paid");
        assert_eq!(run.summary(), "paid");
    }
}

#[test]
fn an_answer_in_an_unknown_state_leaves_the_entity_unread() {
    let shop =
        Shop::new(&[VERSION, FLOW, API, DATED, "reconcile.state_map = { SETTLED = 'paid' }"]);
    let mut run = shop.play(&[snapshot("a", 1, "new"), signal("b", Value::Null)]);
    assert_eq!(
        (run.answer(2, "lost"), run.summary()),
        (Verdict::UnknownState, "new unread".into())
    );
    assert!(!run.entity().needs_answer());
    assert_eq!((run.answer(3, "SETTLED"), run.summary()), (Verdict::Accepted, "paid".into()));
}

#[test]
fn an_answer_clears_the_flag_of_a_failed_fetch_and_of_a_failed_event() {
    let shop = Shop::new(&[VERSION, API, DATED]);
    let mut run = shop.play(&[snapshot("a", 1, "new"), signal("b", Value::Null)]);
    run.history.entity.give_up_fetch();
    assert_eq!((run.summary(), run.entity().needs_answer()), ("new failed".into(), false));
    run.send_with(&snapshot("c", 2, "paid"), Some(Reason::Error));
    run.answer(2, "paid");
    assert_eq!((run.summary(), run.outcome("c")), ("paid".into(), "ignored superseded".into()));
}

#[test]
fn a_fetch_uses_the_values_of_the_latest_event() {
    let events = [
        snapshot("a", 1, "new").set("account", "old"),
        snapshot("b", 2, "paid").set("account", "new"),
    ];
    Shop::new(&[VERSION, API, DATED, "reconcile.values.account = '/account'"])
        .in_every_order(&events, |run| assert_eq!(run.entity().values()["account"], "new"));
}

#[test]
fn numbered_signals_that_come_faster_than_answers_do_not_make_every_answer_lag() {
    for order in [VERSION, SEQUENCE] {
        let shop = Shop::new(&[order, API, DATED]);
        let mut run = shop.play(&[signal("1", 1)]);
        for at in 1..4 {
            let call = run.call(&json!({ "at": at, "order": { "status": at.to_string() } }));
            run.send(&signal(&(at + 1).to_string(), at + 1));
            assert_eq!((run.take_answer(call), run.summary()), (Verdict::Accepted, at.to_string()));
        }
        assert_eq!(run.answer(3, "3"), Verdict::Lagging);
        assert_eq!((run.answer(4, "4"), run.entity().needs_answer()), (Verdict::Accepted, false));
    }
}
