//! What each meaning does to an entity.

use hookrail_core::enums::EffectType;
use hookrail_core::order::{View, decide_alone};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

fn each_order_with_positions(check: impl Fn(Shop)) {
    for order in [VERSION, SEQUENCE, SECONDS] {
        check(Shop::new(&[order, PATCHES]));
    }
}

#[test]
fn a_snapshot_writes_absences_too() {
    let events = [snapshot("a", 1, "on").with("gone", 1), snapshot("b", 2, "on").with("kept", 1)];
    each_order_with_positions(|shop| {
        shop.in_every_order(&events, |run| assert_eq!(run.data(), json!({ "kept": 1 })));
    });
}

#[test]
fn a_create_comes_first_at_its_position_and_a_delete_last() {
    each_order_with_positions(|shop| {
        shop.in_every_order(&[create("a", 1, "on"), snapshot("b", 1, "off")], |run| {
            assert_eq!(run.summary(), "off");
        });
        shop.in_every_order(
            &[create("a", 1, "on"), snapshot("b", 1, "off"), delete("c", 1)],
            |run| {
                assert_eq!(run.summary(), "deleted");
            },
        );
    });
}

#[test]
fn a_delete_settles_a_tie_at_its_own_instant() {
    let events = [snapshot("a", 1, "on"), snapshot("b", 1, "off"), delete("c", 1)];
    Shop::new(&[SECONDS]).in_every_order(&events, |run| {
        assert_eq!((run.summary(), run.with_status("review").len()), ("deleted".into(), 0));
    });
}

#[test]
fn each_field_keeps_its_newest_write_and_absent_is_not_null() {
    let events = [
        patch("a", 1).with("gone", 1),
        snapshot("b", 2, "on").with("url", "u").with("n", 1).with("note", "x"),
        patch("c", 3).with("n", 2).with("note", Value::Null),
        patch("d", 4).with("n", 3),
    ];
    each_order_with_positions(|shop| {
        shop.in_every_order(&events, |run| {
            assert_eq!(
                (run.summary(), run.data()),
                ("on".into(), json!({ "url": "u", "n": 3, "note": null }))
            );
        });
    });
}

#[test]
fn a_patch_replaces_a_nested_object_whole_and_writes_the_state_if_it_has_one() {
    let events = [
        snapshot("a", 1, "on").with("to", json!({ "city": "Oslo", "zip": 1 })),
        patch("b", 2).state("off"),
        patch("c", 3).with("to", json!({ "zip": 2 })),
    ];
    each_order_with_positions(|shop| {
        shop.in_every_order(&events, |run| {
            assert_eq!((run.summary(), run.data()), ("off".into(), json!({ "to": { "zip": 2 } })));
        });
    });
}

#[test]
fn an_older_write_is_applied_if_it_fills_something_and_late_if_not() {
    let shop = Shop::new(&[VERSION, PATCHES]);
    let run = shop.play(&[
        patch("d", 4).with("x", 4),
        patch("c", 3).with("x", 3),
        patch("b", 2).with("x", 2).with("y", 2),
        snapshot("a", 1, "on").with("z", 1),
    ]);
    assert_eq!(run.effects(), ["changed d", "changed b", "changed a"]);
    assert_eq!((run.outcome("c"), run.position()), ("ignored late".into(), "4".into()));
    assert_eq!(run.with_status("applied"), ["d", "b", "a"]);
}

#[test]
fn a_delete_makes_a_tombstone_even_for_an_id_never_seen() {
    let shop = Shop::new(&[VERSION]);
    let run = shop.play(&[delete("a", 7).state("on").with("n", 1)]);
    assert_eq!(run.told, [View { deleted: true, state: None, data: None }]);
}

#[test]
fn neither_a_straggler_nor_a_newer_patch_brings_a_deleted_entity_back() {
    let events = [
        snapshot("a", 1, "on"),
        snapshot("b", 2, "off"),
        delete("c", 3),
        patch("d", 4).state("on"),
    ];
    each_order_with_positions(|shop| {
        shop.in_every_order(&events, |run| {
            assert_eq!((run.summary(), run.data()), ("deleted".into(), Value::Null))
        });
    });
}

#[test]
fn a_late_delete_does_not_end_a_newer_life() {
    let events = [delete("a", 1), snapshot("b", 2, "on").with("n", 1), patch("c", 3).with("n", 2)];
    each_order_with_positions(|shop| {
        shop.in_every_order(&events, |run| {
            assert_eq!((run.summary(), run.data()), ("on".into(), json!({ "n": 2 })))
        });
    });
}

#[test]
fn no_move_has_to_lead_from_one_life_to_the_next() {
    let shop = Shop::new(&[VERSION, FLOW]);
    let [old, end, new] = [snapshot("a", 1, "sent"), delete("b", 2), create("c", 3, "new")];
    for order in [[&old, &end, &new], [&end, &new, &old], [&new, &end, &old]] {
        assert_eq!(shop.play(order).summary(), "new");
    }
}

#[test]
fn under_state_order_a_delete_comes_after_every_state() {
    let events = [snapshot("a", 1, "new"), snapshot("b", 1, "sent"), delete("c", 1)];
    Shop::new(&[STATE, FLOW]).in_every_order(&events, |run| assert_eq!(run.summary(), "deleted"));
}

#[test]
fn a_fact_is_never_late_and_changes_nothing() {
    let events = [
        fact("a", 1),
        snapshot("b", 9, "new"),
        fact("c", 20).state("lost"),
        fact("d", Value::Null),
    ];
    for order in [VERSION, SECONDS, STATE] {
        Shop::new(&[order, FLOW]).in_every_order(&events, |run| {
            let mut effects = run.effects();
            effects.sort();
            assert_eq!(effects, ["changed b", "fact a", "fact c", "fact d"]);
            assert_eq!((run.summary(), run.with_status("applied").len()), ("new".into(), 4));
        });
    }
}

#[test]
fn in_a_sequence_a_fact_needs_its_number() {
    let shop = Shop::new(&[SEQUENCE]);
    assert_eq!(shop.play(&[fact("a", Value::Null)]).outcome("a"), "review unreadable");
}

#[test]
fn an_event_of_a_known_type_without_an_entity_id_is_a_fact() {
    let event =
        snapshot("a", 1, "new").set("order", Value::Null).read(&Shop::new(&[VERSION]), Uuid::nil());
    assert_eq!(
        (event.reading.entity(), decide_alone(&event).notice),
        (None, Some(EffectType::Fact))
    );
}

#[test]
fn a_kind_without_a_state_has_a_null_one() {
    let shop = Shop::edited(&[VERSION], |text| text.replace("state = '/status'", ""));
    let run = shop.play(&[snapshot("a", 1, "on").with("n", 1)]);
    assert_eq!((run.summary(), run.data()), ("-".into(), json!({ "n": 1 })));
}

#[test]
fn a_signal_that_cannot_fetch_is_passed_on_as_a_fact() {
    assert_eq!(Shop::new(&[VERSION]).play(&[signal("a", Value::Null)]).effects(), ["fact a"]);
}
