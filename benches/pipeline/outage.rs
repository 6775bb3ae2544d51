//! A restart of PostgreSQL under 500 connections, with the spool.

use std::time::{Duration, Instant};

use crate::machine::{peak_memory, percentiles};
use crate::report;
use crate::support::{Database, Server, Setup};
use crate::throughput::{await_count, settings};
use crate::wire::{Application, Load};

const AWAY: Duration = Duration::from_secs(15);

pub fn measure(events: u64) {
    let (server, application) = (Server::start("postgres"), Application::start());
    let settings = format!("gateway.spool = true\n{}", settings(&application));
    let stack = Setup::on(Database::create_on(&server.url), settings).start();
    let (address, events) = (stack.gateway.ingest.replace("http://", ""), 2 * events);
    let load = Load {
        address,
        source: "shop",
        numbers: 0..events,
        entities: events,
        connections: 500,
        rate: None,
    };
    let gauge = |name| stack.gateway.metric(name, &[]);
    let sent = std::thread::scope(|scope| {
        let sent = scope.spawn(|| load.send());
        await_count(events / 20, || application.received());
        server.act("stop");
        let before = gauge("hookrail_spooled_total");
        std::thread::sleep(AWAY);
        let rate = (gauge("hookrail_spooled_total") - before) / AWAY.as_secs_f64();
        report(
            "acknowledgements at 500 connections, PostgreSQL away",
            format_args!("{rate:.0} /s"),
        );
        server.act("start");
        let (began, depth) = (Instant::now(), gauge("hookrail_spool_depth"));
        while gauge("hookrail_spool_depth") > 0.0 && began.elapsed() < 40 * AWAY {
            std::thread::sleep(Duration::from_secs(1));
        }
        report(
            "  the spool is empty again",
            format_args!("{:.0?} after it had {depth}", began.elapsed()),
        );
        sent.join().unwrap()
    });
    let slowest = sent.times.iter().max().copied().unwrap_or_default();
    report(
        "  answers",
        format_args!(
            "{} not 2xx; {}; slowest {slowest:.1?}",
            sent.not_2xx,
            percentiles(sent.times)
        ),
    );
    await_count(events, || application.received());
    let [stored, applied] =
        ["deliveries", "events where status = 'applied'"].map(|rows| stack.database.count(rows));
    report("  of those sent", format_args!("{stored} of {events} stored, {applied} applied"));
    let [gateway, worker] = [stack.gateway.pid(), stack.worker.pid()].map(peak_memory);
    report("  peak resident memory", format_args!("gateway {gateway} MiB, worker {worker} MiB"));
}
