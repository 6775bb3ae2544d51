//! Whether an event costs more when its entity has a long history, or many held events.

use std::time::Instant;

use serde_json::json;

use crate::report;
use crate::support::Stack;
use crate::throughput::{await_count, settings};
use crate::wire::{Application, Load};

/// How many events each figure is the mean of.
const SAMPLE: u64 = 1000;

pub fn measure(events: u64) {
    let application = Application::start();
    let stack = Stack::start(settings(&application));
    // One connection, so that the events arrive in order and each has its effect.
    let time_each = |source, numbers: std::ops::Range<u64>, done: &dyn Fn() -> u64| {
        let (address, began) = (stack.gateway.ingest.replace("http://", ""), Instant::now());
        let load = Load {
            address,
            source,
            numbers: numbers.clone(),
            entities: 1,
            connections: 1,
            rate: None,
        };
        assert_eq!(load.send().not_2xx, 0);
        await_count(numbers.end, done);
        format!(
            "{:.2} ms an event",
            began.elapsed().as_secs_f64() * 1000.0 / (numbers.end - numbers.start) as f64
        )
    };

    let delivered = || application.received();
    time_each("shop", 0..10, &delivered);
    report(
        "one entity, receipt to effect, after 10 events",
        time_each("shop", 10..10 + SAMPLE, &delivered),
    );
    time_each("shop", 10 + SAMPLE..events, &delivered);
    report(
        &format!("  after {events} events"),
        time_each("shop", events..events + SAMPLE, &delivered),
    );
    application.take_delays();

    // Number 0 is withheld.
    let (held, many) =
        (|| stack.get("/stats")["events"]["held"].as_u64().unwrap(), (events / 10).max(2 * SAMPLE));
    time_each("ledger", 0..10, &held);
    report(
        "one entity, receipt to held, with 10 held",
        time_each("ledger", 10..10 + SAMPLE, &held),
    );
    time_each("ledger", 10 + SAMPLE..many, &held);
    report(&format!("  with {many} held"), time_each("ledger", many..many + SAMPLE, &held));

    let first = json!({ "id": "first", "type": "order.updated", "at": 0, "data": { "id": "o_0", "status": "created", "due": 0 } });
    let (began, all) = (Instant::now(), many + SAMPLE + 1);
    assert_eq!(stack.post("ledger", &first), 200);
    await_count(all, delivered);
    report(
        "  the gap closes: held to effect",
        format_args!("{:.2} ms an event", began.elapsed().as_secs_f64() * 1000.0 / all as f64),
    );
}
