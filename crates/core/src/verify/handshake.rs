//! Requests by which a provider checks an endpoint. They are answered and make no event.

use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::key::same_secret;
use super::{Refusal, Reply};
use crate::read::parse_body;
use crate::request::Request;
use crate::selector::{Conditions, Join, Selector, SelectorInput};

/// A handshake is small, and a large body is not parsed twice to find that out.
const MAX_HANDSHAKE: usize = 16 << 10;

/// A handshake by POST must be authentic like any delivery; one by another method has no body to
/// sign.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handshake {
    pub(super) method: String,
    #[serde(default)]
    pub(super) when: Conditions,
    /// Where the request holds the source's `verify_token`.
    pub(super) token: Option<Selector>,
    /// What is echoed as the body of the answer.
    echo: Option<Selector>,
    #[serde(default)]
    pub(super) headers: IndexMap<String, Selector>,
}

impl Handshake {
    /// The answer, if the request is this handshake.
    pub(super) fn answer(
        &self,
        method: &str,
        request: &Request,
        token: Option<&SecretString>,
    ) -> Option<Result<Reply, Refusal>> {
        if !self.method.eq_ignore_ascii_case(method) || request.body.len() > MAX_HANDSHAKE {
            return None;
        }
        let body: Vec<_> = parse_body(request, None, MAX_HANDSHAKE).ok().into_iter().collect();
        let input = SelectorInput { request, trail: &body, split: None };
        if self.when.first_unmet(input).is_some() {
            return None;
        }
        let text = |selector: &Selector| selector.text(input, Join::Id).ok().flatten();
        if let Some(selector) = &self.token {
            let Some(presented) = text(selector) else {
                return Some(Err(Refusal::missing(selector)));
            };
            if !token.is_some_and(|token| {
                same_secret(presented.as_bytes(), token.expose_secret().as_bytes())
            }) {
                return Some(Err(Refusal::bad("the token is not the source's `verify_token`")));
            }
        }
        // The echo is the caller's own text, so no browser may take it for a page.
        let fixed = [("content-type".to_owned(), "text/plain; charset=utf-8".to_owned())];
        let chosen = self
            .headers
            .iter()
            .filter_map(|(name, selector)| Some((name.clone(), text(selector)?)));
        let body = self.echo.as_ref().and_then(text).unwrap_or_default();
        Some(Ok(Reply { status: 200, headers: fixed.into_iter().chain(chosen).collect(), body }))
    }
}

/// An unsigned request that a provider sends when an endpoint is set up.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ping {
    pub(super) method: String,
    /// The whole body, byte for byte.
    body: Option<String>,
    /// For a body that is not the same at every endpoint.
    when: Conditions,
}

impl Default for Ping {
    fn default() -> Self {
        Self { method: "POST".into(), body: None, when: Conditions::default() }
    }
}

impl Ping {
    pub(super) fn matches(&self, method: &str, request: &Request) -> bool {
        let exact = self.body.as_deref().or(self.when.is_empty().then_some(""));
        let meets_conditions = || {
            let body: Vec<_> = parse_body(request, None, MAX_HANDSHAKE).ok().into_iter().collect();
            self.when.all_met(SelectorInput { request, trail: &body, split: None })
        };
        self.method.eq_ignore_ascii_case(method)
            && (exact.is_some_and(|exact| request.body == exact.as_bytes())
                || (!self.when.is_empty()
                    && request.body.len() <= MAX_HANDSHAKE
                    && meets_conditions()))
    }
}
