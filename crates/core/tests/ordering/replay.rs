//! Deciding events again, and recomputing an entity from all its evidence.

use hookrail_core::enums::{Flag, Reason};
use hookrail_core::order::History;
use serde_json::Value;
use uuid::Uuid;

use crate::support::*;

#[test]
fn a_replay_under_mended_rules_gives_an_unread_event_another_chance() {
    let (strict, mended) = (Shop::new(&[VERSION, FLOW]), Shop::new(&[VERSION]));
    let mut run = strict.play(&[snapshot("a", 1, "new"), snapshot("b", 2, "lost")]);
    run.replay("b", &strict);
    assert_eq!(run.summary(), "new unread");
    run.replay("b", &mended);
    assert_eq!((run.summary(), run.outcome("b")), ("lost".into(), "applied".into()));
}

#[test]
fn a_replay_of_a_failed_event_clears_its_flag() {
    let shop = Shop::new(&[VERSION]);
    let mut run = shop.play(&[]);
    run.send_with(&snapshot("a", 1, "new"), Some(Reason::Error));
    run.replay("a", &shop);
    assert_eq!((run.summary(), run.effects()), ("new".into(), vec!["changed a".into()]));
}

#[test]
fn a_replay_does_not_undo_an_answer() {
    let (strict, mended) = (Shop::new(&[SECONDS, FLOW, API]), Shop::new(&[SECONDS, API]));
    let mut run = strict.play(&[snapshot("a", 5, "lost")]);
    run.answer(Value::Null, "sent");
    run.replay("a", &mended);
    assert_eq!((run.summary(), run.outcome("a")), ("sent".into(), "ignored superseded".into()));
}

#[test]
fn a_rebuild_mends_what_a_wrong_rule_did_with_one_change() {
    let wrong = Shop::new(&[&VERSION.replace("/at", "/attempt")]);
    let events = [
        snapshot("a", 1, "new").set("attempt", 9),
        snapshot("b", 2, "paid").set("attempt", 1),
        fact("c", 3),
    ];
    wrong.in_every_order(&events, |run| {
        let (mut entity, revision) = (run.entity().clone(), run.entity().revision());
        let step = entity.rebuild_as(run.rebuilt(&Shop::new(&[VERSION])));
        assert_eq!(
            (step.change.is_some(), step.notice, step.previous_state),
            (true, None, Some("new".into()))
        );
        assert_eq!((entity.view().state, entity.revision()), (Some("paid".into()), revision + 1));
    });
}

#[test]
fn a_rebuild_keeps_answers_and_operators_decisions() {
    let shop = Shop::new(&[SEQUENCE, FLOW, API, DATED]);
    let mut run =
        shop.play(&[snapshot("b", 2, "void"), snapshot("c", 3, "new"), snapshot("d", 4, "paid")]);
    run.skip_gap(true);
    run.dismiss("c");
    run.apply("d");
    run.assert_rebuild_changes_nothing();
    run.answer(9, "sent");
    assert_eq!(run.rebuilt(&Shop::new(&[VERSION, FLOW, API, DATED])).view(), run.entity().view());
}

#[test]
fn an_entity_that_no_evidence_writes_any_more_is_deleted_by_a_rebuild() {
    let shop = Shop::new(&[VERSION]);
    let run = shop.play(&[snapshot("a", 1, "new")]);
    let mut entity = run.entity().clone();
    entity.rebuild_as(run.rebuilt(&Shop::new(&[VERSION, "meaning = 'fact'"])));
    assert_eq!((entity.view().deleted, entity.revision()), (true, 2));
}

#[test]
fn positions_of_another_order_are_not_compared() {
    let (before, after) = (Shop::new(&[VERSION]), Shop::new(&[SECONDS]));
    let mut history = History::new(after.kind());
    history.entity = before.play(&[snapshot("a", 1, "new")]).entity().clone();
    let decided = history.receive(snapshot("b", 2, "paid").read(&after, Uuid::max())).remove(0);
    assert_eq!((decided.view.state, decided.flags), (Some("new".into()), vec![Flag::Unread]));
    assert!(decided.step.outcome.unwrap().detail.unwrap().contains("rebuild"));
}

#[test]
fn under_state_order_a_new_state_in_transitions_needs_no_rebuild() {
    let before = Shop::new(&[STATE, FLOW]);
    let after = Shop::new(&[
        STATE,
        "transitions = { a = ['b'], b = ['new'], new = ['paid'], paid = ['sent'], sent = [] }",
    ]);
    let mut entity = before.play(&[snapshot("a", 0, "paid")]).entity().clone();
    for (id, (state, expected)) in [("new", "paid"), ("sent", "sent")].into_iter().enumerate() {
        entity.decide(
            after.kind(),
            &snapshot("b", 0, state).read(&after, Uuid::from_u128(id as u128 + 1)),
        );
        assert_eq!((entity.view().state, entity.flags()), (Some(expected.into()), vec![]));
    }
}
