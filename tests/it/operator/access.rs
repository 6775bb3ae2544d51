//! Roles, and the audit log.

use super::*;

const ROLES: [&str; 4] = ["viewer", "reader", "operator", "admin"];
const ANY_ID: &str = "01900000-0000-7000-8000-000000000001";

/// Every documented call, as (method, path, path with its parameters filled in).
fn calls(stack: &Stack) -> Vec<(String, String, String)> {
    let document = stack.get("/openapi.json");
    let mut calls = Vec::new();
    for (template, methods) in document["paths"].as_object().unwrap() {
        let values = [
            ("{id}", ANY_ID),
            ("{source}", "shop"),
            ("{kind}", "order"),
            ("{name}", "none"),
            ("{version}", "0"),
        ];
        let path =
            values.iter().fold(template.clone(), |path, (name, value)| path.replace(name, value));
        let query = if matches!(&*path, "/entity" | "/history") {
            "?source=shop&kind=order&id=none"
        } else {
            ""
        };
        let methods = methods.as_object().unwrap().keys();
        calls.extend(
            methods
                .map(|method| (method.to_uppercase(), template.clone(), format!("{path}{query}"))),
        );
    }
    calls
}

#[test]
fn every_call_needs_a_token_and_exactly_its_role() {
    let stack = Stack::start(shop());
    // Together, since each is slowed.
    let all = calls(&stack);
    in_parallel(all.len(), &all, |(method, _, path)| {
        assert_eq!(refusal(stack.call("nobody", method, path, why())).0, 401, "{method} {path}");
    });
    for (method, template, path) in all {
        let least = match (method.as_str(), template.rsplit('/').next().unwrap()) {
            ("POST", "erasures" | "lift" | "person-erasures") => 3,
            (_, "searches" | "matches") => 1,
            ("POST", _) | (_, "erasures" | "audit") => 2,
            (_, "body" | "payload" | "headers") => 1,
            _ => 0,
        };
        let body = match template.as_str() {
            _ if method == "GET" => Value::Null,
            "/searches" | "/person-erasures" => about_shop(json!({ "text": "none" })),
            "/erasures" | "/erasures/lift" => {
                about_shop(json!({ "kind": "order", "entity_id": "none" }))
            }
            "/catch-ups" => about_shop(json!({ "since": "2026-01-01T00:00:00Z" })),
            "/imports" => about_shop(json!({ "kind": "order" })),
            "/imports/{id}/objects" => json!({ "first": 0, "objects": [] }),
            "/seeds" => about_shop(json!({ "destination": "none" })),
            "/resends" => {
                about_shop(json!({ "destination": "none", "since": "2026-01-01T00:00:00Z" }))
            }
            _ if template.contains('{') => why(),
            _ => about_shop(json!({})),
        };
        let anonymous =
            request(&method, &format!("{}/api/v1{path}", stack.gateway.ops), &[], body.to_string());
        assert_eq!(
            (anonymous.header("www-authenticate"), anonymous.status),
            ("Bearer", 401),
            "{method} {path}"
        );
        for (rank, role) in ROLES.iter().enumerate() {
            let answer = stack.call(role, &method, &path, body.clone());
            assert_eq!(
                answer.status == 403,
                rank < least,
                "{role} {method} {path}: {}",
                answer.text()
            );
            assert!(
                answer.status < 500 && answer.status != 405,
                "{role} {method} {path}: {}",
                answer.text()
            );
            assert!(
                !answer.text().contains("there is no path"),
                "{method} {path} is documented and not served"
            );
        }
    }
}

