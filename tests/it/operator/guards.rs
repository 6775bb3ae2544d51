//! An action is about what its operator saw, and reports what really happened.

use super::terminal::*;
use super::*;

#[test]
fn an_action_with_a_version_is_refused_once_that_has_changed_and_says_what_happened() {
    let stack = Stack::start(ordered_by("/at") + APP);
    stack.play("shop", [event("o_1", 1, "paid"), rival("o_1", 1, "void")]);
    let (id, seen) = (id_of(&stack, "o_1", 1), stack.entity("shop", "o_1")["version"].clone());
    assert_eq!(stack.get(&format!("/events/{id}"))["version"], seen);
    let guarded = json!({ "reason": "a test", "if_version": seen });

    stack.act(&format!("/events/{id}/dismiss"), guarded.clone());
    let said = conflict(&stack, &format!("/events/{id}/apply"), guarded);
    assert!(said.ends_with("admin dismissed an event, and it is now paid at position 1"), "{said}");

    let seen = stack.entity("shop", "o_1")["version"].clone();
    stack.play("shop", [event("o_1", 2, "shipped")]);
    let about = about_shop(json!({ "kind": "order", "entity_id": "o_1", "if_version": seen }));
    for path in ["/erasures", "/replays", "/review/apply"] {
        let said = conflict(&stack, path, about.clone());
        assert!(said.contains("the event order.updated at position 2 is applied"), "{said}");
    }
    let line = format!("review apply {id} --if-version {} --reason late", text(&seen));
    fails(&mut stack.cli(), &line, "this has changed");
    let unnamed = about_shop(json!({ "if_version": seen }));
    assert_eq!(stack.call("admin", "POST", "/review/apply", unnamed).status, 422);
    assert_eq!(
        (standing(&stack, "o_1"), stack.database.count("jobs")),
        (json!(["shipped", 2, []]), 1)
    );

    let active =
        json!({ "reason": "a test", "if_version": stack.get("/destinations/app")["version"] });
    stack.act("/destinations/app/pause", active.clone());
    assert!(conflict(&stack, "/destinations/app/resume", active).contains("admin paused it"));
}

#[test]
fn a_version_is_checked_again_when_a_worker_gets_to_the_job() {
    let mut stack = Stack::start(ordered_by("/at") + APP);
    stack.play("shop", [event("o_1", 3, "shipped"), event("o_1", 1, "created")]);
    stack.worker.stop();
    let (id, seen) = (id_of(&stack, "o_1", 1), stack.entity("shop", "o_1")["version"].clone());
    let job = stack.act("/replays", about_shop(json!({ "event_id": id, "if_version": seen })));
    assert_eq!(stack.post("shop", &event("o_1", 4, "delivered")), 200);
    stack.worker = stack.spawn("worker", &[]);
    let item = job_items(&stack, &stack.await_job(&job)).remove(0);
    assert!(item["result"] == "skipped" && text(&item["note"]).contains("has changed"), "{item}");
}

#[test]
fn a_real_run_does_what_its_dry_run_showed_once_and_under_the_same_rules() {
    let mut stack = Stack::start(ordered_by("/at") + APP);
    let dispute =
        |stack: &Stack, id| stack.play("shop", [event(id, 1, "paid"), rival(id, 1, "void")]);
    ["o_1", "o_2"].iter().for_each(|id| dispute(&stack, id));
    let [shown, stale] =
        [(); 2].map(|()| run_job(&stack, "/review/apply", json!({ "dry_run": true })));
    dispute(&stack, "o_3");
    stack.play("shop", [event("o_2", 2, "shipped")]);

    let real = run_for_real(&stack, &shown);
    assert_eq!(pick(&real, &["total", "changed", "skipped"]), json!([2, 1, 1]));
    let states = ["o_1", "o_2", "o_3"].map(|id| stack.entity("shop", id)["state"].clone());
    assert_eq!(states, ["void", "shipped", "paid"]);
    let of_first = |job| {
        let item = job_items(&stack, job).into_iter().find(|it| it["entity"]["id"] == "o_1");
        pick(&item.unwrap(), &["result", "before", "after", "note"])
    };
    assert_eq!(of_first(&real), of_first(&shown));

    let again = |stack: &Stack, job: &Value| {
        conflict(stack, &format!("/jobs/{}/run", text(&job["id"])), why())
    };
    assert!(again(&stack, &shown).contains(text(&real["id"])));
    assert!(again(&stack, &real).contains("is no dry run"));
    stack.restart(source("shop", "", &format!("{BY_VERSION}\non_late = 'alert'")) + APP);
    assert!(again(&stack, &stale).starts_with("the rules have changed since the dry run"));
}

