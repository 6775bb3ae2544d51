//! Rates, delays, memory and disk, with signed events of 1 KiB over 10,000 entities.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::machine::{Usage, peak_memory, percentiles};
use crate::provider::{BODY_BYTES, STRIPE};
use crate::report;
use crate::support::{BY_VERSION, Setup, Stack, TRANSITIONS, source};
use crate::wire::{Application, Load, Sent};

const ENTITIES: u64 = 10_000;
const CONNECTIONS: usize = 128;

/// The defaults, but for the addresses.
pub fn settings(application: &Application) -> String {
    format!(
        "database.timeout = '5s'\nbroker.partitions = 8\n{}{}{}[destinations.app]\nurl = '{}'\nsecret = '$secret'",
        source("shop", "", &format!("{BY_VERSION}\n{TRANSITIONS}")),
        source("live", "", BY_VERSION),
        source("ledger", "", "order = 'sequence'\nposition = '/at'\nfirst = 0"),
        application.url,
    )
}

/// The preset for Stripe, and a destination in its format.
fn forwarding(application: &Application) -> String {
    format!(
        "database.timeout = '5s'\nbroker.partitions = 8
         [sources.{STRIPE}]\npreset = 'stripe'\nsecrets = [{{ id = 'k1', value = '$secret' }}]
         [destinations.app]\nurl = '{}'\nformat = 'provider'",
        application.url,
    )
}

/// Waits for a condition for as long as something moves.
pub fn await_count(wanted: u64, mut count: impl FnMut() -> u64) {
    let (mut last, mut moved) = (0, Instant::now());
    while last < wanted {
        std::thread::sleep(Duration::from_millis(5));
        let now = count();
        if now != last {
            (last, moved) = (now, Instant::now());
        }
        assert!(moved.elapsed() < Duration::from_secs(60), "stuck at {last} of {wanted}");
    }
}

pub struct Shop {
    pub stack: Stack,
    application: Application,
    source: &'static str,
    baseline: Option<f64>,
    sent: u64,
    empty_size: u64,
}

impl Shop {
    pub fn open(baseline: Option<f64>) -> Self {
        Self::with(baseline, |application| Setup::new(settings(application)))
    }

    /// Of the last release.
    pub fn released(baseline: Option<f64>) -> Self {
        Self::with(baseline, |application| {
            let mut setup = Setup::new(settings(application));
            setup.executable = std::env::var("RELEASED_BIN").expect("scripts/bench has set it");
            setup
        })
    }

    pub fn of_stripe() -> Self {
        Self { source: STRIPE, ..Self::with(None, |it| Setup::new(forwarding(it))) }
    }

    pub fn with(baseline: Option<f64>, setup: impl FnOnce(&Application) -> Setup) -> Self {
        let application = Application::start();
        let stack = setup(&application).start();
        let mut shop =
            Self { stack, application, source: "shop", baseline, sent: 0, empty_size: 0 };
        shop.empty_size = shop.size();
        shop.quieten();
        shop
    }

    /// From the first request to the last effect. Every event is a change, and has its effect.
    pub fn end_to_end(&mut self, measure: &str, events: u64) -> f64 {
        self.measure(measure, events).0
    }

    /// The same for its processor time in µs: that of all parties, and that of PostgreSQL.
    pub fn cost(&mut self, measure: &str, events: u64) -> (f64, f64) {
        self.measure(measure, events).1
    }

    fn measure(&mut self, measure: &str, events: u64) -> (f64, (f64, f64)) {
        let (usage, began) = (Usage::now(&self.stack), Instant::now());
        let sent = self.send(events, CONNECTIONS, None);
        self.await_effects(events);
        let rate = self.report_rate(measure, events, began);
        let cost = usage.report_since(&self.stack, events);
        self.report_memory();
        assert_eq!(sent.not_2xx, 0);
        (rate, cost)
    }

    /// Gives the 99th percentile.
    pub fn latency(mut self, measure: &str, rate: f64) -> f64 {
        self.quieten();
        let (events, usage) = ((rate * 45.0) as u64, Usage::now(&self.stack));
        assert_eq!(self.send(events, 32, Some(rate)).not_2xx, 0);
        let delays = percentiles(self.await_effects(events));
        report(&format!("{measure} at {rate:.0} /s"), &delays);
        usage.report_since(&self.stack, events);
        delays.p99
    }

