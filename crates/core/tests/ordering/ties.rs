//! Events of one instant.

use serde_json::{Value, json};

use crate::support::*;

/// At instant 5, `x` goes from one value to another.
fn step(key: &str, from: i64, to: i64) -> Sent {
    snapshot(key, 5, "on").changing("x", from, to)
}

fn ends_with_x(shop: &Shop, events: &[Sent], x: i64) {
    shop.in_every_order(events, |run| {
        assert_eq!((run.summary(), &run.data()["x"]), ("on".into(), &json!(x)));
        assert_eq!(run.with_status("review"), [""; 0]);
    });
}

fn stays_ambiguous(shop: &Shop, events: &[Sent]) {
    shop.in_every_order(events, |run| {
        assert_eq!(run.flags(), ["ambiguous"]);
        assert!(!run.with_status("review ambiguous").is_empty());
    });
}

#[test]
fn transitions_break_a_tie() {
    let events = ["new", "paid", "sent"].map(|state| snapshot(state, 5, state));
    Shop::new(&[SECONDS, FLOW]).in_every_order(&events, |run| assert_eq!(run.summary(), "sent"));
}

#[test]
fn orders_that_differ_only_before_their_end_are_no_doubt() {
    let events =
        [snapshot("a", 5, "paid").with("n", 1), snapshot("b", 5, "paid"), snapshot("c", 5, "sent")];
    Shop::new(&[SECONDS, FLOW]).in_every_order(&events, |run| {
        assert_eq!((run.summary(), run.with_status("review").len()), ("sent".into(), 0));
    });
}

#[test]
fn previous_values_break_a_tie() {
    ends_with_x(
        &Shop::new(&[SECONDS, PREVIOUS]),
        &[create("a", 5, "on").with("x", 0), step("b", 0, 1), step("c", 1, 2)],
        2,
    );
}

#[test]
fn previous_values_are_asked_only_if_transitions_do_not_decide() {
    let events = [
        snapshot("a", 5, "paid").changing("x", 2, 1),
        snapshot("b", 5, "sent").changing("x", 7, 2),
    ];
    Shop::new(&[SECONDS, PREVIOUS, FLOW])
        .in_every_order(&events, |run| assert_eq!(run.summary(), "sent"));
}

#[test]
fn a_value_that_comes_back_is_not_taken_for_a_repeat() {
    ends_with_x(
        &Shop::new(&[SECONDS, PREVIOUS]),
        &[step("a", 0, 1), step("b", 1, 2), step("c", 2, 1)],
        1,
    );
}

#[test]
fn previous_values_may_be_part_of_a_nested_object_or_null_for_what_was_absent() {
    let events = [
        snapshot("a", 5, "on").changing("x", 0, 1).with("meta", json!({ "kept": 1 })),
        snapshot("b", 5, "on").with("x", 2).changing(
            "meta",
            json!({ "added": null }),
            json!({ "kept": 1, "added": 1 }),
        ),
    ];
    ends_with_x(&Shop::new(&[SECONDS, PREVIOUS]), &events, 2);
}

#[test]
fn an_undecided_tie_leaves_the_entity_as_it_is() {
    let shop = Shop::new(&[SECONDS]);
    let run = shop.play(&[snapshot("a", 5, "on"), snapshot("b", 5, "off")]);
    assert_eq!(
        (run.summary(), run.outcome("b")),
        ("on ambiguous".into(), "review ambiguous".into())
    );
    assert_eq!((run.effects().len(), run.fetches.len()), (1, 0));
}

#[test]
fn a_tie_is_ambiguous_if_no_order_is_allowed_or_none_matches_or_two_do() {
    stays_ambiguous(
        &Shop::new(&[SECONDS, FLOW]),
        &[snapshot("a", 5, "sent"), snapshot("b", 5, "void")],
    );
    stays_ambiguous(&Shop::new(&[SECONDS, PREVIOUS]), &[step("a", 0, 1), step("c", 2, 3)]);
    stays_ambiguous(&Shop::new(&[SECONDS, PREVIOUS]), &[step("a", 0, 1), step("b", 1, 0)]);
}

#[test]
fn the_missing_link_settles_a_tie_with_one_effect_for_its_last_event() {
    let shop = Shop::new(&[SECONDS, PREVIOUS]);
    let events = [step("a", 0, 1), step("c", 2, 3), step("b", 1, 2)];
    ends_with_x(&shop, &events, 3);
    let run = shop.play(&events);
    assert_eq!(
        (run.effects(), run.outcome("c")),
        (vec!["changed a".into(), "changed c".into()], "applied".into())
    );
}

#[test]
fn a_newer_snapshot_settles_a_tie() {
    let events =
        [snapshot("a", 5, "on"), snapshot("b", 5, "off"), snapshot("c", 6, "on").with("x", 1)];
    ends_with_x(&Shop::new(&[SECONDS]), &events, 1);
}

#[test]
fn a_newer_patch_settles_a_tie_only_if_it_overwrites_what_is_in_doubt() {
    let shop = Shop::new(&[SECONDS, PATCHES]);
    let tie_and =
        |newer| [snapshot("a", 5, "on").with("x", 1), snapshot("b", 5, "on").with("x", 2), newer];
    ends_with_x(&shop, &tie_and(patch("c", 6).with("x", 3)), 3);
    stays_ambiguous(&shop, &tie_and(patch("c", 6).with("y", 3)));
}

