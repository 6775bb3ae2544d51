//! Which deliveries are one event, and which events are about one entity.

use hookrail_core::simulate::{self, Run};
use serde_json::Value;

use crate::support::{NOW, Sent, Shop, VERSION, fact, instant, signal, snapshot};

fn run(shop: &Shop, lines: &[String]) -> Run {
    simulate::run(shop.source(), &lines.join("\n"), instant(NOW)).unwrap()
}

/// What becomes of the second of two deliveries.
fn second(shop: &Shop, first: &Sent, second: &Sent) -> String {
    let row = run(shop, &[first.0.to_string(), second.0.to_string()]).rows.remove(1);
    row.reason.map_or(row.status.into(), |reason| format!("{} {reason}", row.status))
}

fn without_event_ids() -> Shop {
    Shop::edited(&[VERSION], |text| text.replace("event_id = '/id'", ""))
}

#[test]
fn a_known_key_is_a_duplicate_whatever_else_differs_in_the_body() {
    let first = snapshot("a", 1, "new");
    for again in [
        first.clone(),
        first.clone().set("attempt", 2),
        first.clone().with("n", 1),
        first.clone().set("at", "1"),
    ] {
        assert_eq!(second(&Shop::new(&[VERSION]), &first, &again), "duplicate");
    }
}

#[test]
fn a_known_key_with_another_type_entity_position_or_state_goes_to_review() {
    let first = snapshot("a", 1, "new");
    for (name, value) in
        [("type", "order.created"), ("order", "o_2"), ("at", "2"), ("status", "paid")]
    {
        assert_eq!(
            second(&Shop::new(&[VERSION]), &first, &first.clone().set(name, value)),
            "review key_reused"
        );
    }
}

#[test]
fn without_an_event_id_the_key_is_derived_from_what_the_event_says() {
    let (shop, first) = (without_event_ids(), snapshot("a", 1, "new"));
    assert_eq!(second(&shop, &first, &first.clone().set("attempt", 2)), "duplicate");
    assert_eq!(second(&shop, &first, &first.clone().with("n", 1)), "review same_position");
    assert_eq!(second(&shop, &first, &first.clone().set("at", 2)), "applied");
    assert_eq!(
        second(&shop, &fact("a", 1).with("amount", 1), &fact("a", 1).with("amount", 2)),
        "applied"
    );
}

#[test]
fn a_signal_without_an_id_is_never_a_duplicate() {
    let ping = signal("a", Value::Null);
    assert_eq!(second(&without_event_ids(), &ping, &ping), "applied");
    assert_eq!(second(&Shop::new(&[VERSION]), &ping, &ping), "duplicate");
}

#[test]
fn ids_are_exact_text() {
    let long = "1234567890123456789012345";
    let ids = ["42", "\"42\"", "\"042\"", long, "1234567890123456789012346"];
    let line = |id| {
        format!(
            r#"{{"type": "order.updated", "order": {id}, "at": 1, "status": "new", "data": {{}}}}"#
        )
    };
    let entities = run(&without_event_ids(), &ids.map(line)).entities;
    assert_eq!(
        Vec::from_iter(entities.iter().map(|entity| &entity.id)),
        ["42", "042", long, ids[4]]
    );
}

#[test]
fn data_compares_as_json_values() {
    let line = |(key, data)| {
        format!(
            r#"{{"id": "{key}", "type": "order.updated", "order": 1, "at": 1, "status": "new", "data": {data}}}"#
        )
    };
    let lines = [("a", r#"{"n": 100, "s": "é"}"#), ("b", r#"{ "s":"\u00e9","n":1e2 }"#)].map(line);
    let run = run(&Shop::new(&[VERSION]), &lines);
    assert_eq!((run.rows[1].status, run.entities[0].flags.len()), ("ignored", 0));
}

#[test]
fn a_key_that_an_event_of_another_kind_or_of_no_entity_has_is_reused() {
    let parcel =
        "[sources.shop.entities.parcel]\nid = '/order'\norder = 'version'\nposition = '/scan'";
    let (shop, first) = (Shop::new(&[VERSION, parcel]), snapshot("a", 1, "new"));
    for other in [
        first.clone().set("type", "parcel.scanned").set("scan", 1),
        first.clone().set("order", Value::Null),
    ] {
        assert_eq!(second(&shop, &first, &other), "review key_reused");
    }
}
