//! How to ask the provider's API for an entity.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::position::TimeFormat;
use crate::selector::{Conditions, Selector};
use crate::settings::{Backoff, Rate, Retry, Secret, SecretReader, Size, Span};
use crate::{enums, template};

enums! {
    /// What a 404 from the provider means.
    #[derive(Default)]
    pub enum OnMissing { #[default] Flag, Delete }
}

/// The settings that only concern the call are left out of the handler version: they may hold
/// secrets, and they do not change what an answer means.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reconcile {
    #[serde(default, skip_serializing)]
    pub url: Option<Secret>,
    #[serde(default, skip_serializing)]
    pub headers: IndexMap<String, Secret>,
    #[serde(default, skip_serializing)]
    pub rate_limit: Option<Rate>,
    #[serde(default, skip_serializing)]
    pub retry: Retry,
    #[serde(default, skip_serializing)]
    timeout: Option<Span>,
    #[serde(default, skip_serializing)]
    max_body: Option<Size>,
    /// Values of the entity's latest event, by the name under which the URL and headers use them.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub values: IndexMap<String, Selector>,
    pub state: Option<Selector>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub state_map: BTreeMap<String, String>,
    pub position: Option<Selector>,
    pub time_format: Option<TimeFormat>,
    /// Only the state is taken, if unset.
    pub data: Option<Selector>,
    /// Single values of the answer, by the name under which they are laid over the data.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub fields: IndexMap<String, Selector>,
    #[serde(default)]
    pub on_missing: OnMissing,
    pub gone: Option<Gone>,
    /// The entity's id in an answer. With it a redirect within the API is followed, once.
    #[serde(default, skip_serializing)]
    pub redirect_id: Option<Selector>,
}

/// How the API says that an entity was deleted. A 404 may also mean a wrong account.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gone {
    pub status: Vec<u16>,
    /// On the body of a 2xx answer.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub when: Conditions,
}

impl Default for Gone {
    fn default() -> Self {
        Self { status: vec![410], when: Conditions::default() }
    }
}

/// A request to the provider's API.
pub struct Fetch {
    pub url: SecretString,
    pub headers: Vec<(String, SecretString)>,
}

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The provider's own id, of one that may have an account's before it.
pub(crate) fn last_part(id: &str) -> String {
    percent_decode_str(id.rsplit(':').next().unwrap_or(id)).decode_utf8_lossy().into()
}

impl Reconcile {
    /// The placeholders that need no entry in `values`.
    pub const BUILT_IN: [&str; 4] = ["id", "id.last", "api_key", "api_key.base64"];

    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(Duration::from_secs(10), |span| span.0)
    }

    pub fn backoff(&self) -> Backoff {
        self.retry.or(300, 3600)
    }

    pub fn max_body(&self) -> usize {
        self.max_body.map_or(5 << 20, |size| size.0)
    }

    pub fn rate_limit(&self) -> Rate {
        self.rate_limit.unwrap_or(Rate { per_second: 10.0 })
    }

    /// Whether an answer with this status says that the entity was deleted.
    pub fn is_gone(&self, status: u16) -> bool {
        self.gone.clone().unwrap_or_default().status.contains(&status)
    }

    /// Whether the URL or a header, as written in the settings, has this placeholder.
    pub fn uses(&self, placeholder: &str) -> bool {
        let mut written = self.url.iter().chain(self.headers.values()).filter_map(Secret::literal);
        written.any(|text| {
            template::placeholders(text).any(|name| name.split('.').next() == Some(placeholder))
        })
    }

    /// The request for one entity. Secrets are read anew, so a rotated file takes effect at once.
    /// A header whose value the entity does not have is left out.
    pub fn fetch(
        &self,
        id: &str,
        values: &BTreeMap<String, String>,
        api_key: Option<&Secret>,
        reader: &dyn SecretReader,
    ) -> Result<Fetch, String> {
        let api_key = api_key.map(|key| key.read(reader)).transpose()?;
        let value = |name: &str| match name {
            "id" => Some(id.to_owned()),
            "id.last" => Some(last_part(id)),
            "api_key" => api_key.as_ref().map(|key| key.expose_secret().to_owned()),
            "api_key.base64" => api_key.as_ref().map(|key| STANDARD.encode(key.expose_secret())),
            _ => values.get(name).cloned(),
        };
        // A URL parser resolves `.` and `..` as segments however they are escaped.
        let segment = |name: &str| {
            value(name)
                .filter(|text| text != "." && text != "..")
                .map(|text| utf8_percent_encode(&text, SEGMENT).to_string())
        };
        let url = self.url.as_ref().ok_or("`reconcile.url` is not set")?.read(reader)?;
        let url = template::fill(url.expose_secret(), segment).map_err(|name| {
            format!("the entity has no value that can stand for {{{name}}} in `reconcile.url`")
        })?;
        let mut headers = Vec::new();
        for (name, secret) in &self.headers {
            let filled = match secret.literal() {
                Some(text) => template::fill(text, value).ok().map(SecretString::from),
                None => Some(secret.read(reader)?),
            };
            headers.extend(filled.map(|filled| (name.clone(), filled)));
        }
        Ok(Fetch { url: url.into(), headers })
    }
}