#[test]
fn patches_of_one_instant_are_in_doubt_only_where_they_write_one_field() {
    let shop = Shop::new(&[SECONDS, PATCHES]);
    let after = |second| [snapshot("a", 4, "on"), patch("b", 5).with("x", 1), second];
    ends_with_x(&shop, &after(patch("c", 5).with("y", 2)), 1);
    stays_ambiguous(&shop, &after(patch("c", 5).with("x", 2)));
}

#[test]
fn a_previous_value_still_breaks_a_tie_after_a_patch_has_overwritten_its_field() {
    let events = [
        snapshot("a", 5, "on").changing("y", 0, 1).with("x", 1),
        snapshot("b", 5, "on").changing("y", 1, 2).with("x", 2),
        patch("c", 6).with("y", 3),
    ];
    ends_with_x(&Shop::new(&[SECONDS, PREVIOUS, PATCHES]), &events, 2);
}

#[test]
fn a_link_that_was_overwritten_and_dropped_does_not_turn_a_chain_around() {
    let events = [
        patch("a", 5).changing("y", 0, 1).with("x", 1),
        patch("b", 5).changing("y", 1, 2),
        patch("c", 5).changing("y", 2, 0).with("x", 2),
        patch("d", 6).with("y", 3),
    ];
    stays_ambiguous(&Shop::new(&[SECONDS, PREVIOUS, PATCHES]), &events);
}

/// `x` goes 0, 1, 2, 0, and the middle event is missing. The other two chain, in the wrong order.
#[test]
fn a_chain_that_does_not_start_where_the_instant_before_ended_is_not_believed() {
    let shop = Shop::new(&[SECONDS, PREVIOUS]);
    let before = snapshot("z", 4, "on").with("x", 0);
    stays_ambiguous(&shop, &[before.clone(), step("a", 0, 1), step("c", 2, 0)]);
    // The link may as well be missing before the tie, and then it settles it.
    let link = snapshot("b", 4.5, "on").changing("x", 0, 2);
    ends_with_x(&shop, &[before, link, step("a", 0, 1), step("c", 2, 0)], 1);
}

#[test]
fn eight_events_are_searched_and_nine_are_not() {
    let shop = Shop::new(&[SECONDS, PREVIOUS]);
    let mut events = Vec::from_iter((0..8).map(|from| step(&from.to_string(), from, from + 1)));
    for seed in 0..10 {
        fastrand::Rng::with_seed(seed).shuffle(&mut events);
        let mut run = shop.play(&events);
        assert_eq!((run.summary(), run.data()), ("on".into(), json!({ "x": 8 })));
        run.send(&step("ninth", 8, 9));
        assert_eq!((run.summary(), run.data()), ("on ambiguous".into(), json!({ "x": 8 })));
        assert_eq!(run.outcome("ninth"), "review ambiguous");
        run.send(&snapshot("newer", 6, "off").set("previous", Value::Null));
        assert_eq!((run.summary(), run.with_status("review").len()), ("off".into(), 0));
    }
}

#[test]
fn any_number_of_equal_events_is_no_doubt() {
    let events = Vec::from_iter((0..20).map(|key| snapshot(&key.to_string(), 5, "on")));
    let shop = Shop::new(&[SECONDS]);
    let run = shop.play(&events);
    assert_eq!((run.summary(), run.with_status("ignored repeat").len()), ("on".into(), 19));
}

#[test]
fn a_type_that_comes_first_in_its_state_breaks_a_tie_that_nothing_else_does() {
    let opened = snapshot("a", 5, "on").set("type", "order.opened").with("x", 0);
    let events = [opened.clone(), step("b", 0, 1), snapshot("c", 5, "on").with("x", 1)];
    stays_ambiguous(&Shop::new(&[SECONDS, PREVIOUS]), &events);
    let shop = Shop::new(&[SECONDS, PREVIOUS, "rules.'order.opened'.first_in_state = true"]);
    ends_with_x(&shop, &events, 1);
    // Its twin, which only the state before can precede, may still come before it.
    let twin = snapshot("d", 5, "on").changing("x", Value::Null, 0);
    ends_with_x(&shop, &[&events[..], &[twin]].concat(), 1);
    stays_ambiguous(&shop, &[opened.clone(), opened.set("id", "e").with("x", 9)]);
}

#[test]
fn a_reversal_holds_between_instants_and_leaves_ties_as_they_were() {
    let shop = Shop::new(&[SECONDS, FLOW, "reversals = { sent = ['paid'] }"]);
    let events = [
        snapshot("a", 5, "paid"),
        snapshot("b", 5, "sent"),
        snapshot("c", 6, "paid"),
        snapshot("d", 7, "void"),
    ];
    shop.in_every_order(&events[..2], |run| assert_eq!(run.summary(), "sent"));
    shop.in_every_order(&events, |run| assert_eq!(run.summary(), "void"));
    assert_eq!(
        shop.play(&[snapshot("a", 5, "sent"), snapshot("b", 6, "new")]).summary(),
        "sent conflict"
    );
}
