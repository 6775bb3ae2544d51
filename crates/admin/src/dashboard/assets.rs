//! The style sheet, the script and the icon, which are compiled in.

use std::sync::LazyLock;

use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::Result;

const STYLE: &str = concat!(
    include_str!("../../assets/theme.css"),
    include_str!("../../assets/layout.css"),
    include_str!("../../assets/parts.css"),
    include_str!("../../assets/overview.css"),
    include_str!("../../assets/timeline.css"),
);
const SCRIPT: &str = include_str!("../../assets/dashboard.js");
const ICON: &str = include_str!("../../assets/icon.svg");

static VERSION: LazyLock<String> =
    LazyLock::new(|| URL_SAFE_NO_PAD.encode(&Sha256::digest([STYLE, SCRIPT, ICON].concat())[..9]));

/// The query of each asset's address.
pub fn version() -> &'static str {
    &VERSION
}

pub async fn serve(request: HttpRequest) -> Result<HttpResponse> {
    let (media_type, text) = match request.match_info().query("name") {
        "dashboard.css" => ("text/css; charset=utf-8", STYLE),
        "dashboard.js" => ("text/javascript; charset=utf-8", SCRIPT),
        "icon.svg" => ("image/svg+xml", ICON),
        _ => return Err(super::no_page(&request)),
    };
    // During an upgrade, an old gateway may be asked for the new release's assets.
    let caching = if request.query_string() == version() {
        "max-age=31536000, immutable"
    } else {
        "no-store"
    };
    Ok(HttpResponse::Ok()
        .content_type(media_type)
        .insert_header((header::CACHE_CONTROL, caching))
        .body(text))
}
