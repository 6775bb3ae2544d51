//! Which events go out, in what order, and with what data.

use serde_json::{Value, json};

use crate::support::*;

const VERSION: &str = "order = 'version'\nstate = '/data/status'";

fn apart(events: impl IntoIterator<Item = Value>) -> Vec<(f64, Value)> {
    (0..).map(|number| f64::from(number) * 5.0).zip(events).collect()
}

fn together(events: impl IntoIterator<Item = Value>) -> Vec<(f64, Value)> {
    events.into_iter().map(|event| (0.0, event)).collect()
}

#[test]
fn an_event_waits_for_settle_and_for_as_long_as_earlier_ones_keep_coming() {
    let deliveries = [(0.0, 3), (1.5, 2), (3.0, 1), (9.0, 4)]
        .map(|(at, version)| (at, order("updated", version, json!({ "status": "on" }))));
    let rows = play(&settings(&shop(VERSION), PROVIDER), &deliveries);
    let times: Vec<_> = rows.iter().map(|row| (row.line.unwrap(), row.at.unwrap())).collect();
    assert_eq!(times, [(3, 5.0), (2, 5.0), (1, 5.0), (4, 11.0)]);
}

#[test]
fn a_late_event_goes_out_by_the_policy_and_never_for_a_deleted_entity() {
    let events = [
        invoice("updated", 60, "paid"),
        invoice("paid", 59, "paid"),
        invoice("payment_failed", 30, "open"),
        invoice("created", 1, "draft"),
        invoice("deleted", 70, "paid"),
        invoice("updated", 65, "paid"),
    ];
    for (policy, expected) in [
        ("if_true", ["refreshed", "no_longer_true", "refreshed", "entity_deleted"]),
        ("always", ["refreshed", "refreshed", "refreshed", "entity_deleted"]),
        ("never", ["late_refused"; 4]),
    ] {
        let settings = settings(STRIPE, &format!("{PROVIDER}\nlate = '{policy}'"));
        let rows = play(&settings, &apart(events.clone()));
        let late = [1, 2, 3, 5].map(|row| rows[row].remark.unwrap().as_str());
        assert_eq!(late, expected, "{policy}");
    }
}

#[test]
fn a_late_event_keeps_its_identity_and_own_fields_and_loses_its_previous_values() {
    let object = |seats| json!({ "id": "sub_1", "status": "active", "seats": seats });
    let mut late = stripe("customer.subscription.updated", 10, object(2));
    late["data"]["previous_attributes"] = json!({ "seats": 1 });
    late["data"]["object"]["only_here"] = true.into();
    let newer = stripe("customer.subscription.updated", 20, object(3));
    for destination in [PROVIDER, "deliver = 'ordered'\nsecret = 'whsec_YQ'"] {
        let rows = play(&settings(STRIPE, destination), &apart([newer.clone(), late.clone()]));
        let mut expected = stripe("customer.subscription.updated", 10, object(3));
        expected["data"]["object"]["only_here"] = true.into();
        assert_eq!(payload(&rows[1]), expected);
    }
}

#[test]
fn a_type_that_stands_inside_the_data_is_kept_and_a_state_beside_it_is_refreshed() {
    let gitlab = "preset = 'gitlab'\nsecrets = [{ id = 'k', value = 'a token' }]";
    let issue = |action, second, title| {
        let at = format!("2026-03-01T13:00:0{second}Z");
        let issue = json!({ "id": 1, "action": action, "state": "opened", "title": title, "updated_at": at });
        json!({ "object_kind": "issue", "object_attributes": issue })
    };
    let rows = play(
        &settings(gitlab, PROVIDER),
        &apart([issue("update", 2, "new"), issue("open", 1, "old")]),
    );
    assert_eq!(payload(&rows[1]), issue("open", 2, "new"));

    let with_state = |event_type, at, state: &str| {
        let mut event = order(event_type, at, json!({}));
        event["status"] = state.into();
        event
    };
    let beside = settings(&shop("order = 'version'\nstate = '/status'"), PROVIDER);
    let rows =
        play(&beside, &apart([with_state("updated", 2, "paid"), with_state("created", 1, "new")]));
    assert_eq!(payload(&rows[1]), with_state("created", 1, "paid"));
}

#[test]
fn a_tie_goes_out_in_the_order_that_the_rules_find_and_twins_all_go() {
    let events = [
        invoice("paid", 1, "paid"),
        invoice("sent", 1, "open"),
        invoice("payment_succeeded", 1, "paid"),
        invoice("finalized", 1, "open"),
        invoice("created", 1, "draft"),
    ];
    let rows = play(&settings(STRIPE, PROVIDER), &together(events.clone()));
    assert_eq!(remarks(&rows), ["5", "4", "2", "1", "3"].map(|line| format!("{line} unchanged")));

    let rows = play(&settings(STRIPE, PROVIDER), &apart(events));
    let expected =
        ["1 unchanged", "2 no_longer_true", "3 unchanged", "4 no_longer_true", "5 refreshed"];
    assert_eq!(remarks(&rows), expected);
}

