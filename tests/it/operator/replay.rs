//! Replay and rebuild.

use super::*;

fn with_returns() -> String {
    shop().replace("shipped = []", "shipped = ['returned'], returned = []")
}

/// Entities that a wrong rule has left `on`, under settings that have been put right.
fn misordered(entities: usize) -> Stack {
    let settings = |position| {
        source("shop", "split = '/items/*'", &format!("order = 'version'\nposition = '{position}'"))
            + APP
    };
    let mut stack = Stack::start(settings("/at"));
    for (version, at, status) in [(1, 900, "on"), (2, 5, "off")] {
        post_batch(
            &stack,
            (0..entities).map(|n| misleading(&format!("o_{n}"), version, at, status)),
        );
        stack.settle();
    }
    stack.restart(settings("/data/version"));
    stack
}

fn count_in(stack: &Stack, state: &str) -> usize {
    items(stack.get(&format!("/entities?state={state}&limit=1000"))).len()
}

fn record(stack: &Stack) -> Vec<Vec<Vec<String>>> {
    let tables = [
        "events",
        "entities",
        "decisions",
        "effects",
        "evidence",
        "outbox",
        "fetches",
        "payloads",
        "event_keys",
    ];
    tables
        .map(|table| stack.database.sql(&format!("select t::text from {table} as t order by 1")))
        .into()
}

#[test]
fn a_replay_gives_another_chance_to_the_events_in_its_scope() {
    let mut stack = Stack::start(shop());
    for entity in ["o_1", "o_2", "o_3"] {
        stack.play("shop", [event(entity, 1, "shipped"), event(entity, 2, "returned")]);
    }
    stack.restart(with_returns());
    let last = &stack.events("shop", "o_3")[0]["received_at"];
    let job = run_job(
        &stack,
        "/replays",
        json!({ "entity_ids": ["o_1", "o_3"], "status": "ignored", "until": last }),
    );
    assert_eq!(
        pick(&job, &["total", "done", "changed", "requested_by"]),
        json!([1, 1, 1, "admin"])
    );
    assert_eq!(standing(&stack, "o_1"), json!(["returned", 2, []]));
    assert_eq!(
        ["o_2", "o_3"].map(|entity| standing(&stack, entity)),
        [0; 2].map(|_| json!(["shipped", 1, ["unread"]]))
    );

    for changed in [2, 0] {
        assert_eq!(run_job(&stack, "/replays", json!({}))["changed"], changed);
    }
    assert_eq!(["o_1", "o_2", "o_3"].map(|entity| stack.outside.revisions(entity)), [[1, 2]; 3]);
    let decisions = &stack.get(&format!("/events/{}", text(&stack.events("shop", "o_1")[1]["id"])))
        ["decisions"];
    assert_eq!(each(decisions, "reason"), json!(["unknown_state", null]));
    assert_ne!(decisions[0]["handler_version"], decisions[1]["handler_version"]);
    assert_eq!(stack.get("/unknowns")["states"], json!([]));
}

#[test]
fn a_first_decision_keeps_its_handler_version_when_the_event_is_read_again() {
    let mut stack = Stack::start(shop());
    stack.play("shop", [event("o_1", 1, "shipped")]);
    let address = format!("/events/{}", text(&stack.events("shop", "o_1")[0]["id"]));
    let first = stack.get(&address);
    assert_eq!(each(&first["decisions"], "handler_version"), json!([first["handler_version"]]));

    stack.restart(with_returns());
    for _ in 0..2 {
        run_job(&stack, "/replays", json!({ "mode": "rebuild" }));
    }
    let rebuilt = stack.get(&address);
    let (old, new) = (&first["handler_version"], &rebuilt["handler_version"]);
    assert_ne!(old, new);
    assert_eq!(each(&rebuilt["decisions"], "handler_version"), json!([old, new, new]));
    assert_eq!(rebuilt["decisions"][0], first["decisions"][0]);
}

#[test]
fn a_replay_finds_the_entity_of_a_type_learnt_later() {
    let mut stack = Stack::start(shop());
    let mut refund = event("o_1", 2, "cancelled");
    refund["type"] = "refund.made".into();
    stack.play("shop", [event("o_1", 1, "created"), refund]);
    stack.restart(shop().replace("['order.*']", "['order.*', 'refund.*']"));
    let job = run_job(&stack, "/replays", json!({ "type": "refund.made" }));
    let item = &job_items(&stack, &job)[0];
    assert_eq!(
        [&item["entity"]["id"], &item["before"]["state"], &item["after"]["state"]],
        ["o_1", "created", "cancelled"]
    );
    assert_eq!(
        (stack.outside.revisions("o_1"), &stack.get("/unknowns")["types"]),
        (vec![1, 2], &json!([]))
    );
}

