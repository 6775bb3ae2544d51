//! Settings from text, and deliveries on a clock.

use std::io;
use std::time::Duration;

use hookrail_core::settings::{Loaded, Needs, SecretReader, Settings, load};
use hookrail_core::simulate::{Forwarded, forwarding};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

pub const STRIPE: &str = "preset = 'stripe'\nsecrets = [{ id = 'k', value = 'whsec_x' }]";
pub const PROVIDER: &str = "format = 'provider'";

pub struct Outside;

impl SecretReader for Outside {
    fn env(&self, _: &str) -> Option<String> {
        None
    }

    fn file(&self, _: &str) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }
}

pub fn now() -> Timestamp {
    Timestamp::from_second(1_790_000_000).unwrap()
}

/// The source `s` and the destination `app`, with these keys.
pub fn loaded(source: &str, destination: &str) -> Loaded {
    let url = if destination.contains("url =") { "" } else { "url = 'http://app.example:3000/in'" };
    let text = format!("[destinations.app]\n{url}\n{destination}\n[sources.s]\n{source}");
    load(&text, Needs { outbound: true, ..Needs::NONE }, &Outside)
}

pub fn settings(source: &str, destination: &str) -> Settings {
    let loaded = loaded(source, destination);
    loaded.settings.unwrap_or_else(|| panic!("{:#?}", loaded.problems))
}

/// Each delivery with the second at which it arrives.
pub fn play(settings: &Settings, deliveries: &[(f64, Value)]) -> Vec<Forwarded> {
    let text = deliveries.iter().map(|(_, body)| body).join("\n");
    let arrives = |number: usize| Duration::from_secs_f64(deliveries[number].0);
    forwarding(settings, ("s", "app"), &text, now(), arrives).unwrap()
}

pub fn payload(row: &Forwarded) -> Value {
    serde_json::from_str(row.payload.as_ref().unwrap().text()).unwrap()
}

/// `LINE remark`, with `-` for the line of a change that no event led to.
pub fn remarks(rows: &[Forwarded]) -> Vec<String> {
    let word = |row: &Forwarded| {
        let line = row.line.map_or("-".into(), |line| line.to_string());
        format!("{line} {}", row.remark.map_or(row.outcome, |remark| remark.as_str()))
    };
    rows.iter().map(word).collect()
}

/// A Stripe event, whose key is its type and time.
pub fn stripe(event_type: &str, created: u64, object: Value) -> Value {
    let id = format!("evt_{event_type}_{created}_{}", object["id"].as_str().unwrap());
    json!({ "id": id, "type": event_type, "created": created, "data": { "object": object } })
}

pub fn invoice(event_type: &str, created: u64, status: &str) -> Value {
    stripe(&format!("invoice.{event_type}"), created, json!({ "id": "in_1", "status": status }))
}

/// A provider of one's own, with the kind `order`. These keys are added to that.
pub fn shop(keys: &str) -> String {
    format!(
        "auth = {{ scheme = 'none' }}\nevent_id = '/id'\nevent_type = '/type'
         unknown_types = 'archive'\n[sources.s.entities.order]\ntypes = ['order.*']
         id = '/data/id'\ndata = '/data'\nposition = '/at'
         rules.'order.created'.meaning = 'create'\nrules.'order.deleted'.meaning = 'delete'
         rules.'order.patched'.meaning = 'patch'\nrules.'order.refunded'.meaning = 'fact'\n{keys}"
    )
}

pub fn order(event_type: &str, at: u64, mut data: Value) -> Value {
    data["id"] = "o_1".into();
    let id = format!("{event_type}{at}{data}");
    json!({ "id": id, "type": format!("order.{event_type}"), "at": at, "data": data })
}