    /// With the worker stopped. Gives the 99th percentile of the answers.
    pub fn acknowledge(&mut self, measure: &str, events: u64) -> f64 {
        self.stack.worker.stop();
        let (usage, began) = (Usage::now(&self.stack), Instant::now());
        let sent = self.send(events, 500, None);
        self.report_rate(measure, events, began);
        usage.report_since(&self.stack, events);
        let times = percentiles(sent.times);
        report("  answers", format_args!("{} not 2xx; {times}", sent.not_2xx));
        times.p99
    }

    pub fn work_off(mut self) {
        let events = self.stack.database.count("events");
        self.stack.worker = self.stack.spawn("worker", &[]);
        let (usage, began) = (Usage::now(&self.stack), Instant::now());
        self.await_effects(events);
        self.report_rate(&format!("working off that backlog of {events}"), events, began);
        usage.report_since(&self.stack, events);
        self.report_memory();
    }

    pub fn fill_to(&mut self, stored: u64) {
        self.add(stored.saturating_sub(self.sent));
    }

    pub fn add(&mut self, events: u64) {
        let refused = self.send(events, CONNECTIONS, None).not_2xx;
        self.await_effects(events - refused as u64);
    }

    pub fn rebuild(mut self, measure: &str, events: u64) -> f64 {
        self.add(events);
        let (began, request) =
            (Instant::now(), json!({ "source": "shop", "mode": "rebuild", "reason": "benchmark" }));
        let job =
            format!("/replays/{}", self.stack.act("/replays", request)["id"].as_str().unwrap());
        await_count(ENTITIES.min(events), || {
            std::thread::sleep(Duration::from_millis(200));
            self.stack.get(&job)["done"].as_u64().unwrap()
        });
        let took = began.elapsed().as_secs_f64();
        report(&format!("{measure} of {events} events"), format_args!("{took:.1} s"));
        took
    }

    /// Tables and indexes as the run has left them, with no vacuum but PostgreSQL's own.
    pub fn disk(&self) {
        let each = (self.size() - self.empty_size) / self.sent - BODY_BYTES as u64;
        report("disk an event, beyond its body", format_args!("{each} bytes"));
        let sql = format!(
            "select format('%s %s + %s', relname, pg_table_size(relid) / {0}, pg_indexes_size(relid) / {0}) from pg_stat_user_tables
             where pg_total_relation_size(relid) >= 10 * {0} order by pg_total_relation_size(relid) desc",
            self.sent
        );
        report(
            "  rows + indexes of each table, with the body",
            self.stack.database.sql(&sql).concat().join(", "),
        );
    }

    /// Or else the disk would still be busy with the run before.
    fn quieten(&self) {
        self.stack.database.sql("checkpoint");
        assert!(std::process::Command::new("sync").status().unwrap().success());
    }

    pub fn size(&self) -> u64 {
        self.stack.database.sql("select pg_database_size(current_database())")[0][0]
            .parse()
            .unwrap()
    }

    fn send(&mut self, events: u64, connections: usize, rate: Option<f64>) -> Sent {
        let (address, numbers) =
            (self.stack.gateway.ingest.replace("http://", ""), self.sent..self.sent + events);
        self.sent += events;
        Load { address, source: self.source, numbers, entities: ENTITIES, connections, rate }.send()
    }

    fn await_effects(&self, events: u64) -> Vec<Duration> {
        await_count(events, || self.application.received());
        self.application.take_delays()
    }

    fn report_rate(&self, measure: &str, events: u64, began: Instant) -> f64 {
        let rate = events as f64 / began.elapsed().as_secs_f64();
        let ratio = self.baseline.map(|baseline| format!(", {:.2} × baseline", rate / baseline));
        report(measure, format_args!("{rate:.0} /s{}", ratio.unwrap_or_default()));
        rate
    }

    fn report_memory(&self) {
        let (gateway, worker) =
            (peak_memory(self.stack.gateway.pid()), peak_memory(self.stack.worker.pid()));
        report(
            "  peak resident memory",
            format_args!("gateway {gateway} MiB, worker {worker} MiB"),
        );
    }
}
