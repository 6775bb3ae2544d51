//! The `auth` setting, and the one place that dispatches on a scheme.

use base64::Engine;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::credentials::{self, ApiKey};
use super::key::{self, BASE64, Key, Material};
use super::oauth::OAuth;
use super::signature::{Primitive, Signature};
use super::standard::{self, Standard};
use super::twilio;
use super::{Context, Refusal};
use crate::read::{form_fields, is_form};
use crate::request::Request;
use crate::settings::suggest;

const NAMES: [&str; 10] = [
    "standard-webhooks",
    "hmac",
    "ed25519",
    "ecdsa",
    "twilio",
    "api-key",
    "basic",
    "oauth2",
    "none",
    "any",
];

/// What a request must satisfy: of each list, the first scheme whose credentials it carries.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Auth(pub(super) Vec<Vec<Scheme>>);

#[derive(Debug, Clone)]
pub(super) enum Scheme {
    Standard(Standard),
    Signature(Primitive, Box<Signature>),
    Twilio,
    ApiKey(ApiKey),
    Basic,
    OAuth(OAuth),
    None(Open),
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Open {
    /// Only a short form with just these fields passes, so that it cannot pose as a signed event.
    form_fields: Option<Vec<String>>,
}

impl Open {
    const MAX_FORM: usize = 4 << 10;

    fn passes(&self, request: &Request) -> bool {
        self.form_fields.as_ref().is_none_or(|names| {
            let is_short_form = is_form(request) && request.body.len() <= Self::MAX_FORM;
            is_short_form
                && form_fields(request, Self::MAX_FORM).is_ok_and(|fields| {
                    fields.iter().map(|(name, _)| name).sorted().eq(names.iter().sorted())
                })
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Any {
    of: Vec<Value>,
    /// Passed to those of the schemes that have one, so that a preset's can be overridden.
    tolerance: Option<Value>,
}

impl TryFrom<Value> for Auth {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let required = if let Value::Array(all) = value { all } else { vec![value] };
        let required = required.into_iter().map(alternatives).collect::<Result<Vec<_>, _>>()?;
        if required.is_empty() || required.iter().any(Vec::is_empty) {
            return Err(
                r#"it names no scheme; to take unauthenticated requests, write { scheme = "none" }"#.into()
            );
        }
        Ok(Self(required))
    }
}

impl Auth {
    /// A new secret in the form that the first scheme takes, with which `hookrail send` can sign.
    pub(crate) fn new_secret(&self, random: &[u8; 32]) -> String {
        match self.0.iter().flatten().next() {
            Some(Scheme::Standard(_)) => format!("whsec_{}", BASE64.encode(random)),
            Some(Scheme::Signature(Primitive::Ecdsa, _)) => BASE64.encode(key::new_ecdsa_pkcs8()),
            Some(Scheme::Basic | Scheme::OAuth(_)) => format!("hookrail:{}", hex::encode(random)),
            _ => hex::encode(random),
        }
    }

    /// What a request must carry, as in "a signature (hmac) in the header X-Signature".
    pub fn in_words(&self) -> String {
        let one = |scheme: &Scheme| match scheme {
            Scheme::Standard(_) => "a Standard Webhooks signature".into(),
            Scheme::Signature(primitive, signature) => {
                format!("a signature ({primitive}) in {}", signature.place())
            }
            Scheme::Twilio => "Twilio's signature".into(),
            Scheme::ApiKey(key) => format!("a key in the header {}", key.header),
            Scheme::Basic => "basic authentication".into(),
            Scheme::OAuth(_) => "a bearer token from this source's token URL".into(),
            Scheme::None(Open { form_fields: None }) => "no credentials".into(),
            Scheme::None(_) => "no credentials, if it is a short form of known fields".into(),
        };
        self.0.iter().map(|schemes| schemes.iter().map(one).unique().join(", or ")).join("; and ")
    }

    pub(crate) fn signs_url(&self) -> bool {
        self.0.iter().flatten().any(Scheme::signs_url)
    }

    pub(crate) fn needs_private_key(&self) -> bool {
        let is_public = |scheme: &Scheme| {
            matches!(scheme, Scheme::Signature(Primitive::Ecdsa | Primitive::Ed25519, _))
        };
        self.0.iter().any(|schemes| schemes.iter().all(is_public))
    }

    pub(crate) fn takes_several_signatures(&self) -> bool {
        self.0.iter().flatten().any(Scheme::takes_several)
    }

    pub fn issues_tokens(&self) -> bool {
        self.0.iter().flatten().any(|scheme| matches!(scheme, Scheme::OAuth(_)))
    }
}

fn alternatives(value: Value) -> Result<Vec<Scheme>, String> {
    let expected = r#"write a table such as { scheme = "standard-webhooks" }"#;
    let Value::Table(mut table) = value else { return Err(expected.into()) };
    let Some(Value::String(name)) = table.remove("scheme") else {
        return Err(format!("`scheme` is missing; {expected}"));
    };
    Ok(vec![match name.as_str() {
        "standard-webhooks" => Scheme::Standard(options(table)?),
        "twilio" => options(table).map(|NoOptions {}| Scheme::Twilio)?,
        "api-key" => Scheme::ApiKey(options(table)?),
        "basic" => options(table).map(|NoOptions {}| Scheme::Basic)?,
        "oauth2" => Scheme::OAuth(options(table)?),
        "none" => Scheme::None(options(table)?),
        "any" => return any_of(options(table)?),
        other => {
            let primitive = other
                .parse()
                .map_err(|_| format!("there is no scheme {name:?}; {}", suggest(&name, &NAMES)))?;
            let signature: Box<Signature> = options(table)?;
            signature.validate(primitive)?;
            Scheme::Signature(primitive, signature)
        }
    }])
}

fn any_of(Any { mut of, tolerance }: Any) -> Result<Vec<Scheme>, String> {
    if let Some(tolerance) = tolerance {
        let mut timed = of.iter_mut().filter_map(|scheme| scheme.get_mut("tolerance")).peekable();
        timed.peek().ok_or("none of the schemes has a `tolerance`; remove it")?;
        timed.for_each(|own| own.clone_from(&tolerance));
    }
    let schemes = of.into_iter().map(alternatives).collect::<Result<Vec<_>, _>>()?.concat();
    if schemes
        .iter()
        .rev()
        .skip(1)
        .any(|scheme| matches!(scheme, Scheme::None(Open { form_fields: None })))
    {
        return Err(
            "`none` takes every request, so no scheme after it is tried; put it last".into()
        );
    }
    Ok(schemes)
}

fn options<T: DeserializeOwned>(table: Table) -> Result<T, String> {
    table.try_into().map_err(|error: toml::de::Error| error.message().to_owned())
}

impl Scheme {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Standard(_) => "standard-webhooks",
            Self::Signature(primitive, _) => primitive.as_str(),
            Self::Twilio => "twilio",
            Self::ApiKey(_) => "api-key",
            Self::Basic => "basic",
            Self::OAuth(_) => "oauth2",
            Self::None(_) => "none",
        }
    }

    pub fn signs_url(&self) -> bool {
        matches!(self, Self::Twilio)
            || matches!(self, Self::Signature(_, signature) if signature.signs_url())
    }

    /// The headers that hold this scheme's credentials, beyond `Authorization`.
    pub fn credential_headers(&self) -> Vec<&str> {
        match self {
            Self::Standard(_) => standard::SIGNATURE_HEADERS.into(),
            Self::Signature(_, signature) => signature.header.as_deref().into_iter().collect(),
            Self::Twilio => vec![twilio::HEADER],
            Self::ApiKey(key) => vec![&key.header],
            Self::Basic | Self::OAuth(_) | Self::None(_) => Vec::new(),
        }
    }

    pub fn material(&self, secret: &str) -> Result<Material, String> {
        match self {
            Self::Standard(_) => Standard::material(secret),
            Self::Signature(primitive, signature) => signature.material(*primitive, secret),
            Self::Twilio | Self::ApiKey(_) | Self::Basic | Self::OAuth(_) => {
                Ok(Material::shared(secret))
            }
            Self::None(_) => Err("the scheme `none` uses no secret; remove it".into()),
        }
    }

    /// The key that vouches for the request; `None` under the scheme `none`.
    pub fn verify<'k>(
        &self,
        request: &Request,
        keys: &'k [Key],
        context: Context<'_>,
    ) -> Result<Option<&'k Key>, Refusal> {
        match self {
            Self::Standard(standard) => standard.verify(request, keys, context),
            Self::Signature(_, signature) => signature.verify(request, keys, context),
            Self::Twilio => twilio::verify(request, keys, context),
            Self::ApiKey(key) => key.verify(request, keys, context),
            Self::Basic => credentials::verify_basic(request, keys, context),
            Self::OAuth(_) => OAuth::verify(request, keys, context),
            Self::None(open) if !open.passes(request) => Err(Refusal::missing("a signature")),
            Self::None(_) => return Ok(None),
        }
        .map(Some)
    }

