//! Payloads go first, event keys later, and unfinished work never.

use super::*;

fn keeping(payloads: &str, event_keys: &str) -> String {
    format!("retention = {{ payloads = '{payloads}', event_keys = '{event_keys}' }}\n")
}

fn has_payload(stack: &Stack, event: &Value) -> bool {
    status_of(stack, &format!("/events/{}/payload", text(&event["id"]))) == 200
}

#[test]
fn payloads_go_before_keys_and_an_entity_keeps_its_position_after_both() {
    let mut stack = Stack::start(keeping("1s", "1h") + &shop());
    stack.outside.respond(|_| Reply::status(200).body(PRIVATE));
    stack.play("shop", [private("o_1", 1, "created"), event("o_1", 5, "confirmed")]);
    until("the payloads and answers are purged", || {
        stack.database.count("payloads") + stack.database.count("attempts") == 0
    });
    assert_eq!(tables_holding(&stack, PRIVATE), [""; 0]);
    let delivery = &items(stack.get("/deliveries"))[0];
    assert_eq!(
        (
            &delivery["has_body"],
            status_of(&stack, &format!("/deliveries/{}/body", text(&delivery["id"])))
        ),
        (&json!(false), 410)
    );
    stack.play("shop", [event("o_1", 5, "confirmed")]);
    assert_eq!(stack.outcomes("shop", "o_1"), ["applied", "applied"], "a duplicate is still known");

    stack.restart(keeping("1s", "1s") + &shop());
    for table in
        ["events", "event_keys", "all_decisions", "repeats", "deliveries", "effects", "payloads"]
    {
        until(&format!("{table} is empty"), || stack.database.count(table) == 0);
    }
    assert_eq!(
        [&stack.get("/stats")["events"]["applied"], &stack.get("/stats")["effects"]["delivered"]],
        [0, 0]
    );
    stack.play("shop", [event("o_1", 1, "created"), event("o_1", 5, "confirmed")]);
    assert_eq!(
        pick(&stack.entity("shop", "o_1"), &["state", "position", "history_purged"]),
        json!(["confirmed", "5", true])
    );
    assert_eq!(stack.outside.revisions("o_1"), [1, 2]);
}

#[test]
fn unfinished_work_outlives_retention_and_can_still_be_finished() {
    let kind = format!("order = 'sequence'\nposition = '/at'\n{TRANSITIONS}");
    let stack = Stack::start(keeping("1s", "1s") + &source("shop", "", &kind) + IMPATIENT);
    stack.outside.respond(|call| Reply::status(if call.entity() == "dead" { 500 } else { 200 }));
    stack.play(
        "shop",
        [
            event("held", 2, "confirmed"),
            event("review", 1, "cancelled"),
            event("review", 2, "shipped"),
        ],
    );
    stack.play("shop", [private("dead", 1, "created"), event("finished", 1, "created")]);
    until("the newest event is purged", || stack.events("shop", "finished").is_empty());

    for (entity, outcome) in
        [("held", "held (gap)"), ("review", "review (forbidden_transition)"), ("dead", "applied")]
    {
        assert_eq!(stack.outcomes("shop", entity), [outcome]);
        assert!(has_payload(&stack, &stack.events("shop", entity)[0]), "{entity}");
    }
    stack.outside.respond(|_| Reply::status(200));
    stack.act("/effects/retry", about_shop(json!({})));
    run_job(&stack, "/review/apply", json!({ "status": "review" }));
    stack.play("shop", [event("held", 1, "created")]);
    assert_eq!(
        stack.outside.effects("app", "dead")[0]["event"]["payload"],
        private("dead", 1, "created")
    );
    assert_eq!([stack.outside.revisions("held"), stack.outside.revisions("review")], [[1, 2]; 2]);
    until("it is all purged in its turn", || {
        stack.database.count("events") + stack.database.count("payloads") == 0
    });
}

