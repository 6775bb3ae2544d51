//! A database that the release with schema 2 made, and left work in. `scripts/check fixture` wrote
//! `schema-2/`.

use serde_json::{Value, json};

use crate::support::*;

const RELEASED_MIGRATIONS: [&str; 2] = [
    include_str!("../../../migrations/0001_schema.sql"),
    include_str!("../../../migrations/0002_batches.sql"),
];

fn lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn released() -> Setup {
    let setup = Setup::new(include_str!("settings.toml"));
    setup.database.sql(&RELEASED_MIGRATIONS.concat());
    setup.database.sql(concat!(
        "create table schema_migrations (name text primary key, sha256 bytea not null, applied_at timestamptz not null default now());
         set session_replication_role = replica;",
        include_str!("schema-2/rows.sql")
    ));
    setup.outside.respond(|call| match &*call.method {
        "GET" => Reply::json(json!({ "status": "paid" })),
        _ => Reply::status(200),
    });
    setup
}

/// Migrated, and with all that was waiting done.
fn upgraded() -> Stack {
    let stack = released().start();
    stack.await_job(&stack.get("/jobs")["items"][0]);
    until("the fetch is done", || stack.database.count("fetches") == 0);
    stack.settle();
    stack
}

/// Where `now` has lost or changed something of `then`. It may have more keys.
fn losses(path: String, then: &Value, now: &Value) -> Vec<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => then
            .iter()
            .flat_map(|(key, value)| losses(format!("{path}/{key}"), value, &now[key]))
            .collect(),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).flat_map(|(then, now)| losses(path.clone(), then, now)).collect()
        }
        _ => Vec::from_iter((then != now).then(|| format!("{path}: {then} is now {now}"))),
    }
}

/// Every effect since the upgrade as `type id revision`, each entity's in order.
fn told(stack: &Stack) -> Vec<String> {
    let mut calls = stack.outside.calls(|call| call.method == "POST");
    calls.sort_by_key(|call| call.entity().to_owned());
    let describe = |call: &Call| {
        format!(
            "{} {} {}",
            call.json["type"].as_str().unwrap(),
            call.entity(),
            call.json["entity"]["revision"]
        )
    };
    calls.iter().map(describe).collect()
}

/// What `action` adds to [`told`].
fn told_after(stack: &Stack, action: impl FnOnce()) -> Vec<String> {
    let before = told(stack);
    action();
    stack.settle();
    let mut after = told(stack);
    for effect in before {
        after.remove(after.iter().position(|other| *other == effect).unwrap());
    }
    after
}

