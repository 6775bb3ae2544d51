//! Answers without a position, which may be older or newer than an event that follows them.

use hookrail_core::order::{Answer, Verdict};
use serde_json::{Value, json};

use crate::support::*;

/// An event at instant 5, and then an answer at instant 1000.
fn answered<'a>(shop: &'a Shop, state: &str) -> Run<'a> {
    let mut run = shop.play(&[snapshot("first", 5, "new")]);
    run.clock = 1000;
    assert_eq!(run.answer(Value::Null, state), Verdict::Accepted);
    run
}

#[test]
fn an_answer_settles_a_tie() {
    Shop::new(&[SECONDS, API]).in_every_order(
        &[snapshot("a", 5, "red"), snapshot("b", 5, "green")],
        |run| {
            run.answer(Value::Null, "blue");
            assert_eq!(
                (run.summary(), run.with_status("ignored superseded").len()),
                ("blue".into(), 1)
            );
        },
    );
}

#[test]
fn it_counts_only_if_no_event_arrived_during_the_call() {
    let shop = Shop::new(&[SECONDS, API]);
    let mut run = shop.play(&[signal("a", Value::Null)]);
    let body = json!({ "order": { "status": "stale" } });
    assert_eq!(
        run.take_answer(Answer { events_pending: true, ..run.call(&body) }),
        Verdict::Overtaken
    );
    let call = run.call(&body);
    run.send(&snapshot("b", 5, "fresh"));
    assert_eq!((run.take_answer(call), run.summary()), (Verdict::Overtaken, "fresh".into()));
    assert!(run.entity().needs_answer());
}

#[test]
fn an_event_that_disagrees_and_may_be_older_causes_another_fetch() {
    let shop = Shop::new(&[SECONDS, API]);
    for at in [5, 6, 1300] {
        let mut run = answered(&shop, "blue");
        run.send(&snapshot("a", at, "yellow"));
        assert_eq!((run.summary(), run.entity().needs_answer()), ("blue ambiguous".into(), true));
        run.answer(Value::Null, "blue");
        assert_eq!(
            (run.summary(), run.told.len(), run.with_status("review").len()),
            ("blue".into(), 2, 0)
        );
    }
}

#[test]
fn an_event_that_agrees_or_is_known_to_be_older_causes_none() {
    let shop = Shop::new(&[SECONDS, API]);
    for event in [snapshot("a", 6, "blue").with("status", "blue"), snapshot("a", 4, "yellow")] {
        let mut run = answered(&shop, "blue");
        run.send(&event);
        assert_eq!((run.summary(), run.told.len(), run.fetches.len()), ("blue".into(), 2, 0));
    }
}

#[test]
fn an_event_that_is_clearly_newer_applies_and_so_does_what_follows_it() {
    let shop = Shop::new(&[SECONDS, FLOW, API]);
    for (at, state) in [(1301, "paid"), (6, "sent"), (5, "sent")] {
        let mut run = answered(&shop, "paid");
        run.send(&snapshot("a", at, state).with("n", 1));
        run.send(&snapshot("b", at + 1, state).with("n", 2));
        assert_eq!((run.summary(), run.told.len(), run.fetches.len()), (state.into(), 4, 0));
    }
}

#[test]
fn it_never_takes_the_entity_back_through_its_states() {
    for order in [SECONDS, STATE] {
        let shop = Shop::new(&[order, FLOW, API]);
        let mut run = answered(&shop, "sent");
        assert_eq!(
            (run.answer(Value::Null, "paid"), run.summary()),
            (Verdict::Lagging, "sent".into())
        );
    }
}

#[test]
fn it_overrides_transitions_where_an_event_claimed_the_same_move() {
    let shop = Shop::new(&[SECONDS, FLOW, API]);
    let mut run = shop.play(&[snapshot("a", 5, "void"), snapshot("b", 6, "paid")]);
    assert_eq!(
        (run.answer(Value::Null, "paid"), run.summary()),
        (Verdict::Accepted, "paid".into())
    );
}

