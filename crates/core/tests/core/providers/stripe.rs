use serde_json::{Value, json};

use super::{decisions, facts, final_data, outcomes};

fn event(key: &str, event_type: &str, at: i64, status: &str, was: Option<&str>) -> Value {
    let previous = was.map(|status| json!({"status": status}));
    let data = json!({"object": {"id": "x_1", "status": status}, "previous_attributes": previous});
    json!({"id": key, "object": "event", "type": event_type, "created": 1_772_370_000 + at, "livemode": false, "data": data})
}

pub(super) fn about(object: &Value, event_type: &str, at: i64) -> Value {
    let mut event = event(&format!("{event_type}@{at}"), event_type, at, "", None);
    event["data"] = json!({"object": object});
    event
}

/// Two updates of `cus_1` that nothing orders, then its deletion.
pub(super) fn tied_then_deleted_customer() -> [Value; 3] {
    [("a", "customer.updated", 0), ("b", "customer.updated", 0), ("c", "customer.deleted", 7)].map(
        |(key, event_type, at)| {
            let mut event = about(&json!({"id": "cus_1", "description": key}), event_type, at);
            event["id"] = key.into();
            event
        },
    )
}

fn thin(event_type: &str, related: Value) -> Value {
    json!({"id": event_type, "object": "v2.core.event", "type": event_type, "created": "2026-03-01T13:00:00.123Z", "related_object": related})
}

#[test]
fn a_subscription_recovers_and_stays_when_it_is_deleted() {
    let updated = "customer.subscription.updated";
    let mut history = vec![
        event("a", "customer.subscription.created", 0, "incomplete", None),
        event("b", updated, 0, "active", Some("incomplete")),
        event("c", updated, 10, "past_due", Some("active")),
        event("d", updated, 20, "active", Some("past_due")),
    ];
    assert_eq!(outcomes("stripe", &history), ["subscription/x_1 active"]);
    history[0] = event("e", "customer.subscription.deleted", 20, "canceled", None);
    assert_eq!(outcomes("stripe", &history), ["subscription/x_1 canceled"]);
}

#[test]
fn a_failed_payment_is_tried_again() {
    let history = [
        event("a", "payment_intent.created", 0, "requires_payment_method", None),
        event("b", "payment_intent.processing", 1, "processing", None),
        event("c", "payment_intent.payment_failed", 2, "requires_payment_method", None),
        event("d", "payment_intent.succeeded", 2, "succeeded", None),
    ];
    assert_eq!(outcomes("stripe", &history[..3]), ["payment_intent/x_1 requires_payment_method"]);
    assert_eq!(outcomes("stripe", &history), ["payment_intent/x_1 succeeded"]);
}

#[test]
fn an_invoice_is_paid_within_one_second() {
    let history = [
        event("a", "invoice.created", 0, "draft", None),
        event("b", "invoice.finalized", 0, "open", None),
        event("c", "invoice.paid", 0, "paid", None),
        event("d", "invoice.payment_succeeded", 0, "paid", None),
    ];
    assert_eq!(outcomes("stripe", &history), ["invoice/x_1 paid"]);
    assert_eq!(
        outcomes("stripe", &[history[0].clone(), event("e", "invoice.deleted", 0, "draft", None)]),
        ["invoice/x_1 (deleted)"]
    );
}

#[test]
fn other_objects_are_ordered_by_time_with_or_without_a_status() {
    let price = |key, event_type, at| {
        let mut event = event(key, event_type, at, "", None);
        event["data"] = json!({"object": {"id": "price_1", "object": event_type.split('.').next(), "nickname": key}});
        event
    };
    let balance =
        json!({"id": "e", "type": "balance.available", "created": 1, "data": {"object": {}}});
    let history = [
        price("a", "price.updated", 9),
        price("b", "price.created", 0),
        price("c", "plan.updated", 9),
        event("d", "charge.dispute.closed", 0, "won", None),
        balance,
    ];
    assert_eq!(
        decisions("stripe", &history),
        [
            "price.updated object/price_1 applied changed",
            "price.created object/price_1 ignored late",
            "plan.updated named_object/own:test:plan:price_1 applied changed",
            "charge.dispute.closed object/x_1 applied changed",
            "balance.available - applied fact",
        ]
    );
}

#[test]
fn connect_accounts_are_kept_apart() {
    let history = [("acct_1", "paid"), ("acct_2", "void")].map(|(account, status)| {
        let mut event = event(account, "invoice.updated", 0, status, None);
        event["account"] = account.into();
        event
    });
    assert_eq!(
        outcomes("stripe", &history),
        ["invoice/acct_1:x_1 paid", "invoice/acct_2:x_1 void"]
    );
}

