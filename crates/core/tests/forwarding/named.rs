//! Under `deliver = "changes"`, a type that `types` names exactly reaches the destination.

use serde_json::{Value, json};

use crate::support::*;

fn effects(keys: &str, events: &[Value]) -> Vec<String> {
    let settings = settings(STRIPE, &format!("secret = 'whsec_YQ'\n{keys}"));
    let rows = play(&settings, &events.iter().map(|it| (0.0, it.clone())).collect::<Vec<_>>());
    rows.iter().map(|row| format!("{} {}", row.effect.unwrap(), row.event_type)).collect()
}

#[test]
fn a_payment_that_another_event_made_the_change_of_is_a_fact() {
    let (updated, paid) = (invoice("updated", 60, "paid"), invoice("paid", 60, "paid"));
    let (named, hidden) = ("types = ['invoice.paid']", [updated.clone(), paid.clone()]);
    assert_eq!(effects(named, &hidden), ["fact invoice.paid"]);
    assert_eq!(effects(named, &[paid, updated]), ["changed invoice.paid"]);
    assert_eq!(effects("types = ['invoice.*']", &hidden), ["changed invoice.updated"]);
    assert_eq!(effects("", &hidden), ["changed invoice.updated"]);
}

#[test]
fn a_late_one_must_still_be_true() {
    let events = [
        invoice("updated", 60, "paid"),
        invoice("paid", 50, "paid"),
        invoice("finalized", 1, "open"),
        invoice("payment_failed", 2, "open"),
    ];
    let named = "types = ['invoice.paid', 'invoice.finalized', 'invoice.payment_failed']";
    assert_eq!(effects(named, &events), ["fact invoice.paid"]);
    assert_eq!(effects(&format!("{named}\nlate = 'never'"), &events), [""; 0]);
    assert_eq!(effects(&format!("{named}\nlate = 'always'"), &events).len(), 3);
}

#[test]
fn one_in_an_unbroken_tie_reaches_it_once() {
    let event =
        |event_type, n| stripe(event_type, 1, json!({ "id": "in_1", "status": "paid", "n": n }));
    let events = [
        event("invoice.updated", 1),
        event("invoice.payment_succeeded", 2),
        invoice("updated", 9, "paid"),
    ];
    assert_eq!(
        effects("types = ['invoice.payment_succeeded']", &events),
        ["fact invoice.payment_succeeded"]
    );
}
