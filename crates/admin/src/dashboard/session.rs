//! Sessions, and the proof that a form is the dashboard's own.
//!
//! A cookie is 32 random bytes. Its session is stored under a MAC of them, keyed by the token that
//! signed in: once that token has changed, no gateway can find the session.

use actix_web::HttpRequest;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use hookrail_store::sessions;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::cookies::{Jar, SESSION};
use super::params::Params;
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
        URL_SAFE_NO_PAD.encode(Sha256::new_with_prefix("form").chain_update(self.0).finalize())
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

    /// What its session would be stored under, for each token.
    fn keys(&self, admin: &Admin) -> Vec<(Uuid, Actor)> {
        let key = |(token, actor): (&[u8; 32], &Actor)| {
            let mac = Hmac::<Sha256>::new_from_slice(token).ok()?.chain_update(self.0).finalize();
            Some((Uuid::from_slice(&mac.into_bytes()[..16]).ok()?, actor.clone()))
        };
        admin.tokens.current().secrets().filter_map(key).collect()
    }

    pub async fn open(&self, admin: &Admin, actor: &Actor) -> Result<()> {
        let own = self.keys(admin).into_iter().find(|(_, holder)| holder.name() == actor.name());
        Ok(sessions::open(&admin.store, own.ok_or(SIGNED_OUT)?.0, SESSION.lifetime).await?)
    }

    pub async fn actor(&self, admin: &Admin) -> Result<Actor> {
        let (keys, actors): (Vec<_>, Vec<_>) = self.keys(admin).into_iter().unzip();
        let found = sessions::find(&admin.store, &keys).await?;
        keys.iter()
            .zip(actors)
            .find_map(|(key, actor)| (Some(*key) == found).then_some(actor))
            .ok_or(SIGNED_OUT)
    }

    pub async fn close(&self, admin: &Admin) -> Result<()> {
        let keys: Vec<_> = self.keys(admin).into_iter().map(|(key, _)| key).collect();
        Ok(sessions::close(&admin.store, &keys).await?)
    }
}

pub const SIGNED_OUT: Error = Error::Unauthenticated("sign in first");
