//! Which destinations are told of what.

use hookrail_core::effect::{Occasion, owed};
use hookrail_core::enums::Reason;
use hookrail_core::event::{Defect, Event};
use hookrail_core::order::Entity;
use itertools::Itertools;
use uuid::Uuid;

use crate::support::*;

fn shop(kind: &[&str], destination: &str) -> Shop {
    let secret = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
    let app = format!(
        "\n[destinations.app]\nurl = 'https://app.example'\nsecret = '{secret}'\n{destination}"
    );
    Shop::edited(kind, |text| text + &app)
}

/// Decides an event, and returns the types of the effects that are owed.
fn decide(
    shop: &Shop,
    entity: &mut Entity,
    event: &Event,
    last_reason: Option<Reason>,
) -> Vec<String> {
    let step = entity.decide(shop.kind(), event);
    let occasion = Occasion {
        source: "shop",
        kind: Some("order"),
        event: Some(event),
        last_reason,
        step: &step,
    };
    let owed = owed(&shop.settings.destinations, occasion, Some(entity));
    owed.iter().map(|owed| owed.effect_type.to_string()).collect()
}

fn told<'a>(shop: &Shop, events: impl IntoIterator<Item = &'a Sent>) -> Vec<String> {
    let (mut entity, mut told) = (Entity::default(), Vec::new());
    for (id, sent) in (0..).zip(events) {
        let types = decide(shop, &mut entity, &sent.read(shop, Uuid::from_u128(id)), None);
        told.extend(types.iter().map(|effect_type| format!("{effect_type} {}", sent.key())));
        entity = serde_json::from_value(serde_json::to_value(&entity).unwrap()).unwrap();
    }
    told
}

#[test]
fn a_booking_happens_once_in_every_order_of_arrival() {
    let shop = shop(&[VERSION, FLOW], "enters = ['paid', 'sent']\nonce = true");
    let events = [
        snapshot("a", 1, "new"),
        snapshot("b", 2, "paid"),
        snapshot("c", 3, "paid").with("n", 1),
        snapshot("d", 4, "sent"),
    ];
    for order in events.iter().permutations(events.len()) {
        assert_eq!(told(&shop, order).len(), 1);
    }
}

#[test]
fn enters_tells_of_each_entry_and_once_of_the_first() {
    let events = [
        snapshot("a", 1, "on"),
        snapshot("b", 2, "on").with("n", 1),
        fact("c", 3),
        snapshot("d", 4, "off"),
        snapshot("e", 5, "on"),
    ];
    assert_eq!(told(&shop(&[VERSION], "enters = ['on']"), &events), ["changed a", "changed e"]);
    assert_eq!(told(&shop(&[VERSION], "enters = ['on']\nonce = true"), &events), ["changed a"]);
}

#[test]
fn types_narrow_a_destination() {
    let events = [snapshot("a", 1, "on"), fact("b", 2)];
    assert_eq!(told(&shop(&[VERSION], ""), &events), ["changed a", "fact b"]);
    assert_eq!(told(&shop(&[VERSION], "types = ['*.refunded']"), &events), ["fact b"]);
}

#[test]
fn an_events_destination_hears_of_every_event_late_and_unknown_too() {
    let shop = shop(&[VERSION, FLOW], "deliver = 'events'");
    let events = [
        snapshot("a", 1, "paid"),
        snapshot("b", 2, "sent"),
        snapshot("c", 3, "lost"),
        fact("d", 4),
    ];
    for order in events.iter().permutations(events.len()) {
        let expected = Vec::from_iter(order.iter().map(|sent| format!("event {}", sent.key())));
        assert_eq!(told(&shop, order), expected);
    }
}

#[test]
fn an_events_destination_does_not_hear_of_an_event_that_is_decided_again() {
    let (shop, mut entity) = (shop(&[SEQUENCE], "deliver = 'events'"), Entity::default());
    let held = snapshot("b", 2, "paid").read(&shop, Uuid::nil());
    assert_eq!(decide(&shop, &mut entity, &held, None), ["event"]);
    assert_eq!(
        decide(&shop, &mut entity, &Event { turn: Some(1), ..held }, Some(Reason::Gap)),
        [""; 0]
    );
}

#[test]
fn an_events_destination_hears_of_a_failed_or_filtered_event_when_a_replay_lets_it_in() {
    for reason in [Reason::Error, Reason::Filtered] {
        let (shop, mut entity) = (shop(&[VERSION], "deliver = 'events'"), Entity::default());
        let event = snapshot("a", 1, "paid").read(&shop, Uuid::nil());
        let mut kept_out = event.clone();
        kept_out.reading.defect = Some(Defect::new(reason, ""));
        assert_eq!(decide(&shop, &mut entity, &kept_out, None), [""; 0]);
        assert_eq!(
            decide(&shop, &mut entity, &Event { turn: Some(1), ..event }, Some(reason)),
            ["event"]
        );
    }
}