#[test]
fn a_rebuild_skips_and_reports_an_entity_whose_history_was_purged() {
    let mut stack = Stack::start(keeping("1s", "1h") + &ordered_by("/at") + APP);
    stack.play("shop", [misleading("old", 1, 900, "on")]);
    until("its payload is purged", || !has_payload(&stack, &stack.events("shop", "old")[0]));
    stack.restart(ordered_by("/at") + APP);
    stack.play(
        "shop",
        [
            misleading("old", 2, 5, "off"),
            misleading("new", 1, 900, "on"),
            misleading("new", 2, 5, "off"),
        ],
    );

    stack.restart(ordered_by("/data/version") + APP);
    let job = run_job(&stack, "/replays", json!({ "mode": "rebuild" }));
    assert_eq!(pick(&job, &["changed", "skipped"]), json!([1, 1]));
    let skipped = items(stack.get(&format!("/jobs/{}/items?result=skipped", text(&job["id"]))));
    assert!(skipped[0]["entity"]["id"] == "old" && text(&skipped[0]["note"]).contains("purged"));
    assert_eq!(
        [standing(&stack, "old"), standing(&stack, "new")],
        [json!(["on", 1, []]), json!(["off", 2, []])]
    );
}

#[test]
fn the_space_of_what_was_purged_is_used_again() {
    let mut stack = Stack::start(shop());
    let tables =
        ["payloads", "events", "event_keys", "deliveries", "decisions", "effects", "attempts"];
    let sum = tables.map(|table| format!("pg_total_relation_size('{table}')")).join(" + ");
    let mut sizes = Vec::new();
    for round in 0..4 {
        let events = Vec::from_iter((0..200).map(|n| {
            let mut event = change(&format!("o_{}", n % 20), round * 200 + n);
            event["noise"] =
                String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000))
                    .into();
            event
        }));
        assert!(
            in_parallel(8, &events, |event| stack.post("shop", event))
                .iter()
                .all(|status| *status == 200)
        );
        stack.settle();
        sizes.push(stack.database.sql(&format!("select {sum}"))[0][0].parse::<u64>().unwrap());
        stack.restart(keeping("1ms", "1ms") + &shop());
        until("all is purged", || tables.iter().all(|table| stack.database.count(table) == 0));
        stack.restart(shop());
        // What autovacuum does in its own time. Without truncation, only reuse keeps the files from
        // growing.
        stack.database.sql("vacuum (truncate false)");
    }
    assert!(sizes[0] > 4_000_000 && sizes[3] < sizes[0] * 3 / 2, "{sizes:?}");
}

#[test]
fn age_is_measured_by_the_databases_clock_and_not_by_the_workers() {
    let setup = Setup::new(keeping("1ms", "1ms") + &shop());
    // To the database, every process is now a day ahead.
    setup.database.sql(
        "create function public.now() returns timestamptz language sql stable return pg_catalog.now() - interval '1 day';
         do $$ begin execute format('alter database %I set search_path = public, pg_catalog', current_database()); end $$",
    );
    let stack = setup.start();
    stack.play("shop", [change("o_1", 1)]);
    for _ in 0..2 {
        stack.database.sql(
            "insert into payloads (id, body) values ('00000000-0001-7000-8000-000000000000', 'ancient')",
        );
        until("a pass has purged what is old by any clock", || {
            stack.database.count("payloads where body = 'ancient'") == 0
        });
    }
    assert_eq!(
        ["payloads", "event_keys", "effects"].map(|table| stack.database.count(table)),
        [1; 3]
    );
}

#[test]
fn a_rebuild_takes_entities_whose_history_was_purged_over_to_another_order() {
    let by_time =
        source("shop", "", "order = 'timestamp'\nposition = '/at'\ntime_format = 'seconds'") + APP;
    let mut stack = Stack::start(keeping("1s", "1h") + &by_time);
    stack.play("shop", [misleading("dormant", 1, 900, "on"), misleading("active", 1, 900, "on")]);
    until("their payloads are purged", || stack.database.count("payloads") == 0);
    stack.restart(by_time);
    stack.play("shop", [misleading("active", 5, 901, "kept")]);

    stack.restart(ordered_by("/data/version") + APP);
    stack.play("shop", [misleading("dormant", 2, 1, "off"), misleading("active", 4, 2, "late")]);
    assert!(text(&stack.events("shop", "dormant")[1]["detail"]).contains("rebuild"));
    let job = run_job(&stack, "/replays", json!({ "mode": "rebuild" }));
    assert_eq!(pick(&job, &["changed", "skipped"]), json!([2, 0]));
    assert_eq!(
        [standing(&stack, "dormant"), standing(&stack, "active")],
        [json!(["off", 2, []]), json!(["kept", 2, []])]
    );

    stack.play("shop", [misleading("dormant", 3, 3, "next"), misleading("active", 6, 4, "next")]);
    assert_eq!(
        [standing(&stack, "dormant"), standing(&stack, "active")],
        [json!(["next", 3, []]), json!(["next", 3, []])]
    );
}
