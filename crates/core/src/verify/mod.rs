//! Authenticates requests, and signs them as their provider would.

mod credentials;
mod endpoint;
mod handshake;
mod key;
mod oauth;
mod resign;
mod scheme;
mod setup;
mod signature;
mod standard;
mod twilio;

use jiff::Timestamp;

pub use self::endpoint::{Admission, Endpoint};
pub use self::handshake::{Handshake, Ping};
pub use self::resign::Resigner;
pub use self::scheme::Auth;
pub use self::setup::SetupProblem;
pub use self::standard::EffectSigner;
use crate::enums;
use crate::rules::Rules;
use crate::settings::Span;

/// How many signatures of one request are tried. Each costs a public-key operation per key.
const MAX_SIGNATURES: usize = 32;

enums! {
    /// Why a request is not authentic.
    pub enum Cause { MissingCredentials, BadCredentials, ExpiredKey, StaleTimestamp }
}

/// A 401. The detail never quotes the request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub cause: Cause,
    pub detail: String,
    /// The `WWW-Authenticate` header, for clients that send credentials only when asked.
    pub challenge: Option<&'static str>,
}

impl Refusal {
    fn missing(what: impl std::fmt::Display) -> Self {
        Self {
            cause: Cause::MissingCredentials,
            detail: format!("{what} is missing"),
            challenge: None,
        }
    }

    fn bad(detail: impl Into<String>) -> Self {
        Self { cause: Cause::BadCredentials, detail: detail.into(), challenge: None }
    }
}

/// An answer that involves no storing: to a handshake, a ping or a request for a token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// What a scheme may need besides the request and its keys.
#[derive(Clone, Copy)]
struct Context<'a> {
    source: &'a str,
    now: Timestamp,
    public_url: &'a str,
    rules: &'a Rules,
    max_body: usize,
}

impl Context<'_> {
    /// Checked after the signature, so that only an authentic sender is told that its clock is off.
    fn within(&self, tolerance: Span, signed_at: Option<Timestamp>) -> Result<(), Refusal> {
        match signed_at {
            Some(at) if self.now.duration_since(at).unsigned_abs() <= tolerance.0 => Ok(()),
            _ => Err(Refusal {
                cause: Cause::StaleTimestamp,
                detail: format!("the signed timestamp is outside the tolerance of {tolerance}"),
                challenge: None,
            }),
        }
    }
}

fn limited<T>(signatures: impl Iterator<Item = T>) -> Result<Vec<T>, Refusal> {
    let signatures: Vec<_> = signatures.take(MAX_SIGNATURES + 1).collect();
    if signatures.len() > MAX_SIGNATURES {
        return Err(Refusal::bad(format!(
            "there are more than the limit of {MAX_SIGNATURES} signatures"
        )));
    }
    Ok(signatures)
}
