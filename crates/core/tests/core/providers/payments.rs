use serde_json::{Value, json};

use super::{decisions, documented, facts, form, items, outcomes};

fn adyen(item: &Value) -> Value {
    json!({"live": "false", "notificationItems": [{"NotificationRequestItem": item}]})
}

pub(super) fn adyen_report(account: &str) -> Value {
    adyen(&json!({
        "eventCode": "REPORT_AVAILABLE", "success": "true", "pspReference": "payouts.csv", "merchantAccountCode": account,
    }))
}

pub(super) fn issuer_comments(stage: &str) -> Value {
    adyen(&json!({
        "eventCode": "ISSUER_COMMENTS", "success": "true", "pspReference": "D1", "originalReference": "P1",
        "merchantAccountCode": "North", "additionalData": {"issuerComments.type": stage},
    }))
}

/// Chargebee's deletion of the customer `1` and its subscription `2`.
pub(super) fn customer_deleted() -> Value {
    let deleted =
        |id: &str| json!({"id": id, "status": "active", "resource_version": 2000, "deleted": true});
    let content = json!({"customer": deleted("1"), "subscriptions": [deleted("2")]});
    json!({"id": "b", "event_type": "customer_deleted", "occurred_at": 2, "content": content})
}

pub(super) fn idcloud(result: &str) -> Value {
    json!({"processId": "p1", "state": "PROCESS_STATE_FINISHED", "result": result})
}

#[test]
fn adyens_ledger_drops_nothing_but_repeats() {
    let item = |code: &str, success: &str, own: &str, original: &str, second: u8| {
        adyen(&json!({
            "eventCode": code, "success": success, "pspReference": own, "originalReference": original,
            "eventDate": format!("2026-03-01T14:00:0{second}+01:00"),
        }))
    };
    let history = [
        item("REFUND", "true", "R2", "P1", 9),
        item("REFUND", "true", "R1", "P1", 5),
        item("REFUND", "true", "R1", "P1", 6),
        item("AUTHORISATION", "false", "P1", "", 0),
        item("AUTHORISATION", "true", "P1", "", 1),
    ];
    assert_eq!(
        decisions("adyen", &history),
        [
            "REFUND.true payment/P1 applied fact",
            "REFUND.true payment/P1 applied fact",
            "REFUND.true payment/P1 duplicate",
            "AUTHORISATION.false payment/P1 applied fact",
            "AUTHORISATION.true payment/P1 applied fact",
        ]
    );
}

#[test]
fn an_adyen_transfer_shows_its_gap() {
    let history = [(1, "received"), (3, "booked"), (2, "authorised")].map(|(number, status)| {
        json!({"type": "balancePlatform.transfer.updated", "data": {"id": "T1", "sequenceNumber": number, "status": status}})
    });
    assert_eq!(outcomes("adyen", &history[..2]), ["transfer/T1 received gap"]);
    assert_eq!(outcomes("adyen", &history), ["transfer/T1 booked"]);
}

#[test]
fn mollies_identical_bodies_are_never_duplicates() {
    let signed = json!({"id": "event_1", "type": "payment-link.paid", "entityId": "pl_1"});
    assert_eq!(
        decisions("mollie", &[form("id=tr_1"), form("id=tr_1"), signed.clone(), signed]),
        [
            "payment payment/tr_1 applied fact",
            "payment payment/tr_1 applied fact",
            "payment-link.paid event/pl_1 applied fact",
            "payment-link.paid event/pl_1 duplicate",
        ]
    );
}

#[test]
fn paddle_is_ordered_to_the_microsecond() {
    let event = |micros: u8, status: &str, notification: &str| {
        json!({
            "event_id": micros, "notification_id": notification, "event_type": "subscription.updated",
            "occurred_at": format!("2026-03-01T13:00:00.00000{micros}Z"), "data": {"id": "sub_1", "status": status},
        })
    };
    let history = [
        event(1, "active", "a"),
        event(2, "past_due", "b"),
        event(3, "active", "c"),
        event(2, "past_due", "d"),
    ];
    assert_eq!(outcomes("paddle", &history), ["subscription/sub_1 active"]);
    assert!(decisions("paddle", &history)[3].ends_with("duplicate"));
}