#[test]
fn a_link_of_a_tie_that_comes_with_its_successor_is_not_late() {
    let seats = |from: u64| {
        let object = json!({ "id": "cus_1", "seats": from + 1 });
        let mut event = stripe("customer.updated", 1, object);
        (event["id"], event["data"]["previous_attributes"]) =
            (from.into(), json!({ "seats": from }));
        event
    };
    let rows =
        play(&settings(STRIPE, PROVIDER), &[(0.0, seats(1)), (5.0, seats(3)), (5.1, seats(2))]);
    assert_eq!(remarks(&rows), ["1 unchanged", "3 unchanged", "2 unchanged"]);
}

#[test]
fn what_the_rules_cannot_place_goes_out_as_it_came_with_the_doubt() {
    let flow = "transitions = { new = ['paid'], paid = [] }";
    let by_time =
        format!("order = 'timestamp'\ntime_format = 'seconds'\nstate = '/data/status'\n{flow}");
    let events = [
        json!({ "id": "u", "type": "parcel.sent" }),
        order("updated", 1, json!({ "status": "new", "n": 1 })),
        order("updated", 1, json!({ "status": "new", "n": 2 })),
        order("updated", 2, json!({ "status": "lost" })),
        order("updated", 3, json!({})),
    ];
    let rows = play(&settings(&shop(&by_time), PROVIDER), &together(events.clone()));
    assert_eq!(rows.iter().map(payload).collect::<Vec<_>>(), events);
    let doubts = rows.iter().map(|row| row.why.rsplit('(').next().unwrap().trim_end_matches(')'));
    let expected = ["unknown_type", "ambiguous", "ambiguous", "unknown_state", "unreadable"];
    assert_eq!(doubts.collect::<Vec<_>>(), expected);
}

#[test]
fn an_event_older_than_one_in_an_unknown_state_does_not_undo_it() {
    let keys = format!("{VERSION}\ntransitions = {{ new = [] }}");
    let events =
        [(2, "lost"), (1, "new")].map(|(at, it)| order("updated", at, json!({ "status": it })));
    let rows = play(&settings(&shop(&keys), PROVIDER), &apart(events));
    assert_eq!(remarks(&rows), ["1 doubted", "2 no_longer_true"]);
}

#[test]
fn an_event_that_is_held_or_in_conflict_waits_until_it_is_decided() {
    let event = |at, status| order("updated", at, json!({ "status": status }));
    let sequence = settings(&shop("order = 'sequence'\nstate = '/data/status'"), PROVIDER);
    let rows =
        play(&sequence, &apart([event(2, "b"), event(4, "d"), event(1, "a"), event(2, "x")]));
    assert_eq!(remarks(&rows), ["3 unchanged", "1 unchanged", "2 waiting", "4 waiting"]);
}

#[test]
fn a_fact_is_late_only_if_it_shows_a_state_of_its_entity() {
    let events = [
        order("updated", 9, json!({ "status": "paid", "amount": 100 })),
        order("refunded", 5, json!({ "amount": 5 })),
        order("refunded", 6, json!({ "status": "new" })),
    ];
    let rows = play(&settings(&shop(VERSION), PROVIDER), &apart(events.clone()));
    assert_eq!(remarks(&rows), ["1 unchanged", "2 unchanged", "3 no_longer_true"]);
    assert_eq!(payload(&rows[1]), events[1]);
}

#[test]
fn the_facts_of_a_ledger_go_by_the_providers_time_and_are_never_late() {
    let sendgrid = "preset = 'sendgrid'\nauth = { scheme = 'none' }";
    let event = |at: u64| json!([{ "sg_event_id": at, "sg_message_id": "m", "event": "open", "timestamp": at }]);
    let rows =
        play(&settings(sendgrid, PROVIDER), &[(0.0, event(3)), (1.0, event(2)), (9.0, event(1))]);
    assert_eq!(remarks(&rows), ["2 unchanged", "1 unchanged", "3 unchanged"]);
}

#[test]
fn an_event_is_late_behind_one_that_types_leave_out_unless_they_come_together() {
    let settings = settings(STRIPE, &format!("{PROVIDER}\ntypes = ['invoice.payment_failed']"));
    let events = [invoice("paid", 60, "paid"), invoice("payment_failed", 30, "open")];
    assert_eq!(remarks(&play(&settings, &apart(events.clone()))), ["2 no_longer_true"]);
    assert_eq!(remarks(&play(&settings, &together(events))), ["2 unchanged"]);
}

#[test]
fn a_late_event_of_an_entity_that_never_rests_still_goes_out() {
    let event = |at: u64| order("updated", at, json!({ "status": "on", "n": at }));
    let mut deliveries: Vec<_> = (2..30).map(|at| (at as f64, event(at))).collect();
    deliveries.insert(9, (10.5, event(1)));
    let rows = play(&settings(&shop(VERSION), PROVIDER), &deliveries);
    assert_eq!(rows.iter().find(|row| row.line == Some(10)).unwrap().at, Some(13.0));
    assert!(rows.iter().map(|row| payload(row)["data"]["n"].as_u64()).is_sorted());
}
