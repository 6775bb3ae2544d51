//! The servers that all tests share, and private ones for the tests that break theirs.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};
use url::Url;

use super::{block_on, fresh};

fn shared(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set; run the tests with scripts/test"))
}

pub fn amqp_url() -> String {
    shared("AMQP_URL")
}

/// A channel of the tests' own. Its connection closes with it.
pub fn broker_channel(url: &str) -> Option<lapin::Channel> {
    block_on(async {
        lapin::Connection::connect(url, Default::default()).await.ok()?.create_channel().await.ok()
    })
}

/// An empty database, dropped with this.
pub struct Database {
    pub url: String,
    server: String,
    name: String,
}

impl Database {
    pub fn create() -> Self {
        Self::create_on(&shared("DATABASE_URL"))
    }

    pub fn create_on(server: &str) -> Self {
        let (name, mut url) = (format!("test_{}", fresh()), Url::parse(server).unwrap());
        run(server, &format!("create database {name}")).unwrap();
        url.set_path(&name);
        Self { url: url.into(), server: server.into(), name }
    }

    /// The rows of the statements as text, with "" for null; or the server's message.
    pub fn try_sql(&self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        run(&self.url, sql)
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<Vec<String>> {
        self.try_sql(sql).unwrap()
    }

    /// `select count(*) from …`
    #[track_caller]
    pub fn count(&self, from: &str) -> u64 {
        self.sql(&format!("select count(*) from {from}"))[0][0].parse().unwrap()
    }

    /// A connection that lasts, to hold a transaction open.
    pub fn connect(&self) -> tokio_postgres::Client {
        block_on(connect(&self.url)).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = run(&self.server, &format!("drop database {} with (force)", self.name));
    }
}

async fn connect(url: &str) -> Result<tokio_postgres::Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

fn run(url: &str, sql: &str) -> Result<Vec<Vec<String>>, String> {
    let messages = block_on(async { connect(url).await?.simple_query(sql).await });
    let messages = messages.map_err(|error| {
        error.as_db_error().map_or(error.to_string(), |error| error.message().into())
    })?;
    let text = |message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|index| row.get(index).unwrap_or_default().into()).collect())
        }
        _ => None,
    };
    Ok(messages.into_iter().filter_map(text).collect())
}

/// A private `postgres` or `rabbitmq`. Its URL stays the same from one start to the next.
pub struct Server {
    pub url: String,
    kind: &'static str,
    folder: TempDir,
    environment: Vec<(&'static str, &'static str)>,
}

impl Server {
    pub fn start(kind: &'static str) -> Self {
        Self::start_with(kind, &[], |_| {})
    }

    /// `prepare` may put `extra.conf` and certificates into the server's folder.
    pub fn start_with(
        kind: &'static str,
        environment: &[(&'static str, &'static str)],
        prepare: impl FnOnce(&Path),
    ) -> Self {
        let mut server = Self {
            url: String::new(),
            kind,
            folder: TempDir::new().unwrap(),
            environment: environment.into(),
        };
        prepare(server.folder.path());
        server.url = server.act("start");
        server
    }

    /// `start`, `stop`, `crash` or `wipe`.
    pub fn act(&self, verb: &str) -> String {
        output(
            services()
                .args([verb, self.kind])
                .arg(self.folder.path())
                .envs(self.environment.clone()),
        )
    }

    /// Runs `rabbitmqctl`.
    pub fn ctl(&self, arguments: &[&str]) -> String {
        output(services().arg("ctl").arg(self.folder.path()).args(arguments))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = services().args(["wipe", self.kind]).arg(self.folder.path()).output();
    }
}

/// The path of a program, which is installed if it is missing.
pub fn tool(program: &str) -> PathBuf {
    output(services().args(["which", program])).into()
}

fn services() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/services"))
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}