#[test]
fn a_dry_run_lists_where_events_move_to_and_counts_only_what_differs() {
    let by = |id: &str| ordered_by("/at").replace("id = '/data/id'", &format!("id = '{id}'")) + APP;
    let mut stack = Stack::start(by("/data/id"));
    let of = |entity, own: &str, at, status| {
        let mut event = event(entity, at, status);
        event["own"] = own.into();
        event
    };
    stack.play(
        "shop",
        [
            of("right", "right", 1, "paid"),
            of("mixed", "mixed", 1, "paid"),
            of("mixed", "moved", 2, "void"),
        ],
    );
    stack.restart(by("/own"));
    let dry = run_job(&stack, "/replays", json!({ "mode": "rebuild", "dry_run": true }));
    let real = run_for_real(&stack, &dry);
    let report = |job| {
        let item = |it: &Value| {
            json!([it["entity"]["id"], it["result"], it["after"]["state"]]).to_string()
        };
        let mut all: Vec<_> = job_items(&stack, job).iter().map(item).collect();
        all.sort();
        all
    };
    let expected = [
        r#"["mixed","changed","paid"]"#,
        r#"["moved","changed","void"]"#,
        r#"["right","unchanged","paid"]"#,
    ];
    assert_eq!([report(&dry), report(&real)], [expected; 2]);
    assert_eq!([&dry["changed"], &real["changed"]], [2, 2]);
}

#[test]
fn a_retry_says_what_it_cannot_send_and_takes_only_what_was_counted() {
    let mut stack = Stack::start(ordered_by("/at") + IMPATIENT);
    stack.outside.respond(|_| Reply::status(500));
    stack.play("shop", [change("o_1", 1)]);
    for at in [2, 3] {
        assert_eq!(stack.post("shop", &change("o_1", at)), 200);
    }
    until("both are blocked", || {
        each(&stack.get("/effects?status=pending")["items"], "blocked") == json!([true, true])
    });
    let retry = |stack: &Stack, mut request: Value| {
        (request["destination"], request["reason"]) = ("app".into(), "a test".into());
        stack.act("/effects/retry", request)
    };
    let behind = retry(&stack, json!({ "status": "pending" }));
    assert_eq!(pick(&behind, &["changed", "blocked"]), json!([0, 2]));
    shows(&run(&stack, "effects retry --status pending --reason now"), "2 behind a dead effect");
    let blocked = format!("/effects/{}/retry", text(&stack.get("/effects")["items"][0]["id"]));
    assert!(conflict(&stack, &blocked, why()).contains("behind a dead effect"));

    let counted = retry(&stack, json!({ "dry_run": true }));
    assert_eq!(pick(&counted, &["remaining", "blocked"]), json!([3, null]));
    assert_eq!(stack.post("shop", &change("o_2", 1)), 200);
    until("another is dead", || stack.get("/stats")["effects"]["dead"] == 2);
    stack.act("/destinations/app/pause", why());
    let done = retry(&stack, json!({ "as_of": counted["as_of"] }));
    assert_eq!(pick(&done, &["changed", "paused"]), json!([3, 3]));

    stack.restart(ordered_by("/at"));
    assert_eq!(pick(&retry(&stack, json!({})), &["changed", "gone"]), json!([0, 4]));
    assert_eq!(stack.get("/stats")["effects"]["dead"], 1);
}

#[test]
fn the_audit_log_is_found_by_entity_and_tells_dry_runs_from_real_ones() {
    let stack = Stack::start(ordered_by("/at") + APP);
    stack.play("shop", [event("o/1", 1, "paid"), rival("o/1", 1, "void"), event("o_2", 1, "paid")]);
    let id = id_of(&stack, "o/1", 1);
    stack.get(&format!("/events/{id}/payload"));
    run_job(&stack, "/review/dismiss", json!({ "event_id": id, "dry_run": true }));
    run_job(&stack, "/review/apply", json!({}));
    stack.entity("shop", "o_2");
    stack.act("/erasures", about_shop(json!({ "kind": "order", "entity_id": "o/1" })));
    stack.entity("shop", "o/1");

    for target in ["o/1", "shop/order/o/1"] {
        let found = &stack.get(&format!("/audit?target={}", escaped(target)))["items"];
        assert_eq!(
            each(found, "action"),
            json!(["erase", "apply", "dismiss", "read_event"]),
            "{target}"
        );
        assert_eq!(found[1]["entities"], json!(["shop/order/o/1"]));
    }
    shows(&run(&stack, "audit --target o/1"), "dismiss (dry run)");
}
