//! Generated histories, shuffled, repeated and delayed, against what truly happened.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use hookrail_core::forward::Remark;
use hookrail_core::simulate::Forwarded;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::billing::{Billing, Books};
use crate::support::*;

fn sent(rows: &[Forwarded]) -> impl Iterator<Item = Value> {
    rows.iter().filter(|row| row.at.is_some()).map(payload)
}

#[test]
fn a_naive_handler_ends_right_and_books_each_payment_once() {
    let settings = settings(STRIPE, PROVIDER);
    let (mut wrong_directly, mut remarks) = (0, HashSet::new());
    for seed in 0..400 {
        let mut billing = Billing::generate(seed, 1);
        // Far beyond `settle`, and within `parent_wait`.
        let deliveries = billing.deliveries(8.0);
        let rows = play(&settings, &deliveries);
        let (mut direct, mut behind) = (Books::default(), Books::default());
        deliveries.iter().for_each(|(_, event)| direct.handle(event));
        sent(&rows).for_each(|event| behind.handle(&event));

        assert_eq!(behind, billing.truth, "seed {seed}");
        assert!(sent(&rows).map(|event| event["id"].to_string()).all_unique(), "seed {seed}");
        let accounted: HashSet<_> = rows.iter().filter_map(|row| row.line).collect();
        assert_eq!(accounted.len(), billing.events.len(), "seed {seed}");
        wrong_directly += usize::from(direct != billing.truth);
        remarks.extend(rows.iter().filter_map(|row| row.remark));
    }
    assert!(wrong_directly > 300);
    use Remark::*;
    let reached = [Unchanged, Refreshed, Doubted, NoLongerTrue, EntityDeleted];
    assert!(remarks.is_superset(&reached.into()));
}

#[test]
fn events_that_arrive_within_settle_all_go_out_unchanged_and_in_order() {
    let settings = settings(STRIPE, PROVIDER);
    for seed in 0..200 {
        let mut billing = Billing::generate(seed, 1);
        let rows = play(&settings, &billing.deliveries(1.9));
        // Events with equal content have no order among themselves.
        let by_object = |events: &mut dyn Iterator<Item = Value>| {
            let objects = events.map(|event| event["data"]["object"].clone());
            objects.into_group_map_by(|object| object["id"].to_string())
        };
        let happened = billing.events.iter().cloned();
        let got = by_object(&mut sent(&rows));
        for (id, history) in by_object(&mut happened.clone()) {
            assert_eq!(json!(got[&id]).to_string(), json!(history).to_string(), "seed {seed}");
        }
        let texts =
            |events: &mut dyn Iterator<Item = Value>| events.map(|it| it.to_string()).sorted();
        assert!(texts(&mut sent(&rows)).eq(texts(&mut happened.clone())), "seed {seed}");
    }
}

#[test]
fn under_any_delay_snapshots_never_go_back_and_patches_add_up() {
    let change = "[sources.s.forward.change]\ntypes.order = 'order.updated'
                  fields = { '/id' = '{key}', '/type' = '{type}', '/data' = '{data}' }";
    for (seed, order_by) in (0..600).zip(["version", "sequence"].iter().cycle()) {
        let keys =
            format!("order = '{order_by}'\nstate = {{ optional = '/data/status' }}\n{change}");
        let (settings, mut random) = (settings(&shop(&keys), PROVIDER), Rng::with_seed(seed));
        let (has_patches, mut truth, mut deliveries) = (seed % 3 == 0, json!({}), Vec::new());
        for at in 1..random.u64(3..10) {
            let is_patch = has_patches && at > 1 && random.bool();
            let mut fields = json!({ "n": at, format!("f{}", random.u8(0..3)): at });
            if at == 1 || random.bool() {
                fields["status"] = random.choice(["on", "off"]).into();
            }
            truth.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            let event = match at {
                1 => order("created", at, truth.clone()),
                _ if is_patch => order("patched", at, fields),
                _ => order("updated", at, truth.clone()),
            };
            deliveries.push((random.f64() * 20.0, event));
        }
        deliveries.sort_by(|a, b| a.0.total_cmp(&b.0));
        truth["id"] = "o_1".into();

        let (mut row, mut newest) = (json!({}), 0);
        for event in sent(&play(&settings, &deliveries)) {
            let fields = event["data"].as_object().unwrap().clone();
            let n = fields["n"].as_u64().unwrap();
            // Only a late create may be ahead of what follows it.
            assert!(n >= newest || has_patches, "seed {seed}");
            newest = if event["type"] == "order.created" { newest } else { n };
            if event["type"] != "order.patched" {
                row = json!({});
            }
            row.as_object_mut().unwrap().extend(fields);
        }
        assert_eq!(row, truth, "seed {seed}");
    }
}

#[test]
fn an_event_about_several_resources_goes_out_once_and_leaves_each_right() {
    let settings =
        settings("preset = 'chargebee'\nsecrets = [{ id = 'k', value = 'a:b' }]", PROVIDER);
    for seed in 0..300 {
        let (mut random, mut truth) = (Rng::with_seed(seed), BTreeMap::<&str, Value>::new());
        let (mut deliveries, mut payments) = (Vec::new(), 0);
        let delay = if seed % 2 == 0 { 1.5 } else { 20.0 };
        for number in 0..random.u64(2..9) {
            let (event_type, changed, shown): (_, &[&str], &[&str]) = match random.u8(0..3) {
                _ if number == 0 => ("subscription_created", &["subscription", "customer"], &[]),
                0 => ("customer_changed", &["customer"], &[]),
                1 => ("subscription_changed", &["subscription"], &["customer"]),
                _ => ("payment_succeeded", &["subscription"], &["customer"]),
            };
            payments += u32::from(event_type == "payment_succeeded");
            for name in changed {
                let status = random.choice(["active", "paused"]);
                let version = 1_760_000_000_000 + number;
                let resource = json!({ "id": name, "status": status, "resource_version": version });
                truth.insert(name, resource);
            }
            let content: Value =
                changed.iter().chain(shown).map(|it| (*it, truth[it].clone())).collect();
            let event = json!({ "id": format!("ev_{number}"), "event_type": event_type, "content": content });
            deliveries.push((random.f64() * delay, event));
        }
        deliveries.sort_by(|a, b| a.0.total_cmp(&b.0));

        let rows = play(&settings, &deliveries);
        let mut has = BTreeMap::new();
        for event in sent(&rows) {
            has.extend(event["content"].as_object().unwrap().clone());
            payments -= u32::from(event["event_type"] == "payment_succeeded");
        }
        assert_eq!((json!(has), payments), (json!(truth), 0), "seed {seed}");
        assert!(sent(&rows).map(|event| event["id"].to_string()).all_unique(), "seed {seed}");
        if delay < 2.0 {
            let happened = deliveries.iter().map(|(_, event)| event.to_string()).sorted();
            assert!(sent(&rows).map(|it| it.to_string()).sorted().eq(happened), "seed {seed}");
            assert!(rows.iter().all(|row| row.at < Some(8.0)), "seed {seed}: lanes have stalled");
        }
    }
}