#[test]
fn under_state_order_it_settles_a_conflict_and_later_states_still_apply() {
    let shop = Shop::new(&[STATE, FLOW, API]);
    shop.in_every_order(&[snapshot("a", 0, "sent"), snapshot("b", 0, "void")], |run| {
        run.answer(Value::Null, "void");
        assert_eq!((run.summary(), run.with_status("review").len()), ("void".into(), 0));
    });
    let mut run = answered(&shop, "paid");
    run.send(&snapshot("a", 0, "new"));
    run.send(&snapshot("b", 0, "sent"));
    assert_eq!((run.summary(), run.outcome("a")), ("sent".into(), "ignored late".into()));
}

#[test]
fn a_404_bears_out_a_delete_that_disagreed_with_an_answer() {
    let shop = Shop::new(&[SECONDS, API]);
    let mut run = answered(&shop, "blue");
    run.send(&delete("a", 1001));
    assert_eq!(run.summary(), "blue ambiguous");
    assert_eq!((run.answer_404(), run.summary()), (Verdict::Accepted, "deleted".into()));
}

#[test]
fn an_entity_that_a_404_deleted_comes_back_only_on_the_providers_word() {
    for lines in [[VERSION, DATED], [SECONDS, ""], [STATE, FLOW]] {
        let shop = Shop::new(&[lines[0], lines[1], API, GONE_IS_DELETED]);
        let mut run = shop.play(&[snapshot("a", 1, "new")]);
        run.answer_404();
        run.send(&snapshot("b", 2, "paid"));
        assert_eq!(
            (run.summary(), run.entity().needs_answer()),
            ("deleted ambiguous".into(), true)
        );
        run.answer(2, "paid");
        assert_eq!(run.summary(), "paid");
    }
}

#[test]
fn a_kind_of_signals_alone_follows_its_answers() {
    let shop = Shop::edited(&["meaning = 'signal'", API], |text| {
        text.replace("'create'", "'signal'").replace("'delete'", "'signal'")
    });
    let mut run = shop.play(&[]);
    for state in ["open", "paid", "open"] {
        run.send(&signal(&run.told.len().to_string(), Value::Null));
        run.answer(Value::Null, state);
        assert_eq!((run.summary(), run.entity().needs_answer()), (state.into(), false));
    }
}

#[test]
fn signals_and_facts_during_the_call_do_not_overtake_it_and_a_signal_is_fetched_again() {
    let shop = Shop::new(&[SECONDS, API]);
    let mut run = shop.play(&[signal("first", Value::Null)]);
    for state in ["open", "paid"] {
        let call = run.call(&json!({ "order": { "status": state } }));
        run.send(&signal(state, Value::Null));
        run.send(&fact(&format!("{state} fact"), 1));
        assert_eq!((run.take_answer(call), run.summary()), (Verdict::Accepted, state.into()));
        assert!(run.entity().needs_answer());
    }
    let call = run.call(&json!({ "order": { "status": "stale" } }));
    run.send(&snapshot("write", 2 * NOW / 3, "paid"));
    run.send(&signal("after the write", Value::Null));
    assert_eq!(run.take_answer(call), Verdict::Overtaken);
    run.assert_rebuild_changes_nothing();
}

#[test]
fn single_fields_of_an_answer_are_laid_over_the_data_and_an_event_that_bears_them_out_completes_it()
{
    let shop = Shop::new(&[
        STATE,
        FLOW,
        STATE_API,
        "decisive = '/result'",
        "reconcile.fields.result = '/order/verdict'",
    ]);
    let answer = |run: &mut Run<'_>, verdict| {
        run.take_answer(
            run.call(&json!({ "order": { "status": "sent", "verdict": verdict, "name": "Ada" } })),
        )
    };
    let mut run = shop.play(&[]);
    answer(&mut run, "ok");
    assert_eq!(run.data(), json!({ "result": "ok" }));
    run.send(&snapshot("a", 0, "sent").with("result", "ok").with("flow", "id"));
    run.send(&snapshot("b", 0, "sent").with("result", "refused"));
    assert_eq!(
        (run.summary(), run.data()),
        ("sent conflict".into(), json!({ "flow": "id", "result": "ok" }))
    );
    answer(&mut run, "refused");
    assert_eq!(
        (run.summary(), run.data()),
        ("sent".into(), json!({ "flow": "id", "result": "refused" }))
    );
}
