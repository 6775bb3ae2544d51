//! An event of any type, shaped as its provider sends it. All of one provider's are about the same
//! object with the same content, and `key` changes only what tells one event from the next.

use serde_json::{Map, Value, json};

use super::form;

const AT: &str = "2026-03-01T13:00:00Z";
const SECONDS: i64 = 1_772_370_000;

/// An entry of a list: `name` or `name(variant)`.
#[derive(Clone, Copy)]
pub struct Listed<'a> {
    pub name: &'a str,
    pub variant: &'a str,
}

/// The type that carries a plain snapshot of what this type is about, where the provider has one.
pub fn snapshot_type(preset: &str, name: &str) -> Option<String> {
    let family = |mark| name.rsplit_once(mark).map_or(name, |(family, _)| family);
    match (preset, family('/')) {
        ("stripe", _) => Some(format!(
            "{}.updated",
            family('.').trim_start_matches("v1.").replace("v2.core.account_", "")
        )),
        ("paddle", _) => Some(format!("{}.updated", family('.'))),
        ("github", _) => Some(format!("{}.edited", family('.'))),
        ("gitlab", _) if name.contains("approv") => Some("merge_request.update".into()),
        ("chargebee", _) => Some("subscription_changed".into()),
        ("shopify", "orders") => Some("orders/updated".into()),
        ("shopify", family) => Some(format!("{family}/update")),
        ("slack", _)
            if name.starts_with("message.")
                || name.starts_with("reaction_")
                || name == "app_mention" =>
        {
            Some("message".into())
        }
        _ => None,
    }
}

pub fn adyen(Listed { name, variant }: Listed<'_>, key: u8) -> Value {
    let at = format!("2026-03-01T13:00:0{key}Z");
    match (name.rsplit_once('.'), variant) {
        (Some((code, success @ ("true" | "false"))), _) => {
            let item = json!({"eventCode": code, "success": success, "pspReference": key, "originalReference": "P1", "merchantAccountCode": "Shop"});
            json!({"notificationItems": [{"NotificationRequestItem": item}]})
        }
        (_, "") => {
            let number = name.starts_with("balancePlatform.transfer.").then_some(1);
            json!({"type": name, "timestamp": at, "data": {"id": "1", "sequenceNumber": number}})
        }
        (_, "classic") => {
            json!({"eventType": name, "eventDate": at, "pspReference": key, "content": {}})
        }
        _ => json!({"id": "1", "createdAt": at}),
    }
}

pub fn chargebee(Listed { name, variant }: Listed<'_>, key: u8) -> Value {
    let member = |member: &str| {
        let resource = json!({"id": "1", "resource_version": SECONDS * 1000});
        (member.to_owned(), if member.ends_with('s') { json!([resource]) } else { resource })
    };
    json!({"id": key, "event_type": name, "occurred_at": SECONDS, "content": Map::from_iter(variant.split(',').map(member))})
}

pub fn cloudevents(listed: Listed<'_>, key: u8) -> Value {
    json!({"specversion": "1.0", "id": key, "source": "/shop", "type": listed.name, "subject": "1", "data": {}})
}

/// The part before the first dot, and the rest.
fn halves(name: &str) -> (&str, Option<&str>) {
    name.split_once('.').map_or((name, None), |(first, rest)| (first, Some(rest)))
}

pub fn github(listed: Listed<'_>, key: u8) -> Value {
    let (event, action) = halves(listed.name);
    let object = match action {
        Some("pinned" | "unpinned") => json!({"id": 1, "updated_at": AT}),
        _ => json!({"id": 1, "updated_at": AT, "state": "open"}),
    };
    let member = if event.starts_with("issue") { "issue" } else { event };
    json!({"headers": {"X-GitHub-Event": event, "X-GitHub-Delivery": key.to_string()}, "body": {"action": action, member: object}})
}

pub fn gitlab(listed: Listed<'_>, key: u8) -> Value {
    let (kind, action) = halves(listed.name);
    let is_system = ["user_", "group_", "subgroup_", "key_", "project_", "repository_"]
        .iter()
        .any(|start| kind.starts_with(start));
    let body = if is_system {
        json!({"event_name": kind})
    } else {
        json!({"object_kind": kind, "object_attributes": {"id": 1, "state": "opened", "updated_at": AT, "action": action}})
    };
    json!({"headers": {"Idempotency-Key": key.to_string()}, "body": body})
}

pub fn mollie(listed: Listed<'_>, key: u8) -> Value {
    match listed.name {
        "payment" => form("id=tr_1"),
        name => {
            json!({"resource": "event", "id": key, "type": name, "entityId": "x_1", "createdAt": AT})
        }
    }
}

pub fn paddle(listed: Listed<'_>, key: u8) -> Value {
    json!({"event_id": key, "event_type": listed.name, "occurred_at": AT, "data": {"id": "x_1", "status": "active"}})
}

