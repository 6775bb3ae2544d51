//! Children wait for their parents, and hold up nobody else.

use super::*;

fn subscription(id: &str, customer: &str) -> Value {
    stripe(
        "customer.subscription.created",
        2,
        json!({ "id": id, "customer": customer, "status": "active" }),
    )
}

#[test]
fn a_child_waits_until_its_parent_is_accepted_and_others_go_on() {
    let stack = Stack::start(stripe_settings("", "10ms") + "parent_wait = '1h'");
    let refuses = |call: &Call| {
        Reply::status(if call.json["type"] == "customer.created" { 500 } else { 200 })
    };
    stack.outside.respond(refuses);
    stack.post_stripe(&subscription("sub_1", "cus_1"));
    let child = || stack.all_effects("entity_id=sub_1").pop().unwrap_or_default();
    until("the child says what it waits for", || {
        child()["awaits_parents"] == json!(["customer cus_1"])
    });

    stack.post_stripe(&stripe("customer.created", 1, json!({ "id": "cus_1" })));
    stack.post_stripe(&invoice("paid", 1, "paid"));
    until("the parent has failed, and another has gone", || {
        stack.outside.calls(|call| call.status == 500).len() > 2 && !stack.accepted().is_empty()
    });
    stack.outside.respond(|_| Reply::status(200));
    stack.settle();
    assert_eq!(
        stack.accepted_types(),
        ["invoice.paid", "customer.created", "customer.subscription.created"]
    );
    assert_eq!(child()["parents_note"], "it waited until customer cus_1 had been accepted");

    stack.play_stripe([subscription("sub_2", "cus_1")]);
}

#[test]
fn a_wait_ends_and_a_parent_that_waits_in_vain_itself_still_goes_first() {
    let stack = Stack::start(stripe_settings("", "10ms") + "parent_wait = '10s'");
    stack.post_stripe(&stripe(
        "invoice.paid",
        3,
        json!({ "id": "in_1", "subscription": "sub_1", "status": "paid" }),
    ));
    until("the invoice waits", || {
        stack.all_effects("").iter().any(|it| it["awaits_parents"] != json!([]))
    });
    stack.play_stripe([subscription("sub_1", "cus_never")]);

    assert_eq!(stack.accepted_types(), ["customer.subscription.created", "invoice.paid"]);
    let note = &stack.all_effects("entity_id=sub_1")[0]["parents_note"];
    assert_eq!(note, "it waited in vain for customer cus_never");
    assert!(stack.worker.metric("hookrail_parent_waits_total", &["outcome=\"gave_up\""]) >= 1.0);
}

#[test]
fn changes_wait_too_if_asked_and_not_for_a_parent_from_before_the_destination() {
    let source = stripe_settings("", "0s").split("[destinations").next().unwrap().to_owned();
    let mut stack = Stack::start(&source);
    stack.play_stripe([stripe("customer.created", 1, json!({ "id": "cus_old" }))]);
    stack.restart(source + APP + "parent_wait = '1h'");
    stack.post_stripe(&subscription("sub_new", "cus_new"));
    stack.post_stripe(&subscription("sub_old", "cus_old"));
    until("the one with a known parent has gone", || stack.outside.revisions("sub_old") == [1]);
    stack.play_stripe([stripe("customer.created", 1, json!({ "id": "cus_new" }))]);

    let calls = stack.outside.calls(|_| true);
    assert_eq!(Vec::from_iter(calls.iter().map(Call::entity)), ["sub_old", "cus_new", "sub_new"]);
}
