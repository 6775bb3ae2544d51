//! Patched data is stored once, and lasts for as long as any destination needs it.

use super::*;

const DESTINATIONS: [&str; 4] = ["first", "second", "ordered", "paused"];

/// An entity that has been patched, and of which all but `paused` have been told.
fn patched(retention: &str) -> Stack {
    let kind = format!("{BY_VERSION}\nrules.'order.patched'.meaning = 'patch'");
    let destination = |name: &str| {
        let keys = if name == "ordered" { "deliver = 'ordered'\nsettle = '10ms'" } else { "" };
        format!("[destinations.{name}]\nurl = '$outside/{name}'\nsecret = '$secret'\n{keys}\n")
    };
    let destinations = DESTINATIONS.map(destination).concat();
    let stack = Stack::start(format!("{retention}\n{}{destinations}", source("shop", "", &kind)));
    stack.play("shop", [private("o_1", 1, "created")]);
    stack.act("/destinations/paused/pause", why());
    let data = json!({ "id": "o_1", "note": "patched" });
    let patch = json!({ "id": "patch", "type": "order.patched", "at": 2, "data": data });
    assert_eq!(stack.post("shop", &patch), 200);
    until("the others have it", || stack.get("/stats")["effects"]["delivered"] == 7);
    stack
}

fn copies(stack: &Stack) -> u64 {
    let holds = |text| format!("position('{text}' in encode(body, 'escape')) > 0");
    stack.database.count(&format!("payloads where {} and {}", holds(PRIVATE), holds("patched")))
}

fn last_data(stack: &Stack, destination: &str) -> Value {
    stack.outside.effects(destination, "o_1").pop().unwrap()["entity"]["data"].clone()
}

#[test]
fn all_destinations_get_it_from_one_copy_which_retention_leaves_to_the_last() {
    let stack = patched("retention = { payloads = '1s', event_keys = '1s' }");
    until("the delivered effects are purged", || stack.database.count("effects") == 1);
    assert_eq!(copies(&stack), 1);
    stack.act("/destinations/paused/resume", why());
    stack.settle();
    let data = stack.entity("shop", "o_1")["data"].clone();
    assert_eq!(data["note"], "patched");
    assert_eq!(DESTINATIONS.map(|name| last_data(&stack, name)), [(); 4].map(|()| data.clone()));
    until("it is purged too", || stack.database.count("payloads") == 0);
}

#[test]
fn a_resend_shares_it_a_search_finds_it_and_an_erasure_takes_it() {
    let stack = patched("");
    let request =
        json!({ "destination": "first", "since": "2020-01-01T00:00:00Z", "reason": "a test" });
    stack.await_job(&stack.act("/resends", request));
    until("it is sent again", || stack.outside.attempts("first", "o_1").len() == 4);
    assert_eq!((copies(&stack), last_data(&stack, "first")), (1, last_data(&stack, "second")));

    let search = stack.await_job(&stack.act("/searches", about_shop(json!({ "text": PRIVATE }))));
    let matches = items(stack.get(&format!("/jobs/{}/matches", text(&search["id"]))));
    assert_eq!(matches.iter().filter(|it| it["place"] == "effect").count(), 5);

    let request = about_shop(json!({ "kind": "order", "entity_id": "o_1" }));
    assert_eq!(stack.act("/erasures", request)["erased"]["effects_skipped"], 1);
    assert_eq!(tables_holding(&stack, PRIVATE), [""; 0]);
}
