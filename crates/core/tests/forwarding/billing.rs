//! Invented billing histories in Stripe's shape, their true outcome, and a naive handler. Nothing
//! here uses Hookrail's code.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

/// What an application has: each object by its id, and how often it booked each invoice.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Books {
    pub objects: BTreeMap<String, Value>,
    pub payments: BTreeMap<String, u32>,
}

impl Books {
    /// It keeps no event ids, writes what it is given, and ignores a child whose parent it lacks.
    pub fn handle(&mut self, event: &Value) {
        let object = &event["data"]["object"];
        let id = object["id"].as_str().unwrap().to_owned();
        let subscription = &object["parent"]["subscription_details"]["subscription"];
        let mut parents = [&object["customer"], &object["subscription"], subscription].into_iter();
        if !parents.all(|parent| parent.as_str().is_none_or(|id| self.objects.contains_key(id))) {
            return;
        }
        match event["type"].as_str().unwrap() {
            "invoice.deleted" => drop(self.objects.remove(&id)),
            event_type => {
                if event_type == "invoice.paid" {
                    *self.payments.entry(id.clone()).or_default() += 1;
                }
                self.objects.insert(id, object.clone());
            }
        }
    }
}

pub struct Billing {
    /// In the order in which they happened.
    pub events: Vec<Value>,
    pub truth: Books,
    second: u64,
    random: Rng,
}

impl Billing {
    pub fn generate(seed: u64, customers: usize) -> Self {
        let (events, truth) = Default::default();
        let mut billing = Self { events, truth, second: 0, random: Rng::with_seed(seed) };
        for number in 0..customers {
            billing.second = 1_760_000_000;
            billing.customer(number);
        }
        billing
    }

    /// Each event once or more, with the second at which it arrives: up to `delay` after its own.
    pub fn deliveries(&mut self, delay: f64) -> Vec<(f64, Value)> {
        let mut all = Vec::new();
        for event in &self.events {
            let at = (event["created"].as_u64().unwrap() - 1_760_000_000) as f64;
            for _ in 0..1 + usize::from(self.random.u8(0..5) == 0) {
                all.push((at + self.random.f64() * delay, event.clone()));
            }
        }
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all
    }

    fn customer(&mut self, number: usize) {
        let (customer, subscription) = (format!("cus_{number}"), format!("sub_{number}"));
        self.emit("customer.created", &customer, json!({ "email": "0@example.com" }));
        let start = json!({ "customer": customer, "status": "incomplete", "seats": 1 });
        self.emit("customer.subscription.created", &subscription, start);
        for month in 0..self.random.usize(1..4) {
            let is_paid = self.invoice(&format!("in_{number}_{month}"), &customer, &subscription);
            let status = if is_paid || month == 0 { "active" } else { "past_due" };
            self.change(
                "customer.subscription.updated",
                &subscription,
                json!({ "status": status }),
            );
            // Each names the number before it, so a tie of them has one order.
            for _ in 0..self.random.usize(0..4) {
                let seats = self.truth.objects[&subscription]["seats"].as_u64().unwrap() + 1;
                self.change(
                    "customer.subscription.updated",
                    &subscription,
                    json!({ "seats": seats }),
                );
            }
            self.second += self.random.u64(1..3);
            let email = format!("{}@example.com", month + 1);
            self.change("customer.updated", &customer, json!({ "email": email }));
        }
        if self.random.bool() {
            self.emit(
                "customer.subscription.deleted",
                &subscription,
                json!({ "status": "canceled" }),
            );
        }
    }

    /// Says whether it was paid.
    fn invoice(&mut self, id: &str, customer: &str, subscription: &str) -> bool {
        let mut draft = json!({ "customer": customer, "status": "draft", "attempts": 0 });
        if self.random.bool() {
            draft["subscription"] = subscription.into();
        } else {
            draft["parent"] = json!({ "subscription_details": { "subscription": subscription } });
        }
        self.emit("invoice.created", id, draft);
        if self.random.u8(0..8) == 0 {
            self.emit("invoice.deleted", id, json!({}));
            self.truth.objects.remove(id);
            return false;
        }
        self.emit("invoice.finalized", id, json!({ "status": "open" }));
        if self.random.bool() {
            self.emit("invoice.sent", id, json!({}));
        }
        if self.random.u8(0..3) == 0 {
            self.emit("invoice.payment_failed", id, json!({ "attempts": 1 }));
            self.second += self.random.u64(0..3);
            if self.random.u8(0..3) == 0 {
                return false;
            }
        }
        self.change("invoice.updated", id, json!({ "status": "paid" }));
        self.push("invoice.paid", id, None);
        self.truth.payments.insert(id.into(), 1);
        true
    }

    /// An event with `previous_attributes`, unless nothing changes.
    fn change(&mut self, event_type: &str, id: &str, fields: Value) {
        let old = &self.truth.objects[id];
        let changed =
            fields.as_object().unwrap().iter().filter(|(name, value)| old[name] != **value);
        let previous: Value = changed.map(|(name, _)| (name.clone(), old[name].clone())).collect();
        if previous != json!({}) {
            self.write(id, fields);
            self.push(event_type, id, Some(previous));
        }
    }

    fn emit(&mut self, event_type: &str, id: &str, fields: Value) {
        self.write(id, fields);
        self.push(event_type, id, None);
    }

    fn write(&mut self, id: &str, fields: Value) {
        self.second += u64::from(self.random.u8(0..4) == 0);
        let object = self.truth.objects.entry(id.into()).or_insert(json!({ "id": id }));
        object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }

    fn push(&mut self, event_type: &str, id: &str, previous: Option<Value>) {
        let mut data = json!({ "object": self.truth.objects[id] });
        previous.into_iter().for_each(|previous| data["previous_attributes"] = previous);
        let key = format!("evt_{}", self.events.len());
        self.events
            .push(json!({ "id": key, "type": event_type, "created": self.second, "data": data }));
    }
}
