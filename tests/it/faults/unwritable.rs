//! PostgreSQL answers, and takes no writes.

use serde_json::json;

use super::spool::{SIGNALS, SPOOL};
use crate::support::*;

const AWAITING_STANDBY: &str = "pg_stat_activity where wait_event = 'SyncRep'";

fn set(stack: &Stack, name: &str, value: &str) {
    let session = stack.database.connect();
    for sql in [
        "set default_transaction_read_only = off",
        &format!("alter system set {name} = '{value}'"),
        "select pg_reload_conf()",
    ] {
        block_on(session.batch_execute(sql)).unwrap();
    }
    until("it is set", || stack.database.sql(&format!("show {name}")) == [[value]]);
}

fn is_down(stack: &Stack) -> bool {
    stack.gateway.metrics().contains("\nhookrail_database_up 0\n")
}

/// A commit that waits for a standby is on the primary's disk, so its outcome is unknown.
fn lose_the_standby(stack: &Stack) {
    set(stack, "synchronous_standby_names", "nobody");
    until("commits wait", || stack.database.count(AWAITING_STANDBY) > 0);
}

#[test]
fn a_commit_whose_outcome_is_unknown_is_stored_once_with_the_spool_and_without() {
    for spool in ["", SPOOL] {
        let server = Server::start("postgres");
        let mut stack =
            Setup::on(Database::create_on(&server.url), format!("{spool}{SIGNALS}")).start();
        stack.worker.stop();
        until("the spool is open", || stack.gateway.metric("hookrail_spool_closed", &[]) == 0.0);
        lose_the_standby(&stack);
        std::thread::scope(|scope| {
            let answer = scope.spawn(|| stack.post("signals", &json!({ "id": "s_1" })));
            until("its first commit has ended without an answer", || {
                stack
                    .database
                    .sql(&format!("select pg_terminate_backend(pid) from {AWAITING_STANDBY}"));
                stack.database.count("deliveries") == 1
            });
            if spool.is_empty() {
                assert!(is_down(&stack) && !answer.is_finished());
            } else {
                until("the spool has it too", || answer.is_finished());
            }
            set(&stack, "synchronous_standby_names", "");
            assert_eq!(answer.join().unwrap(), 200);
        });
        until("the spool is empty", || stack.gateway.metric("hookrail_spool_depth", &[]) == 0.0);
        assert_eq!(["deliveries", "events"].map(|table| stack.database.count(table)), [1, 1]);
    }
}

#[test]
fn retries_while_a_standby_is_missing_leave_no_backend_behind() {
    let server = Server::start("postgres");
    let mut setup = Setup::on(Database::create_on(&server.url), shop());
    setup.migrate();
    setup.settings = format!("database.timeout = '2s'\n{}", shop());
    let mut stack = setup.start();
    lose_the_standby(&stack);
    let answers =
        in_parallel(4, &Vec::from_iter(1..=12), |at| stack.post("shop", &change("o_1", *at)));
    assert_eq!(answers, [503; 12]);
    assert!(is_down(&stack) && !stack.gateway.is_ready() && !stack.worker.is_ready());

    let waiting = || stack.database.sql(&format!("select pid from {AWAITING_STANDBY}"));
    let first = waiting();
    until("each has been cancelled", || waiting().iter().all(|pid| !first.contains(pid)));
    set(&stack, "synchronous_standby_names", "");
    until("it is back", || stack.gateway.is_ready());
    stack.play("shop", [change("o_2", 1)]);
    stack.worker.stop();
}

#[test]
fn a_read_only_server_and_a_full_disk_are_not_ready_until_they_take_deliveries_again() {
    let server = Server::start("postgres");
    let mut setup = Setup::on(Database::create_on(&server.url), shop());
    setup.migrate();
    setup.settings = format!("database.timeout = '3s'\n{}", shop());
    let stack = setup.start();
    set(&stack, "default_transaction_read_only", "on");
    until("it shows", || is_down(&stack) && !stack.gateway.is_ready() && !stack.worker.is_ready());
    set(&stack, "default_transaction_read_only", "off");
    until("it is back", || !is_down(&stack) && stack.gateway.is_ready());

    // Small rows still fit into their pages.
    stack.database.sql(
        "create function full_disk() returns trigger language plpgsql as $$
         begin raise disk_full; end $$;
         create trigger full_disk before insert on payloads execute function full_disk()",
    );
    assert_eq!(stack.post("shop", &change("o_1", 1)), 503);
    assert!((0..3).all(|_| is_down(&stack) && !stack.gateway.is_ready()));
    stack.database.sql("drop trigger full_disk on payloads");
    until("it is back, with no delivery to show that", || stack.gateway.is_ready());
    assert_eq!(stack.database.count("deliveries"), 0);
}