#[test]
fn a_replay_reads_a_delivery_that_gave_no_event() {
    let mut stack = Stack::start(shop().replace("'archive'", "'reject'"));
    let mut refund = event("o_1", 1, "cancelled");
    refund["type"] = "refund.made".into();
    assert_eq!(stack.post("shop", &refund), 422);
    assert_eq!(items(stack.get("/deliveries?unread=true")).len(), 1);
    stack.restart(shop().replace("['order.*']", "['order.*', 'refund.*']"));
    for changed in [1, 0] {
        assert_eq!(run_job(&stack, "/replays", json!({}))["changed"], changed);
    }
    assert_eq!(stack.outside.revisions("o_1"), [1]);
}

#[test]
fn a_replay_takes_from_a_batch_only_what_it_had_not_given() {
    let settings = source("shop", "split = '/items/*'", "meaning = 'signal'")
        .replace("'archive'", "'reject'")
        + APP;
    let stack = Stack::start(settings);
    let keyless = json!({ "type": "order.touched", "data": { "id": "o_1", "status": "on" } });
    stack.post("shop", &json!({ "items": [keyless, { "id": "r_1", "type": "refund.made" }] }));
    assert_eq!(items(stack.get("/deliveries?unread=true")).len(), 1);
    assert_eq!(run_job(&stack, "/replays", json!({}))["changed"], 0);
    assert_eq!(items(stack.get("/events")).len(), 1);
}

#[test]
fn a_replay_splits_anew_what_a_wrong_split_cut() {
    let settings = |split: &str| source("shop", split, BY_VERSION) + APP;
    for wrong in ["", "split = '/items'", "split = '/items/*/data'"] {
        let mut stack = Stack::start(settings(wrong));
        stack.play(
            "shop",
            [json!({ "type": "batch", "items": [change("o_1", 1), change("o_2", 1)] })],
        );
        let miscut = each(&stack.get("/events")["items"], "id");

        stack.restart(settings("split = '/elsewhere/*'"));
        let in_vain = job_items(&stack, &run_job(&stack, "/replays", json!({})));
        assert!(miscut.as_array().unwrap().contains(&in_vain[0]["event_id"]), "{in_vain:?}");
        assert_eq!(each(&stack.get("/events")["items"], "id"), miscut, "{wrong}");

        stack.restart(settings("split = '/items/*'"));
        let before = record(&stack);
        run_job(&stack, "/replays", json!({ "dry_run": true }));
        assert_eq!(record(&stack), before, "{wrong}");
        for mode in ["replay", "replay", "rebuild"] {
            assert_eq!(
                run_job(&stack, "/replays", json!({ "mode": mode }))["skipped"],
                0,
                "{wrong} {mode}"
            );
            assert_eq!(
                ["o_1", "o_2"].map(|id| stack.outside.revisions(id)),
                [[1], [1]],
                "{wrong} {mode}"
            );
            assert_eq!(
                each(&stack.get("/events?reason=dismissed")["items"], "id"),
                miscut,
                "{wrong} {mode}"
            );
        }
    }
}

#[test]
fn a_dry_run_shows_before_and_after_and_writes_nothing() {
    let stack = misordered(2);
    let before = record(&stack);
    let job = run_job(&stack, "/replays", json!({ "mode": "rebuild", "dry_run": true }));
    assert_eq!(record(&stack), before);
    let dry = job_items(&stack, &job);
    let summary = |state, position, revision| json!({ "state": state, "position": position, "revision": revision, "deleted": false, "flags": [] });
    assert_eq!(
        pick(&dry[0], &["result", "before", "after"]),
        json!(["changed", summary("on", "900", 1), summary("off", "2", 2)])
    );
    assert_eq!(job_items(&stack, &run_job(&stack, "/replays", json!({ "mode": "rebuild" }))), dry);
}

#[test]
fn a_rebuild_tells_of_each_entity_that_differs_once_and_of_no_fact_again() {
    let settings =
        |position| ordered_by(position) + "rules.'order.refunded'.meaning = 'fact'" + APP;
    let mut stack = Stack::start(settings("/at"));
    let mut fact = misleading("wrong", 3, 901, "on");
    fact["type"] = "order.refunded".into();
    stack.play("shop", [misleading("wrong", 1, 900, "on"), misleading("wrong", 2, 5, "off"), fact]);
    stack.play("shop", [misleading("right", 1, 10, "on"), misleading("right", 2, 20, "off")]);
    stack.restart(settings("/data/version"));
    for _ in 0..2 {
        run_job(&stack, "/replays", json!({ "mode": "rebuild" }));
        assert_eq!(
            each(&stack.outside.effects("app", "wrong").into(), "type"),
            json!(["changed", "fact", "changed"])
        );
        assert_eq!(
            ["wrong", "right"].map(|entity| standing(&stack, entity)),
            [0; 2].map(|_| json!(["off", 2, []]))
        );
        assert_eq!(stack.outside.revisions("right"), [1, 2]);
    }
    stack.play("shop", [misleading("wrong", 4, 1, "standby")]);
    assert_eq!(standing(&stack, "wrong"), json!(["standby", 3, []]));
}

