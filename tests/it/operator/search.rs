//! Searching in payloads.

use jiff::Timestamp;

use super::*;

/// Each match as `PLACE ENTITY`, sorted.
fn found(stack: &Stack, request: Value) -> Vec<String> {
    let job =
        stack.await_job(&stack.call("reader", "POST", "/searches", about_shop(request)).json());
    let matches = items(stack.get(&format!("/jobs/{}/matches", text(&job["id"]))));
    assert_eq!((job["total"].clone(), job["percent"].clone()), (matches.len().into(), 100.into()));
    let name = |it: &Value| {
        format!("{} {}", text(&it["place"]), it["entity"]["id"].as_str().unwrap_or("-"))
    };
    let mut names: Vec<_> = matches.iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn a_text_or_a_fields_value_is_found_within_a_source_and_a_time_and_is_not_kept() {
    let stack = Stack::start(source("other", "", BY_VERSION) + &ordered_by("/at"));
    let mut mention = event("o_2", 1, "created");
    mention["note"] = "write to ADA@example.test".into();
    stack.play("shop", [private("o_1", 1, "created"), mention, event("o_3", 1, "created")]);
    stack.play("other", [private("x_1", 1, "created")]);
    let later = Timestamp::now();
    let escaped = r#"{"id":"e","type":"order.updated","at":1,
        "data":{"id":"o_4","status":"a","email":"ada\u0040example.test"}}"#;
    for body in [escaped, "not JSON, from ada@example.test"] {
        stack.send("shop", &signed(body.as_bytes()), body);
    }
    stack.settle();

    let everywhere =
        ["delivery -", "entity o_1", "entity o_4", "event o_1", "event o_2", "event o_4"];
    assert_eq!(found(&stack, json!({ "text": " Ada@Example.test " })), everywhere);
    let as_value =
        found(&stack, json!({ "text": PRIVATE, "field": "/data/email", "until": later }));
    assert_eq!(as_value, ["entity o_1", "event o_1"]);
    assert_eq!(found(&stack, json!({ "text": "nobody-at-all" })), [""; 0]);

    assert_eq!(tables_holding(&stack, "nobody-at-all"), [""; 0]);
    let audited = items(stack.get("/audit?action=search"));
    assert_eq!(each(&audited.into(), "actor"), json!(["reader", "reader", "reader"]));
    let short = stack.call("reader", "POST", "/searches", about_shop(json!({ "text": "a" })));
    assert_eq!(refusal(short), (422, "text: give from 3 to 1000 characters".into()));
}

#[test]
fn a_reader_cancels_only_a_search_of_their_own() {
    let mut stack = Stack::start(shop());
    stack.worker.stop();
    let statuses = ["reader", "admin"].map(|role| {
        let job =
            stack.call(role, "POST", "/searches", about_shop(json!({ "text": PRIVATE }))).json();
        stack.call("reader", "POST", &format!("/jobs/{}/cancel", text(&job["id"])), why()).status
    });
    assert_eq!((statuses, stack.database.count("jobs where terms is not null")), ([200, 403], 1));
}
