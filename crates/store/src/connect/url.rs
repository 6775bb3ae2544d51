//! Reads a URL as libpq does, and as hosted databases hand it out.

use std::collections::HashMap;
use std::time::Duration;

use hookrail_net::tls::{Check, Tls};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::error::with_causes;

const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const HOST_PARAMETERS: [&str; 3] = ["host", "hostaddr", "port"];
/// They tell other clients what Hookrail does in any case, or are only labels.
const FOR_OTHERS: [&str; 8] = [
    "pgbouncer",
    "pool_mode",
    "supa",
    "workaround",
    "connection_limit",
    "pool_timeout",
    "statement_cache_size",
    "fallback_application_name",
];

pub(crate) struct Address {
    /// One for each host, in the URL's order.
    pub hosts: Vec<Config>,
    pub tls: Tls,
}

/// Opens no file. No error quotes the password.
pub(crate) fn parse(url: &str) -> Result<Address, String> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let rest = (base.strip_prefix("postgres://").or(base.strip_prefix("postgresql://")))
        .ok_or("write it like postgres://USER:PASSWORD@HOST:5432/DATABASE")?;
    let (mut tls, mut pairs) = (HashMap::new(), Vec::new());
    for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        if TLS_PARAMETERS.contains(&name) {
            tls.insert(name, percent_decode_str(value).decode_utf8_lossy().into_owned());
        } else {
            pairs.extend(for_driver(name, value)?);
        }
    }
    let read = |base: &str, pairs: &[(&str, String)]| {
        let query = pairs.iter().map(|(name, value)| format!("{name}={value}")).join("&");
        format!("{base}?{query}").parse::<Config>().map_err(|error| with_causes(&error))
    };
    let whole = read(base, &pairs)?;
    let count = whole.get_hosts().len().max(whole.get_hostaddrs().len());
    if count == 0 {
        return Err("it names no host; write it like postgres://USER@HOST:5432/DATABASE".into());
    }

    // The same without its hosts, since a `Config` cannot forget one.
    pairs.retain(|(name, _)| !HOST_PARAMETERS.contains(name));
    let (user, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
    let path = rest.find('/').map_or("", |slash| &rest[slash..]);
    let mut common = read(&format!("postgres://{user}{path}"), &pairs)?;
    let is_unset = |parameter| pairs.iter().all(|(name, _)| *name != parameter);
    if is_unset("application_name") {
        common.application_name("hookrail");
    }
    if is_unset("keepalives_idle") {
        common.keepalives_idle(Duration::from_secs(30));
    }
    if is_unset("tcp_user_timeout") {
        common.tcp_user_timeout(Duration::from_secs(30));
    }
    if is_unset("target_session_attrs") && count > 1 {
        common.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    let (mode, tls) = encryption(tls)?;
    common.ssl_mode(mode);

    let host = |index: usize| {
        let (mut one, ports) = (common.clone(), whole.get_ports());
        match whole.get_hosts().get(index) {
            Some(Host::Tcp(name)) => one.host(name),
            Some(Host::Unix(folder)) => one.host_path(folder),
            None => &mut one,
        };
        whole.get_hostaddrs().get(index).map(|address| one.hostaddr(*address));
        ports.get(index).or(ports.first()).map(|port| one.port(*port));
        one
    };
    Ok(Address { hosts: (0..count).map(host).collect(), tls })
}

/// A parameter as tokio-postgres knows it. `None` if it asks for what is done without it.
fn for_driver<'a>(name: &'a str, value: &str) -> Result<Option<(&'a str, String)>, String> {
    let refuse = |advice: &str| Err(format!("{name}: {advice}"));
    match (name, value.to_lowercase().replace(['-', '_'], "").as_str()) {
        ("target_session_attrs", "primary") => Ok(Some((name, "read-write".into()))),
        ("target_session_attrs", "standby" | "preferstandby" | "readonly") => {
            refuse("Hookrail writes; use primary or read-write")
        }
        ("keepalives_count", _) => Ok(Some(("keepalives_retries", value.into()))),
        ("gssencmode", "disable" | "prefer") | ("client_encoding", "utf8" | "auto" | "unicode") => {
            Ok(None)
        }
        ("gssencmode", _) => refuse("Hookrail has no GSSAPI; use disable, and `sslmode`"),
        ("client_encoding", _) => refuse("Hookrail speaks only UTF8; use that"),
        ("schema", "public") => Ok(None),
        ("schema", _) => Ok(Some(("options", format!("-csearch_path%3D{value}")))),
        _ => Ok((!FOR_OTHERS.contains(&name)).then(|| (name, value.into()))),
    }
}

/// The modes mean what they mean in libpq.
fn encryption(mut given: HashMap<&str, String>) -> Result<(SslMode, Tls), String> {
    let (root, mode) = (given.remove("sslrootcert"), given.remove("sslmode"));
    let is_system = root.as_deref() == Some("system");
    let roots = root.filter(|_| !is_system);
    let by_roots = if roots.is_some() { Check::Issuer } else { Check::Nothing };
    let (mode, check) = match mode.as_deref() {
        Some("verify-full") => (SslMode::Require, Check::IssuerAndName),
        None if is_system => (SslMode::Require, Check::IssuerAndName),
        Some("disable") => (SslMode::Disable, Check::Nothing),
        Some(mode) if is_system || (mode == "verify-ca" && roots.is_none()) => {
            return Err("anyone can get a public certificate, so this `sslmode` would trust any \
                server; name your CA's file in `sslrootcert`, or use sslmode=verify-full"
                .into());
        }
        None | Some("allow" | "prefer") => (SslMode::Prefer, by_roots),
        Some("require" | "verify-ca") => (SslMode::Require, by_roots),
        _ => return Err("sslmode is disable, prefer, require, verify-ca or verify-full".into()),
    };
    let identity = match (given.remove("sslcert"), given.remove("sslkey")) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (None, None) => None,
        _ => return Err("give both sslcert and sslkey, or neither".into()),
    };
    Ok((mode, Tls { check, roots, identity }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_all_the_rest_and_must_be_the_primary() {
        let url = "postgres://u.ref:p%40ss@a,[::1]:6543/db?keepalives_count=3&pgbouncer=true";
        let hosts = parse(url).ok().unwrap().hosts;
        let places = hosts.iter().map(|it| (it.get_hosts().to_vec(), it.get_ports().to_vec()));
        let place = |host: &str, port| (vec![Host::Tcp(host.into())], vec![port]);
        assert_eq!(Vec::from_iter(places), [place("a", 5432), place("::1", 6543)]);
        for host in &hosts {
            assert_eq!((host.get_user(), host.get_dbname()), (Some("u.ref"), Some("db")));
            assert_eq!(host.get_password(), Some(&b"p@ss"[..]));
            assert_eq!(host.get_keepalives_retries(), Some(3));
            assert_eq!(host.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
        }
        let socket = &parse("postgres:///db?host=%2Frun%2Fpg&port=7").ok().unwrap().hosts[0];
        assert_eq!(socket.get_hosts(), [Host::Unix("/run/pg".into())]);
        assert_eq!(socket.get_ports(), [7]);
    }
}
