//! The general signature schemes: `hmac`, `ed25519` and `ecdsa`, over a string that settings
//! describe.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;

use super::key::{self, Algorithm, Encoding, Key, Material};
use super::{Context, Refusal, limited};
use crate::enums;
use crate::forward::with_document;
use crate::json::Json;
use crate::position::{Position, Scale, TimeFormat};
use crate::read::document;
use crate::request::{Headers, Request};
use crate::selector::{Conditions, Join, Part, Selector, SelectorInput};
use crate::settings::Span;
use crate::template::{self, Piece};

const SEPARATORS: &str = ",; \t";

enums! {
    pub enum Primitive { Hmac, Ed25519, Ecdsa }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Signature {
    /// The header that holds the signatures.
    pub header: Option<String>,
    /// Instead of a header: where each event holds its own signature.
    item_signature: Option<Selector>,
    /// What stands before each signature, such as `sha256=`.
    #[serde(default)]
    prefix: String,
    algorithm: Option<Algorithm>,
    encoding: Option<Encoding>,
    key_encoding: Option<Encoding>,
    /// `{body}`, `{timestamp}`, `{url}` and selectors, with text between them.
    signed: Option<String>,
    pub timestamp_header: Option<String>,
    /// Instead of a header of its own: what stands before the time in the signature header.
    timestamp_prefix: Option<String>,
    timestamp_format: Option<TimeFormat>,
    tolerance: Option<Span>,
    /// A signed time may be any amount ahead of our clock.
    #[serde(default)]
    allow_future: bool,
    /// What [`sign`](Self::sign) writes between the time and the signature.
    separator: Option<char>,
    /// Of several schemes with one key, a forwarded request gets the first whose conditions hold.
    #[serde(default)]
    forward_when: Conditions,
}

impl Signature {
    /// Refuses settings that contradict each other, or that would protect less than they seem to.
    pub fn validate(&self, primitive: Primitive) -> Result<(), String> {
        let names: Vec<_> = template::placeholders(self.signed()).collect();
        for name in names.iter().filter(|name| !["body", "timestamp", "url"].contains(name)) {
            let selector = Selector::parse(name).map_err(|_| {
                format!(
                    "`signed` has {{{name}}}; use {{body}}, {{timestamp}}, {{url}} or a selector"
                )
            })?;
            if self.item_signature.is_none()
                && !name.starts_with("header:")
                && !selector.reads(Part::Query)
            {
                return Err(format!(
                    "`signed` has {{{name}}}, but only `item_signature` can sign parts of the body"
                ));
            }
        }
        let timed = self.timestamp_header.is_some() || self.timestamp_prefix.is_some();
        let rules = [
            (
                self.header.is_some() != self.item_signature.is_some(),
                "set either `header` or `item_signature`",
            ),
            (
                self.header.is_none() || names.contains(&"body"),
                "`signed` must have {body}, or any body would pass",
            ),
            (
                self.item_signature.is_none() || !names.contains(&"body"),
                "a signature in the body cannot sign {body}; set `signed` to the event's values, \
                 such as \"{/id}:{/amount}\"",
            ),
            (
                self.timestamp_header.is_none() || self.timestamp_prefix.is_none(),
                "set `timestamp_header` or `timestamp_prefix`, not both",
            ),
            (
                timed == names.contains(&"timestamp"),
                "{timestamp} in `signed` goes with `timestamp_header` or `timestamp_prefix`; set \
                 both or neither",
            ),
            (
                timed || (self.tolerance.is_none() && self.timestamp_format.is_none()),
                "this scheme signs no time; remove `tolerance` and `timestamp_format`",
            ),
            (
                self.tolerance.is_some() || !self.allow_future,
                "`allow_future` needs `tolerance`; add it",
            ),
            (
                self.separator.is_none_or(|separator| {
                    SEPARATORS.contains(separator) && self.timestamp_prefix.is_some()
                }),
                "`separator` is a comma, a semicolon or a space, and needs `timestamp_prefix`",
            ),
            (
                self.forward_when.selectors().all(|selector| selector.reads(Part::Headers)),
                "`forward_when` can read only headers; write \"header:NAME\"",
            ),
            (
                self.encoding != Some(Encoding::Text),
                "`encoding` is \"hex\", \"base64\" or \"base64url\"",
            ),
            (
                primitive == Primitive::Hmac
                    || (self.algorithm.is_none() && self.key_encoding.is_none()),
                "`algorithm` and `key_encoding` apply only to `hmac`; remove them",
            ),
        ];
        rules
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, advice)| Err((*advice).to_owned()))
    }

    pub fn signs_url(&self) -> bool {
        template::placeholders(self.signed()).any(|name| name == "url")
    }

    pub fn material(&self, primitive: Primitive, secret: &str) -> Result<Material, String> {
        let encoding = self.key_encoding.unwrap_or(Encoding::Text);
        match primitive {
            Primitive::Hmac => {
                encoding.decode(secret).map(Material::shared).ok_or(format!("it is not {encoding}"))
            }
            Primitive::Ed25519 => key::key_bytes(secret)
                .and_then(|bytes| Material::ed25519(&bytes))
                .ok_or("it is not an Ed25519 public key".into()),
            Primitive::Ecdsa => key::key_bytes(secret)
                .and_then(|bytes| Material::ecdsa(&bytes))
                .ok_or("it is not a P-256 public key".into()),
        }
        .map_err(|problem| format!("{problem}; copy it again from the provider"))
    }

    pub fn verify<'k>(
        &self,
        request: &Request,
        keys: &'k [Key],
        context: Context<'_>,
    ) -> Result<&'k Key, Refusal> {
        let input = SelectorInput { request, trail: &[], split: None };
        let Some(place) = &self.item_signature else {
            let name = self.header.as_deref().unwrap_or_default();
            request
                .headers
                .get(name)
                .ok_or_else(|| Refusal::missing(format_args!("the header {name}")))?;
            return self.verify_one(request.headers.all(name), input, keys, context);
        };
        // Every event that extraction will find is checked here, by the same split of the same
        // parse.
        let body = document(context.rules, request, context.max_body).map_err(|error| Refusal {
            detail: format!("the signatures are in the body, and {error}"),
            ..Refusal::missing(place)
        })?;
        let mut verified = Err(Refusal::missing(format_args!("the signature at {place}")));
        for piece in
            context.rules.split.pieces(&body).map_err(|error| Refusal::bad(error.to_string()))?
        {
            let input = piece.scope(request);
            let text = place.text(input, Join::Id).ok().flatten();
            let text =
                text.ok_or_else(|| Refusal::missing(format_args!("the signature at {place}")))?;
            verified = Ok(self.verify_one([text.as_str()].into_iter(), input, keys, context)?);
        }
        verified
    }

    pub fn signed_at(&self, headers: &Headers) -> Option<jiff::Timestamp> {
        let text = match (&self.timestamp_header, &self.timestamp_prefix) {
            (Some(name), _) => headers.get(name)?,
            (_, prefix) => {
                let mut entries =
                    headers.get(self.header.as_ref()?)?.split(|c| SEPARATORS.contains(c));
                entries.find_map(|entry| entry.strip_prefix(prefix.as_deref()?))?
            }
        };
        self.clock().read(text).ok().and_then(Position::instant)
    }

    /// Where a request has it.
    pub fn place(&self) -> String {
        self.header
            .as_ref()
            .map_or("each event of the body".into(), |name| format!("the header {name}"))
    }

    fn verify_one<'a, 'k>(
        &self,
        values: impl Iterator<Item = &'a str>,
        input: SelectorInput<'a>,
        keys: &'k [Key],
        context: Context<'_>,
    ) -> Result<&'k Key, Refusal> {
        let separates = |c: char| SEPARATORS.contains(c) && !self.prefix.contains(c);
        let entries = limited(
            values.flat_map(|value| value.split(separates)).filter(|entry| !entry.is_empty()),
        )?;
        let timestamp = match (&self.timestamp_header, &self.timestamp_prefix) {
            (Some(name), _) => input
                .request
                .headers
                .get(name)
                .ok_or_else(|| Refusal::missing(format_args!("the header {name}")))?,
            (_, Some(prefix)) => entries
                .iter()
                .find_map(|entry| entry.strip_prefix(prefix.as_str()))
                .ok_or_else(|| {
                    Refusal::missing(format_args!(
                        "the timestamp ({prefix}) in the signature header"
                    ))
                })?,
            _ => "",
        };
        let decode = |entry: &&str| {
            let (prefix, text) = entry.split_at_checked(self.prefix.len())?;
            self.encoding().decode(text).filter(|_| prefix.eq_ignore_ascii_case(&self.prefix))
        };
        let signatures: Vec<_> = entries.iter().filter_map(decode).collect();
        let parts = self.message(input, timestamp, context).map_err(Refusal::bad)?;
        let message: Vec<_> = parts.iter().map(AsRef::as_ref).collect();
        let algorithm = self.algorithm.unwrap_or_default();
        let key = key::find(keys, context.now, "signature", |key| {
            key.material.verifies(algorithm, &message, &signatures)
        })?;
        if let Some(tolerance) = self.tolerance {
            let signed_at = self.clock().read(timestamp).ok().and_then(Position::instant);
            context.within(
                tolerance,
                signed_at.map(|at| if self.allow_future { at.min(context.now) } else { at }),
            )?;
        }
        Ok(key)
    }

    /// A header that names its time lists signatures, and any other is taken to hold one.
    pub fn takes_several(&self) -> bool {
        self.timestamp_prefix.is_some()
    }

    pub fn suits(&self, request: &Request) -> bool {
        self.forward_when.first_unmet(SelectorInput { request, trail: &[], split: None }).is_none()
    }

    /// Signatures in the body stay, with all its bytes, while they are right.
    pub fn resign(
        &self,
        request: &mut Request,
        keys: &[&Key],
        context: Context<'_>,
    ) -> Result<(), String> {
        let is_signed =
            |key: &&Key| self.verify(request, std::slice::from_ref(key), context).is_ok();
        if self.item_signature.is_some() && keys.iter().any(is_signed) {
            return Ok(());
        }
        self.sign(request, keys, context)
    }

    pub fn sign(
        &self,
        request: &mut Request,
        keys: &[&Key],
        context: Context<'_>,
    ) -> Result<(), String> {
        let now = Position(i128::from(context.now.as_second()) * 1_000_000_000);
        let given = self.timestamp_header.as_ref().and_then(|name| request.headers.get(name));
        let timestamp = given.map(str::to_owned).or(self.clock().label(now)).unwrap_or_default();
        if let Some(name) = self.timestamp_header.as_ref().filter(|_| given.is_none()) {
            request.headers.push(name, &timestamp);
        }
        let sign = |input: SelectorInput<'_>| -> Result<String, String> {
            let parts = self.message(input, &timestamp, context)?;
            let parts: Vec<_> = parts.iter().map(AsRef::as_ref).collect();
            // The first key's goes last, which is the only one that Paddle's Node SDK tries.
            let signatures = keys.iter().rev().map(|key| {
                let made = key.material.sign(self.algorithm.unwrap_or_default(), &parts)?;
                Ok(format!("{}{}", self.prefix, self.encoding().encode(&made)))
            });
            let signatures = signatures.collect::<Result<Vec<_>, String>>()?;
            Ok(signatures.join(&self.separator.unwrap_or(',').to_string()))
        };
        let Some(place) = &self.item_signature else {
            let signature = sign(SelectorInput { request, trail: &[], split: None })?;
            let time = self
                .timestamp_prefix
                .as_ref()
                .map(|prefix| format!("{prefix}{timestamp}{}", self.separator.unwrap_or(',')))
                .unwrap_or_default();
            request.headers.push(self.header.as_deref().unwrap_or_default(), time + &signature);
            return Ok(());
        };
        let body = document(context.rules, request, context.max_body)
            .map_err(|error| error.to_string())?;
        let mut signatures = BTreeMap::new();
        for piece in context.rules.split.pieces(&body).map_err(|error| error.to_string())? {
            let old = place
                .json(piece.scope(request))
                .filter(|old| old.is_null() || old.scalar().is_some());
            let span = old.and_then(|old| old.span_in(&body)).ok_or(format!(
                "each event needs a value at {place}, such as \"\", for its signature to replace"
            ))?;
            signatures.insert((span.start, span.end), sign(piece.scope(request))?);
        }
        // From the end, so that the places before stay where they are.
        let mut text = body.text().to_owned();
        for ((start, end), signature) in signatures.into_iter().rev() {
            text.replace_range(start..end, Json::string(&signature).text());
        }
        let signed = Json::stored(&text).map_err(|error| error.to_string())?;
        let query = std::mem::take(&mut request.query);
        *request = Request { query, ..with_document(context.rules, request, &signed) };
        Ok(())
    }

    fn message<'a>(
        &'a self,
        input: SelectorInput<'a>,
        timestamp: &'a str,
        context: Context<'a>,
    ) -> Result<Vec<Cow<'a, [u8]>>, String> {
        let part = |piece| match piece {
            Piece::Text(text) => Ok(text.as_bytes().into()),
            Piece::Placeholder("body") => Ok(input.request.body[..].into()),
            Piece::Placeholder("timestamp") => Ok(timestamp.as_bytes().into()),
            Piece::Placeholder("url") => Ok(context.public_url.as_bytes().into()),
            Piece::Placeholder(name) => match Selector::parse(name)?.text(input, Join::Id) {
                Ok(text) => Ok(text.unwrap_or_default().into_bytes().into()),
                Err(error) => Err(format!("the signed value at {name} {error}")),
            },
        };
        template::pieces(self.signed()).map(part).collect()
    }

    fn signed(&self) -> &str {
        self.signed.as_deref().unwrap_or("{body}")
    }

    fn encoding(&self) -> Encoding {
        self.encoding.unwrap_or(Encoding::Hex)
    }

    fn clock(&self) -> Scale {
        Scale::Time(self.timestamp_format.unwrap_or(TimeFormat::Seconds))
    }
}
