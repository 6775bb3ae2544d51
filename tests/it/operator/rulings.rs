//! Deciding a dispute that newer events have passed, and correcting a decision.

use super::*;

fn decide(stack: &Stack, entity: &str, index: usize, action: &str) {
    let decided = stack.act(&format!("/events/{}/{action}", id_of(stack, entity, index)), why());
    stack.await_job(&decided["job"]);
    stack.settle();
}

fn rebuild(stack: &Stack) -> Value {
    run_job(stack, "/replays", json!({ "mode": "rebuild" }))
}

#[test]
fn deciding_an_old_dispute_leaves_newer_events_standing() {
    for order in ["version", "sequence", "timestamp"] {
        let unit = if order == "timestamp" { "time_format = 'seconds'" } else { "" };
        let rules = format!("order = '{order}'\nposition = '/at'\n{unit}");
        let stack = Stack::start(source("shop", "", &rules) + APP);
        let first = if order == "timestamp" { 1_700_000_001 } else { 1 };
        let at = |offset: u64| first + offset;
        stack.play("shop", [event("o_1", at(0), "created"), rival("o_1", at(0), "created")]);
        stack.play("shop", [event("o_1", at(1), "confirmed"), event("o_1", at(2), "shipped")]);
        let (before, told) = (stack.entity("shop", "o_1"), stack.outside.revisions("o_1"));

        decide(&stack, "o_1", 1, "apply");
        assert_eq!(standing(&stack, "o_1"), json!(["shipped", before["revision"], []]), "{order}");
        assert_eq!(rebuild(&stack)["changed"], 0, "{order}");
        assert_eq!(stack.outside.revisions("o_1"), told, "{order}");
        stack.play("shop", [event("o_1", at(3), "delivered")]);
        assert_eq!(
            pick(&stack.entity("shop", "o_1"), &["state", "flags"]),
            json!(["delivered", []])
        );
    }
}

#[test]
fn only_a_late_event_rewinds_and_any_decision_can_be_corrected() {
    let stack = Stack::start(ordered_by("/at") + APP);
    stack.play("shop", [event("o_1", 3, "shipped"), event("o_1", 1, "created")]);
    let state = |id| stack.entity("shop", id)["state"].clone();
    decide(&stack, "o_1", 1, "apply");
    assert_eq!(state("o_1"), "created");
    decide(&stack, "o_1", 1, "dismiss");
    assert_eq!(state("o_1"), "shipped");

    stack.play("shop", [event("o_2", 1, "paid"), rival("o_2", 1, "void")]);
    for (index, action, expected) in
        [(1, "dismiss", "paid"), (1, "apply", "void"), (0, "apply", "paid")]
    {
        decide(&stack, "o_2", index, action);
        assert_eq!(state("o_2"), expected, "{action} {index}");
    }
    assert_eq!(rebuild(&stack)["changed"], 0);
    let last = |id| stack.outside.effects("app", id).pop().unwrap()["entity"]["state"].clone();
    assert_eq!([last("o_1"), last("o_2")], ["shipped", "paid"]);
}

#[test]
fn a_tie_that_was_decided_under_a_wrong_rule_does_not_outlast_it() {
    let mut stack = Stack::start(ordered_by("/at") + APP);
    let tied = |entity, version, status| {
        let mut event = misleading(entity, version, 7, status);
        event["id"] = format!("{entity}:{version}").into();
        event
    };
    stack.play("shop", [tied("o_1", 2, "shipped"), tied("o_1", 1, "created")]);
    stack.play("shop", [tied("o_2", 1, "created"), tied("o_2", 2, "shipped")]);
    decide(&stack, "o_1", 1, "apply");
    decide(&stack, "o_2", 1, "dismiss");

    stack.restart(ordered_by("/data/version") + APP);
    rebuild(&stack);
    for id in ["o_1", "o_2"] {
        assert_eq!(pick(&stack.entity("shop", id), &["state", "flags"]), json!(["shipped", []]));
    }
}
