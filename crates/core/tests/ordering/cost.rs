//! What one event can cost has limits, and what is past them is flagged.

use hookrail_core::json::Json;
use hookrail_core::limits;
use hookrail_core::order::Entity;
use hookrail_core::position::Position;
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::support::*;

fn fields(
    names: impl IntoIterator<Item = usize>,
    value: impl Into<Value> + Clone,
) -> Map<String, Value> {
    names.into_iter().map(|name| (format!("f{name}"), value.clone().into())).collect()
}

fn base(count: usize, bytes_each: usize) -> Sent {
    snapshot("base", 1, "on").set("data", fields(0..count, "x".repeat(bytes_each)))
}

/// Eight patches of one instant, each of which sets five of twenty fields to a value of its own.
fn overlapping() -> Vec<Sent> {
    let mut random = fastrand::Rng::with_seed(1);
    let own = |key: String| {
        patch(&key, 5).set("data", fields(random.choose_multiple(0..20, 5), key.repeat(500)))
    };
    (0..8).map(|key| key.to_string()).map(own).collect()
}

#[test]
fn patches_that_overlap_in_many_ways_are_ambiguous_until_what_they_dispute_is_overwritten() {
    let shop = Shop::new(&[SECONDS, PATCHES]);
    let mut run = shop.play([base(100, 30)].iter().chain(&overlapping()));
    assert_eq!(run.flags(), ["ambiguous"]);
    run.send(&patch("later", 6).set("data", fields(0..20, "later")));
    assert_eq!((run.flags(), run.with_status("review").len()), (vec![], 0));
    run.assert_rebuild_changes_nothing();
}

/// A deleted entity ends the same in all 40,320 orders, which only going through them shows.
#[test]
fn a_tie_that_takes_too_many_steps_is_ambiguous_and_is_so_again_in_a_rebuild() {
    let shop = Shop::new(&[SECONDS, PATCHES]);
    let mut run = shop.play([delete("gone", 1)].iter().chain(&overlapping()[..3]));
    assert_eq!(run.summary(), "deleted");
    overlapping()[3..].iter().for_each(|patch| run.send(patch));
    assert_eq!(run.summary(), "deleted ambiguous");
    run.assert_rebuild_changes_nothing();
}

#[test]
fn eight_patches_that_agree_are_decided_however_large_the_entity_is() {
    let patches = Vec::from_iter(
        (0..8).map(|key| patch(&key.to_string(), 5).set("data", fields([key, 99], "new"))),
    );
    let shop = Shop::new(&[SECONDS, PATCHES]);
    let run = shop.play([base(100, 2_000)].iter().chain(&patches));
    assert_eq!((run.flags(), run.with_status("applied").len()), (vec![], 9));
}

#[test]
fn a_patch_past_the_limit_of_fields_is_in_review_and_only_a_snapshot_makes_up_for_it() {
    let shop = Shop::new(&[VERSION, PATCHES]);
    let mut run = shop.play(&[
        snapshot("base", 1, "on"),
        patch("full", 2).set("data", fields(0..limits::PATCHED_FIELDS, 0)),
        patch("more", 3).with("one more", 1),
        patch("known", 4).state("off").with("f0", 1),
    ]);
    assert_eq!(
        [run.outcome("full"), run.outcome("more"), run.outcome("known")],
        ["applied", "review too_large", "applied"]
    );
    assert_eq!(
        (run.summary(), &run.data()["f0"], &run.data()["one more"]),
        ("off unread".into(), &1.into(), &Value::Null)
    );
    run.send(&snapshot("anew", 5, "on"));
    assert_eq!(run.summary(), "on");
}

#[test]
fn an_operator_who_applies_a_patch_past_the_limit_makes_room_for_the_next() {
    let shop = Shop::new(&[VERSION, PATCHES]);
    let mut run = shop.play(&[
        patch("full", 1).set("data", fields(0..limits::PATCHED_FIELDS, 0)),
        patch("more", 2).with("a", 1),
    ]);
    run.apply("more");
    run.send(&patch("next", 3).with("b", 1));
    assert_eq!(
        (run.flags(), run.data().as_object().unwrap().len()),
        (vec![], limits::PATCHED_FIELDS + 2)
    );
}

#[test]
fn patches_that_are_kept_for_one_field_each_count_with_all_their_bytes() {
    let shop = Shop::new(&[VERSION, PATCHES]);
    let mut event = patch("p", 0).read(&shop, Uuid::nil());
    let (mut entity, padding) = (Entity::default(), "x".repeat(limits::KEPT_BYTES / 3));
    let reasons = (1..=3).map(|number| {
        event.id = Uuid::from_u128(number);
        event.reading.position = Some(Position(number as i128));
        event.reading.data =
            Json::parse(&format!(r#"{{"f{number}":1,"padding":"{padding}"}}"#)).ok();
        entity.decide(shop.kind(), &event).outcome.unwrap().reason.map(|reason| reason.as_str())
    });
    assert_eq!(Vec::from_iter(reasons), [None, None, Some("too_large")]);
}
