//! Apply, dismiss, skip a gap, reconcile.

use super::*;

fn in_review(stack: &Stack, entity: &str) -> String {
    text(&items(stack.get(&format!("/events?entity_id={entity}&status=review")))[0]["id"]).into()
}

#[test]
fn applying_an_event_overrules_the_transitions_and_survives_a_rebuild() {
    let stack = Stack::start(shop());
    stack.play("shop", [event("o_1", 1, "cancelled"), event("o_1", 2, "shipped")]);
    assert_eq!(standing(&stack, "o_1"), json!(["cancelled", 1, ["conflict"]]));
    let id = in_review(&stack, "o_1");

    let decided = stack.call("operator", "POST", &format!("/events/{id}/apply"), why());
    assert_eq!(decided.status, 200);
    assert_eq!(
        (&decided.json()["event"]["status"], &decided.json()["item"]["after"]["state"]),
        (&json!("applied"), &json!("shipped"))
    );
    assert_eq!(
        each(&stack.get(&format!("/events/{id}"))["decisions"], "requested_by"),
        json!([null, "operator"])
    );
    assert_eq!(
        refusal(stack.call("operator", "POST", &format!("/events/{id}/apply"), why())).0,
        409
    );

    run_job(&stack, "/replays", json!({ "mode": "rebuild" }));
    assert_eq!(standing(&stack, "o_1"), json!(["shipped", 2, []]));
    assert_eq!(stack.outside.revisions("o_1"), [1, 2]);
    let evidence = &stack.get("/history?source=shop&kind=order&id=o_1")["evidence"][0];
    assert_eq!(
        pick(evidence, &["type", "event_id", "requested_by", "reason"]),
        json!(["apply", id, "operator", "a test"])
    );
}

#[test]
fn applying_a_late_event_mends_a_counter_that_was_reset() {
    let stack = Stack::start(ordered_by("/at") + APP);
    stack.play("shop", [event("o_1", 900, "on"), event("o_1", 1, "off")]);
    stack.act(&format!("/events/{}/apply", text(&stack.events("shop", "o_1")[1]["id"])), why());
    stack.play("shop", [event("o_1", 2, "standby")]);
    assert_eq!(standing(&stack, "o_1"), json!(["standby", 3, []]));
}

#[test]
fn a_dismissal_clears_the_flag_and_no_replay_or_rebuild_undoes_it() {
    let stack = Stack::start(shop());
    stack.play("shop", [event("o_1", 1, "cancelled"), event("o_1", 2, "shipped")]);
    let decided = stack.act(&format!("/events/{}/dismiss", in_review(&stack, "o_1")), why());
    assert_eq!(decided["event"]["reason"], "dismissed");
    for mode in ["replay", "rebuild"] {
        run_job(&stack, "/replays", json!({ "mode": mode }));
        assert_eq!(standing(&stack, "o_1"), json!(["cancelled", 1, []]), "{mode}");
        assert_eq!(stack.outcomes("shop", "o_1"), ["applied", "ignored (dismissed)"], "{mode}");
    }
}

#[test]
fn a_decision_by_filter_takes_what_matches_and_nothing_else() {
    let stack = Stack::start(shop());
    for entity in ["o_1", "o_2"] {
        stack.play("shop", [event(entity, 1, "cancelled"), event(entity, 2, "shipped")]);
    }
    let mut twin = event("o_3", 1, "confirmed");
    twin["id"] = "twin".into();
    stack.play(
        "shop",
        [event("o_3", 1, "created"), twin, event("o_4", 1, "created"), event("o_4", 2, "lost")],
    );

    let dry = run_job(
        &stack,
        "/review/apply",
        json!({ "event_reason": "forbidden_transition", "dry_run": true }),
    );
    assert_eq!(
        (&dry["changed"], standing(&stack, "o_1")),
        (&json!(2), json!(["cancelled", 1, ["conflict"]]))
    );
    run_job(&stack, "/review/apply", json!({ "event_reason": "forbidden_transition" }));
    run_job(&stack, "/review/dismiss", json!({ "flag": "unread" }));
    assert_eq!(
        ["o_1", "o_2", "o_3", "o_4"].map(|entity| standing(&stack, entity)),
        [
            json!(["shipped", 2, []]),
            json!(["shipped", 2, []]),
            json!(["created", 1, ["conflict"]]),
            json!(["created", 1, []])
        ]
    );
}

