//! Measures the real executable against PostgreSQL and RabbitMQ on one machine. `scripts/bench`
//! runs it.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a benchmark that fails has no figure to give"
)]

#[path = "../../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the benchmark uses a part of it")]
mod support;
#[path = "../../tests/it/dashboard/visitor.rs"]
#[allow(dead_code, reason = "the benchmark only reads pages")]
mod visitor;

mod history;
mod import;
mod machine;
mod outage;
mod pages;
mod provider;
mod quiet;
mod shares;
mod steady;
mod throughput;
mod wire;

use clap::{Parser, ValueEnum};

use crate::throughput::Shop;

#[derive(Parser)]
struct Arguments {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// Events in one measurement of the rate. The backlog is five times this, and the full store
    /// ten.
    #[arg(long, default_value_t = 100_000)]
    events: u64,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// End to end, and the time from receipt to effect
    Rate,
    /// End to end while retention deletes as fast as events come
    Retention,
    /// The cost of an event under an open snapshot
    Snapshot,
    /// End to end in the provider's format, with bodies like Stripe's
    Provider,
    /// Transactions and connections while no event comes
    Idle,
    /// The pages, the memory and a scrape with 2,000 sources
    Sources,
    /// The memory for a batch that is over the limit
    Refusal,
    /// Rebuilding every entity from its events
    Rebuild,
    /// Acknowledgements with the worker stopped, and working off that backlog
    Backlog,
    /// The rate, the disk and the pages once the store is full
    Full,
    /// One entity with a long history, and one with many held events
    History,
    /// Importing from a mock of Stripe's list, and seeding a destination with the result
    Import,
    /// A live source beside another's burst, and beside another's backlog
    Shares,
    /// A restart of PostgreSQL under 500 connections, with the spool
    Outage,
}

/// One line of the result.
pub fn report(measure: &str, figure: impl std::fmt::Display) {
    println!("{measure:<58} {figure}");
}

fn main() {
    let Arguments { parts, events, .. } = Arguments::parse();
    let wanted = |part| parts.is_empty() || parts.contains(&part);
    let any = |parts: &[Part]| parts.iter().copied().any(wanted);
    let baseline = any(&[Part::Rate, Part::Backlog, Part::Full]).then(machine::baseline);
    let ratio = |of: &str, ratio: f64| report(&format!("  against {of}"), format!("{ratio:.2} ×"));
    if any(&[Part::Rate, Part::Full, Part::Retention, Part::Provider]) {
        let mut shop = Shop::open(baseline);
        let rate = shop.end_to_end("end to end", events);
        if wanted(Part::Full) {
            shop.fill_to(10 * events);
            let after =
                shop.end_to_end(&format!("end to end, {} events stored", 10 * events), events);
            ratio("the rate before", after / rate);
            shop.disk();
            pages::measure(&shop.stack);
            pages::search(&shop.stack);
        }
        drop(shop);
        if wanted(Part::Rate) {
            let delay = |mut shop: Shop, measure| {
                shop.add(events / 5);
                shop.latency(measure, rate / 10.0)
            };
            let now = delay(Shop::open(None), "receipt to effect");
            ratio("its p99", now / delay(Shop::released(None), "  the last release"));
        }
        if wanted(Part::Provider) {
            let forwarded = Shop::of_stripe().end_to_end("end to end, provider's format", events);
            ratio("the rate at 1 KiB", forwarded / rate);
        }
        if wanted(Part::Retention) {
            steady::retention(rate, events);
        }
    }
    if wanted(Part::Snapshot) {
        steady::snapshot(events);
    }
    if wanted(Part::Backlog) {
        let mut shop = Shop::open(baseline);
        let now = shop.acknowledge("acknowledgements at 500 connections", 5 * events);
        shop.work_off();
        ratio(
            "its p99",
            now / Shop::released(baseline).acknowledge("  the last release", 5 * events),
        );
    }
    if wanted(Part::Rebuild) {
        let now = Shop::open(None).rebuild("rebuild", events);
        ratio("its speed", Shop::released(None).rebuild("  the last release's", events) / now);
    }
    if wanted(Part::Idle) {
        quiet::idle();
    }
    if wanted(Part::Sources) {
        quiet::many_sources();
    }
    if wanted(Part::Refusal) {
        quiet::refusal();
    }
    if wanted(Part::History) {
        history::measure(events);
    }
    if wanted(Part::Import) {
        import::measure(events);
    }
    if wanted(Part::Shares) {
        shares::measure(events);
    }
    if wanted(Part::Outage) {
        outage::measure(events);
    }
}
