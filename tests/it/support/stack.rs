//! A gateway and a worker with a database, queues and an outside world of their own.

use std::path::PathBuf;
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tempfile::TempDir;

use super::process::{THIS_BUILD, command_of};
use super::{Answer, Database, OLD_SECRET, Outside, Process, SECRET};
use super::{
    amqp_url, block_on, broker_channel, free_port, fresh, request, signed, until, until_some,
};

/// All that processes are started from. Change a field, and the next process has it.
pub struct Setup {
    /// Sources, destinations and more, in which `$outside`, `$secret` and `$old_secret` are filled
    /// in. It is merged over settings for the servers, and a [`token`] named after each role.
    pub settings: String,
    /// What the processes connect to, if that is to be a proxy.
    pub database_url: String,
    pub amqp_url: String,
    pub prefix: String,
    pub executable: String,
    pub database: Database,
    pub outside: Outside,
    pub folder: TempDir,
}

impl Setup {
    pub fn new(settings: impl Into<String>) -> Self {
        Self::on(Database::create(), settings)
    }

    pub fn on(database: Database, settings: impl Into<String>) -> Self {
        Self {
            settings: settings.into(),
            database_url: database.url.clone(),
            amqp_url: amqp_url(),
            prefix: format!("test-{}", fresh()),
            executable: THIS_BUILD.into(),
            database,
            outside: Outside::start(),
            folder: TempDir::new().unwrap(),
        }
    }

    pub fn start(self) -> Stack {
        self.migrate();
        let (mut gateway, mut worker) = (self.spawn("gateway", &[]), self.spawn("worker", &[]));
        assert!(!gateway.has_ended() && !worker.has_ended());
        Stack { gateway, worker, setup: self }
    }

    pub fn migrate(&self) {
        let output = self.command().arg("migrate").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// `hookrail` with these settings, and free ports.
    pub fn command(&self) -> Command {
        self.command_on([free_port(), free_port(), free_port()])
    }

    /// Starts a `gateway`, a `worker` or `dev`, on free ports.
    pub fn spawn(&self, role: &str, environment: &[(&str, &str)]) -> Process {
        self.spawn_on(role, environment, [free_port(), free_port(), free_port()])
    }

    /// Starts a gateway on the ports of one that has ended.
    pub fn respawn(&self, gateway: &Process, environment: &[(&str, &str)]) -> Process {
        self.spawn_on("gateway", environment, ports_of(gateway))
    }

    fn spawn_on(&self, role: &str, environment: &[(&str, &str)], ports: [u16; 3]) -> Process {
        let mut command = self.command_on(ports);
        command.arg(role).envs(environment.iter().copied());
        Process::start(command, self.file(&format!("{role}.log")), ports, role == "worker")
    }

    fn command_on(&self, ports: [u16; 3]) -> Command {
        let (path, mut command) = (self.file("hookrail.toml"), command_of(&self.executable));
        std::fs::write(&path, self.text(ports)).unwrap();
        command.env("HOOKRAIL_CONFIG", path);
        command
    }

    /// Puts the present settings into a running process's file.
    pub fn rewrite(&self, process: &Process) {
        std::fs::write(&process.config, self.text(process.ports)).unwrap();
    }

    fn text(&self, [ingest, ops, worker_ops]: [u16; 3]) -> String {
        let Self { database_url, amqp_url, prefix, .. } = self;
        let mut base = format!(
            "database = {{ url = '{database_url}', timeout = '20s' }}
             broker = {{ url = '{amqp_url}', prefix = '{prefix}', partitions = 2 }}
             gateway = {{ listen = '127.0.0.1:{ingest}', ops_listen = '127.0.0.1:{ops}', drain = '0s' }}
             worker = {{ ops_listen = '127.0.0.1:{worker_ops}' }}\n"
        );
        for role in ["viewer", "reader", "operator", "admin"] {
            base += &format!(
                "tokens.{role} = {{ token = '{role}-token-for-the-tests', role = '{role}' }}\n"
            );
        }
        let own = self
            .settings
            .replace("$outside", &self.outside.url)
            .replace("$secret", SECRET)
            .replace("$old_secret", OLD_SECRET);
        let mut settings: toml::Table = base.parse().unwrap();
        for (name, value) in own.parse::<toml::Table>().unwrap() {
            match (settings.get_mut(&name), value) {
                (Some(toml::Value::Table(section)), toml::Value::Table(keys)) => {
                    section.extend(keys)
                }
                (_, value) => drop(settings.insert(name, value)),
            }
        }
        settings.to_string()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("{}-{name}", fresh()))
    }

    pub fn queue(&self, partition: u16) -> lapin::types::ShortString {
        format!("{}.partition.{partition}", self.prefix).into()
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        let queues =
            "select prefix || '.partition.' || generate_series(0, partitions - 1) from topologies";
        let Some(channel) = broker_channel(&amqp_url()) else { return };
        let partitions = self.database.try_sql(queues).unwrap_or_default().concat();
        for queue in partitions.into_iter().chain([format!("{}.spool", self.prefix)]) {
            let _ = block_on(channel.queue_delete(queue.into(), Default::default()));
        }
    }
}

fn ports_of(gateway: &Process) -> [u16; 3] {
    [gateway.ports[0], gateway.ports[1], free_port()]
}

pub struct Stack {
    pub gateway: Process,
    pub worker: Process,
    pub setup: Setup,
}

impl std::ops::Deref for Stack {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Stack {
    pub fn start(settings: impl Into<String>) -> Self {
        Setup::new(settings).start()
    }