#[test]
fn each_chargebee_resource_has_its_own_version() {
    let event = |key: &str, at: i64, content: Value| json!({"id": key, "event_type": "subscription_changed", "occurred_at": at, "content": content});
    let resource = |status: &str, version: i64| json!({"id": "1", "status": status, "resource_version": version});
    let history = [
        event(
            "a",
            1,
            json!({"subscription": resource("cancelled", 1001), "invoice": resource("paid", 1900)}),
        ),
        event(
            "b",
            1,
            json!({"subscription": resource("active", 1002), "invoice": resource("posted", 1100), "card": {"last4": "1111"}}),
        ),
    ];
    assert_eq!(outcomes("chargebee", &history), ["invoice/1 paid", "subscription/1 active"]);
    let unversioned = event("c", 2, json!({"subscription": {"id": "1", "status": "paused"}}));
    assert_eq!(
        outcomes("chargebee", &[history[1].clone(), unversioned]),
        ["invoice/1 posted", "subscription/1 paused"]
    );
    assert!(
        decisions("chargebee", &history)
            .contains(&"subscription_changed.card - applied fact".into())
    );
    assert_eq!(
        decisions("chargebee", &[event("d", 1, json!({}))]),
        ["subscription_changed event/d applied fact"]
    );
}

#[test]
fn an_idpay_final_status_beats_the_others_and_two_conflict() {
    let history = ["waiting", "shared", "processing", "approved", "expired"]
        .map(|status| json!({"id": "t", "status": status}));
    assert_eq!(outcomes("unico-idpay", &history[..4]), ["transaction/t approved"]);
    assert_eq!(
        outcomes("unico-idpay", &history[3..]),
        ["transaction/t approved conflict", "transaction/t expired conflict"]
    );
}

#[test]
fn idcloud_keeps_going_on_values_that_it_does_not_know() {
    let history = [
        json!({"processId": "a", "state": "PROCESS_STATE_FINISHED", "result": "expired", "lastEvent": "EVENT_TYPE_NEW"}),
        json!({"processId": "b", "state": "PROCESS_STATE_PAUSED"}),
        json!({"processId": "c", "state": "finished", "result": "ok"}),
    ];
    assert_eq!(
        decisions("unico-idcloud", &history),
        [
            "process process/a applied changed",
            "process process/b ignored unknown_state",
            "process process/c applied changed"
        ]
    );
}

#[test]
fn each_adyen_account_has_its_own_report_of_one_name() {
    let history = ["North", "South"].map(adyen_report);
    assert_eq!(facts("adyen", &[&history[..], &history].concat()), ["REPORT_AVAILABLE.true"; 2]);
    assert_eq!(
        outcomes("adyen", &history),
        ["payment/North:payouts.csv -", "payment/South:payouts.csv -"]
    );
}

#[test]
fn each_stage_of_a_dispute_has_its_own_issuer_comments() {
    let history = ["chargeback", "preArbitration"].map(issuer_comments);
    assert_eq!(facts("adyen", &[&history[..], &history].concat()), ["ISSUER_COMMENTS.true"; 2]);
    assert_eq!(outcomes("adyen", &history), ["payment/P1 -"]);
}

#[test]
fn an_adyen_code_that_recurs_is_heard_again_unless_it_moves_money() {
    for (code, field, expected) in [
        ("RECURRING_CONTRACT", "originalReference", 2),
        ("REQUEST_FOR_INFORMATION", "additionalData.disputeStatus", 2),
        ("CHARGEBACK", "additionalData.disputeStatus", 1),
    ] {
        let history = ["a", "b", "a"].map(|value| {
            form(&format!("eventCode={code}&success=true&pspReference=P1&{field}={value}"))
        });
        assert_eq!(facts("adyen", &history).len(), expected, "{code}");
    }
}