#[test]
fn all_that_the_release_stored_reads_as_it_did_but_that_a_failed_event_has_its_flag() {
    let setup = released();
    setup.migrate();
    let gateway = setup.spawn("gateway", &[]);
    let authorized = [("authorization".into(), format!("Bearer {}", token("admin")))];
    let read = |reading: Value| {
        let path = reading["path"].as_str().unwrap();
        let answer = request("GET", &format!("{}/api/v1{path}", gateway.ops), &authorized, "");
        losses(path.into(), &reading["answer"], &answer.json())
    };
    let (flagged, lost): (Vec<_>, Vec<_>) = lines(include_str!("schema-2/readings.jsonl"))
        .flat_map(read)
        .filter(|loss| !loss.contains("/updated_at: "))
        .partition(|loss| loss.ends_with(r#"/flags: [] is now ["failed"]"#));
    assert_eq!(lost, [""; 0]);
    assert_eq!(flagged.len(), 3, "in the list, the entity and its history: {flagged:?}");
}

#[test]
fn the_work_that_was_waiting_is_finished_and_a_refused_effect_keeps_its_key_and_its_bytes() {
    let stack = upgraded();
    let expected = [
        "changed pending 1",
        "changed pending 2",
        "changed silver 2",
        "changed undelivered 1",
        "changed undelivered 2",
        "changed unfetched 1",
    ];
    assert_eq!(told(&stack), expected);
    assert!(!stack.gateway.log().contains("rebuild"));

    let refused = lines(include_str!("schema-2/refused.jsonl")).next().unwrap();
    let again = &stack.outside.attempts("app", "undelivered")[0];
    assert_eq!(
        refused,
        json!({ "key": again.headers["webhook-id"], "body": str::from_utf8(&again.body).unwrap() })
    );
}

#[test]
fn what_was_held_tied_disputed_or_failed_can_be_settled_and_what_was_erased_stays_so() {
    let stack = upgraded();
    let shop = |kind: &str, at: u64, data: Value, previous: Value| {
        let event = json!({ "id": fresh(), "type": format!("{kind}.updated"), "at": at, "data": data, "previous": previous });
        stack.play("shop", [event]);
    };
    let decide = |how: &str, entity: &str| {
        let request = json!({ "source": "shop", "entity_id": entity, "reason": "checked" });
        stack.await_job(&stack.act(&format!("/review/{how}"), request));
    };
    let told = told_after(&stack, || {
        shop("ledger", 2, json!({ "id": "held", "n": 2 }), Value::Null);
        shop("profile", 1_760_000_001, json!({ "id": "tied", "plan": "c" }), Value::Null);
        shop("order", 1, json!({ "id": "erased", "status": "created" }), Value::Null);
        decide("dismiss", "disputed");
        decide("apply", "failed");
    });
    assert_eq!(told, ["changed failed 2", "changed held 2", "changed held 3", "changed tied 2"]);
    assert_eq!(stack.get("/entities?source=shop&flagged=true")["items"], json!([]));
    assert_eq!(stack.entity("shop", "erased")["data"], Value::Null);
}

#[test]
fn a_retry_of_any_delivery_is_a_duplicate() {
    let stack = upgraded();
    let events = stack.database.count("events");
    let told = told_after(&stack, || {
        for delivery in lines(include_str!("schema-2/deliveries.jsonl")) {
            let body = delivery["body"].as_str().unwrap();
            let answer =
                stack.send(delivery["source"].as_str().unwrap(), &signed(body.as_bytes()), body);
            assert_eq!(answer.status, 200);
        }
    });
    assert_eq!((told, stack.database.count("events")), (vec![], events));
}

#[test]
fn a_rebuild_tells_only_what_the_release_had_lost() {
    let stack = upgraded();
    let told = told_after(&stack, || {
        for source in ["shop", "stripe", "adyen", "chargebee", "whatsapp"] {
            stack.await_job(&stack.act(
                "/replays",
                json!({ "source": source, "mode": "rebuild", "reason": "to compare" }),
            ));
        }
    });
    // A payment taken for a message, the failed event, and the product that its price's deletion
    // took along.
    assert_eq!(told, ["fact  null", "changed failed 2", "changed own:live:product:gold 1"]);
    assert_eq!(stack.get("/entities?source=whatsapp&flagged=true")["items"], json!([]));
}

#[test]
fn under_corrected_ids_an_older_event_is_still_late_and_a_newer_one_finds_its_entity() {
    let stack = upgraded();
    let stripe = |account: Option<&str>, name: &str, id: &str, at: u64| {
        let object = json!({ "id": id, "object": name.split('.').next(), "n": at });
        let mut event = json!({ "id": fresh(), "object": "event", "type": name, "created": 1_760_000_000 + at, "livemode": true, "data": { "object": object } });
        event
            .as_object_mut()
            .unwrap()
            .extend(account.map(|account| ("context".into(), account.into())));
        event
    };
    let older = [
        stripe(Some("acct_eu"), "customer.updated", "cus_1", 30),
        stripe(Some("acct_eu"), "product.updated", "silver", 30),
        stripe(None, "price.updated", "gold", 30),
    ];
    assert_eq!(told_after(&stack, || stack.play("stripe", older)), [""; 0]);

    let newer = ["acct_eu", "acct_us"]
        .map(|account| stripe(Some(account), "product.updated", "silver", 90));
    assert_eq!(
        told_after(&stack, || stack.play("stripe", newer)),
        ["changed acct_us:live:product:silver 1", "changed silver 3"]
    );
}
