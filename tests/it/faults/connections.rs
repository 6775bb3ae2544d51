//! The ways in which the servers are really reached: through TLS, and through PgBouncer.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use url::Url;

use super::traffic::{Traffic, ledger};
use crate::support::*;

/// Writes `ca.pem`, and under it `server.crt` and `server.key` for the name `localhost`.
fn certify(folder: &Path) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, fresh());
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let server =
        CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &authority).unwrap();
    for (name, pem) in [
        ("ca.pem", authority.pem()),
        ("server.crt", server.pem()),
        ("server.key", key.serialize_pem()),
    ] {
        std::fs::write(folder.join(name), pem).unwrap();
    }
}

#[test]
fn postgresql_is_reached_through_tls_as_the_url_asks() {
    let (mut ca, stranger) = (String::new(), tempfile::tempdir().unwrap());
    certify(stranger.path());
    let server = Server::start_with("postgres", &[], |folder| {
        certify(folder);
        std::fs::write(folder.join("extra.conf"), "ssl = on\n").unwrap();
        ca = folder.join("ca.pem").display().to_string();
    });
    let mut setup = Setup::on(Database::create_on(&server.url), ledger());
    let by_address = setup.database.url.clone();
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let stranger = stranger.path().join("ca.pem");
    for (url, is_trusted) in [
        (format!("{by_address}?sslmode=require"), true),
        (format!("{by_address}?sslmode=verify-ca&sslrootcert={ca}"), true),
        (format!("{by_address}?sslmode=verify-full&sslrootcert={ca}"), false),
        (format!("{by_name}?sslmode=verify-full&sslrootcert={}", stranger.display()), false),
        (format!("{by_name}?sslrootcert={}", stranger.display()), false),
        (format!("{}?sslmode=require", Database::create().url), false),
        (format!("{by_name}?sslmode=verify-full&sslrootcert={ca}"), true),
    ] {
        setup.database_url = url;
        let output = setup.command().arg("migrate").output().unwrap();
        assert_eq!(output.status.success(), is_trusted, "{}: {output:?}", setup.database_url);
    }

    let stack = setup.start();
    stack.play("ledger", [change("o_1", 1)]);
    assert_eq!(stack.outside.revisions("o_1"), [1]);
    let sessions = "select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'hookrail' and state is not null";
    assert_eq!(stack.database.sql(sessions), [["t"]]);
}

#[test]
fn rabbitmq_is_reached_through_tls_if_its_certificate_is_trusted() {
    let (mut ca, port) = (String::new(), free_port());
    let _broker = Server::start_with("rabbitmq", &[], |folder| {
        certify(folder);
        let folder = folder.display();
        let listener = format!(
            "listeners.ssl.default = 127.0.0.1:{port}\nssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n\
             ssl_options.cacertfile = {folder}/ca.pem\nssl_options.certfile = {folder}/server.crt\nssl_options.keyfile = {folder}/server.key\n"
        );
        std::fs::write(format!("{folder}/extra.conf"), listener).unwrap();
        ca = format!("{folder}/ca.pem");
    });
    let mut setup = Setup::new(ledger());
    setup.amqp_url = format!("amqps://guest:guest@localhost:{port}/");
    let mut stack = setup.start();
    assert!(stack.worker.log().contains("certificate"), "{}", stack.worker.log());
    stack.gateway.stop();
    stack.worker.stop();

    let [certificate, key] = ["server.crt", "server.key"].map(|name| ca.replace("ca.pem", name));
    stack.setup.amqp_url += &format!("?certfile={certificate}&keyfile={key}");
    stack.gateway = stack.respawn(&stack.gateway, &[("SSL_CERT_FILE", &*ca)]);
    stack.setup.amqp_url += &format!("&cacertfile={ca}");
    stack.worker = stack.spawn("worker", &[]);
    let traffic = Traffic::start(&stack);
    traffic.flows_through_the_broker(&stack);
    assert!(traffic.finish(&stack).is_empty());
}

struct Bouncer(Child);

impl Drop for Bouncer {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn everything_works_through_pgbouncer_in_transaction_mode() {
    let mut setup = Setup::new(ledger());
    let (mut url, port) = (Url::parse(&setup.database_url).unwrap(), free_port());
    let settings = format!(
        "[databases]\n* = host={} port={} user={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\nmax_client_conn = 200\n",
        url.host_str().unwrap(),
        url.port().unwrap(),
        url.username(),
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, settings).unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    // PgBouncer refuses to run as root.
    let user = if std::os::unix::fs::MetadataExt::uid(&file.path().metadata().unwrap()) == 0 {
        &["-u", "nobody"][..]
    } else {
        &[]
    };
    let _bouncer = Bouncer(
        Command::new(tool("pgbouncer"))
            .args(user)
            .arg(file.path())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    until("PgBouncer listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    url.set_port(Some(port)).unwrap();
    setup.database_url = url.into();

    let stack = setup.start();
    let _second = stack.spawn("worker", &[]);
    let traffic = Traffic::start(&stack);
    traffic.flows(&stack);
    let job = stack.act(
        "/replays",
        serde_json::json!({ "source": "ledger", "mode": "rebuild", "reason": "through a pooler" }),
    );
    stack.await_job(&job);
    traffic.flows(&stack);
    assert!(traffic.finish(&stack).is_empty());
    until("no lock outlives its transaction", || {
        stack.database.count("pg_locks join pg_database as d on d.oid = database where locktype = 'advisory' and datname = current_database()") == 0
    });
}
