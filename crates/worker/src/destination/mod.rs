//! A destination is an [`Encoder`], which says what is sent, and a [`Transport`], which says how.
//! Order, retries and limits are the same for all of them, and are in `deliver`.

mod http;
mod standard_webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hookrail_core::effect::Body;
use hookrail_core::settings::{Destination, SecretReader};
use jiff::Timestamp;
use tokio::sync::{Notify, Semaphore};

use self::http::Http;
use self::standard_webhooks::StandardWebhooks;

/// How many KiB of large bodies are in memory at once, for one destination.
pub const LARGE_BODIES: usize = 32 << 10;

pub trait Encoder: Send + Sync {
    /// Called for each attempt. The message's body must be the same bytes every time.
    fn encode(&self, effect: Body, now: Timestamp) -> Result<Message, String>;
}

pub trait Transport: Send + Sync {
    /// Returns within the destination's timeout. No error may quote its URL, which is a secret.
    fn send(&self, message: Message) -> BoxFuture<'_, Outcome>;
}

pub struct Message {
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

/// What came of sending a message.
#[derive(Default)]
pub struct Outcome {
    /// `None` if the destination took it.
    pub error: Option<String>,
    /// How long the destination asked to be left alone.
    pub retry_after: Option<Duration>,
    pub http_status: Option<u16>,
    /// The start of its answer.
    pub excerpt: Option<Vec<u8>>,
}

impl Outcome {
    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }
}

/// A destination with its secrets read.
pub struct Target {
    pub name: String,
    pub settings: Destination,
    pub encoder: Box<dyn Encoder>,
    pub transport: Box<dyn Transport>,
    /// In KiB, for the bodies that are too large to come with their lease.
    pub memory: Semaphore,
    /// Spares its dispatcher the wait for the next look at the database.
    pub effects_due: Notify,
}

/// Every destination, by name.
pub type Targets = HashMap<String, Arc<Target>>;

impl Target {
    /// The one place that picks a destination's encoder and its transport.
    pub fn new(
        name: &str,
        settings: &Destination,
        secrets: &dyn SecretReader,
        client: &reqwest::Client,
    ) -> Result<Self, String> {
        Ok(Self {
            name: name.into(),
            settings: settings.clone(),
            encoder: Box::new(StandardWebhooks::new(settings, secrets)?),
            transport: Box::new(Http::new(settings, secrets, client.clone())?),
            memory: Semaphore::new(LARGE_BODIES),
            effects_due: Notify::new(),
        })
    }
}