#[test]
fn skipping_a_gap_applies_the_held_events_up_to_the_next_one() {
    let stack = Stack::start(source("shop", "", "order = 'sequence'\nposition = '/at'") + APP);
    for entity in ["o_1", "o_2"] {
        stack.play("shop", [1, 3, 4, 7].map(|at| change(entity, at)));
    }
    let job = stack.act("/review/skip-gap", about_shop(json!({ "entity_id": "o_1" })));
    assert_eq!(pick(&job, &["status", "changed"]), json!(["done", 1]));
    assert_eq!(stack.outcomes("shop", "o_1"), ["applied", "applied", "applied", "held (gap)"]);
    assert_eq!(standing(&stack, "o_2"), json!(["confirmed", 1, ["gap"]]));
    let awaits = |entity| {
        stack.get(&format!("/history?source=shop&kind=order&id={entity}"))["awaits"].take()
    };
    assert_eq!(["o_1", "o_2"].map(awaits), ["5", "2"]);

    run_job(&stack, "/review/skip-gaps", json!({}));
    for entity in ["o_1", "o_2"] {
        assert_eq!(standing(&stack, entity), json!(["confirmed", 4, []]));
        assert_eq!(stack.outside.revisions(entity), [1, 2, 3, 4]);
        assert_eq!(awaits(entity), Value::Null);
    }
}

#[test]
fn an_operator_reconciles_known_entities_and_ids_never_seen() {
    let reconcile = "reconcile = { url = '$outside/remote/{id}', state = '/status', position = '/at', data = '', retry = { initial = '50ms', max = '100ms' } }";
    let stack = Stack::start(source("shop", "", &format!("{BY_VERSION}\n{reconcile}")) + APP);
    stack.play("shop", [event("known", 1, "created"), event("other", 1, "created")]);
    stack.outside.respond(|call| Reply::status(if call.method == "GET" { 500 } else { 200 }));
    run_job(&stack, "/reconciliations", json!({ "entity_ids": ["known", "unseen"] }));
    until("both fetches have failed", || {
        items(stack.get("/reconciliations?failing=true")).len() == 2
    });

    let remote = json!({ "status": "shipped", "at": 5 });
    let answer = remote.clone();
    stack.outside.respond(move |_| Reply::json(answer.clone()));
    until("both are answered", || items(stack.get("/reconciliations")).is_empty());
    assert_eq!(
        ["known", "unseen", "other"].map(|entity| standing(&stack, entity)),
        [json!(["shipped", 2, []]), json!(["shipped", 1, []]), json!(["created", 1, []])]
    );
    let history = stack.get("/history?source=shop&kind=order&id=unseen");
    assert_eq!(each(&history["effects"], "revision"), json!([1]));
    assert_eq!(
        stack.get(&format!("/answers/{}/body", text(&history["evidence"][0]["id"]))),
        remote
    );
}

#[test]
fn an_id_of_one_kind_is_not_fetched_as_another() {
    let plans = "[sources.shop.entities.plan]\ntypes = ['plan.*']\nid = '/id'\nmeaning = 'signal'
                 reconcile = { url = '$outside/plans/{id}', data = '' }";
    let stack = Stack::start(shop() + plans);
    stack.play("shop", [event("o_1", 1, "created")]);
    let (status, detail) = refusal(stack.call(
        "admin",
        "POST",
        "/reconciliations",
        about_shop(json!({ "entity_id": "o_1" })),
    ));
    assert!(status == 422 && detail.contains("is of the kind order"), "{status} {detail}");
    assert_eq!(run_job(&stack, "/reconciliations", json!({ "entity_id": "p_1" }))["changed"], 1);
}

#[test]
fn a_decision_made_while_no_worker_runs_is_accepted_and_carried_out_later() {
    let mut stack = Stack::start(shop());
    stack.play("shop", [event("o_1", 1, "cancelled"), event("o_1", 2, "shipped")]);
    stack.worker.stop();
    let answer = stack.call(
        "operator",
        "POST",
        &format!("/events/{}/apply", in_review(&stack, "o_1")),
        why(),
    );
    assert_eq!((answer.status, &answer.json()["event"]["status"]), (202, &json!("review")));
    stack.worker = stack.spawn("worker", &[]);
    assert_eq!(stack.await_job(&answer.json()["job"])["changed"], 1);
    assert_eq!(standing(&stack, "o_1"), json!(["shipped", 2, []]));
}
