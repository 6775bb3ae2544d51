//! The rate of a database that is not fresh: while retention deletes, and while a snapshot keeps
//! every old version of a row.

use std::time::{Duration, Instant};

use crate::report;
use crate::support::{Setup, block_on};
use crate::throughput::{Shop, settings};

/// How long the rate is watched. PostgreSQL vacuums once a minute at most.
const STEADY: Duration = Duration::from_mins(4);
/// A stage ends with the batch of events that takes it past this. The first one warms up.
const STAGE: Duration = Duration::from_secs(50);

/// `rate` is that without retention.
pub fn retention(rate: f64, events: u64) {
    let life = "retention = { payloads = '10s', event_keys = '10s' }\n";
    let mut shop = Shop::with(None, |it| Setup::new(life.to_owned() + &settings(it)));
    let mut stages = Vec::new();
    let (began, mut stage, mut sent) = (Instant::now(), Instant::now(), 0);
    while began.elapsed() < STEADY {
        shop.add(events / 2);
        sent += events / 2;
        if stage.elapsed() >= STAGE {
            stages.push((sent, stage.elapsed(), shop.size() >> 20));
            (stage, sent) = (Instant::now(), 0);
        }
    }
    let (count, time) = stages[1..]
        .iter()
        .fold((0, Duration::ZERO), |(count, time), it| (count + it.0, time + it.1));
    let steady = count as f64 / time.as_secs_f64();
    report(
        "end to end, while retention deletes",
        format_args!("{steady:.0} /s, {:.2} × the rate without", steady / rate),
    );
    let sizes = Vec::from_iter(stages.iter().map(|(.., size)| size.to_string()));
    report("  the database about once a minute, MiB", sizes.join(", "));
    let oldest = "select round(date_part('epoch', now() - min(received_at))) from deliveries";
    report("  its oldest delivery, s", &shop.stack.database.sql(oldest)[0][0]);
}

pub fn snapshot(events: u64) {
    let mut shop = Shop::open(None);
    shop.add(events / 5);
    let before = shop.cost("end to end, before a snapshot", events / 2);
    let analyst = shop.stack.database.connect();
    let open = "begin isolation level repeatable read; select count(*) from events";
    block_on(analyst.batch_execute(open)).unwrap();
    shop.add(events);
    let after = shop.cost(&format!("  after {events} more under it"), events / 2);
    report(
        "  the cost of an event",
        format_args!("{:.2} ×, in PostgreSQL {:.2} ×", after.0 / before.0, after.1 / before.1),
    );
}