#[test]
fn a_thin_event_writes_nothing() {
    let history = [
        thin(
            "v1.invoice.paid",
            json!({"id": "in_1", "type": "invoice", "url": "/v1/invoices/in_1"}),
        ),
        thin("v2.core.account.created", json!({"id": "acct_1"})),
        thin("v1.billing.meter.no_meter_found", Value::Null),
    ];
    assert_eq!(
        decisions("stripe", &history),
        [
            "v1.invoice.paid invoice/in_1 applied fact",
            "v2.core.account.created object/acct_1 applied fact",
            "v1.billing.meter.no_meter_found - applied fact",
        ]
    );
    let fetching = crate::support::preset("stripe", "api_key = 'sk'");
    let run =
        hookrail_core::simulate::run(&fetching, &history[0].to_string(), crate::support::now())
            .unwrap();
    assert!(run.rows[0].fetch && run.rows[0].effects.is_empty());
}

#[test]
fn each_connection_and_disconnection_of_an_application_is_a_fact() {
    let history =
        [("authorized", 0), ("deauthorized", 30), ("authorized", 70)].map(|(action, at)| {
            let mut event =
                about(&json!({"id": "ca_1"}), &format!("account.application.{action}"), at);
            event["account"] = "acct_1".into();
            event
        });
    assert_eq!(
        facts("stripe", &history),
        [
            "account.application.authorized",
            "account.application.authorized",
            "account.application.deauthorized"
        ]
    );
}

#[test]
fn a_reminder_is_a_fact_in_every_order() {
    let invoice = [("finalized", 0), ("sent", 2), ("will_be_due", 40), ("overdue", 80)]
        .map(|(action, at)| event(action, &format!("invoice.{action}"), at, "open", None));
    assert_eq!(
        facts("stripe", &invoice),
        ["invoice.overdue", "invoice.sent", "invoice.will_be_due"]
    );
    let card = json!({"id": "card_7", "object": "card"});
    let others = [
        about(&card, "customer.source.created", 0),
        about(&card, "customer.source.expiring", 50),
        event("a", "subscription_schedule.created", 0, "active", None),
        event("b", "subscription_schedule.expiring", 50, "active", None),
    ];
    assert_eq!(
        facts("stripe", &others),
        ["customer.source.expiring", "subscription_schedule.expiring"]
    );
}

#[test]
fn an_invoice_that_fails_as_it_is_finalized_has_had_one_attempt() {
    let invoice = |attempts: u8| json!({"id": "x_1", "status": "open", "attempt_count": attempts});
    let mut history = [
        about(&invoice(0), "invoice.finalized", 0),
        about(&invoice(1), "invoice.payment_failed", 0),
        about(&invoice(1), "invoice.updated", 0),
    ];
    history[2]["data"]["previous_attributes"] = json!({"attempt_count": 0});
    assert_eq!(outcomes("stripe", &history), ["invoice/x_1 open"]);
    assert_eq!(final_data("stripe", &history)["attempt_count"], 1);
}

#[test]
fn a_charge_succeeds_before_it_is_refunded_in_the_same_second() {
    let mut history =
        ["charge.succeeded", "charge.refunded"].map(|name| event(name, name, 0, "succeeded", None));
    history[1]["data"]["object"]["refunded"] = true.into();
    assert_eq!(outcomes("stripe", &history), ["charge/x_1 succeeded"]);
    assert_eq!(final_data("stripe", &history)["refunded"], true);
}

#[test]
fn a_paid_invoice_can_be_opened_again_but_a_void_one_cannot() {
    let history = [
        event("a", "invoice.finalized", 0, "open", None),
        event("b", "invoice.paid", 10, "paid", None),
        event("c", "invoice.updated", 20, "open", Some("paid")),
        event("d", "invoice.voided", 30, "void", None),
    ];
    assert_eq!(outcomes("stripe", &history[..3]), ["invoice/x_1 open"]);
    assert_eq!(outcomes("stripe", &history), ["invoice/x_1 void"]);
    let revived = [
        event("a", "invoice.voided", 0, "void", None),
        event("b", "invoice.updated", 9, "open", None),
    ];
    assert!(outcomes("stripe", &revived).iter().all(|outcome| outcome.ends_with("conflict")));
}

#[test]
fn a_deletion_ends_a_customers_tie() {
    let history = tied_then_deleted_customer();
    assert!(outcomes("stripe", &history[..2]).iter().all(|outcome| outcome != "customer/cus_1 -"));
    assert_eq!(outcomes("stripe", &history), ["customer/cus_1 (deleted)"]);
}