pub fn sendgrid(listed: Listed<'_>, key: u8) -> Value {
    let message = (listed.name != "account_status_change").then_some("m");
    json!([{"sg_event_id": key, "sg_message_id": message, "event": listed.name, "timestamp": SECONDS}])
}

pub fn shopify(Listed { name, .. }: Listed<'_>, key: u8) -> Value {
    let headers = json!({
        "X-Shopify-Topic": name, "X-Shopify-Shop-Domain": "shop", "X-Shopify-Webhook-Id": key.to_string(), "X-Shopify-Triggered-At": AT,
    });
    let is_level = name.starts_with("inventory_levels/");
    let body =
        if is_level { json!({"location_id": 1, "inventory_item_id": 2}) } else { json!({"id": 1}) };
    json!({"headers": headers, "body": body})
}

pub fn slack(Listed { name, variant }: Listed<'_>, key: u8) -> Value {
    if name.starts_with('/') {
        return form(&format!("command={name}&trigger_id={key}"));
    } else if variant == "interaction" {
        return form(&format!("payload={}", json!({"type": name, "trigger_id": key})));
    }
    let (kind, subtype) = halves(name);
    let (message, later) = (json!({"type": "message", "channel": "C1", "ts": "9.1"}), "10.1");
    let mut event = match subtype {
        _ if kind.starts_with("reaction_") => json!({"item": message, "event_ts": later}),
        Some("message_deleted") => json!({"channel": "C1", "deleted_ts": "9.1", "event_ts": later}),
        Some("message_changed" | "message_replied") => {
            json!({"channel": "C1", "message": {"ts": "9.1", "subtype": variant}, "event_ts": later})
        }
        _ => message,
    };
    (event["type"], event["subtype"]) = (kind.into(), subtype.into());
    json!({"type": "event_callback", "event_id": key, "event": event})
}

pub fn standard_webhooks(Listed { name, .. }: Listed<'_>, key: u8) -> Value {
    json!({"headers": {"webhook-id": key.to_string()}, "body": {"type": (name != "event").then_some(name), "data": {"id": 1}}})
}

pub fn stripe(Listed { name, variant }: Listed<'_>, key: u8) -> Value {
    let object = name.rsplit('.').nth(1).unwrap().replace("account_person", "person");
    let id = (variant != "no-id").then_some("x_1");
    let mut event = json!({"id": key, "type": name, "livemode": true});
    if name.starts_with("v1.") || name.starts_with("v2.") {
        (event["created"], event["related_object"]) =
            (AT.into(), json!({"id": id, "type": object}));
    } else {
        let status = match object.as_str() {
            "invoice" => "open",
            "payment_intent" => "requires_payment_method",
            _ => "active",
        };
        (event["created"], event["data"]) =
            (SECONDS.into(), json!({"object": {"id": id, "object": object, "status": status}}));
    }
    event
}

pub fn twilio(Listed { name, variant }: Listed<'_>, key: u8) -> Value {
    form(&match halves(name) {
        ("call", Some(status)) => format!("CallSid=CA1&CallStatus={status}&SequenceNumber={key}"),
        ("event", _) => {
            format!("EventType={variant}&MessageSid=IM1&DateUpdated=2026-03-01T13:00:0{key}Z")
        }
        (status, _) => format!("MessageSid=SM1&MessageStatus={status}"),
    })
}

pub fn unico_idcloud(listed: Listed<'_>, _: u8) -> Value {
    json!({"processId": "p1", "state": "PROCESS_STATE_FINISHED", "flow": "id", "result": listed.variant})
}

pub fn unico_idpay(listed: Listed<'_>, _: u8) -> Value {
    json!({"id": "t1", "status": listed.variant})
}

pub fn whatsapp(Listed { name, variant }: Listed<'_>, key: u8) -> Value {
    let (field, list) = halves(name);
    let at = SECONDS + i64::from(key);
    let element = match variant.split_once(',') {
        Some(("payment", status)) => {
            json!({"id": "wamid.1", "status": status, "type": "payment", "timestamp": at})
        }
        Some((_, status)) => {
            json!({"id": "wamid.1", "status": status, "recipient_participant_id": key})
        }
        None if variant.is_empty() => json!({"id": key}),
        // These come once for each message or call, so the next event is about another.
        None if field == "calls" || ["deleted", "warning"].contains(&variant) => {
            json!({"id": key, "status": variant})
        }
        None => json!({"id": "wamid.1", "status": variant, "timestamp": at}),
    };
    let value = list.map_or(json!({"event": "SAME"}), |list| json!({list: [element]}));
    json!({"entry": [{"id": "WABA", "time": at, "changes": [{"field": field, "value": value}]}]})
}
