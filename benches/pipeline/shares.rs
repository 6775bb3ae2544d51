//! How long a live source waits beside another's burst, and beside another's backlog.

use std::time::Duration;

use crate::report;
use crate::support::Stack;
use crate::throughput::{await_count, settings};
use crate::wire::{Application, Load};

const LIVE_EVENTS: u64 = 200;
const LIVE_RATE: f64 = 10.0;

pub fn measure(events: u64) {
    let application = Application::start();
    let stack = Stack::start(settings(&application) + "\nrate_limit = '150/s'");
    let waited = beside(&stack, events * 6 / 10, |_| {});
    report(&format!("a live effect beside a burst of {}", events * 6 / 10), waited);
    drop(stack);

    let mut stack = Stack::start(settings(&application));
    stack.worker.stop();
    let worker = std::cell::OnceCell::new();
    let waited = beside(&stack, 3 * events, |stack| _ = worker.set(stack.spawn("worker", &[])));
    report(&format!("a live effect beside a backlog of {}", 3 * events), waited);
}

/// Each event of the load is about an entity of its own, which makes the most messages and lanes.
fn beside(stack: &Stack, events: u64, then: impl FnOnce(&Stack)) -> String {
    let address = stack.gateway.ingest.replace("http://", "");
    let bulk = Load {
        address,
        source: "shop",
        numbers: 0..events,
        entities: events,
        connections: 128,
        rate: None,
    };
    assert_eq!(bulk.clone().send().not_2xx, 0);
    then(stack);
    let live = Load {
        source: "live",
        numbers: 0..LIVE_EVENTS,
        connections: 4,
        rate: Some(LIVE_RATE),
        ..bulk
    };
    assert_eq!(live.send().not_2xx, 0);

    let delivered = "events as e join effects as f on f.subject = e.subject and f.type = 'changed'
                     where e.source = 'live' and f.finished_at is not null";
    await_count(LIVE_EVENTS, || {
        std::thread::sleep(Duration::from_millis(500));
        stack.database.count(delivered)
    });
    let longest =
        |column| format!("round(1000 * date_part('epoch', max({column} - e.received_at)))");
    let sql = format!(
        "select {}, {} from {delivered}",
        longest("e.applied_at"),
        longest("f.finished_at")
    );
    let (row, left) = (stack.database.sql(&sql).concat(), stack.get("/stats"));
    format!(
        "at most {} ms, {} ms to its decision; {} events and {} effects still waited",
        row[1], row[0], left["events"]["pending"], left["effects"]["pending"]
    )
}
