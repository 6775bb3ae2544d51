//! What is stored of an entity does not grow with its history.

use hookrail_core::event::Event;
use hookrail_core::order::History;
use hookrail_core::position::Position;
use uuid::Uuid;

use crate::support::*;

/// Room for counters and positions to gain digits.
const SLACK: usize = 100;

/// Sends these events over and over, at the positions that `at` gives, and compares the entity's
/// size after the last round with that after the tenth.
fn stays_bounded<'a>(
    shop: &'a Shop,
    round: &[Sent],
    count: usize,
    at: fn(i128) -> i128,
) -> History<'a> {
    let round = Vec::from_iter(round.iter().map(|sent| sent.read(shop, Uuid::nil())));
    let mut history = History::new(shop.kind());
    let size = |history: &History<'_>| serde_json::to_vec(&history.entity).unwrap().len();
    let mut early = 0;
    for (number, event) in (1..=count).zip(round.iter().cycle()) {
        let mut event = Event { id: Uuid::from_u128(number as u128), ..event.clone() };
        event.reading.position = Some(Position(at(number as i128)));
        history.receive(event);
        if number == 10 * round.len() {
            early = size(&history);
        }
    }
    assert!(size(&history) <= early + SLACK, "from {early} to {} bytes", size(&history));
    history
}

#[test]
fn a_hundred_thousand_events_take_no_more_room_than_forty() {
    let round = [
        snapshot("a", 0, "on").with("x", 0),
        patch("b", 0).with("x", 1),
        fact("c", 0),
        delete("d", 0),
    ];
    let shop = Shop::new(&[VERSION, PATCHES]);
    assert_eq!(stays_bounded(&shop, &round, 100_000, |number| number).entity.revision(), 75_000);
}

#[test]
fn patches_that_no_snapshot_follows_are_not_collected() {
    let round = [patch("a", 0).with("x", 0), patch("b", 0).with("x", 1).with("y", 1)];
    stays_bounded(&Shop::new(&[VERSION, PATCHES]), &round, 2_000, |number| number);
    stays_bounded(&Shop::new(&[VERSION, PATCHES]), &round, 2_000, |number| -number);
}

#[test]
fn ten_thousand_held_events_take_no_room_and_are_all_released() {
    let round = [snapshot("a", 0, "on"), snapshot("b", 0, "off")];
    let shop = Shop::new(&[SEQUENCE]);
    let mut history = stays_bounded(&shop, &round, 10_000, |number| number + 1);
    history.receive(snapshot("first", 1, "new").read(&shop, Uuid::nil()));
    assert_eq!((history.entity.revision(), history.entity.flags()), (10_001, vec![]));
}

#[test]
fn gaps_ties_and_conflicts_are_not_collected() {
    let round =
        [snapshot("a", 0, "on").changing("x", 0, 1), snapshot("b", 0, "off").changing("x", 2, 3)];
    stays_bounded(&Shop::new(&[SEQUENCE, "on_gap = 'apply'"]), &round, 2_000, |number| 2 * number);
    stays_bounded(&Shop::new(&[VERSION]), &round, 2_000, |number| (number + 1) / 2);
    stays_bounded(&Shop::new(&[SECONDS, PREVIOUS]), &round, 2_000, |number| (number + 1) / 2);
    stays_bounded(&Shop::new(&[SECONDS, PREVIOUS]), &round, 2_000, |_| 5);
}
