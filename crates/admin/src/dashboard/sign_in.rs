//! Signing in with a token, and out.

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::web::{Data, Payload};

use super::cookies::{SESSION, SIGN_IN};
use super::layout::html;
use super::prelude::*;
use super::session::CookieSecret;
use super::visit::see_other;
use crate::Admin;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    proof: String,
    next: &'a str,
    refusal: Option<&'a str>,
    has_tokens: bool,
}

pub async fn ask(admin: Data<Admin>, request: HttpRequest) -> Result<HttpResponse> {
    form(&admin, &request, &Params::decode(request.query_string().as_bytes()), StatusCode::OK, None)
}

pub async fn enter(
    admin: Data<Admin>,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse> {
    let fields = Params::read(body).await?;
    let refuse = |status, why| form(&admin, &request, &fields, status, Some(why));
    if CookieSecret::from(SIGN_IN, &request)
        .is_none_or(|secret| secret.check(&request, &fields).is_err())
    {
        return refuse(
            StatusCode::FORBIDDEN,
            "The form was out of date, or cookies are blocked. Try again.",
        );
    }
    let Ok(actor) = admin.authenticate(fields.get("token").unwrap_or_default().trim()) else {
        return refuse(StatusCode::UNAUTHORIZED, "That is none of the tokens in the settings.");
    };
    if let Some(earlier) = CookieSecret::from(SESSION, &request) {
        earlier.close(&admin).await?;
    }
    let secret = CookieSecret::new()?;
    secret.open(&admin, &actor).await?;
    tracing::info!(token = actor.name(), "signed in to the dashboard");
    Ok(see_other(local(fields.get("next"))).cookie(SESSION.set(&request, &secret.0)).finish())
}

pub async fn leave(visit: Visit, body: Payload) -> Result<HttpResponse> {
    visit.form(body).await?;
    visit.secret.close(&visit.admin).await?;
    Ok(see_other("/sign-in").cookie(SESSION.clear(&visit.request)).finish())
}

fn form(
    admin: &Admin,
    request: &HttpRequest,
    fields: &Params,
    status: StatusCode,
    refusal: Option<&str>,
) -> Result<HttpResponse> {
    // Kept if there is one, so that the form in another tab still works.
    let secret = CookieSecret::from(SIGN_IN, request).map_or_else(CookieSecret::new, Ok)?;
    let has_tokens = !admin.settings.current().tokens.is_empty();
    let page =
        SignIn { proof: secret.proof(), next: local(fields.get("next")), refusal, has_tokens };
    Ok(html(status).cookie(SIGN_IN.set(request, &secret.0)).body(page.render()?))
}

/// A path of this site, or else `/`. A browser reads `\` as `/` and drops tabs and line ends.
fn local(next: Option<&str>) -> &str {
    let plain = |next: &str| next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    next.filter(|next| next.starts_with('/') && !next.starts_with("//") && plain(next))
        .unwrap_or("/")
}
