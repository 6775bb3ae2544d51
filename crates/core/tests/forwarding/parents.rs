//! An entity's first effect waits for its parents', and no longer than it may.

use serde_json::{Value, json};

use crate::support::*;

fn customer() -> Value {
    stripe("customer.created", 1, json!({ "id": "cus_1" }))
}

fn subscription(at: u64) -> Value {
    let object = json!({ "id": "sub_1", "customer": "cus_1", "status": "active", "at": at });
    stripe("customer.subscription.updated", at, object)
}

fn bill() -> Value {
    stripe("invoice.paid", 3, json!({ "id": "in_1", "subscription": "sub_1", "status": "paid" }))
}

/// Each line that goes out, with its second.
fn times(destination: &str, deliveries: &[(f64, Value)]) -> Vec<(usize, u64)> {
    let rows = play(&settings(STRIPE, destination), deliveries);
    rows.iter().map(|row| (row.line.unwrap(), row.at.unwrap() as u64)).collect()
}

#[test]
fn children_follow_their_parents_in_any_mode() {
    let deliveries = [(0.0, bill()), (1.0, subscription(2)), (2.0, customer())];
    assert_eq!(times(PROVIDER, &deliveries), [(3, 4), (2, 4), (1, 4)]);
    let changes = "secret = 'whsec_YQ'";
    assert_eq!(times(changes, &deliveries), [(1, 0), (2, 1), (3, 2)]);
    assert_eq!(
        times(&format!("{changes}\nparent_wait = '1m'"), &deliveries),
        [(3, 2), (2, 2), (1, 2)]
    );
}

#[test]
fn only_the_first_effect_waits_and_it_says_that_it_went_without() {
    let deliveries = [(0.0, subscription(2)), (20.0, subscription(3))];
    assert_eq!(times(PROVIDER, &deliveries), [(1, 12), (2, 22)]);
    let why = &play(&settings(STRIPE, PROVIDER), &deliveries)[0].why;
    assert!(why.ends_with("it waited in vain for customer cus_1"), "{why}");
}

#[test]
fn a_parent_that_waits_for_a_missing_grandparent_still_goes_before_its_child() {
    assert_eq!(times(PROVIDER, &[(0.0, bill()), (3.0, subscription(2))]), [(2, 11), (1, 12)]);
}

#[test]
fn a_parent_that_the_destination_does_not_take_is_not_waited_for() {
    for narrowing in ["kinds = ['subscription']", "types = ['customer.subscription.*']"] {
        assert_eq!(times(&format!("{PROVIDER}\n{narrowing}"), &[(0.0, subscription(2))]), [(1, 2)]);
    }
}

#[test]
fn a_connected_accounts_parent_is_found_under_that_account() {
    let of_account = |mut event: Value| {
        event["account"] = "acct_1".into();
        event
    };
    let deliveries = [(0.0, of_account(subscription(2))), (1.0, of_account(customer()))];
    assert_eq!(times(PROVIDER, &deliveries), [(2, 3), (1, 3)]);
}

#[test]
fn a_cycle_ends_within_the_wait() {
    let source = shop("order = 'version'\nparents.order = '/data/after'");
    let event = |id: &str, after: &str| json!({ "id": id, "type": "order.created", "at": 1, "data": { "id": id, "after": after } });
    let deliveries = [(0.0, event("a", "b")), (0.0, event("b", "a")), (0.0, event("c", "c"))];
    let rows = play(&settings(&source, PROVIDER), &deliveries);
    assert_eq!((rows.len(), rows[0].line, rows[0].at), (3, Some(3), Some(2.0)));
    assert!(rows.iter().all(|row| row.at <= Some(12.0)));
}
