//! The ordering rules through the database: what waits, what is let through, and who is told.
//! The rules themselves are tested in `crates/core/tests/ordering`.

use serde_json::{Value, json};

use crate::support::*;

const BY_SEQUENCE: &str = "order = 'sequence'\nposition = '/at'";
const BY_SECONDS: &str =
    "order = 'timestamp'\nposition = '/at'\ntime_format = 'seconds'\nprevious = '/previous'";
const MEANINGS: &str = "rules.'order.patched'.meaning = 'patch'
                        rules.'order.deleted'.meaning = 'delete'
                        rules.'order.refunded'.meaning = 'fact'";

fn shop_with(kind: &[&str], destination: &str) -> Stack {
    Stack::start(source("shop", "", &kind.join("\n")) + APP + destination)
}

/// An event of no entity yet. `data` may hold its `status`.
fn step(key: &str, event_type: &str, at: u64, data: Value) -> Value {
    json!({ "id": key, "type": format!("order.{event_type}"), "at": at, "data": data })
}

fn status(key: &str, at: u64, status: &str) -> Value {
    step(key, "updated", at, json!({ "status": status }))
}

fn about(entity: &str, event: &Value) -> Value {
    let mut event = event.clone();
    event["id"] = format!("{entity}/{}", event["id"].as_str().unwrap()).into();
    event["data"]["id"] = entity.into();
    event
}

fn permutations(count: usize) -> Vec<Vec<usize>> {
    (0..count).fold(vec![Vec::new()], |orders, next| {
        let insert = |order: &Vec<usize>, at| [&order[..at], &[next], &order[at..]].concat();
        orders.iter().flat_map(|order| (0..=next).map(move |at| insert(order, at))).collect()
    })
}

/// Gives one entity each order of arrival, and then its first event again. Returns their ids.
fn in_every_order(stack: &Stack, events: &[Value]) -> Vec<String> {
    let (name, orders) = (fresh(), permutations(events.len()));
    let entities = Vec::from_iter(orders.iter().map(|order| format!("{name}{order:?}")));
    for round in (0..events.len()).chain([0]) {
        for (entity, order) in entities.iter().zip(&orders) {
            assert_eq!(stack.post("shop", &about(entity, &events[order[round]])), 200);
        }
        stack.settle();
    }
    entities
}

/// The entity has these values, and the application was told of each revision, last of this one.
#[track_caller]
fn assert_entity(stack: &Stack, id: &str, expected: Value) {
    let entity = stack.entity("shop", id);
    for (pointer, value) in expected.as_object().unwrap() {
        assert_eq!(entity.pointer(&format!("/{pointer}")), Some(value), "{pointer} of {entity}");
    }
    assert_eq!(
        stack.outside.revisions(id),
        Vec::from_iter(1..=entity["revision"].as_u64().unwrap()),
        "{id}"
    );
    if let Some(last) =
        stack.outside.effects("app", id).iter().rfind(|effect| effect["type"] == "changed")
    {
        ["state", "data", "deleted"]
            .iter()
            .for_each(|name| assert_eq!(last["entity"][name], entity[name], "{id}"));
    }
}

/// Each effect's type and the key of its event, such as `changed a`.
fn told(stack: &Stack, destination: &str, entity: &str) -> Vec<String> {
    let words = |effect: &Value| {
        let key = effect["event"]["key"].as_str().unwrap().rsplit('/').next().unwrap();
        format!("{} {key}", effect["type"].as_str().unwrap())
    };
    stack.outside.effects(destination, entity).iter().map(words).collect()
}

#[test]
fn a_held_run_reaches_the_application_whole_and_in_order() {
    let stack = shop_with(&[BY_SEQUENCE, TRANSITIONS, MEANINGS], "");
    let events = [
        status("a", 1, "created"),
        status("b", 2, "teleported"),
        step("c", "refunded", 3, json!({})),
        status("d", 4, "cancelled"),
    ];
    for entity in in_every_order(&stack, &events) {
        assert_entity(&stack, &entity, json!({ "state": "cancelled", "flags": [] }));
        assert_eq!(told(&stack, "app", &entity), ["changed a", "fact c", "changed d"]);
    }

    // Long enough to be released in several pages.
    let held = Vec::from_iter((2..=80).map(|at| change("long", at)));
    in_parallel(8, &held, |event| assert_eq!(stack.post("shop", event), 200));
    stack.settle();
    assert_entity(&stack, "long", json!({ "revision": 0, "flags": ["gap"] }));
    stack.play("shop", [change("long", 1)]);
    assert_entity(&stack, "long", json!({ "revision": 80, "data/n": 80, "flags": [] }));
}

