//! The signed requests that the load sends.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};

use crate::support::{SECRET, signature};

pub const BODY_BYTES: usize = 1024;

/// The source that gets events like Stripe's. All others get plain ones of [`BODY_BYTES`].
pub const STRIPE: &str = "stripe";
const STRIPE_BYTES: usize = 5 << 10;

pub struct Provider {
    source: &'static str,
    entities: u64,
    padding: String,
}

impl Provider {
    pub fn new(source: &'static str, entities: u64) -> Self {
        let padding = if source == STRIPE { stripe_members() } else { random(2 * BODY_BYTES) };
        Self { source, entities, padding }
    }

    /// Event n is version `1 + n / entities` of entity `n % entities`. `due` comes back with its
    /// effect.
    pub fn request(&self, number: u64, due: Duration) -> String {
        let (key, now) = (format!("evt_{:032x}", fastrand::u128(..)), jiff::Timestamp::now());
        let (entity, at) = (number % self.entities, 1 + number / self.entities);
        let (now, due) = (now.as_second().to_string(), due.as_micros());
        let (headers, body) = if self.source == STRIPE {
            let body = self.stripe(&key, entity, at, due);
            let mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
            let mac = mac.chain_update(&now).chain_update(".").chain_update(&body).finalize();
            (format!("stripe-signature: t={now},v1={}", hex::encode(mac.into_bytes())), body)
        } else {
            let body = self.plain(&key, entity, at, due);
            let signature = signature(SECRET, &key, &now, body.as_bytes());
            let headers = format!(
                "webhook-id: {key}\r\nwebhook-timestamp: {now}\r\nwebhook-signature: {signature}"
            );
            (headers, body)
        };
        format!(
            "POST /in/{} HTTP/1.1\r\nhost: hookrail\r\ncontent-type: application/json\r\n\
             {headers}\r\ncontent-length: {}\r\n\r\n{body}",
            self.source,
            body.len(),
        )
    }

    /// Its note is random, so that nothing gains by compressing it.
    fn plain(&self, key: &str, entity: u64, at: u64, due: u128) -> String {
        let body = format!(
            r#"{{"id":"{key}","type":"order.updated","at":{at},"data":{{"id":"o_{entity}","status":"confirmed","due":{due},"note":""#
        );
        let note = &self.padding[fastrand::usize(..BODY_BYTES)..][..BODY_BYTES - body.len() - 3];
        body + note + r#""}}"#
    }

    /// Every fifth entity is a customer, and the four after it are its subscriptions.
    fn stripe(&self, key: &str, entity: u64, at: u64, due: u128) -> String {
        let (of, id) = match entity % 5 {
            0 => ("customer", format!("cus_{entity}")),
            _ => ("customer.subscription", format!("sub_{entity}")),
        };
        let (change, customer) = (if at == 1 { "created" } else { "updated" }, entity / 5 * 5);
        let (created, members) = (1_700_000_000 + at, &self.padding);
        format!(
            r#"{{
  "id": "{key}",
  "object": "event",
  "api_version": "2025-09-30.clover",
  "created": {created},
  "data": {{
    "object": {{
      "id": "{id}",
      "customer": "cus_{customer}",{members}
      "status": "active",
      "due":{due}
    }}
  }},
  "livemode": true,
  "type": "{of}.{change}"
}}"#
        )
    }
}

/// Indented like Stripe's: nulls, ids, numbers and small objects, under names that share words.
fn stripe_members() -> String {
    let words = "amount billing cancel collection currency default description discount end \
                 interval invoice method payment period price settings source start tax trial";
    let (words, mut members) = (Vec::from_iter(words.split(' ')), String::new());
    let name = |number: usize| format!("{}_{}", words[number % 20], words[number * 7 / 20 % 20]);
    for number in 0.. {
        let value = match number % 8 {
            0 => format!("\"obj_{}\"", random(24)),
            1 => fastrand::u32(..).to_string(),
            2 => format!("{{\n        \"{}\": false\n      }}", name(number + 3)),
            _ => "null".into(),
        };
        members += &format!("\n      \"{}_{number}\": {value},", name(number));
        if members.len() >= STRIPE_BYTES - 350 {
            break;
        }
    }
    members
}

fn random(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}
