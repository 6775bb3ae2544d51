use itertools::Itertools;
use serde_json::{Value, json};

use super::{decisions, documented, facts, form, items, outcomes, run};
use crate::support::{contents, preset, request};

#[test]
fn a_twilio_message_ends_in_its_furthest_status() {
    let history = ["queued", "sent", "delivered", "read"]
        .map(|status| form(&format!("MessageSid=SM1&MessageStatus={status}")));
    assert_eq!(outcomes("twilio", &history), ["message/SM1 read"]);
    let others = [
        form("MessageSid=SM2&SmsStatus=received&Body=Hi"),
        form("MessageSid=SM2&SmsStatus=received&Body=Hi"),
        form("MessageSid=SM3&MessageStatus=pondering"),
        form("CallSid=CA1&CallStatus=ringing"),
        form("RecordingSid=RE1"),
    ];
    assert_eq!(
        decisions("twilio", &others),
        [
            "received message/SM2 applied changed",
            "received message/SM2 duplicate",
            "pondering message/SM3 ignored unknown_state",
            "call.ringing call/CA1 applied fact",
            "event - applied fact",
        ]
    );
}

fn whatsapp(time: u8, changes: &[(&str, Value)]) -> Value {
    let changes = Vec::from_iter(
        changes.iter().map(|(field, value)| json!({"field": field, "value": value})),
    );
    json!({"object": "whatsapp_business_account", "entry": [{"id": "WABA", "time": time, "changes": changes}]})
}

fn message_status(status: &str, second: u32) -> Value {
    json!({"id": "wamid.1", "status": status, "timestamp": (1_772_370_000 + second).to_string()})
}

fn whatsapp_status(status: &Value) -> Value {
    whatsapp(1, &[("messages", json!({"statuses": [status]}))])
}

pub(super) fn whatsapp_payment(status: &str, second: u32) -> Value {
    let mut status = message_status(status, second);
    status["type"] = "payment".into();
    whatsapp_status(&status)
}

#[test]
fn whatsapp_statuses_of_one_second_are_ordered_by_rank() {
    let history =
        ["sent", "delivered", "read"].map(|status| whatsapp_status(&message_status(status, 0)));
    assert_eq!(outcomes("whatsapp", &history), ["message/wamid.1 read"]);
}

