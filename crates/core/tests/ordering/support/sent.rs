//! An event as the provider writes it.

use hookrail_core::event::Event;
use hookrail_core::read::read;
use hookrail_core::request::Request;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{NOW, Shop, instant};

#[derive(Debug, Clone)]
pub struct Sent(pub Value);

fn sent(key: &str, event_type: &str, at: impl Into<Value>) -> Sent {
    Sent(json!({ "id": key, "type": event_type, "order": "o_1", "at": at.into() }))
}

pub fn snapshot(key: &str, at: impl Into<Value>, state: &str) -> Sent {
    sent(key, "order.updated", at).state(state).set("data", json!({}))
}

pub fn create(key: &str, at: impl Into<Value>, state: &str) -> Sent {
    snapshot(key, at, state).set("type", "order.created")
}

pub fn patch(key: &str, at: impl Into<Value>) -> Sent {
    sent(key, "order.patched", at).set("data", json!({}))
}

pub fn delete(key: &str, at: impl Into<Value>) -> Sent {
    sent(key, "order.deleted", at)
}

pub fn fact(key: &str, at: impl Into<Value>) -> Sent {
    sent(key, "order.refunded", at)
}

pub fn signal(key: &str, at: impl Into<Value>) -> Sent {
    sent(key, "order.touched", at)
}

impl Sent {
    /// Sets a member of the body itself.
    pub fn set(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }

    pub fn state(self, state: &str) -> Self {
        self.set("status", state)
    }

    /// Sets a field of the data.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["data"][field] = value.into();
        self
    }

    /// Sets a field of the data, and says what it was before.
    pub fn changing(mut self, field: &str, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        self.0["previous"][field] = from.into();
        self.with(field, to)
    }

    pub fn key(&self) -> &str {
        self.0["id"].as_str().unwrap()
    }

    /// The event as the shop's rules read it.
    pub fn read(&self, shop: &Shop, id: Uuid) -> Event {
        let request = Request { body: self.0.to_string().into(), ..Request::default() };
        let mut contents =
            read(&shop.source().handler.rules, &request, 1 << 20, instant(NOW)).unwrap();
        Event {
            id,
            received_at: instant(NOW),
            turn: None,
            reading: contents.items.remove(0).reading,
        }
    }
}
