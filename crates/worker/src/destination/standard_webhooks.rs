//! Hookrail's own body, signed as Standard Webhooks asks.

use hookrail_core::effect::Body;
use hookrail_core::settings::{Destination, SecretReader};
use hookrail_core::verify::EffectSigner;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::{Encoder, Message};

pub struct StandardWebhooks(EffectSigner);

impl StandardWebhooks {
    pub fn new(settings: &Destination, secrets: &dyn SecretReader) -> Result<Self, String> {
        let keys = [&settings.secret].into_iter().chain(&settings.old_secret);
        let keys: Vec<_> = keys.map(|key| key.read(secrets)).collect::<Result<_, _>>()?;
        EffectSigner::new(keys.iter().map(ExposeSecret::expose_secret)).map(Self)
    }
}

impl Encoder for StandardWebhooks {
    fn encode(&self, effect: Body, now: Timestamp) -> Result<Message, String> {
        let body = serde_json::to_vec(&effect).map_err(|error| error.to_string())?;
        let mut headers = vec![("content-type", "application/json".into())];
        headers.extend(self.0.headers(&effect.id.to_string(), now, &body));
        Ok(Message { headers, body })
    }
}
