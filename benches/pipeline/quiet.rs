//! What an installation costs while no event comes: with many destinations, and with many sources.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::machine::peak_memory;
use crate::support::{BY_VERSION, Stack, TRANSITIONS, change, request, source};
use crate::{pages, report};

const WATCHED: Duration = Duration::from_secs(20);
const SOURCES: usize = 2000;

pub fn idle() {
    for count in [20, 50] {
        let destination =
            |number| format!("[destinations.d{number}]\nurl = '$outside/d'\nsecret = '$secret'\n");
        let destinations = String::from_iter((0..count).map(destination));
        let stack = Stack::start(source("shop", "", BY_VERSION) + &destinations);
        stack.play("shop", [change("o_1", 1)]);
        let sql = "select xact_commit + xact_rollback, numbackends - 1 from pg_stat_database
                   where datname = current_database()";
        let read = || stack.database.sql(sql).concat();
        // A connection may keep its counts to itself for 10 seconds.
        std::thread::sleep(Duration::from_secs(11));
        let before = read();
        std::thread::sleep(WATCHED);
        let after = read();
        let [before, after_count] = [&before, &after].map(|row| row[0].parse::<f64>().unwrap());
        let rate = (after_count - before) / WATCHED.as_secs_f64();
        report(
            &format!("idle, with {count} destinations"),
            format_args!("{rate:.1} transactions a second, {} connections", after[1]),
        );
    }
}

pub fn many_sources() {
    let own = |number| source(&format!("s{number}"), "", &format!("{BY_VERSION}\n{TRANSITIONS}"));
    let stripe = |number| {
        format!(
            "[sources.s{number}]\npreset = 'stripe'
             secrets = [{{ id = 'k1', value = '$secret' }}]\n"
        )
    };
    measure_sources("with rules of their own", (0..SOURCES).map(own).collect());
    measure_sources("of the preset for Stripe", (0..SOURCES).map(stripe).collect());
}

fn measure_sources(which: &str, settings: String) {
    let began = Instant::now();
    let stack = Stack::start(settings);
    let took = began.elapsed();
    report(&format!("{SOURCES} sources {which}"), format_args!("migrated and ready in {took:.1?}"));
    let overview = stack.call("admin", "GET", "/overview", Value::Null).text().len();
    report("  /overview", format_args!("{} kB", overview / 1000));
    pages::of_sources(&stack);
    let status = |_| {
        let (mut command, began) = (stack.cli(), Instant::now());
        assert!(command.arg("status").output().unwrap().status.success());
        began.elapsed()
    };
    report("  hookrail status", format_args!("{:.0?}", (0..5).map(status).max().unwrap()));
    let [gateway, worker] = [&stack.gateway, &stack.worker].map(|process| {
        let scrape = request("GET", &format!("{}/metrics", process.ops), &[], []).text().len();
        format!("{} MiB, {} kB", peak_memory(process.pid()), scrape / 1000)
    });
    report("  peak memory, and a scrape", format_args!("gateway {gateway}; worker {worker}"));
}

/// A batch far over the limit of events, within the limit of bytes.
pub fn refusal() {
    let stack = Stack::start(source("shop", "split = '/items/*'", BY_VERSION));
    assert_eq!(stack.post("shop", &json!({ "items": vec![0; 2_500_000] })), 413);
    report(
        "peak memory for a refused body of 2.5 million items",
        format_args!("{} MiB", peak_memory(stack.gateway.pid())),
    );
}
