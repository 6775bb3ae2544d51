//! The dashboard's cookies. Their values are bytes, written in base64.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::http::header;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

#[derive(Debug, Clone, Copy)]
pub struct Jar {
    name: &'static str,
    pub lifetime: Duration,
}

pub const SESSION: Jar = Jar { name: "hookrail_session", lifetime: Duration::from_hours(12) };
/// Ties the sign-in form to the browser that was given it.
pub const SIGN_IN: Jar = Jar { name: "hookrail_sign_in", lifetime: Duration::from_hours(24) };
/// Ties a sign-in through the company to the browser that began it, and has where it goes on.
pub const OIDC: Jar = Jar { name: "hookrail_oidc", lifetime: Duration::from_mins(15) };
/// What an action did, for the page that follows it.
pub const NOTICE: Jar = Jar { name: "hookrail_notice", lifetime: Duration::from_mins(1) };

impl Jar {
    /// Other programs on this host set cookies too, and a malformed one of theirs must not hide
    /// ours.
    pub fn get(self, request: &HttpRequest) -> Option<Vec<u8>> {
        let prefix = format!("{}=", self.name_for(request));
        let lines = request.headers().get_all(header::COOKIE);
        let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        URL_SAFE_NO_PAD
            .decode(pairs.find_map(|pair| pair.trim_ascii().strip_prefix(prefix.as_bytes()))?)
            .ok()
    }

    /// `Lax`, so that a link in an alert opens signed in.
    pub fn set(self, request: &HttpRequest, value: &[u8]) -> Cookie<'static> {
        Cookie::build(self.name_for(request), URL_SAFE_NO_PAD.encode(value))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_https(request))
            .max_age(time::Duration::seconds(self.lifetime.as_secs() as i64))
            .finish()
    }

    pub fn clear(self, request: &HttpRequest) -> Cookie<'static> {
        Self { lifetime: Duration::ZERO, ..self }.set(request, b"")
    }

    /// A browser lets no other host set a cookie with this prefix, but takes it only over HTTPS.
    fn name_for(self, request: &HttpRequest) -> String {
        format!("{}{}", if is_https(request) { "__Host-" } else { "" }, self.name)
    }
}

/// As the proxy in front says, in `Forwarded` or `X-Forwarded-Proto`.
fn is_https(request: &HttpRequest) -> bool {
    request.connection_info().scheme().eq_ignore_ascii_case("https")
}