#[test]
fn a_late_paddle_subscription_still_names_its_checkout() {
    let mut history = [("activated", 7), ("created", 2)].map(|(action, tenths)| {
        json!({
            "event_id": action, "event_type": format!("subscription.{action}"),
            "occurred_at": format!("2026-03-01T13:00:00.{tenths}Z"), "data": {"id": "sub_1", "status": "active"},
        })
    });
    history[1]["data"]["transaction_id"] = "txn_7".into();
    assert_eq!(
        decisions("paddle", &history)[1],
        "subscription.created subscription/sub_1 ignored late fact"
    );
    assert_eq!(outcomes("paddle", &history), ["subscription/sub_1 active"]);
}

#[test]
fn a_deleted_chargebee_customer_takes_its_subscriptions_along() {
    let active = |id: &str| json!({"id": id, "status": "active", "resource_version": 1000});
    let content = json!({"customer": active("1"), "subscription": active("2")});
    let created = json!({"id": "a", "event_type": "subscription_created", "occurred_at": 1, "content": content});
    let mut history = [created, customer_deleted()];
    assert_eq!(
        outcomes("chargebee", &history),
        ["customer/1 (deleted)", "subscription/2 (deleted)"]
    );
    history[1]["content"]["subscriptions"].as_array_mut().unwrap().push(json!({"id": "3"}));
    assert_eq!(
        outcomes("chargebee", &history)[1..],
        ["subscription/2 (deleted)", "subscription/3 (deleted)"]
    );
}

#[test]
fn a_chargebee_resource_that_says_it_is_deleted_is_deleted_whatever_the_type() {
    let content =
        json!({"invoice": {"id": "1", "status": "paid", "resource_version": 1, "deleted": true}});
    let event = json!({"id": "a", "event_type": "subscription_deleted", "content": content});
    assert_eq!(outcomes("chargebee", &[event]), ["invoice/1 (deleted)"]);
}

#[test]
fn each_credit_note_of_a_list_is_ordered_and_heard() {
    let note = |id: &str| json!({"id": id, "status": "adjusted", "resource_version": 1});
    let history = [
        json!({"id": "a", "event_type": "credit_note_created", "content": {"credit_note": note("1")}}),
        json!({"id": "b", "event_type": "subscription_changed", "content": {"credit_notes": [note("1"), note("2")]}}),
    ];
    assert_eq!(
        decisions("chargebee", &history)[1..],
        [
            "subscription_changed.credit_notes credit_note/1 ignored repeat fact",
            "subscription_changed.credit_notes credit_note/2 applied changed"
        ]
    );
}

#[test]
fn a_chargebee_plan_and_coupon_of_one_id_are_kept_apart() {
    let history = ["plan", "coupon"]
        .map(|name| json!({"id": name, "event_type": format!("{name}_created"), "content": {name: {"id": "gold"}}}));
    assert_eq!(outcomes("chargebee", &history), ["event/coupon:gold -", "event/plan:gold -"]);
}

#[test]
fn the_documented_mollie_settings_tell_an_order_from_a_payment() {
    let source = documented("ord_*");
    for (id, kind) in [("ord_1", "order"), ("tr_1", "payment")] {
        assert_eq!(
            items(&source, &form(&format!("id={id}")))[0].reading.entity(),
            Some((kind, id))
        );
    }
}

#[test]
fn a_second_idcloud_result_is_a_conflict_and_the_same_one_is_not() {
    let mut history = ["ok", "expired"].map(idcloud);
    assert_eq!(outcomes("unico-idcloud", &history), ["process/p1 PROCESS_STATE_FINISHED conflict"]);
    history[1] = json!({"processId": "p1", "state": "finished", "result": "ok"});
    assert_eq!(outcomes("unico-idcloud", &history), ["process/p1 PROCESS_STATE_FINISHED"]);
}