#[test]
fn a_viewer_sees_no_payload_data_or_answer_anywhere() {
    let stack = Stack::start(ordered_by("/at") + IMPATIENT);
    stack.outside.respond(|_| Reply::status(500).body(format!("no such customer: {PRIVATE}")));
    let mut unreadable = private("o_1", 2, "paid");
    unreadable["at"] = PRIVATE.into();
    stack.play("shop", [private("o_1", 1, "new"), unreadable]);
    let cut_off = format!(r#"{{"email": "{PRIVATE}" "#);
    assert_eq!(stack.send("shop", &signed(cut_off.as_bytes()), cut_off).status, 400);
    let job = run_job(&stack, "/replays", json!({ "mode": "rebuild", "dry_run": true }));

    let lists = calls(&stack)
        .into_iter()
        .filter(|(method, template, _)| method == "GET" && !template.contains('{'));
    let mut paths = Vec::from_iter(lists.map(|(_, _, path)| path.replace("id=none", "id=o_1")));
    for list in ["events", "deliveries", "effects"] {
        paths.extend(
            items(stack.get(&format!("/{list}")))
                .iter()
                .map(|item| format!("/{list}/{}", text(&item["id"]))),
        );
    }
    paths.extend(["/entities/shop/order/o_1".into(), format!("/jobs/{}/items", text(&job["id"]))]);
    let revealing = |role| {
        let reveals =
            |path: &&String| stack.call(role, "GET", path, Value::Null).text().contains(PRIVATE);
        Vec::from_iter(
            paths.iter().filter(reveals).map(|path| path.split(['/', '?']).nth(1).unwrap()),
        )
    };
    assert_eq!(revealing("viewer"), [""; 0]);
    assert_eq!(revealing("reader"), ["entity", "effects", "entities"]);
    let seen = stack.call("viewer", "GET", "/entities/shop/order/o_1", Value::Null).json();
    assert_eq!(pick(&seen, &["state", "data", "redacted"]), json!(["new", null, true]));
    for log in [stack.gateway.log(), stack.worker.log()] {
        assert!(!log.contains(PRIVATE) && !log.contains("token-for-the-tests"));
    }
}

#[test]
fn actions_and_readings_of_payloads_are_audited_with_who_and_why() {
    let stack = Stack::start(ordered_by("/at") + IMPATIENT);
    stack.outside.respond(|_| Reply::status(500).body("down"));
    stack.play("shop", [event("o_1", 1, "new")]);
    let id = |list: &str| text(&items(stack.get(&format!("/{list}")))[0]["id"]).to_owned();
    let (event, delivery, effect) = (id("events"), id("deliveries"), id("effects"));
    stack.get("/history?source=shop&kind=order&id=o_1");
    assert_eq!(
        stack.call("viewer", "GET", &format!("/deliveries/{delivery}/body"), Value::Null).status,
        403
    );
    assert_eq!(
        stack.call("operator", "POST", "/destinations/app/pause", json!({ "reason": " " })).status,
        422
    );
    assert_eq!(stack.get("/audit")["items"], json!([]), "nothing was done or revealed");

    let mut expected = Vec::new();
    for (path, action, target) in [
        (format!("/deliveries/{delivery}/body"), "read_delivery", &*delivery),
        (format!("/deliveries/{delivery}/headers"), "read_delivery", &delivery),
        (format!("/events/{event}/payload"), "read_event", &event),
        (format!("/effects/{effect}/body"), "read_effect", &effect),
        (format!("/effects/{effect}"), "read_attempts", &effect),
        ("/entities/shop/order/o_1".into(), "read_entity", "shop/order/o_1"),
    ] {
        assert_eq!(
            stack.call("reader", "GET", &format!("{path}?reason=ticket+7"), Value::Null).status,
            200
        );
        expected.push(json!(["reader", action, target, "ticket 7"]));
    }
    for (path, action, target) in [
        ("/destinations/app/pause".into(), "pause", "app"),
        (format!("/effects/{effect}/retry"), "retry_effects", &effect),
        (format!("/effects/{effect}/skip"), "skip_effects", &effect),
        ("/destinations/app/resume".into(), "resume", "app"),
    ] {
        assert_eq!(stack.call("operator", "POST", &path, why()).status, 200);
        expected.push(json!(["operator", action, target, "a test"]));
    }
    let job = run_job(&stack, "/replays", json!({ "entity_id": "o_1" }));
    expected.push(json!(["admin", "replay", job["id"], "a test"]));

    let log = items(stack.get("/audit"));
    assert_eq!(
        Vec::from_iter(
            log.iter().rev().map(|entry| pick(entry, &["actor", "action", "target", "reason"]))
        ),
        expected
    );
    assert_eq!(log[0]["detail"]["scope"]["entity_ids"], json!(["o_1"]));
    assert_eq!(items(stack.get("/audit?actor=reader&action=read_delivery")).len(), 2);
}

#[test]
fn the_database_refuses_to_alter_the_audit_log() {
    let stack = Stack::start(shop());
    stack.act("/destinations/app/pause", why());
    for statement in
        ["update audit_log set actor = 'another'", "delete from audit_log", "truncate audit_log"]
    {
        assert!(stack.database.try_sql(statement).unwrap_err().contains("its rows are a record"));
    }
    assert_eq!(each(&stack.get("/audit")["items"], "actor"), json!(["admin"]));
}

#[test]
fn a_payload_is_withheld_if_its_reading_cannot_be_audited() {
    let stack = Stack::start(shop());
    stack.play("shop", [private("o_1", 1, "created")]);
    stack.database.sql("alter table audit_log add constraint is_full check (false)");
    let answer = stack.call("reader", "GET", "/entities/shop/order/o_1", Value::Null);
    assert!(answer.status == 500 && !answer.text().contains(PRIVATE));
    assert_eq!(stack.call("operator", "POST", "/destinations/app/pause", why()).status, 500);
    assert_eq!(stack.get("/destinations/app")["paused"], false);
}
