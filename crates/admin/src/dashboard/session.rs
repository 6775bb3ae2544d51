//! Sessions, and the proof that a form is the dashboard's own.
//!
//! A cookie is 32 random bytes. Its session is stored under a MAC of them, keyed by the token that
//! signed in or by the OpenID client: once that has changed, no gateway can find the session.

use std::collections::HashMap;

use actix_web::HttpRequest;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use hookrail_store::sessions::{self, Session};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::cookies::{Jar, SESSION};
use super::params::Params;
use crate::oidc::{Attempt, Person};
use crate::{Actor, Admin, Error, Result};

#[derive(Clone)]
pub struct CookieSecret(pub [u8; 32]);

impl CookieSecret {
    pub fn new() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(Error::Random)?;
        Ok(Self(bytes))
    }

    pub fn from(jar: Jar, request: &HttpRequest) -> Option<Self> {
        jar.get(request)?.try_into().ok().map(Self)
    }

    /// The field `csrf` of every form.
    pub fn proof(&self) -> String {
        self.derive("form")
    }

    /// Another port of this host can plant a cookie, so the browser's word on the origin counts
    /// too.
    pub fn check(&self, request: &HttpRequest, form: &Params) -> Result<()> {
        let site = request.headers().get("sec-fetch-site");
        let ours = site.is_none_or(|site| site == "same-origin" || site == "none");
        let proven: bool =
            form.get("csrf").unwrap_or_default().as_bytes().ct_eq(self.proof().as_bytes()).into();
        (ours && proven).then_some(()).ok_or(Error::Forged)
    }

    pub fn attempt(&self) -> Attempt {
        let [state, nonce, verifier] = ["state", "nonce", "verifier"].map(|it| self.derive(it));
        Attempt { state, nonce, verifier }
    }

    fn derive(&self, purpose: &str) -> String {
        URL_SAFE_NO_PAD.encode(Sha256::new_with_prefix(purpose).chain_update(self.0).finalize())
    }

    fn key(&self, secret: &[u8; 32]) -> Option<Uuid> {
        let mac = Hmac::<Sha256>::new_from_slice(secret).ok()?.chain_update(self.0).finalize();
        Uuid::from_slice(&mac.into_bytes()[..16]).ok()
    }

    /// What its session would be stored under: for each token, and without one for the issuer.
    fn keys(&self, admin: &Admin) -> Vec<(Uuid, Option<Actor>)> {
        let (tokens, issuer) = (admin.tokens.current(), admin.issuer.current());
        let of_tokens = tokens.secrets().map(|(secret, actor)| (secret, Some(actor.clone())));
        let all = of_tokens.chain(issuer.iter().map(|issuer| (&issuer.session_secret, None)));
        all.filter_map(|(secret, holder)| Some((self.key(secret)?, holder))).collect()
    }

    /// With `groups` it is a person's, and otherwise a token's.
    pub async fn open(
        &self,
        admin: &Admin,
        actor: &Actor,
        groups: Option<Vec<String>>,
    ) -> Result<()> {
        let token = groups.is_none().then_some(actor.name());
        let mut keys = self.keys(admin).into_iter();
        let own = keys.find(|(_, holder)| holder.as_ref().map(Actor::name) == token);
        let name = groups.as_ref().map(|_| actor.name().into());
        let session = Session { key: own.ok_or(SIGNED_OUT)?.0, name, groups };
        Ok(sessions::begin(&admin.store, session, SESSION.lifetime).await?)
    }

    /// A person has the role that the present settings give to their groups.
    pub async fn actor(&self, admin: &Admin) -> Result<Actor> {
        let mut all: HashMap<_, _> = self.keys(admin).into_iter().collect();
        let keys: Vec<_> = all.keys().copied().collect();
        let Session { key, name, groups } =
            sessions::live(&admin.store, &keys).await?.ok_or(SIGNED_OUT)?;
        let person = || {
            Actor::of(
                Option::as_ref(&admin.issuer.current())?,
                Person { name: name?, groups: groups? },
            )
        };
        all.remove(&key).flatten().or_else(person).ok_or(SIGNED_OUT)
    }

    pub async fn close(&self, admin: &Admin) -> Result<()> {
        let keys: Vec<_> = self.keys(admin).into_iter().map(|(key, _)| key).collect();
        Ok(sessions::close(&admin.store, &keys).await?)
    }
}

pub const SIGNED_OUT: Error = Error::Unauthenticated("sign in first");
