//! What must not grow: with the destinations, and under an open snapshot.

use crate::support::*;

#[test]
fn destinations_share_their_connections_and_the_renewal_of_their_leases() {
    let destination =
        |number| format!("[destinations.d{number}]\nurl = '$outside/d'\nsecret = '$secret'\n");
    let stack =
        Stack::start(source("shop", "", BY_VERSION) + &String::from_iter((0..60).map(destination)));
    stack.play("shop", (1..4).map(|at| change("o_1", at)));
    assert_eq!(stack.outside.effects("d", "o_1").len(), 3 * 60);
    until("one transaction renews them all", || {
        stack.database.sql("select count(*), count(distinct xmin::text) from seats")
            == [["60", "1"]]
    });
    let connections = stack.database.count("pg_stat_activity where datname = current_database()");
    assert!(connections <= 16 + 19 + 1, "{connections}");
}

#[test]
fn looking_for_work_does_not_pass_what_was_done_under_an_open_snapshot() {
    let setup = Setup::new(shop());
    setup.migrate();
    let (database, analyst) = (&setup.database, setup.database.connect());
    block_on(analyst.batch_execute("begin isolation level repeatable read; select")).unwrap();
    let lanes = |count, ago| {
        format!(
            "insert into lanes (subject, destination, source, due_at)
             select gen_random_uuid(), 'app', 'shop', now() - interval '{ago}'
             from generate_series(1, {count})"
        )
    };
    database.sql(&format!(
        "insert into destinations (name) values ('app'); {};
         insert into outbox (subject, event_id, queue_key, overdue_at)
         select subject, subject, '', due_at from lanes; delete from lanes; delete from outbox",
        lanes(30_000, "1 hour"),
    ));
    database.sql(&lanes(5, "1 second"));

    let (floor, start) = ("now() - interval '30 minutes'", "'epoch'::timestamptz");
    let entries_read = |call: &str, floor| {
        let counted = "select sum(pg_stat_get_xact_tuples_returned(indexrelid)) from pg_index
                       where indrelid in ('lanes'::regclass, 'outbox'::regclass)";
        let rows =
            database.sql(&format!("select from {}; {counted}", call.replace("$floor", floor)));
        rows.concat()[0].parse::<u64>().unwrap()
    };
    for call in [
        "due_work($floor, '{}', '{app}', array[$floor])",
        "lock_lanes('app', '{}', 10, false, '', $floor)",
        "lock_lanes('app', '{}', 2, false, '', $floor)",
        "lock_lanes('app', '{}', 10, true, '', $floor)",
    ] {
        let read = [floor, start].map(|floor| entries_read(call, floor));
        assert!(read[0] < 100 && read[1] >= 30_000, "{call}: {read:?}");
    }
}

#[test]
fn work_from_before_the_floor_is_found() {
    let stack = Stack::start(shop().replace("initial = '50ms', max = '200ms'", "initial = '1h'"));
    stack.outside.respond(|_| Reply::status(500));
    assert_eq!(stack.post("shop", &change("o_1", 1)), 200);
    until("it waits", || stack.database.count("lanes where state = 'waiting'") == 1);
    stack.outside.respond(|_| Reply::status(200));
    stack.database.sql("update lanes set due_at = now() - interval '1 day'");
    stack.settle();
    assert_eq!(stack.outside.revisions("o_1"), [1]);
}

#[test]
fn a_table_that_the_lookout_cannot_read_holds_up_only_its_own_task() {
    let stack = Stack::start(shop());
    let holder = stack.database.connect();
    block_on(holder.batch_execute("begin; lock table jobs")).unwrap();
    let mut failures = 0..2;
    stack.outside.respond(move |_| Reply::status(failures.next().map_or(200, |_| 500)));
    stack.play("shop", [change("o_1", 1)]);
    assert_eq!(stack.outside.attempts("app", "o_1").len(), 3);
    assert!(stack.worker.metric("hookrail_task_failures_total", &["looking"]) > 0.0);
}
