//! A delivery as bytes: a line of JSON, and then the body as it was sent.
//!
//! It carries its rules. They decided the provider's answer, and by the time that it is stored no
//! process may have them any more.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use hookrail_broker::SpoolMessage;
use hookrail_core::limits;
use hookrail_core::read::read;
use hookrail_core::request::{Headers, Request};
use hookrail_core::rules::Handler;
use hookrail_core::settings::{Live, Settings};
use hookrail_store::ingest::Delivery;
use hookrail_store::{Error, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::locked;

/// How much of a body one message has. A broker limits the size of a message, and a consumer holds
/// hundreds.
const PART_BYTES: usize = 64 << 10;
const RULES_BYTES: u64 = 16 << 20;

/// What a release has put in the spool, every later one must read.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Head {
    source: String,
    environment: Option<String>,
    received_at: Timestamp,
    key_id: Option<String>,
    headers: String,
    problem: Option<String>,
    handler_version: String,
    /// Deflated, in base64.
    rules: String,
}

/// Remembers each handler version's rules, packed and read.
pub(crate) struct Codec {
    settings: Live<Settings>,
    packed: Mutex<HashMap<String, String>>,
    handlers: Mutex<HashMap<String, Arc<Handler>>>,
}

impl Codec {
    pub fn new(settings: Live<Settings>) -> Self {
        Self { settings, packed: Mutex::default(), handlers: Mutex::default() }
    }

    pub fn encode(&self, delivery: &Delivery) -> Vec<SpoolMessage> {
        let Delivery { id, body, handler, .. } = delivery;
        let pack = || {
            let mut packed = Vec::new();
            let mut encoder = DeflateEncoder::new(handler.text.as_bytes(), Compression::best());
            encoder.read_to_end(&mut packed).map(|_| STANDARD.encode(packed)).unwrap_or_default()
        };
        let head = Head {
            source: delivery.source.clone(),
            environment: delivery.environment.clone(),
            received_at: delivery.received_at,
            key_id: delivery.key_id.clone(),
            headers: delivery.headers.clone(),
            problem: delivery.problem.clone(),
            handler_version: handler.version.clone(),
            rules: locked(&self.packed).entry(handler.version.clone()).or_insert_with(pack).clone(),
        };
        let head = serde_json::to_vec(&head).unwrap_or_default();
        let parts = body.len().div_ceil(PART_BYTES).max(1);
        let message = |part: usize| {
            let slice = body.slice(part * PART_BYTES..body.len().min((part + 1) * PART_BYTES));
            let bytes = if part == 0 { [&head[..], b"\n", &slice].concat().into() } else { slice };
            SpoolMessage { id: *id, part: part as u32, parts: parts as u32, bytes }
        };
        (0..parts).map(message).collect()
    }

    /// `bytes` are those of all its parts. Gives what the gateway would have stored.
    pub fn decode(&self, id: Uuid, bytes: &Bytes) -> Result<Delivery> {
        let line = bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let head: Head = serde_json::from_slice(&bytes[..line]).map_err(|_| {
            Error::Unreadable(
                "a message in the spool is a newer release's, or not Hookrail's".into(),
            )
        })?;
        let handler = self.handler(&head)?;
        let (headers, body) = (Headers::from_lines(&head.headers), bytes.slice(line..));
        let request = Request { headers, body, ..Request::default() };
        let contents = read(&handler.rules, &request, limits::BODY_BYTES, head.received_at);
        let unread = contents.as_ref().err().map(ToString::to_string);
        let contents = contents.unwrap_or_default();
        Ok(Delivery {
            id,
            source: head.source,
            environment: head.environment,
            received_at: head.received_at,
            key_id: head.key_id,
            provider_id: contents.delivery_id,
            headers: head.headers,
            body: request.body,
            handler,
            items: contents.items,
            problem: head.problem.or(unread),
        })
    }

    /// The settings' own if it is the same, since only that knows how to find an event's account.
    fn handler(
        &self,
        Head { source, handler_version: version, rules, .. }: &Head,
    ) -> Result<Arc<Handler>> {
        let present = self.settings.current().sources.get(source).map(|it| it.handler.clone());
        let known = present.filter(|handler| handler.version == *version);
        if let Some(handler) = known.or_else(|| locked(&self.handlers).get(version).cloned()) {
            return Ok(handler);
        }
        let (packed, mut text) = (STANDARD.decode(rules).unwrap_or_default(), String::new());
        DeflateDecoder::new(&packed[..])
            .take(RULES_BYTES)
            .read_to_string(&mut text)
            .map_err(|_| Error::Unreadable("the rules of a message in the spool".into()))?;
        let handler = Handler::stored(version.clone(), text)
            .map_err(|_| Error::Newer("a message in the spool".into()))?;
        Ok(locked(&self.handlers).entry(version.clone()).or_insert(handler.into()).clone())
    }
}
