//! A lane's row names its state, whichever release has written it.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::*;

fn state(database: &Database) -> String {
    database.sql("select state from lanes").concat().concat()
}

#[test]
fn a_lane_is_leased_waiting_and_blocked_in_turn_and_is_gone_once_it_is_empty() {
    let app = "[destinations.app]\nurl = '$outside/app'\nsecret = '$secret'
               retry = { initial = '1h', max = '1h', give_up_after = '2h' }";
    let (stack, gate) =
        (Stack::start(source("shop", "", BY_VERSION) + app), CancellationToken::new());
    let held = Reply::status(500).held_until(&gate);
    stack.outside.respond(move |_| held.clone());
    let until_it_is = |wanted: &str| until(wanted, || state(&stack.database) == wanted);
    assert_eq!(stack.post("shop", &change("o_1", 1)), 200);
    until_it_is("leased");
    gate.cancel();
    until_it_is("waiting");
    stack.database.sql("update lanes set due_at = now(), failing_since = now() - interval '3h'");
    until_it_is("blocked");

    stack.act("/destinations/app/pause", json!({ "reason": "to look" }));
    stack.act("/effects/retry", json!({ "destination": "app", "reason": "mended" }));
    assert_eq!(state(&stack.database), "due");
    stack
        .act("/effects/skip", json!({ "destination": "app", "status": "pending", "reason": "no" }));
    assert_eq!(stack.database.count("lanes"), 0);
}

#[test]
fn what_the_release_with_schema_2_does_to_a_lane_gets_its_name_and_this_one_goes_on_from_it() {
    let mut stack = Stack::start(shop());
    stack.act("/destinations/app/pause", json!({ "reason": "to keep the effects" }));
    assert_eq!([1, 2].map(|at| stack.post("shop", &change("o_1", at))), [200; 2]);
    stack.decided();
    stack.worker.stop();
    stack.act("/destinations/app/resume", json!({ "reason": "for the other release" }));

    let seat = "'00000000-0000-0000-0000-000000000001'";
    let lease = format!("select from lease_effects('app', {seat}, 1, false, 0)");
    let record = |status: &str, wait: u32| {
        format!(
            "select record_attempts('app', {seat}, true, array[subject], array[effect_id],
                 '{{{status}}}', '{{{wait}}}', '{{1}}', '{{500}}', '{{no}}', '{{null}}') from lanes"
        )
    };
    let wake = "update lanes set due_at = now()";
    let steps = [&lease, &record("pending", 60), wake, &lease, &record("dead", 0), wake, &lease];
    let states = steps.map(|step| {
        stack.database.sql(step);
        state(&stack.database)
    });
    assert_eq!(states, ["leased", "waiting", "waiting", "leased", "blocked", "due", "leased"]);

    stack.worker = stack.spawn("worker", &[]);
    stack.settle();
    assert_eq!(stack.outside.revisions("o_1"), [2]);
}
