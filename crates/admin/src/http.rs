//! Calls to notification channels and to the company's sign-in. They are rare, so no connection is
//! kept.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, redirect};

/// Redirects are not followed: only the settings name hosts.
pub fn client(timeout: Duration) -> reqwest::Result<Client> {
    Client::builder().redirect(redirect::Policy::none()).timeout(timeout).build()
}

/// Without the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    innermost(&error.without_url())
}

pub fn innermost(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}
