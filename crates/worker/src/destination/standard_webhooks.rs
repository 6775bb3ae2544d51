//! Hookrail's own body, signed as Standard Webhooks asks.

use hookrail_core::forward::{Content, Outgoing};
use hookrail_core::settings::{Destination, SecretReader};
use hookrail_core::verify::EffectSigner;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::{Encoder, Message, made_for};

/// Without a signer for a broker or a database that has no `secret`.
pub struct StandardWebhooks(Option<EffectSigner>);

impl StandardWebhooks {
    pub fn new(settings: &Destination, secrets: &dyn SecretReader) -> Result<Self, String> {
        let keys = settings.own_secret().into_iter().chain(&settings.old_secret);
        let keys: Vec<_> = keys.map(|key| key.read(secrets)).collect::<Result<_, _>>()?;
        let signer = EffectSigner::new(keys.iter().map(ExposeSecret::expose_secret))?;
        Ok(Self((!keys.is_empty()).then_some(signer)))
    }
}

impl Encoder for StandardWebhooks {
    fn encode(&self, outgoing: Outgoing, now: Timestamp) -> Result<Message, String> {
        let Content::Hookrail(effect) = outgoing.content else { return Err(made_for("provider")) };
        let body = serde_json::to_vec(&effect).map_err(|error| error.to_string())?;
        let id = effect.id.to_string();
        let mut headers = vec![("content-type", "application/json".into())];
        match &self.0 {
            Some(signer) => headers.extend(signer.headers(&id, now, &body)),
            None => headers.push(("webhook-id", id)),
        }
        headers.extend(outgoing.marks.headers().map(|(name, value)| (name, value.into())));
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Ok(Message { headers, query: None, body, effect: Some(effect) })
    }
}
