//! Retrying and skipping effects, and pausing destinations.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::*;

fn effects(stack: &Stack, entity: &str) -> Value {
    stack.get(&format!("/history?source=shop&kind=order&id={entity}"))["effects"].clone()
}

fn until_dead(stack: &Stack, count: u64) {
    until("the effects are dead", || stack.get("/stats")["effects"]["dead"] == count);
}

/// Each entity has a dead first change, and a second one blocked behind it. The application is
/// back.
fn after_an_outage(entities: &[&str]) -> Stack {
    let stack = Stack::start(ordered_by("/at") + IMPATIENT);
    stack.outside.respond(|_| Reply::status(503).body("x".repeat(10_000)));
    for (entity, at) in entities.iter().flat_map(|entity| [(entity, 1), (entity, 2)]) {
        assert_eq!(stack.post("shop", &change(entity, at)), 200);
        stack.decided();
    }
    until_dead(&stack, entities.len() as u64);
    stack.outside.respond(|_| Reply::status(200));
    stack
}

#[test]
fn a_dead_effect_shows_its_attempts_and_what_it_blocks() {
    let stack = after_an_outage(&["o_1"]);
    let both = effects(&stack, "o_1");
    assert_eq!(
        [each(&both, "status"), each(&both, "blocked")],
        [json!(["dead", "pending"]), json!([false, true])]
    );

    let (path, calls) =
        (format!("/effects/{}", text(&both[0]["id"])), stack.outside.attempts("app", "o_1"));
    let attempts = stack.get(&path)["attempts"].clone();
    assert_eq!(each(&attempts, "http_status"), json!(vec![503; calls.len()]));
    assert_eq!(attempts[0]["excerpt"], "x".repeat(512));
    assert_eq!(
        stack.call("reader", "GET", &format!("{path}/body"), Value::Null).body,
        calls[0].body
    );

    let noted = || Some(stack.get("/destinations/app")).filter(|app| app["last_error"].is_string());
    let app = until_some("the worker has noted the error", noted);
    assert_eq!(app["effects"], json!({ "pending": 1, "delivered": 0, "dead": 1, "skipped": 0 }));
    assert!(
        text(&app["last_error"]).contains("503")
            && app["effect_age_seconds"].as_f64().unwrap() > 0.0
    );
}

#[test]
fn a_bulk_retry_delivers_in_order_under_the_same_keys() {
    let stack = after_an_outage(&["o_1", "o_2", "o_3"]);
    let counted =
        stack.act("/effects/retry", about_shop(json!({ "status": "dead", "dry_run": true })));
    assert_eq!(
        (pick(&counted, &["changed", "remaining"]), &stack.get("/stats")["effects"]["dead"]),
        (json!([0, 3]), &json!(3))
    );

    let retried = stack.act(
        "/effects/retry",
        json!({ "destination": "app", "status": "dead", "reason": "it is back" }),
    );
    assert_eq!(
        retried,
        json!({ "changed": 3, "left_alone": 0, "in_flight": 0, "remaining": 0, "next": null })
    );
    stack.settle();
    for entity in ["o_1", "o_2", "o_3"] {
        assert_eq!(stack.outside.revisions(entity), [1, 2]);
        assert_eq!(
            stack.outside.effects("app", entity)[0],
            stack.outside.attempts("app", entity)[0].json
        );
    }
}

#[test]
fn a_bulk_skip_takes_only_dead_effects_and_lets_later_ones_go() {
    let stack = after_an_outage(&["o_1", "o_2"]);
    assert_eq!(stack.act("/effects/skip", about_shop(json!({ "entity_id": "o_1" })))["changed"], 1);
    until("the second change is delivered", || {
        each(&effects(&stack, "o_1"), "status") == json!(["skipped", "delivered"])
    });
    assert_eq!(stack.outside.revisions("o_1"), [2]);
    assert_eq!(each(&effects(&stack, "o_2"), "status"), json!(["dead", "pending"]));
    let retry = format!("/effects/{}/retry", text(&effects(&stack, "o_1")[0]["id"]));
    assert_eq!(
        refusal(stack.call("operator", "POST", &retry, why())),
        (409, "the effect was skipped".into())
    );
}

