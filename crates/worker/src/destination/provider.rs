//! The provider's own request, signed anew in the provider's scheme.

use std::collections::HashMap;

use hookrail_core::forward::{Content, Outgoing};
use hookrail_core::settings::{Destination, SecretReader, Settings};
use hookrail_core::verify::Resigner;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use secrecy::SecretString;

use super::{Encoder, Message, made_for};

pub struct Provider {
    url: SecretString,
    /// By source.
    resigners: HashMap<String, Resigner>,
}

impl Provider {
    pub fn new(
        url: SecretString,
        destination: &Destination,
        settings: &Settings,
        secrets: &dyn SecretReader,
    ) -> Result<Self, String> {
        let mut resigners = HashMap::new();
        for (name, source) in settings.sources.iter().filter(|it| destination.follows_source(it.0))
        {
            let resigner = Resigner::new(source, destination, secrets)
                .map_err(|problem| format!("for the source `{name}`: {problem}"))?;
            resigners.insert(name.clone(), resigner);
        }
        Ok(Self { url, resigners })
    }
}

impl Encoder for Provider {
    fn encode(&self, effect: Outgoing, now: Timestamp) -> Result<Message, String> {
        let Content::Provider(stored) = effect.content else { return Err(made_for("hookrail")) };
        let resigner = self.resigners.get(&stored.source).ok_or(
            "the destination no longer has its source, whose scheme signs it; put that back, or \
             skip it",
        )?;
        let (key, url) = (effect.id.to_string(), self.url.expose_secret());
        let request = resigner.sign(stored, (&key, effect.marks), url, now)?;
        Ok(Message {
            headers: request
                .headers
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            query: Some(request.query).filter(|query| !query.is_empty()),
            body: request.body.into(),
            effect: None,
        })
    }
}
