//! What the actions' forms do.

use serde_json::json;

use super::visitor::{Visitor, values};
use super::*;

fn job_ends(stack: &Stack) {
    until("no job is running", || stack.database.count("jobs where status = 'running'") == 0);
    stack.settle();
}

/// The first offer of this action on a page.
#[track_caller]
fn offer(visitor: &mut Visitor, page: &str, action: &str) -> String {
    let page = visitor.page(page);
    let addresses = [values(&page, "href"), values(&page, "action")].concat();
    addresses.into_iter().find(|address| address.starts_with(&format!("/do/{action}?"))).unwrap()
}

#[test]
fn review_decides_singly_and_by_filter() {
    let stack = Stack::start(shop_and_parcels());
    let mut operator = Visitor::signed_in(&stack, "operator");
    for id in ["o_1", "o_2", "o_3"] {
        stack.play("shop", [event(id, 1, "cancelled"), event(id, 2, "shipped")]);
    }
    stack.play("parcels", [event("line\nbreak", 2, "sorted")]);

    let newest = offer(&mut operator, "/review", "apply");
    operator.act(&newest, &[]);
    job_ends(&stack);
    let all = offer(
        &mut operator,
        "/events?source=shop&status=review&reason=forbidden_transition",
        "dismiss",
    );
    operator.act(&all, &[]);
    let gap = offer(&mut operator, "/review", "skip-gap");
    assert!(values(&operator.page(&gap), "action").contains(&gap), "the id stays in the address");
    operator.act(&gap, &[]);
    job_ends(&stack);

    let last = |id| stack.outcomes("shop", id).pop().unwrap();
    assert_eq!(
        ["o_1", "o_2", "o_3"].map(last),
        ["ignored (dismissed)", "ignored (dismissed)", "applied"]
    );
    assert_eq!(stack.outcomes("parcels", "line\nbreak"), ["applied"]);
    assert!(operator.page(&entity_path("parcels", "line\nbreak")).contains("no longer waited for"));
    assert!(operator.page("/review").contains("Nothing to review"));
}

#[test]
fn reconciling_shows_the_answer_in_the_history() {
    let rules = format!(
        "{BY_VERSION}\nreconcile = {{ url = '$outside/orders/{{id}}', data = '', state = '/status', position = '/at' }}"
    );
    let stack = Stack::start(source("shop", "", &rules) + APP);
    stack.outside.respond(|_| {
        Reply::json(json!({ "id": "o_1", "status": "shipped", "at": 5, "note": "from-the-api" }))
    });
    stack.play("shop", [event("o_1", 1, "created")]);
    let (mut operator, page) = (Visitor::signed_in(&stack, "operator"), entity_path("shop", "o_1"));
    let reconcile = offer(&mut operator, &page, "reconcile");
    operator.act(&reconcile, &[]);
    until("the answer is taken", || stack.entity("shop", "o_1")["state"] == "shipped");
    assert!(operator.page(&page).contains("Effects of answers and operators"));
    let answer = offer(&mut operator, &page, "read");
    assert!(operator.submit(&answer, &[]).text().contains("from-the-api"));
}

#[test]
fn a_refused_form_comes_back_as_it_was_filled_in() {
    let stack = Stack::start(shop());
    let mut operator = Visitor::signed_in(&stack, "operator");
    let backwards =
        [("source", "shop"), ("since", "2027-01-02T00:00"), ("until", "2027-01-01T00:00")];
    let answer = operator.submit("/do/replay", &backwards);
    assert_eq!(answer.status, 422);
    for part in ["it must be before", "value=\"2027-01-02T00:00:00\"", "value=\"a test\""] {
        assert!(answer.text().contains(part), "{part}");
    }
    assert_eq!(operator.submit("/do/pause?destination=app", &[("reason", "  ")]).status, 422);
    assert_eq!(stack.database.count("audit_log"), 0);
}

#[test]
fn a_paused_destination_has_its_effects_counted_and_skipped_and_a_job_is_cancelled() {
    let mut stack = Stack::start(shop());
    let mut operator = Visitor::signed_in(&stack, "operator");
    stack.outside.respond(|_| Reply::status(503));
    assert!(operator.act("/do/pause?destination=app", &[]).contains("Paused app."));
    assert!(!operator.page("/destinations").contains("Paused app."), "a notice is shown once");
    ["o_1", "o_2"]
        .iter()
        .for_each(|id| assert_eq!(stack.post("shop", &event(id, 1, "created")), 200));
    stack.decided();
    stack.worker.stop();

    let pending = [("destination", "app"), ("status", "pending")];
    assert!(
        operator
            .submit("/do/skip", &[&pending[..], &[("dry_run", "true")]].concat())
            .text()
            .contains("2 effects would be skipped.")
    );
    assert!(operator.act("/do/skip", &pending).contains("2 effects skipped."));
    operator.act("/do/resume?destination=app", &[]);
    assert_eq!(stack.get("/destinations/app")["paused"], false);

    let job = operator.submit("/do/rebuild", &[("source", "shop")]).header("location").to_owned();
    let cancel = offer(&mut operator, &job, "cancel");
    operator.act(&cancel, &[]);
    assert_eq!(stack.get(&job)["status"], "cancelled");
}

#[test]
fn each_reading_is_audited_and_an_erasure_leaves_a_receipt_and_nothing_to_read() {
    let stack = Stack::start(shop());
    let mut personal = event("o_1", 1, "created");
    personal["data"]["name"] = "<b>personal</b>".into();
    stack.outside.respond(|_| Reply::status(200).body("<b>personal</b>"));
    stack.play("shop", [personal]);
    let mut admin = Visitor::signed_in(&stack, "admin");
    let mut readings = vec![offer(&mut admin, &entity_path("shop", "o_1"), "read")];
    for list in ["events", "deliveries", "effects"] {
        let id = stack.get(&format!("/{list}"))["items"][0]["id"].as_str().unwrap().to_owned();
        readings.push(offer(&mut admin, &format!("/{list}/{id}"), "read"));
    }
    for reading in &readings {
        assert!(admin.submit(reading, &[]).text().contains("&#60;b&#62;personal"), "{reading}");
    }
    let audited = "(select distinct action from audit_log where actor = 'admin' and reason = 'a test') as acts";
    assert_eq!(stack.database.count(audited), 4);

    let erase = offer(&mut admin, &entity_path("shop", "o_1"), "erase");
    assert!(admin.act(&erase, &[]).contains("Receipt of erasure"));
    for reading in &readings {
        assert!(!admin.submit(reading, &[]).text().contains("personal"), "{reading}");
    }
}