#[test]
fn a_bulk_action_goes_on_from_its_cursor() {
    let stack = Stack::start(source("shop", "split = '/items/*'", BY_VERSION) + APP);
    stack.act("/destinations/app/pause", why());
    post_batch(&stack, [event("o_1", 1, "new")]);
    stack.decided();
    stack.database.sql(
        "insert into effects (id, subject, size, own_data, destination, source, type, status)
         select id, id, 0, false, 'app', 'shop', 'fact', 'dead' from (select gen_random_uuid() from generate_series(1, 10004)) as made (id)",
    );
    let first = stack.act("/effects/retry", about_shop(json!({})));
    assert_eq!(pick(&first, &["changed", "remaining"]), json!([10_000, 5]));
    let rest = stack.act("/effects/retry", about_shop(json!({ "cursor": first["next"] })));
    assert_eq!(pick(&rest, &["changed", "next"]), json!([5, null]));
    assert_eq!(pick(&stack.get("/stats")["effects"], &["pending", "dead"]), json!([10_005, 0]));
}

#[test]
fn a_dead_change_that_a_later_one_has_overtaken_cannot_be_retried() {
    let stack = Stack::start(ordered_by("/at") + IMPATIENT + "on_dead = 'continue'");
    stack.outside.respond(|call| {
        Reply::status(if call.json["entity"]["revision"] == 1 { 500 } else { 200 })
    });
    stack.play("shop", [change("o_1", 1), change("o_1", 2), change("o_2", 1)]);
    stack.outside.respond(|_| Reply::status(200));

    let retry = format!("/effects/{}/retry", text(&effects(&stack, "o_1")[0]["id"]));
    let (status, detail) = refusal(stack.call("operator", "POST", &retry, why()));
    assert!(status == 409 && detail.contains("backwards"), "{status} {detail}");
    assert_eq!(
        pick(&stack.act("/effects/retry", about_shop(json!({}))), &["changed", "left_alone"]),
        json!([1, 1])
    );
    stack.settle();
    assert_eq!([stack.outside.revisions("o_1"), stack.outside.revisions("o_2")], [[2], [1]]);
}

#[test]
fn a_pause_stops_the_calls_and_the_give_up_clock() {
    const GIVE_UP_AFTER: Duration = Duration::from_secs(6);
    let stack = Stack::start(ordered_by("/at") + &IMPATIENT.replace("'100ms'", "'6s'"));
    stack.outside.respond(|_| Reply::status(500));
    assert_eq!(stack.post("shop", &change("o_1", 1)), 200);
    let attempts = || stack.outside.attempts("app", "o_1").len();
    until("it has begun to fail", || attempts() > 1);

    let paused = stack.call("operator", "POST", "/destinations/app/pause", why()).json();
    assert_eq!(pick(&paused, &["paused", "paused_by"]), json!([true, "operator"]));
    until("no call is in flight", || stack.database.count("lanes where seat is not null") == 0);
    let (before, began) = (attempts(), Instant::now());
    until("the time to give up has passed", || began.elapsed() > GIVE_UP_AFTER);
    assert_eq!(attempts(), before);

    stack.act("/destinations/app/resume", why());
    // Had the clock run on, the first failure would be the last.
    until("it is tried twice more, or is dead", || {
        attempts() > before + 1 || stack.get("/stats")["effects"]["dead"] == 1
    });
    assert!(attempts() > before + 1);
}

#[test]
fn the_backlog_of_a_destination_that_left_the_settings_can_be_seen_and_skipped() {
    let mut stack = after_an_outage(&["o_1"]);
    stack.restart(ordered_by("/at"));
    assert_eq!(each(&stack.get("/destinations")["items"], "configured"), json!([false]));
    for status in ["pending", "dead"] {
        stack.act(
            "/effects/skip",
            json!({ "destination": "app", "status": status, "reason": "retired" }),
        );
    }
    assert_eq!(stack.get("/destinations")["items"], json!([]));
}

#[test]
fn a_skip_counts_only_what_will_never_arrive_and_names_what_is_being_sent() {
    let (stack, gate) =
        (Stack::start(shop() + "concurrency = 2\ntimeout = '2m'"), CancellationToken::new());
    let held = Reply::status(200).held_until(&gate);
    stack.outside.respond(move |_| held.clone());
    for (entity, at) in
        ["o_1", "o_2"].into_iter().flat_map(|entity| [1, 2, 3].map(|at| (entity, at)))
    {
        assert_eq!(stack.post("shop", &change(entity, at)), 200);
    }
    stack.decided();
    until("two calls are in flight", || stack.outside.calls(|_| true).len() == 2);
    let result = stack.act("/effects/skip", about_shop(json!({ "status": "pending" })));
    assert_eq!(pick(&result, &["changed", "in_flight", "left_alone"]), json!([4, 2, 0]));
    gate.cancel();
    stack.settle();
    assert_eq!(pick(&stack.get("/stats")["effects"], &["skipped", "delivered"]), json!([4, 2]));
}
