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
mod shares;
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
    let baseline =
        [Part::Rate, Part::Backlog, Part::Full].into_iter().any(wanted).then(machine::baseline);
    if wanted(Part::Rate) || wanted(Part::Full) {
        let mut shop = Shop::open(baseline);
        let before = shop.end_to_end("end to end", events);
        if wanted(Part::Rate) {
            shop.latency(before / 10.0);
        }
        if wanted(Part::Full) {
            shop.fill_to(10 * events);
            let after =
                shop.end_to_end(&format!("end to end, {} events stored", 10 * events), events);
            report("  against the rate before", format_args!("{:.2} ×", after / before));
            shop.disk();
            pages::measure(&shop.stack);
            pages::search(&shop.stack);
        }
    }
    if wanted(Part::Backlog) {
        Shop::open(baseline).backlog(5 * events);
    }
    if wanted(Part::Rebuild) {
        Shop::open(None).rebuild(events);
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
