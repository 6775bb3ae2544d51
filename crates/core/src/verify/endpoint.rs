//! A source with its secrets read: decides what each request to it is.

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::scheme::Scheme;
use super::setup::Alternatives;
use super::{Cause, Context, Refusal, Reply, standard};
use crate::request::{Headers, Request};
use crate::settings::Source;

/// Never stored, whatever the scheme. In the last three a proxy repeats the URL, and so a key in
/// its query.
const CREDENTIAL_HEADERS: [&str; 9] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "x-api-key",
    "x-gitlab-token",
    "x-hub-signature",
    "x-original-url",
    "x-forwarded-uri",
    "x-envoy-original-path",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// Authentic, and to be stored. The ids of the keys that verified it are joined by commas.
    Delivery {
        key_id: Option<String>,
    },
    Reply(Reply),
    Refused(Refusal),
    WrongMethod,
}

pub struct Endpoint {
    pub name: String,
    pub source: Source,
    pub(super) required: Vec<Alternatives>,
    pub(super) public_url: SecretString,
    pub(super) verify_token: Option<SecretString>,
}

impl Endpoint {
    pub fn admit(&self, method: &str, request: &Request, now: Timestamp) -> Admission {
        self.admit_noting(method, request, now, &mut Vec::new())
    }

    /// The same. If it is refused, `tried` gets the ids of the keys that it was checked against.
    pub fn admit_noting<'a>(
        &'a self,
        method: &str,
        request: &Request,
        now: Timestamp,
        tried: &mut Vec<&'a str>,
    ) -> Admission {
        let intake = &self.source.intake;
        if intake.ping.as_ref().is_some_and(|ping| ping.matches(method, request)) {
            return Admission::Reply(Reply {
                status: 200,
                headers: Vec::new(),
                body: String::new(),
            });
        }
        let challenged = self.required.iter().flatten().find_map(|(scheme, keys)| match scheme {
            Scheme::Standard(standard) if method == "POST" => {
                standard.challenge(request, keys, now)
            }
            _ => None,
        });
        if let Some(reply) = challenged {
            return Admission::Reply(reply);
        }
        let admission = match (method == "POST").then(|| self.verify(request, now, tried)) {
            Some(Err(refusal)) => return Admission::Refused(refusal),
            Some(Ok(key_id)) => Admission::Delivery { key_id },
            None => Admission::WrongMethod,
        };
        match intake
            .handshake
            .as_ref()
            .and_then(|handshake| handshake.answer(method, request, self.verify_token.as_ref()))
        {
            Some(Ok(reply)) => Admission::Reply(reply),
            Some(Err(refusal)) => Admission::Refused(refusal),
            None => admission,
        }
    }

    /// The answer of the token endpoint, if the source has one.
    pub fn issue_token(&self, request: &Request, now: Timestamp) -> Option<Reply> {
        self.required.iter().flatten().find_map(|(scheme, keys)| match scheme {
            Scheme::OAuth(oauth) => Some(oauth.issue(request, keys, self.context(now))),
            _ => None,
        })
    }

    /// Adds the credentials that the provider would, with the first live key that can.
    pub fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), String> {
        for schemes in &self.required {
            let is_open = schemes.iter().any(|(scheme, _)| matches!(scheme, Scheme::None(_)));
            let mut signed =
                if is_open { Ok(()) } else { Err("every key is past its `not_after`".to_owned()) };
            let keys =
                schemes.iter().flat_map(|(scheme, keys)| keys.iter().map(move |key| (scheme, key)));
            for (scheme, key) in keys.filter(|(_, key)| key.is_live(now)) {
                signed = scheme.sign(request, key, self.context(now));
                if signed.is_ok() {
                    break;
                }
            }
            signed?;
        }
        Ok(())
    }

    /// When a request says that it was signed, authentic or not.
    pub fn signed_at(&self, headers: &Headers) -> Option<Timestamp> {
        self.required.iter().flatten().find_map(|(scheme, _)| match scheme {
            Scheme::Standard(_) => standard::signed_at(headers),
            Scheme::Signature(_, signature) => signature.signed_at(headers),
            _ => None,
        })
    }

    /// The headers as they are stored.
    pub fn without_credentials(&self, headers: &Headers) -> Headers {
        let own =
            self.required.iter().flatten().flat_map(|(scheme, _)| scheme.credential_headers());
        let hidden: Vec<_> = own.chain(CREDENTIAL_HEADERS).collect();
        headers
            .iter()
            .filter(|(name, _)| !hidden.iter().any(|hidden| hidden.eq_ignore_ascii_case(name)))
            .collect()
    }

    fn verify<'a>(
        &'a self,
        request: &Request,
        now: Timestamp,
        keys_tried: &mut Vec<&'a str>,
    ) -> Result<Option<String>, Refusal> {
        let mut key_ids = Vec::new();
        for schemes in &self.required {
            let usable = schemes
                .iter()
                .filter(|(scheme, keys)| !keys.is_empty() || matches!(scheme, Scheme::None(_)));
            let mut outcome = Err(Refusal::missing("a credential"));
            for (tried, (scheme, keys)) in usable.enumerate() {
                match scheme.verify(request, keys, self.context(now)) {
                    Err(refusal) if refusal.cause == Cause::MissingCredentials && tried > 0 => {}
                    Err(refusal) if refusal.cause == Cause::MissingCredentials => {
                        outcome = Err(refusal)
                    }
                    decided => {
                        if decided.is_err() {
                            keys_tried.extend(keys.iter().map(|key| key.id.as_str()));
                        }
                        outcome = decided;
                        break;
                    }
                }
            }
            key_ids.extend(outcome?.map(|key| key.id.as_str()));
        }
        Ok(Some(key_ids.join(",")).filter(|ids| !ids.is_empty()))
    }

    fn context(&self, now: Timestamp) -> Context<'_> {
        Context {
            source: &self.name,
            now,
            public_url: self.public_url.expose_secret(),
            rules: &self.source.handler.rules,
            max_body: self.source.intake.max_body.0,
        }
    }
}
