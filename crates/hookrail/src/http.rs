//! How commands reach a running gateway.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use reqwest::ClientBuilder;

/// Where a listener on this address is reached from the same machine.
pub fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

pub fn client() -> reqwest::Result<ClientBuilder> {
    Ok(hookrail_net::http::client()?.connect_timeout(Duration::from_secs(5)))
}
