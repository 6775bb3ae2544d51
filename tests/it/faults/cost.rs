//! An entity that is costly to decide takes its share of a round, and no more.

use serde_json::{Value, json};

use crate::support::*;

fn patching(order: &str) -> String {
    let kind = format!("{order}\nrules.'order.patched'.meaning = 'patch'");
    format!(
        "{}{}{APP}",
        source("shop", "split = '/items/*'", &kind),
        source("other", "", BY_VERSION)
    )
}

fn patch(key: usize, at: usize, mut data: Value) -> Value {
    data["id"] = "costly".into();
    json!({ "id": key, "type": "order.patched", "at": at, "data": data })
}

#[test]
fn a_tie_of_patches_that_overlap_is_ambiguous_and_stops_no_source() {
    let stack =
        Stack::start(patching("order = 'timestamp'\nposition = '/at'\ntime_format = 'seconds'"));
    let (mut base, mut random) = (event("costly", 1, "on"), fastrand::Rng::with_seed(1));
    (0..100).for_each(|field| base["data"][format!("f{field}")] = "x".repeat(30).into());
    let patches = (0..8).map(|key| {
        patch(
            key,
            5,
            random
                .choose_multiple(0..20, 5)
                .into_iter()
                .map(|field| (format!("f{field}"), key))
                .collect(),
        )
    });
    stack.play("shop", [base, json!({ "items": Vec::from_iter(patches) })]);
    stack.play("other", [change("o_1", 1)]);
    assert_eq!(
        (&stack.entity("shop", "costly")["flags"], stack.outside.revisions("o_1")),
        (&json!(["ambiguous"]), vec![1])
    );
    assert_eq!(stack.worker.metric("hookrail_task_failures_total", &[]), 0.0);
}

#[test]
fn tiny_patches_of_a_large_entity_are_decided_a_few_to_a_commit_with_the_others_between() {
    let mut stack = Stack::start(patching(BY_VERSION));
    stack.act("/destinations/app/pause", json!({ "reason": "only deciding is tested" }));
    stack.worker.stop();
    let mut base = event("costly", 1, "on");
    base["data"]["padding"] = "x".repeat(1 << 20).into();
    let patches = (2..42).map(|at| patch(at, at, json!({ "n": at })));
    assert_eq!(
        stack.post("shop", &json!({ "items": Vec::from_iter([base].into_iter().chain(patches)) })),
        200
    );
    assert_eq!(stack.post("other", &change("o_1", 1)), 200);
    stack.worker = stack.spawn("worker", &[]);
    stack.decided();

    assert_eq!(stack.entity("shop", "costly")["revision"], 41);
    assert_eq!(
        stack
            .database
            .count("(select from effects where own_data group by xmin::text having count(*) > 4) as commits"),
        0
    );
    let later = "effects where source = 'shop' and sequence > (select sequence from effects where source = 'other')";
    assert!(stack.database.count(later) > 0);
}

#[test]
fn many_large_entities_are_not_all_loaded_at_once() {
    let stack = Stack::start(source("shop", "split = '/items/*'", BY_VERSION));
    let large = |number: usize| {
        let mut event = change(&format!("o_{number}"), 1);
        event["data"]["padding"] = "x".repeat(3 << 20).into();
        event
    };
    stack.play("shop", (0..6).map(large));
    stack.play(
        "shop",
        [json!({ "items": Vec::from_iter((0..6).map(|number| change(&format!("o_{number}"), 2))) })],
    );
    assert_eq!(stack.database.count("entities where revision = 2"), 6);
    assert_eq!(
        stack
            .database
            .count("(select from entities group by xmin::text having count(*) > 3) as commits"),
        0
    );
}