    /// Stops both processes, and starts them with other settings.
    pub fn restart(&mut self, settings: impl Into<String>) {
        self.gateway.stop();
        self.worker.stop();
        self.setup.settings = settings.into();
        (self.gateway, self.worker) = (self.respawn(&self.gateway, &[]), self.spawn("worker", &[]));
    }

    /// Changes both processes' files, and waits until they have taken that up.
    #[track_caller]
    pub fn reload(&mut self, settings: impl Into<String>) {
        self.setup.settings = settings.into();
        for process in [&self.worker, &self.gateway] {
            process.reloads("applied", || self.rewrite(process));
        }
    }

    /// `hookrail` for this gateway's listeners, with the admin's token.
    pub fn cli(&self) -> Command {
        let mut command = self.command_on(ports_of(&self.gateway));
        command.env("HOOKRAIL_URL", &self.gateway.ops).env("HOOKRAIL_TOKEN", token("admin"));
        command
    }

    /// Posts these bytes with just these headers.
    pub fn send(
        &self,
        source: &str,
        headers: &[(String, String)],
        body: impl Into<Vec<u8>>,
    ) -> Answer {
        request("POST", &format!("{}/in/{source}", self.gateway.ingest), headers, body)
    }

    /// Posts an event, signed with [`SECRET`], and gives the status.
    pub fn post(&self, source: &str, event: &Value) -> u16 {
        let body = event.to_string();
        self.send(source, &signed(body.as_bytes()), body).status
    }

    /// Posts an event under a secret that the source does not have.
    #[track_caller]
    pub fn forge(&self, source: &str, event: &Value) {
        let (body, now) = (event.to_string(), jiff::Timestamp::now().as_second());
        let headers = super::signed_with(OLD_SECRET, now, body.as_bytes());
        assert_eq!(self.send(source, &headers, body).status, 401);
    }

    /// Waits until these are the keys of the concerns, and gives the health.
    #[track_caller]
    pub fn await_concerns(&self, keys: &[&str]) -> Value {
        until_some(&format!("the concerns are {keys:?}"), || {
            let health = self.get("/health");
            let found = health["concerns"].as_array().unwrap().iter().map(|it| &it["key"]);
            found.eq(keys).then_some(health)
        })
    }

    /// Posts each event once the one before is decided and its effects are delivered.
    #[track_caller]
    pub fn play(&self, source: &str, events: impl IntoIterator<Item = Value>) {
        for event in events {
            assert_eq!(self.post(source, &event), 200);
            self.settle();
        }
    }

    /// Calls the operator API with a role's token. A null body is none.
    pub fn call(&self, role: &str, method: &str, path: &str, body: Value) -> Answer {
        let headers = [
            ("authorization", format!("Bearer {}", token(role))),
            ("content-type", "application/json".into()),
        ];
        let body = if body.is_null() { String::new() } else { body.to_string() };
        request(
            method,
            &format!("{}/api/v1{path}", self.gateway.ops),
            &headers.map(|(name, value)| (name.into(), value)),
            body,
        )
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        success(self.call("admin", "GET", path, Value::Null))
    }

    /// A POST to the operator API, which must succeed.
    #[track_caller]
    pub fn act(&self, path: &str, body: Value) -> Value {
        success(self.call("admin", "POST", path, body))
    }

    /// Waits until a job has ended, which must be as `done`.
    #[track_caller]
    pub fn await_job(&self, job: &Value) -> Value {
        let path = format!("/jobs/{}", job["id"].as_str().unwrap());
        let job = until_some("the job ends", || {
            Some(self.get(&path)).filter(|job| job["status"] != "running")
        });
        assert_eq!(job["status"], "done", "{job}");
        job
    }

    /// An entity of the kind `order`; null if there is none.
    pub fn entity(&self, source: &str, id: &str) -> Value {
        let answer = self.call(
            "admin",
            "GET",
            &format!("/entities/{source}/order/{}", escaped(id)),
            Value::Null,
        );
        if answer.status == 404 { Value::Null } else { success(answer) }
    }

    /// An entity's events, oldest first.
    pub fn events(&self, source: &str, entity: &str) -> Vec<Value> {
        let page =
            self.get(&format!("/events?source={source}&entity_id={}&limit=1000", escaped(entity)));
        let mut events = page["items"].as_array().unwrap().clone();
        events.sort_by_key(|event| event["id"].to_string());
        events
    }

    /// The same as `status` or `status (reason)`.
    pub fn outcomes(&self, source: &str, entity: &str) -> Vec<String> {
        let outcome =
            |event: &Value| match (event["status"].as_str().unwrap(), event["reason"].as_str()) {
                (status, Some(reason)) => format!("{status} ({reason})"),
                (status, None) => status.into(),
            };
        self.events(source, entity).iter().map(outcome).collect()
    }

    /// Waits until no event is pending.
    #[track_caller]
    pub fn decided(&self) {
        self.until_no_pending(&["events"]);
    }

    /// Waits until no event and no effect is pending.
    #[track_caller]
    pub fn settle(&self) {
        self.until_no_pending(&["events", "effects"]);
    }

    #[track_caller]
    fn until_no_pending(&self, counts: &[&str]) {
        until(&format!("no {counts:?} are pending"), || {
            let stats = self.call("admin", "GET", "/stats", Value::Null);
            stats.status == 200 && counts.iter().all(|count| stats.json()[count]["pending"] == 0)
        });
    }
}

pub fn token(role: &str) -> String {
    format!("{role}-token-for-the-tests")
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

#[track_caller]
fn success(answer: Answer) -> Value {
    assert_eq!(answer.status / 100, 2, "{} {}", answer.status, answer.text());
    answer.json()
}
