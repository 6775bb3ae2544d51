//! What the machine can do, and where its time and memory go. It reads Linux's `/proc`.

use std::process::Command;
use std::time::Duration;

use crate::report;
use crate::support::{Database, Stack, tool};

/// Transactions a second that insert one row of 1 KiB under a unique key, from 64 connections.
pub fn baseline() -> f64 {
    let (database, folder) = (Database::create(), tempfile::tempdir().unwrap());
    assert_eq!(database.sql("show fsync")[0][0], "on");
    database.sql("create table baseline (key uuid primary key, body text not null)");
    let script = folder.path().join("insert.sql");
    std::fs::write(&script, "insert into baseline values (gen_random_uuid(), repeat('x', 1024));")
        .unwrap();
    let arguments = ["-n", "-M", "prepared", "-c", "64", "-j", "2", "-T", "15", "-f"];
    let output = Command::new(tool("pgbench"))
        .args(arguments)
        .arg(script)
        .arg(&database.url)
        .output()
        .unwrap();
    let output = String::from_utf8_lossy(&output.stdout);
    let rate = output
        .split("tps = ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next()?.parse().ok())
        .expect("pgbench ran");
    report("baseline: pgbench, one insert a transaction", format_args!("{rate:.0} /s"));
    rate
}

/// The processor time that each party has used so far, in Linux's ticks of 10 ms.
pub struct Usage(Vec<(&'static str, u64)>);

impl Usage {
    pub fn now(stack: &Stack) -> Self {
        let processes = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter(|entry| !entry.path().is_symlink());
        let stats = Vec::from_iter(
            processes.filter_map(|entry| std::fs::read_to_string(entry.path().join("stat")).ok()),
        );
        let of = |mark: String, fields: usize| {
            let ticks = |stat: &String| -> u64 {
                let times =
                    stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(fields);
                times.filter_map(|field| field.parse::<u64>().ok()).sum()
            };
            stats
                .iter()
                .filter(|stat| {
                    stat.starts_with(&mark) || (mark.starts_with('(') && stat.contains(&mark))
                })
                .map(ticks)
                .sum()
        };
        Self(vec![
            // With the children that have ended, which is where a closed connection's time goes.
            ("PostgreSQL", of("(postgres)".into(), 4)),
            ("RabbitMQ", of("(beam.smp)".into(), 2)),
            ("gateway", of(format!("{} ", stack.gateway.pid()), 2)),
            ("worker", of(format!("{} ", stack.worker.pid()), 2)),
            ("load", of(format!("{} ", std::process::id()), 2)),
        ])
    }

    /// Gives the microseconds of all parties for an event, and those of PostgreSQL.
    pub fn report_since(self, stack: &Stack, events: u64) -> (f64, f64) {
        let used = Self::now(stack).0.into_iter().zip(self.0);
        let each = Vec::from_iter(used.map(|((party, now), (_, before))| {
            (party, (now.saturating_sub(before) * 10_000 / events) as f64)
        }));
        let shown = Vec::from_iter(each.iter().map(|(party, time)| format!("{party} {time}")));
        report("  processor time an event, µs", shown.join(", "));
        (each.iter().map(|(_, time)| time).sum(), each[0].1)
    }
}

/// The most memory that a process has had resident, in MiB.
pub fn peak_memory(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

/// In milliseconds.
pub struct Percentiles {
    p50: f64,
    pub p99: f64,
    max: f64,
}

pub fn percentiles(mut times: Vec<Duration>) -> Percentiles {
    times.sort();
    let at = |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
    Percentiles { p50: at(50), p99: at(99), max: at(100) }
}

impl std::fmt::Display for Percentiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { p50, p99, max } = self;
        write!(f, "p50 {p50:.1} ms, p99 {p99:.1} ms, max {max:.0} ms")
    }
}
