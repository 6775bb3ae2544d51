//! A corrected key or id leads to what was stored under the former one, and an ordinary one has no
//! other.

use hookrail_core::presets::PRESETS;
use serde_json::json;

use super::code::{approval_by, merge_request};
use super::items;
use super::messaging::whatsapp_payment;
use super::payments::{adyen_report, customer_deleted, issuer_comments};
use super::stripe::about;
use crate::support::{contents, preset};

#[test]
fn no_sample_has_a_former_key_or_id() {
    for shipped in PRESETS {
        for item in contents(&preset(shipped.name, ""), &shipped.sample_request()).unwrap().items {
            assert_eq!((item.former_key, item.former_entity_id), (None, None), "{}", shipped.name);
        }
    }
}

#[test]
fn a_corrected_event_names_its_former_key_and_id() {
    let mut price = about(&json!({"id": "basic", "object": "price"}), "price.created", 0);
    price["livemode"] = true.into();
    for (name, delivery, key, id) in [
        (
            "adyen",
            adyen_report("North"),
            Some("REPORT_AVAILABLE:payouts.csv:true"),
            Some("payouts.csv"),
        ),
        ("adyen", issuer_comments("chargeback"), Some("ISSUER_COMMENTS:D1:true"), None),
        ("chargebee", customer_deleted(), Some("b:subscriptions"), None),
        ("whatsapp", whatsapp_payment("captured", 0), Some("wamid.1:captured"), None),
        ("stripe", price, None, Some("basic")),
        ("gitlab", merge_request("approval", 0), None, None),
    ] {
        let item = items(&preset(name, ""), &delivery).remove(0);
        assert_eq!(
            (item.former_key.as_deref(), item.former_entity_id.as_deref()),
            (key, id),
            "{delivery}"
        );
    }
    let plan =
        json!({"id": "a", "event_type": "plan_created", "content": {"plan": {"id": "gold"}}});
    assert_eq!(items(&preset("chargebee", ""), &plan)[0].former_entity_id.as_deref(), Some("gold"));
}

#[test]
fn a_gitlab_approval_without_a_header_names_the_key_that_it_has_as_a_snapshot() {
    let body = approval_by(1);
    let former = preset(
        "gitlab",
        "event_id = 'header:Idempotency-Key'\nentities.merge_request.rules.'*.approval'.meaning = 'snapshot'",
    );
    assert_eq!(items(&preset("gitlab", ""), &body)[0].former_key, items(&former, &body)[0].key);
}