#[test]
fn a_rebuild_runs_under_the_handler_version_that_it_names() {
    let stack = misordered(1);
    let handlers = stack.get("/handlers?source=shop")["items"].clone();
    assert_eq!(each(&handlers, "current"), json!([true, false]));
    assert!(
        text(&handlers[1]["rules"]).contains("/at") && !handlers.to_string().contains("whsec_")
    );
    run_job(&stack, "/replays", json!({ "mode": "rebuild" }));
    let job = run_job(
        &stack,
        "/replays",
        json!({ "mode": "rebuild", "handler_version": handlers[1]["version"] }),
    );
    assert_eq!(
        (&job["handler_version"], standing(&stack, "o_0")),
        (&handlers[1]["version"], json!(["on", 3, []]))
    );
}

#[test]
fn a_job_survives_the_death_of_its_worker() {
    let mut stack = misordered(120);
    let holder = lock_entity(&stack, "o_7");
    let job = stack.act("/replays", about_shop(json!({ "mode": "rebuild" })));
    until("all but the locked one are done", || {
        stack.get(&format!("/replays/{}", text(&job["id"])))["done"] == 119
    });
    stack.settle();
    stack.worker.kill();
    drop(holder);
    // This one dies with the last entity rebuilt, and not yet committed.
    stack.spawn("worker", &[("HOOKRAIL_CRASH_AT", "job-before-commit")]).wait();
    assert_eq!(count_in(&stack, "off"), 119);

    stack.worker = stack.spawn("worker", &[]);
    assert_eq!(
        pick(&stack.await_job(&job), &["status", "total", "done", "changed"]),
        json!(["done", 120, 120, 120])
    );
    stack.settle();
    assert!((0..120).all(|n| stack.outside.revisions(&format!("o_{n}")) == [1, 2]));
}

#[test]
fn live_events_pass_a_running_job_and_cancelling_it_keeps_what_it_did() {
    let stack = misordered(3);
    let holder = lock_entity(&stack, "o_1");
    let path = format!(
        "/jobs/{}",
        text(&stack.act("/replays", about_shop(json!({ "mode": "rebuild" })))["id"])
    );
    until("all but the locked one are done", || stack.get(&path)["done"] == 2);
    post_batch(&stack, [misleading("live", 1, 1, "new")]);
    stack.settle();
    assert_eq!(
        (stack.outside.revisions("live"), &stack.get(&path)["status"]),
        (vec![1], &json!("running"))
    );

    assert_eq!(stack.act(&format!("{path}/cancel"), why())["status"], "cancelled");
    assert_eq!(refusal(stack.call("admin", "POST", &format!("{path}/cancel"), why())).0, 409);
    drop(holder);
    // By the end of a later job, the worker would have come back to this one.
    run_job(&stack, "/replays", json!({ "entity_id": "o_0" }));
    assert_eq!(
        (count_in(&stack, "off"), count_in(&stack, "on"), &stack.get(&path)["done"]),
        (2, 1, &json!(2))
    );
}

/// Holds the lock that a worker takes on an entity, until it is dropped.
fn lock_entity(stack: &Stack, id: &str) -> tokio_postgres::Client {
    let (client, subject) =
        (stack.database.connect(), hookrail_core::event::Subject::of_entity("shop", "order", id));
    block_on(client.execute("select from pg_advisory_lock($1)", &[&(subject.0.as_u128() as i64)]))
        .unwrap();
    client
}

#[test]
fn plain_entities_are_rebuilt_together_and_one_that_fails_stops_no_other() {
    let stack = misordered(100);
    stack.database.sql(
        "create function refuse() returns trigger language plpgsql
         as $$ begin raise exception 'not this one'; end $$;
         create trigger refuse before update on entities
         for each row when (new.id = 'o_7') execute function refuse()",
    );
    let job = run_job(&stack, "/replays", json!({ "mode": "rebuild" }));
    assert_eq!(pick(&job, &["done", "changed", "skipped"]), json!([100, 99, 1]));
    assert_eq!((count_in(&stack, "off"), standing(&stack, "o_7")), (99, json!(["on", 1, []])));
    let visits = "(select distinct xmin::text from decisions where job_id is not null) as visits";
    assert!(stack.database.count(visits) < 50);
    stack.settle();
    assert_eq!(stack.outside.revisions("o_8"), [1, 2]);
}