#[test]
fn nothing_in_a_mixed_whatsapp_batch_is_lost() {
    let messages = json!({
        "metadata": {"phone_number_id": "N1"}, "statuses": [{"id": "wamid.1", "status": "sent"}], "messages": [{"id": "wamid.2"}],
    });
    let changes = [("messages", messages), ("account_update", json!({"event": "VERIFIED"}))];
    assert_eq!(
        decisions("whatsapp", &[whatsapp(1, &changes), whatsapp(2, &changes)]),
        [
            "messages.statuses message/wamid.1 applied changed",
            "messages.messages inbound_message/wamid.2 applied fact",
            "account_update account/WABA applied fact",
            "messages.statuses message/wamid.1 duplicate",
            "messages.messages inbound_message/wamid.2 duplicate",
            "account_update account/WABA applied fact",
        ]
    );
    let items = contents(&preset("whatsapp", ""), &request(&[], whatsapp(1, &changes).to_string()))
        .unwrap()
        .items;
    assert_eq!(items[1].payload.text(), r#"{"id":"wamid.2","metadata":{"phone_number_id":"N1"}}"#);
}

#[test]
fn sendgrid_opens_are_never_late() {
    let event = |key: &str, name: &str, at: u8| json!({"sg_event_id": key, "sg_message_id": "m", "event": name, "timestamp": at});
    let history = [
        json!([event("a", "open", 9), event("b", "open", 5)]),
        json!([event("b", "open", 5), event("c", "delivered", 1)]),
    ];
    assert_eq!(
        decisions("sendgrid", &history),
        [
            "open message/m applied fact",
            "open message/m applied fact",
            "open message/m duplicate",
            "delivered message/m applied fact"
        ]
    );
}

#[test]
fn a_slack_message_follows_its_edits() {
    let callback = |key: &str, event: Value| json!({"type": "event_callback", "event_id": key, "event": event});
    let history = [
        callback(
            "a",
            json!({"type": "message", "channel": "C1", "ts": "9.000001", "event_ts": "9.000001", "text": "one"}),
        ),
        callback(
            "b",
            json!({"type": "message", "subtype": "message_changed", "channel": "C1", "event_ts": "10.000001", "message": {"ts": "9.000001"}}),
        ),
        callback(
            "c",
            json!({"type": "message", "subtype": "message_deleted", "channel": "C1", "event_ts": "10.000002", "deleted_ts": "9.000001"}),
        ),
    ];
    assert_eq!(outcomes("slack", &history), ["message/C1:9.000001 (deleted)"]);
    let others = [
        callback(
            "d",
            json!({"type": "reaction_added", "item": {"channel": "C1", "ts": "9.000001"}}),
        ),
        callback("e", json!({"type": "channel_created", "channel": {"id": "C2"}})),
        form("command=%2Fdeploy&trigger_id=1"),
        form("payload=%7B%22type%22%3A%22block_actions%22%7D"),
    ];
    assert_eq!(
        decisions("slack", &others),
        [
            "reaction_added message/C1:9.000001 applied fact",
            "channel_created - applied fact",
            "/deploy - applied fact",
            "block_actions - applied fact"
        ]
    );
}

#[test]
fn a_deleted_slack_message_that_has_replies_is_deleted() {
    let history = [
        json!({"type": "message", "channel": "C1", "ts": "9.1", "text": "one"}),
        json!({"type": "message", "subtype": "message_changed", "channel": "C1", "event_ts": "10.1", "message": {"ts": "9.1", "subtype": "tombstone"}}),
    ]
    .map(|event| json!({"event_id": event["subtype"].to_string(), "event": event}));
    assert_eq!(outcomes("slack", &history), ["message/C1:9.1 (deleted)"]);
}

#[test]
fn a_whatsapp_message_that_fails_on_one_device_is_still_delivered() {
    let history = [("sent", 0), ("delivered", 3), ("failed", 3), ("read", 7)]
        .map(|(status, second)| whatsapp_status(&message_status(status, second)));
    assert_eq!(outcomes("whatsapp", &history[..3]), ["message/wamid.1 delivered"]);
    assert_eq!(outcomes("whatsapp", &history), ["message/wamid.1 read"]);
}

#[test]
fn each_status_of_a_whatsapp_payment_is_a_fact() {
    // The third is a resend. The fourth is how a refund arrives.
    let history = [("pending", 0), ("captured", 4), ("captured", 4), ("captured", 50)]
        .map(|(status, second)| whatsapp_payment(status, second));
    assert_eq!(facts("whatsapp", &history), ["messages.statuses"; 3]);
    assert!(outcomes("whatsapp", &history).is_empty());
}

#[test]
fn each_member_of_a_whatsapp_group_is_heard() {
    for field in
        ["recipient_participant_id", "recipient_participant_user_id", "participant_recipient_id"]
    {
        let history = ["a", "b", "a"].map(|member| {
            whatsapp(
                1,
                &[(
                    "messages",
                    json!({"statuses": [{"id": "wamid.1", "status": "read", field: member}]}),
                )],
            )
        });
        assert_eq!(facts("whatsapp", &history), ["messages.statuses"; 2], "{field}");
    }
}

#[test]
fn a_whatsapp_message_keeps_the_errors_that_stand_beside_it() {
    let delivery = whatsapp(
        1,
        &[("messages", json!({"messages": [{"id": "wamid.1"}], "errors": [{"code": 1}]}))],
    );
    assert_eq!(
        items(&preset("whatsapp", ""), &delivery)[0].payload.text(),
        r#"{"id":"wamid.1","errors":[{"code":1}]}"#
    );
}

#[test]
fn the_documented_sendgrid_key_knows_a_retry_under_a_new_id() {
    let event = |name: &str, at: u8, mut rest: Value| {
        (rest["sg_message_id"], rest["email"]) = ("m".into(), "to@example.com".into());
        (rest["event"], rest["timestamp"]) = (name.into(), at.into());
        rest
    };
    let delivered = |key: &str| json!([event("delivered", 1, json!({"sg_event_id": key}))]);
    let clicks = ["c", "d"].map(|key| {
        event("click", 5, json!({"sg_event_id": key, "url": format!("https://example.com/{key}")}))
    });
    let keyless = json!([event("group_unsubscribe", 8, json!({"asm_group_id": 1}))]);
    let history = [delivered("a"), delivered("b"), json!(clicks), keyless.clone(), keyless];
    let source = documented("sg_message_id");
    for order in history.iter().permutations(history.len()) {
        let rows = run(&source, order).rows;
        let told =
            rows.iter().filter(|row| !row.effects.is_empty()).map(|row| row.event_type.as_str());
        assert_eq!(
            Vec::from_iter(told.sorted()),
            ["click", "click", "delivered", "group_unsubscribe"]
        );
    }
    for delivery in &history {
        assert_eq!(
            items(&source, delivery)[0].former_key,
            items(&preset("sendgrid", ""), delivery)[0].key
        );
    }
}
