//! Schemes in which the request carries the secret itself: `api-key` and `basic`.

use base64::Engine;
use serde::Deserialize;

use super::key::{self, BASE64, Key, same_secret};
use super::{Context, Refusal};
use crate::request::Request;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ApiKey {
    pub header: String,
    /// A query parameter that may hold the key instead.
    query: Option<String>,
    /// Whether Hookrail writes the key as a bearer token. It reads both spellings.
    bearer: bool,
}

impl Default for ApiKey {
    fn default() -> Self {
        Self { header: "Authorization".into(), query: None, bearer: false }
    }
}

impl ApiKey {
    /// The key may stand bare, or as a bearer token.
    pub fn verify<'k>(
        &self,
        request: &Request,
        keys: &'k [Key],
        context: Context<'_>,
    ) -> Result<&'k Key, Refusal> {
        let parameter = self.query.as_ref().and_then(|name| request.parameter(name));
        let presented = request.headers.get(&self.header).or(parameter.as_deref());
        let presented = presented
            .ok_or_else(|| Refusal::missing(format_args!("the header {}", self.header)))?;
        let spellings = [presented, after_scheme(presented, "Bearer").unwrap_or(presented)];
        key::find(keys, context.now, "API key", |key| {
            spellings.iter().any(|spelling| same_secret(spelling.as_bytes(), key.material.secret()))
        })
    }

    pub fn sign(&self, request: &mut Request, key: &Key) {
        let scheme = if self.bearer { "Bearer " } else { "" };
        let secret = String::from_utf8_lossy(key.material.secret());
        request.headers.push(&self.header, format!("{scheme}{secret}"));
    }
}

pub(super) fn verify_basic<'k>(
    request: &Request,
    keys: &'k [Key],
    context: Context<'_>,
) -> Result<&'k Key, Refusal> {
    let presented = basic_credentials(request)
        .ok_or_else(|| Refusal::missing("the header Authorization: Basic"));
    presented
        .and_then(|presented| {
            key::find(keys, context.now, "user name and password", |key| is_login(key, &presented))
        })
        .map_err(|refusal| Refusal { challenge: Some("Basic realm=\"hookrail\""), ..refusal })
}

pub(super) fn sign_basic(request: &mut Request, key: &Key) {
    request.headers.push("authorization", format!("Basic {}", BASE64.encode(login(key))));
}

/// `name:password` from the `Authorization` header.
pub(super) fn basic_credentials(request: &Request) -> Option<Vec<u8>> {
    Some(
        BASE64
            .decode(after_scheme(request.headers.get("authorization")?, "Basic")?)
            .unwrap_or_default(),
    )
}

pub(super) fn is_login(key: &Key, presented: &[u8]) -> bool {
    same_secret(presented, &login(key))
}

/// A secret is `name:password`. One without a colon is the password, and its id is the name.
fn login(key: &Key) -> Vec<u8> {
    match key.material.secret() {
        both if both.contains(&b':') => both.to_vec(),
        password => [key.id.as_bytes(), b":", password].concat(),
    }
}

pub(super) fn after_scheme<'a>(value: &'a str, scheme: &str) -> Option<&'a str> {
    value
        .split_once(' ')
        .filter(|(found, _)| found.eq_ignore_ascii_case(scheme))
        .map(|(_, rest)| rest.trim())
}