#[test]
fn an_event_that_jumps_a_gap_keeps_the_flag_until_nothing_is_missing() {
    let stack = shop_with(&[BY_SEQUENCE, "on_gap = 'apply'"], "");
    stack.play("shop", [change("o_1", 5), change("o_1", 3), change("o_1", 1), change("o_1", 2)]);
    assert_entity(&stack, "o_1", json!({ "position": "5", "revision": 1, "flags": ["gap"] }));
    stack.play("shop", [change("o_1", 4)]);
    assert_entity(&stack, "o_1", json!({ "position": "5", "revision": 1, "flags": [] }));
}

#[test]
fn a_tie_waits_in_review_until_its_missing_link_or_something_newer_comes() {
    let stack = shop_with(&[BY_SECONDS], "");
    let link = |from: u64| {
        let mut event =
            step(&from.to_string(), "updated", 5, json!({ "status": "on", "x": from + 1 }));
        event["previous"] = json!({ "x": from });
        event
    };
    for entity in in_every_order(&stack, &[link(0), link(1), link(2)]) {
        assert_entity(&stack, &entity, json!({ "data/x": 3, "flags": [] }));
    }
    assert_eq!(stack.get("/stats")["events"]["review"], 0);

    for entity in in_every_order(&stack, &[status("a", 5, "on"), status("b", 5, "off")]) {
        assert_entity(&stack, &entity, json!({ "revision": 1, "flags": ["ambiguous"] }));
        assert_eq!(stack.outcomes("shop", &entity), ["applied", "review (ambiguous)"]);
        stack.play("shop", [about(&entity, &status("c", 6, "newer"))]);
        assert_entity(&stack, &entity, json!({ "state": "newer", "flags": [] }));
        assert_eq!(stack.outcomes("shop", &entity), ["applied", "ignored (late)", "applied"]);
    }
}

#[test]
fn patches_and_deletes_come_to_one_entity_in_every_order() {
    let stack = shop_with(&[BY_SECONDS, MEANINGS], "");
    let events = [
        step("a", "deleted", 1, json!({})),
        step("b", "updated", 2, json!({ "status": "on", "kept": 1, "n": 1 })),
        step("c", "patched", 3, json!({ "n": 2, "note": null })),
        step("d", "patched", 4, json!({ "n": 3 })),
    ];
    for entity in in_every_order(&stack, &events) {
        let data = json!({ "id": entity, "status": "on", "kept": 1, "n": 3, "note": null });
        assert_entity(&stack, &entity, json!({ "deleted": false, "data": data, "flags": [] }));
    }
    for entity in
        in_every_order(&stack, &[status("a", 1, "on"), step("b", "deleted", 1, json!({}))])
    {
        assert_entity(
            &stack,
            &entity,
            json!({ "deleted": true, "state": null, "data": null, "flags": [] }),
        );
    }
}

#[test]
fn states_order_events_and_an_events_destination_hears_of_each_once() {
    let all = "[destinations.all]\nurl = '$outside/all'\nsecret = '$secret'\ndeliver = 'events'";
    let stack = shop_with(&["order = 'state'", TRANSITIONS], all);
    for entity in in_every_order(
        &stack,
        &["created", "confirmed", "shipped"].map(|state| status(state, 0, state)),
    ) {
        assert_entity(
            &stack,
            &entity,
            json!({ "state": "shipped", "position": null, "flags": [] }),
        );
        let mut heard = told(&stack, "all", &entity);
        heard.sort();
        assert_eq!(heard, ["event confirmed", "event created", "event shipped"]);
    }
    for entity in
        in_every_order(&stack, &["shipped", "cancelled"].map(|state| status(state, 0, state)))
    {
        assert_entity(&stack, &entity, json!({ "revision": 1, "flags": ["conflict"] }));
        let second = &stack.outside.effects("all", &entity)[1]["event"];
        assert_eq!([&second["status"], &second["reason"]], ["review", "forbidden_transition"]);
    }
}

#[test]
fn a_compensation_names_the_effects_for_later_positions_and_is_sent_once() {
    let stack = shop_with(&[BY_VERSION, "on_late = 'compensate'"], "");
    stack.play("shop", [1, 3, 4, 2, 2].map(|at| change("o_1", at)));
    assert_entity(&stack, "o_1", json!({ "position": "4", "revision": 3, "flags": [] }));
    let effects = stack.outside.effects("app", "o_1");
    assert_eq!(told(&stack, "app", "o_1")[3..], ["compensation o_1@2"]);
    assert_eq!(effects[3]["compensates"], json!([effects[1]["id"], effects[2]["id"]]));
}

#[test]
fn events_that_are_pending_together_are_decided_in_order_of_position() {
    let mut stack = shop_with(&[BY_VERSION], "");
    stack.worker.stop();
    [10, 2, 9].iter().for_each(|at| assert_eq!(stack.post("shop", &change("o_1", *at)), 200));
    stack.worker = stack.spawn("worker", &[]);
    stack.settle();
    assert_eq!(told(&stack, "app", "o_1"), ["changed o_1@2", "changed o_1@9", "changed o_1@10"]);
}
