//! How long the lists, the pages, a scrape and a search take once the store is full.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::report;
use crate::support::{Answer, Stack, request};
use crate::visitor::Visitor;

const TRIES: usize = 5;

/// Filters that match everything, and filters that match nothing: without an index those read it
/// all.
const LISTS: &str = "
    /stats /overview /unknowns /destinations /handlers /audit /jobs /reconciliations /deliveries
    /events /events?source=shop&limit=1000 /events?source=ledger /events?status=applied /events?status=review
    /events?reason=late /events?type=order.updated /events?type=absent /events?key=absent /events?entity_id=o_77
    /events?source=shop&entity_id=absent /events?retrying=true /events?until=2020-01-01T00:00:00Z
    /entities /entities?source=shop&kind=order&state=confirmed /entities?state=absent /entities?flag=gap
    /entities/shop/order/o_77 /history?source=shop&kind=order&id=o_77
    /effects /effects?status=dead /effects?status=delivered&destination=app /effects?entity_id=o_77 /effects?type=fact
    /health /sources /refusals /entities?latest=true /deliveries?provider_id=absent /audit?target=o_77";

const PAGES: &str = "
    / /traffic /review /search?q=absent /entities /entity?source=shop&kind=order&id=o_77 /events
    /events?status=review /events?state=absent /deliveries /effects /destinations /jobs /unknowns /handlers /audit
    /sources /sources/shop /refusals /events?type=order.updated";

pub fn measure(stack: &Stack) {
    measure_all(stack, PAGES, LISTS);
}

/// Those that have something for each source.
pub fn of_sources(stack: &Stack) {
    let lists = "/overview /overview?window=7d /health /sources /sources/s7 /stats";
    measure_all(stack, "/ /traffic /sources /sources/s7 /events", lists);
}

fn measure_all(stack: &Stack, pages: &str, lists: &str) {
    let mut visitor = Visitor::signed_in(stack, "admin");
    slowest("dashboard", pages, |path| visitor.get(path));
    slowest("operator API", lists, |path| stack.call("admin", "GET", path, Value::Null));
    slowest("scrape", "/metrics", |path| {
        request("GET", &format!("{}{path}", stack.gateway.ops), &[], [])
    });
}

/// For a text that is nowhere, so that everything is read.
pub fn search(stack: &Stack) {
    let request = json!({ "source": "shop", "text": "nobody@example.com", "reason": "benchmark" });
    let (began, mut job) = (Instant::now(), stack.act("/searches", request));
    while job["status"] == "running" && began.elapsed() < Duration::from_mins(30) {
        std::thread::sleep(Duration::from_millis(200));
        job = stack.get(&format!("/jobs/{}", job["id"].as_str().unwrap()));
    }
    assert_eq!(job["status"], "done", "{job}");
    report("search", format_args!("{} records in {} s", job["listed"], began.elapsed().as_secs()));
}

/// Reports the slowest of all the tries of all the paths.
fn slowest(what: &str, paths: &str, mut get: impl FnMut(&str) -> Answer) {
    let mut time = |path: &str| {
        let (began, answer) = (Instant::now(), get(path));
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        began.elapsed()
    };
    let worst = |path| ((0..TRIES).map(|_| time(path)).max().unwrap_or(Duration::ZERO), path);
    let mut times = Vec::from_iter(paths.split_whitespace().map(worst));
    times.sort();
    let shown =
        times.iter().rev().take(3).map(|(time, path)| format!("{} ms {path}", time.as_millis()));
    report(&format!("{what}, the slowest of {}", times.len()), Vec::from_iter(shown).join(", "));
}
