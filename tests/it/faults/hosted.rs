//! URLs, certificates, databases and proxies as people really have them.

use std::path::Path;
use std::process::Command;

use super::traffic::{Traffic, ledger};
use crate::support::*;

/// What the command says, after `ok` or `failed`.
fn outcome(setup: &Setup, command: &str) -> String {
    let output = setup.command().arg(command).output().unwrap();
    let word = if output.status.success() { "ok" } else { "failed" };
    format!("{word} {}", String::from_utf8_lossy(&output.stderr))
}

#[test]
fn a_host_that_drops_packets_leaves_time_for_the_next() {
    let mut setup = Setup::new(format!("database.timeout = '9s'\n{}", ledger()));
    let proxies = [(); 3].map(|()| Proxy::to(&setup.database_url));
    let places = proxies.each_ref().map(Proxy::place);
    setup.database_url = proxies[0].url.replace(&places[0], &places.join(","));
    proxies[0].hang();
    let stack = setup.start();
    let traffic = Traffic::start(&stack);
    traffic.flows(&stack);
    proxies[1].cut();
    traffic.flows(&stack);
    assert!(traffic.finish(&stack).is_empty());
}

#[test]
fn check_finds_what_is_wrong_with_a_url_and_migrate_takes_what_libpq_and_poolers_write() {
    let mut setup = Setup::new(shop());
    for (query, expected) in [
        ("target_session_attrs=primary&gssencmode=disable&client_encoding=UTF8", "ok"),
        ("keepalives_count=3&pgbouncer=true&supa=base-pooler.x&connection_limit=1", "ok"),
        ("sslmode=verify-ca", "name your CA's file in `sslrootcert`"),
        ("sslmode=require&sslrootcert=system", "name your CA's file in `sslrootcert`"),
        ("gssencmode=require", "no GSSAPI"),
        ("target_session_attrs=standby", "Hookrail writes"),
        ("sslmdoe=require", "unknown option `sslmdoe`"),
    ] {
        setup.database_url = format!("{}?{query}", setup.database.url);
        for said in ["check", "migrate"].map(|command| outcome(&setup, command)) {
            let is_placed = said.contains(": error: database.url: ");
            assert!(said.contains(expected) && is_placed == (expected != "ok"), "{query}: {said}");
        }
    }
}

#[test]
fn another_applications_schema_is_refused_in_plain_words_and_one_beside_it_works() {
    for table in ["schema_migrations (version text primary key)", "events (id int)"] {
        let mut setup = Setup::new(shop());
        setup.database.sql(&format!("create table {table}; create schema hookrail"));
        let said = outcome(&setup, "migrate");
        assert!(said.contains("another application uses this database's schema"), "{said}");

        setup.database_url += "?schema=hookrail";
        let stack = setup.start();
        stack.play("shop", [change("o_1", 1)]);
        assert_eq!(stack.database.count("hookrail.events"), 1);
    }
}

fn openssl(folder: &Path, commands: &[&str]) {
    for arguments in commands {
        let mut openssl = Command::new(tool("openssl"));
        let output = openssl.args(arguments.split(' ')).current_dir(folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

/// The two ways of PostgreSQL's manual. Before OpenSSL 3.2 the second makes one of version 1.
#[test]
fn a_self_signed_certificate_and_one_of_version_1_are_taken_as_libpq_takes_them() {
    let root = "req -new -x509 -nodes -out root.crt -keyout root.key -subj /CN=root";
    let own = "req -new -x509 -nodes -out server.crt -keyout server.key -subj /CN=localhost";
    let request = "req -new -nodes -out server.csr -keyout server.key -subj /CN=localhost";
    let issue =
        "x509 -req -in server.csr -CA root.crt -CAkey root.key -set_serial 1 -out server.crt";
    let stranger = "req -new -x509 -nodes -out stranger.crt -keyout stranger.key -subj /CN=root";
    for (commands, trusted, protocol) in [
        (&[stranger, own][..], "server.crt", "TLSv1.3"),
        (&[stranger, root, request, issue], "root.crt", "TLSv1.3"),
        (&[stranger, root, request, issue], "root.crt", "TLSv1.2"),
    ] {
        let mut place = String::new();
        let server = Server::start_with("postgres", &[], |folder| {
            openssl(folder, commands);
            let conf = format!("ssl = on\nssl_max_protocol_version = '{protocol}'\n");
            std::fs::write(folder.join("extra.conf"), conf).unwrap();
            place = folder.display().to_string();
        });
        let mut setup = Setup::on(Database::create_on(&server.url), "");
        for (host, query, expected) in [
            ("127.0.0.1", "sslmode=prefer".into(), "ok"),
            ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={place}/{trusted}"), "ok"),
            ("localhost", format!("sslmode=verify-full&sslrootcert={place}/{trusted}"), "ok"),
            ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={place}/{trusted}"), "failed"),
            ("localhost", format!("sslmode=verify-ca&sslrootcert={place}/stranger.crt"), "failed"),
            ("localhost", "sslmode=verify-full".into(), "failed"),
        ] {
            setup.database_url =
                format!("{}?{query}", setup.database.url.replace("127.0.0.1", host));
            let said = outcome(&setup, "migrate");
            assert!(said.starts_with(expected), "{}: {said}", setup.database_url);
        }
    }
}

#[test]
fn a_proxy_gets_the_calls_for_other_hosts_and_none_for_loopback() {
    let far = "[destinations.far]\nurl = 'http://app.invalid/far'\nsecret = '$secret'";
    let (mut stack, proxy) = (Stack::start(shop() + far), Outside::start());
    stack.worker.stop();
    stack.worker = stack.spawn("worker", &[("HTTP_PROXY", &proxy.url), ("NO_PROXY", "")]);
    stack.play("shop", [change("o_1", 1)]);
    assert_eq!(stack.outside.revisions("o_1"), [1]);
    let hosts =
        Vec::from_iter(proxy.calls(|_| true).iter().map(|call| call.headers["host"].clone()));
    assert_eq!(hosts, ["app.invalid"]);
}

#[test]
fn a_load_balancer_can_check_the_port_that_it_serves() {
    let mut stack = Stack::start(format!("gateway.drain = '1h'\n{}", shop()));
    let root = format!("{}/", stack.gateway.ingest);
    let status = |method| request(method, &root, &[], []).status;
    assert_eq!(["GET", "HEAD", "POST"].map(status), [200, 200, 404]);
    stack.gateway.signal(nix::sys::signal::Signal::SIGTERM);
    until("it says that it is going", || status("GET") == 503);
    assert_eq!(stack.post("shop", &change("o_1", 1)), 200);
}
