//! Gateways and workers that are killed, frozen and replaced.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::traffic::{Traffic, ledger};
use crate::support::*;

#[test]
fn a_gateway_killed_on_either_side_of_its_commit_loses_nothing() {
    let mut stack = Stack::start(ledger());
    let traffic = Traffic::start(&stack);
    for point in ["ingest-before-commit", "ingest-after-commit"] {
        traffic.is_acknowledged();
        stack.gateway.stop();
        stack.gateway = stack.respawn(&stack.gateway, &[("HOOKRAIL_CRASH_AT", point)]);
        assert_eq!(stack.gateway.wait().code(), Some(137), "{point}");
        stack.gateway = stack.respawn(&stack.gateway, &[]);
    }
    traffic.flows(&stack);
    assert!(!traffic.finish(&stack).is_empty());
}

#[test]
fn a_worker_killed_at_any_step_loses_and_doubles_nothing() {
    let mut stack = Stack::start(ledger());
    let traffic = Traffic::start(&stack);
    traffic.flows(&stack);
    stack.worker.stop();
    for point in [
        "apply-before-commit",
        "apply-after-commit",
        "effect-before-call",
        "effect-after-call",
        "effect-before-record",
    ] {
        let mut doomed = stack.spawn("worker", &[("HOOKRAIL_CRASH_AT", point)]);
        assert_eq!(doomed.wait().code(), Some(137), "{point}");
    }
    stack.worker = stack.spawn("worker", &[]);
    traffic.flows(&stack);
    assert!(traffic.finish(&stack).is_empty());
}

#[test]
fn a_worker_killed_after_a_fetch_fetches_again() {
    let reconcile = "[sources.shop.entities.order.reconcile]\nurl = '$outside/orders/{id}'\n\
                     state = '/status'\nposition = '/version'\ntimeout = '3s'";
    let mut stack = Stack::start(
        source("shop", "", &format!("{BY_VERSION}\nmeaning = 'signal'\n{reconcile}")) + APP,
    );
    stack.outside.respond(|_| Reply::json(serde_json::json!({ "status": "paid", "version": 1 })));
    stack.worker.stop();
    stack.worker = stack.spawn("worker", &[("HOOKRAIL_CRASH_AT", "fetch-after-call")]);
    assert_eq!(stack.post("shop", &event("o_1", 1, "changed")), 200);
    assert_eq!(stack.worker.wait().code(), Some(137));
    stack.worker = stack.spawn("worker", &[]);

    until("the answer is applied", || stack.outside.revisions("o_1") == [1]);
    assert_eq!(stack.entity("shop", "o_1")["state"], "paid");
}

#[test]
fn kills_at_random_lose_and_double_nothing() {
    let mut stack = Stack::start(ledger());
    let mut other = stack.spawn("worker", &[]);
    let (traffic, mut random) = (Traffic::start(&stack), fastrand::Rng::with_seed(9));
    for _ in 0..12 {
        traffic.is_acknowledged();
        match random.u8(..3) {
            0 => {
                stack.gateway.kill();
                stack.gateway = stack.respawn(&stack.gateway, &[]);
            }
            victim => {
                let worker = if victim == 1 { &mut stack.worker } else { &mut other };
                worker.kill();
                *worker = stack.setup.spawn("worker", &[]);
            }
        }
    }
    traffic.flows(&stack);
    traffic.finish(&stack);
}

#[test]
fn the_others_take_over_from_a_frozen_worker_within_30_seconds() {
    let mut stack = Stack::start(ledger());
    let mut frozen = stack.spawn("worker", &[]);
    let traffic = Traffic::start(&stack);
    until("the second worker has a partition", || {
        frozen.metric("hookrail_decisions_total", &[]) > 20.0
    });

    frozen.signal(Signal::SIGSTOP);
    let since = Instant::now();
    traffic.is_acknowledged();
    traffic.flows(&stack);
    traffic.flows(&stack);
    assert!(since.elapsed() < Duration::from_secs(30));
    traffic.flows_through_the_broker(&stack);

    frozen.signal(Signal::SIGCONT);
    stack.worker.stop();
    traffic.flows(&stack);
    // A call that the worker was about to write when it froze may arrive after later ones.
    let first_appearances = |revisions: &mut Vec<u64>| {
        let mut seen = HashSet::new();
        revisions.retain(|revision| seen.insert(*revision));
    };
    assert!(traffic.finish_with(&stack, first_appearances).is_empty());
}

#[test]
fn partitions_spread_over_three_workers_and_a_rolling_restart_fails_no_request() {
    let mut stack =
        Stack::start(format!("broker.partitions = 6\ngateway.drain = '2s'\n{}", ledger()));
    let (mut gateway, mut workers) =
        (stack.spawn("gateway", &[]), [stack.spawn("worker", &[]), stack.spawn("worker", &[])]);
    let traffic = Traffic::start(&stack);
    traffic.send_to(&[&stack.gateway, &gateway]);
    until("each worker decides by messages", || {
        let by_message = |worker: &Process| {
            worker.metric("hookrail_decisions_total", &[])
                - 10.0 * worker.metric("hookrail_swept_total", &[])
        };
        let all = [&stack.worker, &workers[0], &workers[1]];
        let before = all.map(by_message);
        traffic.is_acknowledged();
        all.map(by_message).iter().zip(before).all(|(now, before)| *now > before)
    });

    for _ in 0..2 {
        gateway.signal(Signal::SIGTERM);
        until("its readiness fails", || !gateway.is_ready());
        traffic.send_to(&[&stack.gateway]);
        assert!(gateway.wait().success());
        gateway = stack.respawn(&gateway, &[]);
        traffic.send_to(&[&stack.gateway, &gateway]);
        traffic.is_acknowledged();
        std::mem::swap(&mut gateway, &mut stack.gateway);
    }
    for worker in workers.iter_mut().chain([&mut stack.worker]) {
        worker.stop();
        *worker = stack.setup.spawn("worker", &[]);
        traffic.is_acknowledged();
    }
    traffic.flows(&stack);
    // A worker that is stopped finishes its calls, so not even a repeat is allowed.
    assert!(traffic.finish_with(&stack, |_| {}).is_empty());
}
