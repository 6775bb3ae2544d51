//! What calls to destinations and to providers have in common.

use std::time::{Duration, SystemTime};

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response};

pub fn client() -> reqwest::Result<Client> {
    hookrail_net::http::client()?.pool_idle_timeout(Duration::from_secs(4)).build()
}

/// `Retry-After`, in seconds or as a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

/// The start of the body, and whether that is all of it.
pub async fn read_up_to(response: &mut Response, limit: usize) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        let room = limit - body.len();
        body.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok((body, false));
        }
    }
    Ok((body, true))
}

/// Without the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer within the timeout".into();
    }
    let what = if error.is_connect() { "cannot connect" } else { "the call failed" };
    format!("{what}: {}", hookrail_net::http::innermost(&error.without_url()))
}
