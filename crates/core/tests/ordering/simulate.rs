//! A file of deliveries through a source's rules.

use hookrail_core::enums::{EffectType, Flag};
use hookrail_core::simulate::{self, MAX_ORDERS};
use itertools::Itertools;
use serde_json::json;

use crate::support::*;

fn file(events: &[Sent]) -> String {
    events.iter().map(|sent| sent.0.to_string()).join("\n")
}

#[test]
fn an_event_that_waited_has_a_row_for_each_decision() {
    let events = [snapshot("b", 2, "paid"), snapshot("a", 1, "new"), snapshot("b", 2, "paid")];
    let run = simulate::run(Shop::new(&[SEQUENCE]).source(), &file(&events), instant(NOW)).unwrap();
    let rows = Vec::from_iter(run.rows.iter().map(|row| (row.line, row.status, &row.effects[..])));
    let changed = &[EffectType::Changed][..];
    assert_eq!(
        rows,
        [
            (1, "held", &[][..]),
            (2, "applied", changed),
            (1, "applied", changed),
            (3, "duplicate", &[])
        ]
    );
    assert_eq!((run.entities[0].state.as_deref(), run.entities[0].revision), (Some("paid"), 2));
}

#[test]
fn no_provider_is_asked_so_the_flag_stays() {
    let events = [snapshot("a", 5, "on"), snapshot("b", 5, "off")];
    let run =
        simulate::run(Shop::new(&[SECONDS, API]).source(), &file(&events), instant(NOW)).unwrap();
    assert_eq!((run.rows[1].fetch, &run.entities[0].flags[..]), (true, &[Flag::Ambiguous][..]));
}

#[test]
fn a_line_may_give_headers_and_a_file_may_come_from_windows() {
    let shop = Shop::edited(&[VERSION], |text| text.replace("'/type'", "'header:x-event'"));
    let line = |body| json!({ "headers": { "X-Event": "order.updated" }, "body": body });
    let (first, second) =
        (snapshot("a", 1, "new").0, snapshot("b", 2, "paid").0.to_string().into());
    let text = format!("\u{feff}{}\r\n\r\n{}\r\n", line(first), line(second));
    let run = simulate::run(shop.source(), &text, instant(NOW)).unwrap();
    assert_eq!(
        Vec::from_iter(run.rows.iter().map(|row| (row.line, row.status))),
        [(1, "applied"), (3, "applied")]
    );
}

#[test]
fn a_line_that_is_not_json_is_named() {
    let text = file(&[snapshot("a", 1, "new")]) + "\n{\"id\": ";
    assert_eq!(
        simulate::run(Shop::new(&[VERSION]).source(), &text, instant(NOW)).unwrap_err().line,
        2
    );
}

#[test]
fn all_orders_counts_flagged_results_and_finds_no_difference_in_them() {
    let other = snapshot("c", 1, "on").set("order", "o_2");
    let text = file(&[snapshot("a", 5, "on"), snapshot("b", 5, "off"), other]);
    let entities =
        simulate::all_orders(Shop::new(&[SECONDS]).source(), &text, instant(NOW)).unwrap();
    let found =
        Vec::from_iter(entities.iter().map(|it| (it.tried, it.flagged, it.difference.is_some())));
    assert_eq!(found, [(2, 2, false), (1, 0, false)]);
}

#[test]
fn all_orders_shows_two_orders_whose_unflagged_results_differ() {
    let text =
        file(&[snapshot("a", 0, "paid").with("n", 1), snapshot("b", 0, "paid").with("n", 2)]);
    let mut entities =
        simulate::all_orders(Shop::new(&[STATE, FLOW]).source(), &text, instant(NOW)).unwrap();
    let difference = entities.remove(0).difference.unwrap();
    assert_eq!((difference.first.lines, difference.second.lines), (vec![1, 2], vec![2, 1]));
}

#[test]
fn all_orders_takes_a_sample_when_there_are_too_many() {
    let text = file(&Vec::from_iter((0..8).map(|at| snapshot(&at.to_string(), at, "on"))));
    let entities =
        simulate::all_orders(Shop::new(&[VERSION]).source(), &text, instant(NOW)).unwrap();
    assert_eq!(
        (entities[0].sampled, entities[0].tried, entities[0].flagged),
        (true, MAX_ORDERS, 0)
    );
}

#[test]
fn a_file_may_be_pretty_printed_or_one_array() {
    let events =
        [snapshot("a", 1, "new").0, json!({ "headers": {}, "body": snapshot("b", 2, "paid").0 })];
    let pretty = |value| serde_json::to_string_pretty(value).unwrap();
    let shop = Shop::new(&[VERSION]);
    for (text, lines) in [
        (events.iter().map(pretty).join("\n"), [1, 9]),
        (pretty(&json!(events)), [2, 10]),
        (json!(events).to_string(), [1, 1]),
    ] {
        let run = simulate::run(shop.source(), &text, instant(NOW)).unwrap();
        assert_eq!(
            Vec::from_iter(run.rows.iter().map(|row| (row.line, row.status))),
            lines.map(|line| (line, "applied")),
            "{text}"
        );
    }
}

#[test]
fn an_array_is_one_delivery_where_the_source_splits_it_and_else_a_list_of_them() {
    let shop =
        Shop::edited(&[VERSION], |text| text.replace("event_id =", "split = '/*'\nevent_id ="));
    let (a, b) = (snapshot("a", 1, "new").0, snapshot("b", 2, "paid").0);
    for (file, lines) in [(json!([a, b]), [1, 1]), (json!([[a], [b]]), [2, 12])] {
        let run = simulate::run(
            shop.source(),
            &serde_json::to_string_pretty(&file).unwrap(),
            instant(NOW),
        )
        .unwrap();
        assert_eq!(
            Vec::from_iter(run.rows.iter().map(|row| (row.line, row.status))),
            lines.map(|line| (line, "applied"))
        );
    }
}

#[test]
fn a_line_that_is_cut_off_is_named_and_not_the_one_after_it() {
    let text = format!("{0}\n\n{{\"id\": 1,\n{0}", file(&[snapshot("a", 1, "new")]));
    assert_eq!(
        simulate::run(Shop::new(&[VERSION]).source(), &text, instant(NOW)).unwrap_err().line,
        3
    );
}
