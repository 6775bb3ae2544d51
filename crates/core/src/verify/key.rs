//! Key material, and the primitives over it.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use secrecy::{ExposeSecret, SecretSlice};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Cause, Refusal};
use crate::enums;

/// Writes padding, and reads with or without it.
pub(super) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// The DER that precedes the key itself in a SubjectPublicKeyInfo.
const ED25519_SPKI: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const P256_SPKI: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

enums! {
    #[derive(Default)]
    pub enum Algorithm { Sha1, #[default] Sha256, Sha512 }
}

enums! {
    pub enum Encoding { Text, Hex, Base64, Base64url }
}

impl Encoding {
    pub(super) fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Text => Some(text.into()),
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => BASE64.decode(text).ok(),
            Self::Base64url => BASE64.decode(text.replace('-', "+").replace('_', "/")).ok(),
        }
    }

    pub(super) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Text => String::from_utf8_lossy(bytes).into(),
            Self::Hex => hex::encode(bytes),
            Self::Base64 => BASE64.encode(bytes),
            Self::Base64url => base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes),
        }
    }
}

/// A private key in the place of a public one also verifies, and lets `hookrail send` sign.
pub(super) enum Material {
    Shared(SecretSlice<u8>),
    Ed25519(Vec<u8>, Option<Box<Ed25519KeyPair>>),
    Ecdsa(Vec<u8>, Option<Box<EcdsaKeyPair>>),
}

impl Material {
    pub fn shared(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Shared(bytes.into().into())
    }

    /// From 32 bytes, a SubjectPublicKeyInfo or a PKCS#8 private key.
    pub fn ed25519(bytes: &[u8]) -> Option<Self> {
        let public = bytes.strip_prefix(ED25519_SPKI).unwrap_or(bytes);
        if public.len() == 32 {
            return Some(Self::Ed25519(public.into(), None));
        }
        Ed25519KeyPair::from_pkcs8_maybe_unchecked(bytes).ok().map(Self::ed25519_pair)
    }

    pub fn ed25519_pair(pair: Ed25519KeyPair) -> Self {
        Self::Ed25519(pair.public_key().as_ref().into(), Some(pair.into()))
    }

    /// A P-256 key, from a SubjectPublicKeyInfo or a PKCS#8 private key.
    pub fn ecdsa(bytes: &[u8]) -> Option<Self> {
        if let Some(public) = bytes.strip_prefix(P256_SPKI) {
            return (public.len() == 65).then(|| Self::Ecdsa(public.into(), None));
        }
        let pair = EcdsaKeyPair::from_pkcs8(
            &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
            bytes,
            &SystemRandom::new(),
        )
        .ok()?;
        Some(Self::Ecdsa(pair.public_key().as_ref().into(), Some(pair.into())))
    }

    /// The bytes of a shared secret. A key pair has none.
    pub fn secret(&self) -> &[u8] {
        match self {
            Self::Shared(secret) => secret.expose_secret(),
            Self::Ed25519(..) | Self::Ecdsa(..) => &[],
        }
    }

    pub fn can_sign(&self) -> bool {
        !matches!(self, Self::Ed25519(_, None) | Self::Ecdsa(_, None))
    }

    /// Whether any of the signatures is this key's, over the parts of the message.
    pub fn verifies(
        &self,
        algorithm: Algorithm,
        message: &[&[u8]],
        signatures: &[Vec<u8>],
    ) -> bool {
        let (scheme, public): (&dyn signature::VerificationAlgorithm, _) = match self {
            _ if signatures.is_empty() => return false,
            Self::Shared(secret) => {
                let expected = mac(algorithm, secret.expose_secret(), message);
                return signatures.iter().any(|signature| {
                    !signature.is_empty() && bool::from(signature.ct_eq(&expected))
                });
            }
            Self::Ed25519(public, _) => (&signature::ED25519, public),
            Self::Ecdsa(public, _) => (&signature::ECDSA_P256_SHA256_ASN1, public),
        };
        let message = message.concat();
        signatures.iter().any(|signature| {
            UnparsedPublicKey::new(scheme, public).verify(&message, signature).is_ok()
        })
    }

    pub fn sign(&self, algorithm: Algorithm, message: &[&[u8]]) -> Result<Vec<u8>, String> {
        match self {
            Self::Shared(secret) => Ok(mac(algorithm, secret.expose_secret(), message)),
            Self::Ed25519(_, Some(pair)) => Ok(pair.sign(&message.concat()).as_ref().into()),
            Self::Ecdsa(_, Some(pair)) => pair
                .sign(&SystemRandom::new(), &message.concat())
                .map(|made| made.as_ref().into())
                .map_err(|error| error.to_string()),
            _ => Err(
                "a public key cannot sign; add a private key (PKCS#8) of your own to the source's \
                 secrets"
                    .into(),
            ),
        }
    }
}

/// ring makes a P-256 key only from the system's own randomness.
pub(super) fn new_ecdsa_pkcs8() -> Vec<u8> {
    let made = EcdsaKeyPair::generate_pkcs8(
        &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
        &SystemRandom::new(),
    );
    made.expect("the system has random numbers").as_ref().into()
}

pub(super) fn mac(algorithm: Algorithm, key: &[u8], message: &[&[u8]]) -> Vec<u8> {
    fn run<M: Mac + KeyInit>(key: &[u8], message: &[&[u8]]) -> Vec<u8> {
        let mut mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
        message.iter().for_each(|part| mac.update(part));
        mac.finalize().into_bytes().to_vec()
    }
    match algorithm {
        Algorithm::Sha1 => run::<Hmac<sha1::Sha1>>(key, message),
        Algorithm::Sha256 => run::<Hmac<Sha256>>(key, message),
        Algorithm::Sha512 => run::<Hmac<sha2::Sha512>>(key, message),
    }
}

/// Compares in constant time. Hashing first hides the secret's length too.
pub fn same_secret(presented: &[u8], secret: &[u8]) -> bool {
    Sha256::digest(presented).ct_eq(&Sha256::digest(secret)).into()
}

/// The DER of a key that is written as PEM, bare base64 or hex.
pub(super) fn key_bytes(text: &str) -> Option<Vec<u8>> {
    let body: String = text.split("-----").step_by(2).flat_map(str::split_whitespace).collect();
    hex::decode(&body).ok().or_else(|| BASE64.decode(&body).ok())
}

pub(super) struct Key {
    pub id: String,
    pub not_after: Option<Timestamp>,
    pub material: Material,
}

impl Key {
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.not_after.is_none_or(|end| now <= end)
    }
}

/// The first live key that `fits`. An expired one is named as the cause, because that is what a
/// rotation that went wrong looks like.
pub(super) fn find<'k>(
    keys: &'k [Key],
    now: Timestamp,
    what: &str,
    fits: impl Fn(&Key) -> bool,
) -> Result<&'k Key, Refusal> {
    if let Some(key) = keys.iter().find(|key| key.is_live(now) && fits(key)) {
        return Ok(key);
    }
    Err(if keys.iter().any(|key| !key.is_live(now) && fits(key)) {
        Refusal {
            cause: Cause::ExpiredKey,
            detail: format!("the {what} is that of a key past its `not_after`"),
            challenge: None,
        }
    } else {
        Refusal::bad(format!("the {what} matches no key"))
    })
}
