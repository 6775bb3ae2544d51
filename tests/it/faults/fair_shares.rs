//! One source's backlog, or an operator's bulk work, beside a live source. What is compared is how
//! much went first, not how long that took.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::*;

fn two_sources() -> String {
    source("bulk", "split = '/items/*'", BY_VERSION) + &source("live", "", BY_VERSION)
}

fn burst(stack: &Stack, count: usize) {
    for first in (0..count).step_by(500) {
        let items = (first..count.min(first + 500)).map(|n| change(&format!("b_{n}"), 1));
        assert_eq!(stack.post("bulk", &json!({ "items": Vec::from_iter(items) })), 200);
    }
}

/// Holds the application's answers until the live effect is made, and says how many calls it had
/// before that one.
fn calls_before(stack: &Stack, backlog: impl FnOnce(), (source, entity): (&str, &str)) -> usize {
    let (gate, earlier) = (CancellationToken::new(), stack.outside.calls(|_| true).len());
    let held = Reply::status(200).held_until(&gate);
    stack.outside.respond(move |_| held.clone());
    backlog();
    let event = change(entity, 9);
    let body = if source == "bulk" { json!({ "items": [event] }) } else { event };
    assert_eq!(stack.post(source, &body), 200);
    stack.decided();
    gate.cancel();
    stack.settle();
    let is_live = |call: &Call| call.entity() == entity && call.json["entity"]["data"]["n"] == 9;
    stack.outside.calls(|_| true)[earlier..].iter().position(is_live).unwrap()
}

/// The rate limit keeps few effects leased ahead of their calls.
fn slow_app() -> String {
    format!("{}{APP}concurrency = 2\nrate_limit = '200/s'\ntimeout = '2m'", two_sources())
}

#[test]
fn a_burst_of_one_source_does_not_keep_another_from_a_destination_that_they_share() {
    let stack = Stack::start(slow_app());
    assert!(calls_before(&stack, || burst(&stack, 600), ("live", "l_1")) < 50);
}

#[test]
fn a_seed_and_a_resend_yield_to_live_events_of_their_own_source() {
    let stack = Stack::start(slow_app());
    burst(&stack, 400);
    stack.settle();
    let since = "2020-01-01T00:00:00Z";
    // The first is new, and the second has a lane that the job made.
    for (action, scope, entity) in
        [("seed", json!({}), "new"), ("resend", json!({ "since": since }), "b_399")]
    {
        let job = || {
            let mut body = scope.clone();
            (body["destination"], body["reason"]) = ("app".into(), "a test".into());
            stack.await_job(&stack.act(&format!("/{action}s"), body));
        };
        assert!(calls_before(&stack, job, ("bulk", entity)) < 100, "{action}");
    }
}

#[test]
fn an_import_and_a_replay_yield_to_live_events_of_their_own_source() {
    let settings = slow_app().replace("'/at'", "'/data/n'");
    let mut stack = Stack::start(settings.replace("['order.*']", "['none']"));
    burst(&stack, 400);
    stack.decided();
    stack.reload(settings);
    let replay = || {
        let job = stack.act("/replays", json!({ "source": "bulk", "reason": "a test" }));
        assert_eq!(stack.await_job(&job)["changed"], 400);
    };
    assert!(calls_before(&stack, replay, ("bulk", "first")) < 100);

    let file = stack.folder.path().join("orders.jsonl");
    let order = |n| format!("{}\n", change(&format!("i_{n}"), 1)["data"]);
    std::fs::write(&file, String::from_iter((0..400).map(order))).unwrap();
    let import = || {
        let mut command = stack.cli();
        command.args("import --source bulk --kind order --reason test --effects --file".split(' '));
        assert!(command.arg(&file).output().unwrap().status.success());
    };
    assert!(calls_before(&stack, import, ("bulk", "second")) < 100);
    assert_eq!(stack.outside.calls(|_| true).len(), 802);
}

#[test]
fn a_backlog_of_one_source_does_not_keep_the_events_of_another_from_being_decided() {
    let mut stack = Stack::start(two_sources());
    stack.worker.stop();
    burst(&stack, 20_000);
    assert_eq!(stack.post("live", &change("l_1", 1)), 200);
    stack.worker = stack.spawn("worker", &[]);
    stack.decided();
    let first = "events where applied_at < (select applied_at from events where source = 'live')";
    assert!(stack.database.count(first) < 10_000, "{}", stack.database.count(first));
}
