//! Calls to notification channels and to the company's sign-in. They are rare, so no connection is
//! kept.

use std::time::Duration;

pub use hookrail_net::http::innermost;

pub fn client(timeout: Duration) -> reqwest::Result<reqwest::Client> {
    hookrail_net::http::client()?.timeout(timeout).build()
}

/// Without the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    innermost(&error.without_url())
}
