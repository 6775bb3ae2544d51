//! An operator applies an event, dismisses it, skips a gap, or erases an entity.

use hookrail_core::enums::Reason;
use hookrail_core::order::Verdict;
use serde_json::{Value, json};

use crate::support::*;

/// Two events of which the second to arrive waits in review.
fn each_doubt(check: impl Fn(&mut Run<'_>, &str, &str)) {
    for (order, at) in
        [(VERSION, 1), (VERSION, 2), (SEQUENCE, 1), (SECONDS, 1), (SECONDS, 2), (STATE, 1)]
    {
        let events = [snapshot("sent", 1, "sent"), snapshot("void", at, "void")];
        Shop::new(&[order, FLOW]).in_every_order(&events, |run| {
            let (applied, waiting) =
                (run.with_status("applied").remove(0), run.with_status("review").remove(0));
            check(run, &applied, &waiting);
            assert_eq!(run.with_status("review"), [""; 0]);
        });
    }
}

#[test]
fn applying_an_event_clears_its_flag_and_makes_it_the_entity_unless_that_is_newer() {
    let overwritten = std::cell::Cell::new(0);
    each_doubt(|run, applied, waiting| {
        run.apply(waiting);
        if run.outcome(waiting) == "ignored superseded" {
            assert_eq!((run.summary(), applied, run.effects().len()), ("void".into(), "void", 1));
            return overwritten.set(overwritten.get() + 1);
        }
        assert_eq!((run.summary(), run.outcome(waiting)), (waiting.into(), "applied".into()));
        assert_eq!(run.effects()[1..], [format!("changed {waiting}")]);
    });
    assert_eq!(overwritten.get(), 2, "once by version and once by time");
}

#[test]
fn dismissing_an_event_leaves_the_entity_and_clears_its_flag() {
    each_doubt(|run, applied, waiting| {
        run.dismiss(waiting);
        assert_eq!(
            (run.summary(), run.outcome(waiting)),
            (applied.into(), "ignored dismissed".into())
        );
        assert_eq!(run.effects().len(), 1);
    });
}

#[test]
fn a_flag_stays_while_another_event_holds_it() {
    let shop = Shop::new(&[VERSION, FLOW]);
    let mut run =
        shop.play(&[snapshot("a", 1, "void"), snapshot("b", 2, "paid"), snapshot("c", 3, "sent")]);
    run.send(&snapshot("d", "soon", "sent"));
    run.dismiss("c");
    assert_eq!(run.summary(), "void conflict unread");
    run.dismiss("b");
    run.dismiss("d");
    assert_eq!(run.summary(), "void");
}

#[test]
fn an_event_in_review_that_follows_from_the_applied_one_is_applied_too() {
    let shop = Shop::new(&[VERSION, FLOW]);
    let mut run =
        shop.play(&[snapshot("a", 1, "void"), snapshot("b", 2, "paid"), snapshot("c", 3, "sent")]);
    run.apply("b");
    assert_eq!((run.summary(), run.effects().len()), ("sent".into(), 3));
}

#[test]
fn applying_one_event_of_a_tie_supersedes_the_others() {
    let events = ["red", "green", "blue"].map(|state| snapshot(state, 5, state));
    Shop::new(&[SECONDS]).in_every_order(&events, |run| {
        let waiting = run.with_status("review");
        run.apply(&waiting[0]);
        assert_eq!(
            (&run.summary(), run.outcome(&waiting[1])),
            (&waiting[0], "ignored superseded".into())
        );
    });
}

#[test]
fn dismissing_the_odd_one_out_lets_a_tie_be_broken() {
    let shop = Shop::new(&[SECONDS, FLOW]);
    let mut run = shop.play(&["paid", "void", "sent"].map(|state| snapshot(state, 5, state)));
    assert_eq!(run.summary(), "void ambiguous");
    run.dismiss("sent");
    assert_eq!(run.summary(), "void");
}

#[test]
fn applying_sets_the_position_and_so_mends_a_counter_reset() {
    for order in [VERSION, SEQUENCE] {
        let shop = Shop::new(&[order, if order == SEQUENCE { "first = 100" } else { "" }]);
        let mut run = shop.play(&[snapshot("old", 100, "old"), snapshot("a", 1, "one")]);
        assert_eq!(run.outcome("a"), "ignored late");
        run.apply("a");
        assert_eq!((run.summary(), run.position()), ("one".into(), "1".into()));
        run.send(&snapshot("b", 2, "two"));
        assert_eq!(run.summary(), "two");
        run.assert_rebuild_changes_nothing();
    }
}

#[test]
fn after_a_counter_reset_the_old_numbers_hold_nothing_up() {
    let shop = Shop::new(&[SEQUENCE, "first = 100"]);
    let mut run = shop.play(&[
        snapshot("old", 100, "old"),
        snapshot("held", 102, "held"),
        snapshot("a", 1, "one"),
    ]);
    run.apply("a");
    assert_eq!((run.summary(), run.outcome("held")), ("one".into(), "ignored superseded".into()));
    run.send(&snapshot("c", 3, "three"));
    assert_eq!(run.summary(), "one gap");
}

#[test]
fn applying_a_time_in_the_future_does_not_make_real_events_late() {
    let shop = Shop::new(&[SECONDS]);
    let mut run = shop.play(&[snapshot("a", 5, "new"), snapshot("b", 2 * NOW, "paid")]);
    run.apply("b");
    assert_eq!((run.summary(), run.position()), ("paid".into(), "5".into()));
    run.send(&snapshot("c", 6, "sent"));
    assert_eq!(run.summary(), "sent");
}

#[test]
fn applying_a_held_event_jumps_its_gap() {
    let shop = Shop::new(&[SEQUENCE]);
    let mut run = shop.play(&[
        snapshot("b", 2, "two"),
        fact("c", 3),
        snapshot("d", 4, "four"),
        snapshot("e", 5, "five"),
    ]);
    run.apply("d");
    assert_eq!(run.effects(), ["changed d", "fact c", "changed e"]);
    assert_eq!((run.summary(), run.outcome("b")), ("five".into(), "ignored superseded".into()));
}

#[test]
fn applying_a_signal_fetches() {
    let shop = Shop::new(&[VERSION, API, DATED]);
    let mut run = shop.play(&[]);
    run.send_with(&signal("a", Value::Null), Some(Reason::Error));
    run.apply("a");
    assert_eq!(
        (run.summary(), run.effects().len(), run.entity().needs_answer()),
        ("-".into(), 0, true)
    );
}

#[test]
fn a_dismissed_event_still_fills_its_number() {
    let shop = Shop::new(&[SEQUENCE]);
    let mut run = shop.play(&[snapshot("b", 2, "two"), snapshot("c", 3, "three")]);
    run.dismiss("b");
    run.send(&snapshot("a", 1, "one"));
    assert_eq!(
        (run.summary(), run.effects()),
        ("three".into(), vec!["changed a".into(), "changed c".into()])
    );
}

#[test]
fn skipping_a_gap_releases_the_run_up_to_the_next_or_all_of_them() {
    let events = [
        snapshot("b", 2, "two"),
        snapshot("c", 3, "three"),
        snapshot("e", 5, "five"),
        snapshot("g", 7, "seven"),
    ];
    Shop::new(&[SEQUENCE]).in_every_order(&events, |run| {
        run.skip_gap(false);
        assert_eq!(run.summary(), "three gap");
        run.skip_gap(true);
        run.send(&snapshot("a", 1, "one"));
        assert_eq!((run.summary(), run.outcome("a")), ("seven".into(), "ignored late".into()));
        assert_eq!(run.effects(), ["changed b", "changed c", "changed e", "changed g"]);
    });
}

#[test]
fn an_erased_entity_keeps_its_position_and_nothing_older_brings_its_data_back() {
    let shop = Shop::new(&[VERSION, PATCHES, API, DATED]);
    let mut run = shop.play(&[snapshot("b", 2, "paid").with("name", "Ada")]);
    let call = run.call(&json!({ "at": 2, "order": { "status": "paid", "name": "Ada" } }));
    run.history.erase();
    assert_eq!(run.history.take_answer(&call).0, Verdict::Overtaken);
    for (id, straggler) in [snapshot("c", 2, "paid"), patch("a", 1)].into_iter().enumerate() {
        run.history.receive(
            straggler.with("name", "Ada").read(&shop, uuid::Uuid::from_u128(id as u128 + 1)),
        );
    }
    assert_eq!((run.summary(), run.position()), ("paid".into(), "2".into()));
    assert!(!serde_json::to_string(run.entity()).unwrap().contains("Ada"));
}
