//! The diagnosis of health.

use super::*;

#[track_caller]
fn is_green(stack: &Stack) {
    until("it is green", || stack.get("/health") == json!({ "status": "ok", "concerns": [] }));
}

/// The only concern, once it is critical.
#[track_caller]
fn critical(stack: &Stack, key: &str) -> Value {
    until("it is critical", || stack.await_concerns(&[key])["status"] == "critical");
    stack.get("/health")["concerns"][0].clone()
}

#[test]
fn it_is_green_only_while_events_are_getting_through() {
    let mut stack = Stack::start(source("unused", "", BY_VERSION) + &ordered_by("/at") + APP);
    assert_eq!(stack.await_concerns(&[])["status"], "idle");
    stack.play("shop", [change("o_1", 1)]);
    is_green(&stack);

    (0..3).for_each(|_| stack.forge("shop", &change("o_1", 2)));
    let refusing = critical(&stack, "refusing/shop");
    assert!(
        text(&refusing["cause"]).starts_with("The signature matches no key. The secret is wrong")
    );
    assert_eq!(stack.get("/overview")["health"]["concerns"][0], refusing);
    assert_eq!(stack.get("/health?source=unused")["status"], "idle");
    stack.play("shop", [change("o_1", 2)]);
    is_green(&stack);

    stack.outside.respond(|_| Reply::status(500));
    assert_eq!(stack.post("shop", &change("o_1", 3)), 200);
    assert!(text(&critical(&stack, "failing/app")["cause"]).contains("the answer was 500"));
    stack.outside.respond(|_| Reply::status(200));
    is_green(&stack);

    assert_eq!(stack.send("shop", &signed(b"<xml/>"), "<xml/>").status, 400);
    critical(&stack, "unreadable/shop");
    stack.play("shop", [change("o_1", 4)]);
    until("only some are unreadable", || stack.get("/health")["status"] == "warning");

    stack.worker.stop();
    stack.await_concerns(&["no-worker", "unreadable/shop"]);
}

#[test]
fn a_new_type_or_state_is_noted_wherever_it_came_until_the_rules_have_it() {
    let fetched =
        "reconcile = { url = '$outside/remote/{id}', state = '/status', position = '/at' }";
    let strict = source("strict", "", &format!("{BY_VERSION}\n{TRANSITIONS}\n{fetched}"))
        .replace("archive", "reject");
    let settings = strict + &ordered_by("/at");
    let mut stack = Stack::start(settings.clone());
    let mut refund = change("o_2", 1);
    refund["type"] = "refund.made".into();
    stack.play("shop", [change("o_1", 1), refund.clone()]);
    let archived = &stack.await_concerns(&["unknown-type/shop"])["concerns"][0];
    assert_eq!(archived["cause"], "The rules do not have refund.made.");

    assert_eq!(stack.post("strict", &refund), 422);
    stack.play("strict", [change("o_1", 1)]);
    stack.outside.respond(|_| Reply::json(json!({ "status": "lost", "at": 2 })));
    stack.act("/reconciliations", json!({ "source": "strict", "reason": "a test" }));
    let listed = |stack: &Stack, list: &str| {
        let all = stack.get("/unknowns?source=strict")[list].as_array().unwrap().clone();
        Value::from_iter(all.iter().map(|it| pick(it, &["value", "seen_in"])))
    };
    until("the type is listed", || listed(&stack, "types") == json!([["refund.made", "rejected"]]));
    until("the state is listed", || listed(&stack, "states") == json!([["lost", "answers"]]));

    stack.restart(
        settings
            .replace("['order.*']", "['order.*', 'refund.*']")
            .replace("shipped = []", "shipped = [], lost = []"),
    );
    assert_eq!([listed(&stack, "types"), listed(&stack, "states")], [json!([]), json!([])]);
    run_job(&stack, "/replays", json!({}));
    until("it is green", || stack.get("/health?source=shop")["status"] == "ok");
}

#[test]
fn silence_ignoring_everything_and_a_last_key_that_ends_are_concerns() {
    let end = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(30);
    let settings = source("ending", "", BY_VERSION)
        .replace("'$secret' }", &format!("'$secret', not_after = '{end}' }}"))
        + &source("picky", "accept = { '/livemode' = true }", BY_VERSION)
        + &source("quiet", "silent_after = '1ms'", BY_VERSION);
    let stack = Stack::start(settings);
    for name in ["picky", "quiet"] {
        let mut event = change("o_1", 1);
        event["livemode"] = false.into();
        stack.play(name, [event]);
    }
    assert_eq!(
        stack.await_concerns(&["keys/ending", "ignoring/picky", "silent/quiet"])["status"],
        "warning"
    );
}

#[test]
fn a_rebuild_ends_the_need_for_one_though_it_skips_what_is_erased() {
    let mut stack = Stack::start(ordered_by("/at"));
    stack.play("shop", [misleading("o_1", 1, 900, "on")]);
    stack.act("/erasures", about_shop(json!({ "kind": "order", "entity_id": "o_1" })));
    stack.restart(ordered_by("/data/version"));
    stack.await_concerns(&["reordered/shop"]);
    assert_eq!(run_job(&stack, "/replays", json!({ "mode": "rebuild" }))["skipped"], 1);
    is_green(&stack);
}

#[test]
fn a_busy_source_needs_its_rebuild_until_that_has_reached_what_was_wrong() {
    let mut stack = Stack::start(ordered_by("/at"));
    stack.play("shop", [misleading("wrong", 1, 900, "on"), misleading("right", 1, 1, "on")]);
    stack.restart(ordered_by("/data/version"));
    for (version, skipped, concerns) in [(2, 1, &["reordered/shop"][..]), (3, 0, &[])] {
        let dry_run = run_job(&stack, "/replays", json!({ "mode": "rebuild", "dry_run": true }));
        stack.play("shop", [misleading("right", version, version, "on")]);
        if version == 2 {
            stack.play("shop", [misleading("wrong", 2, 5, "off")]);
        }
        assert_eq!(run_for_real(&stack, &dry_run)["skipped"], skipped);
        stack.await_concerns(concerns);
    }
    assert_eq!(stack.entity("shop", "wrong")["state"], "off");
}
