//! What a team tries before it lets a gateway near its payments.

use serde_json::json;

use super::traffic::ledger;
use crate::support::*;

#[test]
fn the_same_event_many_times_and_in_parallel_has_one_effect() {
    let stack = Stack::start(shop());
    let second = stack.spawn("gateway", &[]);
    let body = event("o_1", 1, "created").to_string();
    let gateways = [&stack.gateway.ingest, &second.ingest].repeat(30);
    let answers = in_parallel(30, &gateways, |gateway| {
        request("POST", &format!("{gateway}/in/shop"), &signed(body.as_bytes()), body.clone())
            .status
    });
    stack.settle();

    assert_eq!(answers, [200; 60]);
    assert_eq!(stack.outside.revisions("o_1"), [1]);
    let [stored] = &stack.events("shop", "o_1")[..] else { panic!("one event is expected") };
    let stored = stack.get(&format!("/events/{}", stored["id"].as_str().unwrap()));
    assert_eq!(stored["deliveries"].as_array().unwrap().len(), 60);
}

#[test]
fn a_cancellation_that_comes_before_its_confirmation_stands() {
    let stack = Stack::start(shop());
    stack.play("shop", [event("o_1", 13, "cancelled"), event("o_1", 12, "confirmed")]);

    assert_eq!(stack.outcomes("shop", "o_1"), ["applied", "ignored (late)"]);
    assert_eq!(stack.entity("shop", "o_1")["state"], "cancelled");
    assert_eq!(stack.outside.revisions("o_1"), [1]);
}

#[test]
fn an_old_event_after_a_newer_one_changes_nothing() {
    let stack = Stack::start(shop());
    stack.play("shop", [change("o_1", 9), change("o_1", 100), change("o_1", 10)]);

    let entity = stack.entity("shop", "o_1");
    assert_eq!((&entity["position"], &entity["data"]["n"]), (&json!("100"), &json!(100)));
    assert_eq!(stack.outside.revisions("o_1"), [1, 2]);
}

#[test]
fn gaps_unknown_types_cut_off_bodies_and_bad_signatures_stop_no_other_entity() {
    let stack = Stack::start(ledger());
    let whole = change("forged", 1).to_string();
    let cut = &whole.as_bytes()[..30];
    stack.play(
        "ledger",
        [change("gapped", 1), change("gapped", 3), json!({ "id": "u", "type": "coupon.made" })],
    );
    assert_eq!(stack.send("ledger", &signed(cut), cut).status, 400);
    assert_eq!(stack.send("ledger", &signed(cut), whole.clone()).status, 401);
    stack.play("ledger", [change("sound", 1)]);

    assert_eq!(stack.outside.revisions("sound"), [1]);
    assert_eq!(stack.entity("ledger", "gapped")["flags"], json!(["gap"]));
    assert_eq!(stack.entity("ledger", "forged"), json!(null));
    assert_eq!(stack.get("/events?key=u")["items"][0]["reason"], "unknown_type");
    assert_eq!(stack.database.count("deliveries where status = 'received'"), 1);

    stack.play("ledger", [change("gapped", 2)]);
    assert_eq!(stack.outside.revisions("gapped"), [1, 2, 3]);
}

#[test]
fn a_worker_killed_after_the_application_took_an_effect_sends_it_again_under_the_same_key() {
    let mut stack = Stack::start(shop());
    stack.worker.stop();
    stack.worker = stack.spawn("worker", &[("HOOKRAIL_CRASH_AT", "effect-after-call")]);
    assert_eq!(stack.post("shop", &event("o_1", 1, "confirmed")), 200);
    assert_eq!(stack.worker.wait().code(), Some(137));
    assert_eq!(stack.post("shop", &event("o_1", 2, "shipped")), 200);
    stack.worker = stack.spawn("worker", &[]);
    stack.settle();

    assert_eq!(stack.outside.revisions("o_1"), [1, 1, 2]);
    let calls = stack.outside.attempts("app", "o_1");
    assert_eq!(
        (&calls[0].headers["webhook-id"], &calls[0].body),
        (&calls[1].headers["webhook-id"], &calls[1].body)
    );
}

#[test]
fn two_workers_on_one_entity_never_move_it_backwards() {
    // Under another prefix the second pair has a ring of its own, so only the entity's lock is
    // left.
    let mut stack = Stack::start(shop());
    let prefix = std::mem::replace(&mut stack.setup.prefix, format!("test-{}", fresh()));
    let (gateway, worker) = (stack.spawn("gateway", &[]), stack.spawn("worker", &[]));
    stack.setup.prefix = prefix;
    let mut positions = Vec::from_iter(1..=300);
    positions.chunks_mut(6).for_each(|near| fastrand::Rng::with_seed(near[0]).shuffle(near));
    let next = std::sync::Mutex::new(positions.into_iter());
    in_parallel(6, &[&stack.gateway.ingest, &gateway.ingest].repeat(150), |gateway| {
        let body = change("o_1", next.lock().unwrap().next().unwrap()).to_string();
        assert_eq!(
            request("POST", &format!("{gateway}/in/shop"), &signed(body.as_bytes()), body).status,
            200
        );
    });
    stack.settle();

    let effects = stack.outside.effects("app", "o_1");
    let told = Vec::from_iter(
        effects.iter().map(|effect| effect["entity"]["data"]["n"].as_u64().unwrap()),
    );
    assert!(
        told.is_sorted_by(|earlier, later| earlier < later) && told.last() == Some(&300),
        "{told:?}"
    );
    assert_eq!(stack.outside.revisions("o_1"), Vec::from_iter(1..=told.len() as u64));
    assert!(
        [&stack.worker, &worker]
            .iter()
            .all(|worker| worker.metric("hookrail_decisions_total", &[]) > 0.0)
    );
}

#[test]
fn a_replay_keeps_the_record_and_doubles_nothing() {
    let stack = Stack::start(shop());
    stack.play(
        "shop",
        [event("o_1", 1, "created"), event("o_1", 3, "cancelled"), event("o_1", 2, "confirmed")],
    );
    let record = || stack.database.sql("select * from all_decisions order by at, event_id");
    let before = record();

    for mode in ["replay", "rebuild", "replay"] {
        let job = stack
            .act("/replays", json!({ "source": "shop", "mode": mode, "reason": "going live" }));
        stack.await_job(&job);
    }
    stack.settle();

    assert_eq!(record()[..before.len()], before);
    assert!(record().len() > before.len());
    assert_eq!(stack.outcomes("shop", "o_1"), ["applied", "applied", "ignored (late)"]);
    assert_eq!(stack.outside.revisions("o_1"), [1, 2]);
}
