//! The dashboard, over plain HTTP and in Chromium.

mod access;
mod actions;
mod browser;
mod in_browser;
mod oidc;
mod on_call;
mod pages;
mod truth;
pub mod visitor;

use self::browser::Browser;
use crate::support::*;

/// Text that breaks any page or link that does not escape it.
const AWKWARD: &str = "../a/<img src=x onerror=alert(1)>\"'%2F#?&b=.";

/// [`shop`], and the source `parcels`, whose events are numbered without gaps.
fn shop_and_parcels() -> String {
    source("parcels", "", "order = 'sequence'\nposition = '/at'") + &shop()
}

fn signed_in(stack: &Stack, role: &str) -> Browser {
    let browser = Browser::start(&stack.gateway.ops);
    browser.open("/");
    browser.fill("token", &token(role));
    browser.click("Sign in");
    browser
}

fn entity_path(source: &str, id: &str) -> String {
    format!("/entity?source={source}&kind=order&id={}", escaped(id))
}
