//! Which Stripe events are about one object, and which about two that share an id.

use serde_json::{Value, json};

use super::stripe::about;
use super::{items, outcomes};
use crate::support::preset;

/// `around` has the members that say whose the event is.
fn snapshot(event_type: &str, object: &str, id: &str, around: &Value) -> Value {
    let mut event = around.clone();
    (event["id"], event["type"], event["created"]) =
        ("snapshot".into(), event_type.into(), 1_772_370_000.into());
    event["data"] = json!({"object": {"id": id, "object": object}});
    event
}

fn thin(event_type: &str, object: &str, id: &str, around: &Value) -> Value {
    let mut event = around.clone();
    (event["id"], event["type"]) = ("thin".into(), format!("v1.{event_type}").into());
    event["created"] = "2026-03-01T13:00:00.123Z".into();
    event["related_object"] = json!({"id": id, "type": object});
    event
}

/// The event's entity as `kind/id`, and its former id.
fn entity(event: &Value) -> (String, Option<String>) {
    let item = items(&preset("stripe", ""), event).remove(0);
    let (kind, id) = item.reading.entity().unwrap();
    (format!("{kind}/{id}"), item.former_entity_id)
}

#[test]
fn a_price_is_deleted_without_the_product_of_its_id() {
    let history = [("product", "created", 0), ("price", "created", 3), ("price", "deleted", 8)]
        .map(|(object, action, at)| {
            let mut event =
                about(&json!({"id": "basic", "object": object}), &format!("{object}.{action}"), at);
            event["livemode"] = true.into();
            event
        });
    assert_eq!(
        outcomes("stripe", &history),
        ["object/own:live:price:basic (deleted)", "object/own:live:product:basic -"]
    );
}

#[test]
fn an_organizations_accounts_are_kept_apart_and_each_customer_is_one() {
    let [first, second] =
        ["acct_1", "acct_2"].map(|context| json!({"context": context, "livemode": true}));
    let mut history = [
        snapshot("product.created", "product", "basic", &first),
        snapshot("product.created", "product", "basic", &second),
        snapshot("customer.created", "customer", "cus_7", &first),
        thin("customer.updated", "customer", "cus_7", &first),
    ];
    for (key, event) in history.iter_mut().enumerate() {
        event["id"] = key.into();
    }
    assert_eq!(
        outcomes("stripe", &history),
        [
            "customer/acct_1:cus_7 -",
            "object/acct_1:live:product:basic -",
            "object/acct_2:live:product:basic -"
        ]
    );
}

#[test]
fn only_an_id_that_can_be_anothers_is_qualified_and_it_keeps_its_former_one() {
    for (event_type, object, id, live, qualified) in [
        ("price.updated", "price", "price_1", true, None),
        ("price.updated", "price", "price_1", false, None),
        ("price.updated", "price", "prod_1", true, Some("live")),
        ("price.updated", "price", "gold", false, Some("test")),
        ("product.updated", "product", "prod_1", true, None),
        ("product.updated", "product", "prod_1", false, Some("test")),
        ("product.updated", "product", "price_1", true, Some("live")),
        ("account.updated", "account", "acct_1", true, None),
        ("account.updated", "account", "acct_1", false, Some("test")),
        ("capability.updated", "capability", "transfers", true, None),
        ("capability.updated", "capability", "transfers", false, Some("test")),
        ("person.updated", "person", "person_1", false, Some("test")),
        ("account.external_account.updated", "card", "card_1", true, None),
        ("account.external_account.updated", "bank_account", "ba_1", false, Some("test")),
        ("source.chargeable", "source", "src_1", true, None),
        ("payment_method.updated", "payment_method", "pm_1", false, None),
        ("payment_method.updated", "payment_method", "card_1", true, Some("live")),
        ("payment_method.updated", "payment_method", "ba_1", true, Some("live")),
        ("payment_method.updated", "payment_method", "src_1", true, Some("live")),
        (
            "reporting.report_type.updated",
            "reporting.report_type",
            "balance.summary.1",
            false,
            Some("test"),
        ),
        ("payout.paid", "payout", "po_1", false, None),
    ] {
        for (account, plain) in [(None, id.to_owned()), (Some("acct_1"), format!("acct_1:{id}"))] {
            let expected = match qualified {
                Some(mode) => (
                    format!("object/{}:{mode}:{object}:{id}", account.unwrap_or("own")),
                    Some(plain),
                ),
                None => (format!("object/{plain}"), None),
            };
            let around = json!({"account": account, "livemode": live});
            assert_eq!(entity(&snapshot(event_type, object, id, &around)), expected);
        }
    }
}

#[test]
fn a_capability_belongs_to_the_account_that_it_names() {
    let mut event = snapshot("capability.updated", "capability", "transfers", &json!({}));
    event["data"]["object"]["account"] = "acct_1".into();
    assert_eq!(entity(&event), ("object/acct_1:transfers".into(), Some("transfers".into())));
}

#[test]
fn the_account_wins_over_the_context() {
    let around = json!({"account": "acct_1", "context": "acct_2"});
    for (event_type, expected) in [
        ("customer.updated", "customer/acct_1:x"),
        ("payout.paid", "object/acct_1:x"),
        ("plan.updated", "named_object/acct_1:live:plan:x"),
    ] {
        assert_eq!(entity(&snapshot(event_type, "plan", "x", &around)), (expected.into(), None));
    }
}

#[test]
fn a_thin_event_is_about_the_entity_of_its_snapshot() {
    for (event_type, object, id) in [
        ("customer.subscription.updated", "subscription", "sub_1"),
        ("payment_intent.created", "payment_intent", "pi_1"),
        ("invoice.updated", "invoice", "in_1"),
        ("charge.updated", "charge", "ch_1"),
        ("customer.updated", "customer", "cus_1"),
        ("coupon.updated", "coupon", "gold"),
        ("product.updated", "product", "gold"),
        ("product.updated", "product", "prod_1"),
        ("price.updated", "price", "price_1"),
        ("account.updated", "account", "acct_9"),
        ("payment_method.updated", "payment_method", "card_1"),
    ] {
        for (account, context, live) in [
            (None, None, true),
            (None, None, false),
            (None, Some("acct_1"), true),
            (Some("acct_2"), Some("acct_2"), false),
            (Some("acct_2"), Some("acct_1/acct_2"), true),
        ] {
            let around = json!({"account": account, "context": context, "livemode": live});
            let whole = entity(&snapshot(event_type, object, id, &around));
            let thin = entity(&thin(
                event_type,
                object,
                id,
                &json!({"context": context, "livemode": live}),
            ));
            assert_eq!(thin.0, whole.0);
            // Both lead to the entity that an organization's snapshots made without their context.
            if account.is_none() && context.is_some() {
                let former = if object == "coupon" { "own:live:coupon:gold" } else { id };
                assert_eq!([whole.1.as_deref(), thin.1.as_deref()], [Some(former); 2]);
            }
        }
    }
}

#[test]
fn a_thin_deletion_deletes_what_a_snapshot_made() {
    for object in ["plan", "coupon", "product", "price", "person"] {
        let around = json!({"context": "acct_1", "livemode": false});
        let history = [
            snapshot(&format!("{object}.created"), object, "gold", &around),
            thin(&format!("{object}.deleted"), object, "gold", &around),
        ];
        let outcomes = outcomes("stripe", &history);
        assert!(matches!(&outcomes[..], [only] if only.ends_with("(deleted)")), "{outcomes:?}");
    }
}