    pub fn sign(
        &self,
        request: &mut Request,
        key: &Key,
        context: Context<'_>,
    ) -> Result<(), String> {
        match self {
            Self::Standard(standard) => standard.sign(request, &[key], context.now)?,
            Self::Signature(_, signature) => signature.sign(request, &[key], context)?,
            Self::Twilio => twilio::sign(request, key, context)?,
            Self::ApiKey(api_key) => api_key.sign(request, key),
            Self::Basic => credentials::sign_basic(request, key),
            Self::OAuth(oauth) => request
                .headers
                .push("authorization", format!("Bearer {}", oauth.token(key, context))),
            Self::None(_) => {}
        }
        Ok(())
    }

    /// Whether a request can have a signature under each of several keys.
    fn takes_several(&self) -> bool {
        match self {
            Self::Standard(_) => true,
            Self::Signature(_, signature) => signature.takes_several(),
            _ => false,
        }
    }

    pub fn timestamp_header(&self) -> Option<&str> {
        match self {
            Self::Signature(_, signature) => signature.timestamp_header.as_deref(),
            _ => None,
        }
    }

    /// Whether the provider sends this request without credentials, beside others that have them.
    pub fn is_unsigned_form(&self, request: &Request) -> bool {
        matches!(self, Self::None(open) if open.form_fields.is_some() && open.passes(request))
    }

    /// Whether the provider would use this scheme for this request.
    pub fn suits(&self, request: &Request) -> bool {
        !matches!(self, Self::Signature(_, signature) if !signature.suits(request))
    }

    /// Signs a stored request, with all the keys if there is room, and otherwise with the first.
    pub fn resign(
        &self,
        request: &mut Request,
        keys: &[&Key],
        context: Context<'_>,
    ) -> Result<(), String> {
        let keys = if self.takes_several() { keys } else { keys.get(..1).unwrap_or_default() };
        match self {
            // Only Hookrail could verify its token.
            Self::OAuth(_) => Ok(()),
            Self::Standard(standard) => standard.sign(request, keys, context.now),
            Self::Signature(_, signature) => signature.resign(request, keys, context),
            _ => keys.iter().try_for_each(|key| self.sign(request, key, context)),
        }
    }
}
