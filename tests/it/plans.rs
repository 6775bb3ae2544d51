//! The functions that every event goes through keep their plans, so no statistics may give them a
//! bad one.

use std::process::Command;

use crate::support::*;

/// The plan of every statement in those functions, as a new connection makes it now.
fn plans(database: &Database) -> String {
    let empty = |arrays: usize| vec!["'{}'"; arrays].join(", ");
    let calls = format!(
        "load 'auto_explain'; set auto_explain.log_min_duration = 0; set auto_explain.log_nested_statements = on;
         begin; insert into destinations (name) values ('app'); insert into lanes values (gen_random_uuid(), now(), null, null, null, 0, 'app');
         set client_min_messages = log;
         select from store_events({}); select from pending_events('{{}}', 1, 1); select from record_decisions({}, null);
         select from store_effects({}); select from record_attempts('app', null, true, {});
         select from lease_effects('app', null, 0, true, 1); select from lease_effects('app', null, 1, false, 1);
         select from insert_events({}); select from insert_decisions(null, {}); select from insert_effects(false, {});
         select from lock_lanes('app', '{{}}', 0, true, '', now()); select from lock_lanes('app', array[gen_random_uuid()], 0, false, '', '-infinity');
         insert into lanes values (gen_random_uuid(), now(), null, null, null, 0, 'app'); insert into lanes values (gen_random_uuid(), now(), null, null, null, 0, 'app');
         select from lock_lanes('app', '{{}}', 1, false, '', '-infinity'); select from lock_lanes('app', '{{}}', 9, false, '', '-infinity');
         select from store_lanes('{{\"(9,9)\"}}', array[gen_random_uuid()], 1, '{{\"(9,9)\"}}', {}, array[gen_random_uuid()], '{{delivered}}', {}); rollback",
        empty(26),
        empty(11),
        empty(20),
        empty(8), empty(27), empty(11), empty(21), empty(11), empty(4),
    );
    let output = Command::new(tool("psql")).args([&database.url, "-c", &calls]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn no_statement_reads_a_whole_table_when_the_statistics_say_that_it_is_empty() {
    let setup = Setup::new(shop());
    setup.migrate();
    let drained = "
        insert into outbox (subject, event_id, queue_key) select gen_random_uuid(), gen_random_uuid(), '' from generate_series(1, 5000);
        insert into lanes (subject, destination, due_at) select gen_random_uuid(), 'app', now() from generate_series(1, 5000);
        delete from outbox; delete from lanes";
    for history in ["select", "vacuum analyze", drained, "vacuum analyze"] {
        setup.database.sql(history);
        let plans = plans(&setup.database);
        let lines = Vec::from_iter(plans.lines());
        assert!(plans.contains("using lanes_in_turn") && !plans.contains("Seq Scan"), "{plans}");
        for pair in lines
            .windows(2)
            .filter(|pair| pair[0].contains("Index Scan") || pair[0].contains("Index Only Scan"))
        {
            let leading: &[&str] = if pair[0].contains("lanes_due") {
                &["destination = "]
            } else if pair[0].contains("lanes_in_turn") {
                &["(is_bulk = "]
            } else if pair[0].contains("workers_pkey") {
                // It has a row for each running worker.
                &["(id > "]
            } else {
                &["(id = ", "(subject = ", "(name = "]
            };
            assert!(
                pair[1].contains("Index Cond")
                    && leading.iter().any(|column| pair[1].contains(column)),
                "{pair:?}"
            );
        }
    }
}
