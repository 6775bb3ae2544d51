//! Lists, histories and figures.

use super::*;

fn batched() -> String {
    source("shop", "split = '/items/*'", &format!("{BY_VERSION}\n{TRANSITIONS}")) + APP
}

/// A field of every item of a list, read `limit` at a time.
fn paged(stack: &Stack, path: &str, limit: usize, field: &str) -> Vec<String> {
    let (mut found, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = stack.get(&format!("{path}&limit={limit}&cursor={cursor}"));
        found.extend(
            page["items"].as_array().unwrap().iter().map(|item| text(&item[field]).to_owned()),
        );
        match page["next"].as_str() {
            Some(next) => cursor = next.into(),
            None => return found,
        }
    }
}

#[test]
fn pages_cover_each_list_once() {
    let stack = Stack::start(batched());
    for batch in 0..7 {
        post_batch(&stack, (0..3).map(|n| event(&format!("o_{batch}_{n}"), 1, "created")));
    }
    stack.settle();
    for (list, count) in [("events", 21), ("entities", 21), ("effects", 21), ("deliveries", 7)] {
        let path = format!("/{list}?source=shop");
        let whole = paged(&stack, &path, 1000, "id");
        assert_eq!(whole.len(), count, "{list}");
        for limit in [1, 4, 7] {
            assert_eq!(paged(&stack, &path, limit, "id"), whole, "{list} by {limit}");
        }
        assert!(list == "entities" || whole.is_sorted_by(|newer, older| newer > older), "{list}");
    }
}

#[test]
fn each_filter_finds_its_events_however_many_newer_ones_there_are() {
    let stack = Stack::start(shop());
    let mut unknown = event("o_3", 1, "created");
    unknown["type"] = "invoice.paid".into();
    stack.play("shop", [event("o_1", 2, "confirmed"), event("o_1", 1, "created")]);
    let between = until_some("the clock moves on", || {
        let now = jiff::Timestamp::now();
        let last: jiff::Timestamp =
            text(&stack.events("shop", "o_1")[1]["received_at"]).parse().unwrap();
        (now.as_millisecond() > last.as_millisecond() + 1).then_some(now)
    });
    stack.play("shop", [event("o_2", 1, "returned"), unknown]);

    let check = || {
        for (filter, keys) in [
            ("entity_id=o_1", vec!["o_1@1", "o_1@2"]),
            ("source=shop&status=ignored", vec!["o_3@1", "o_2@1", "o_1@1"]),
            ("reason=late", vec!["o_1@1"]),
            ("type=invoice.paid", vec!["o_3@1"]),
            ("state=returned&kind=order", vec!["o_2@1"]),
            ("key=o_1%402", vec!["o_1@2"]),
            (&format!("source=shop&since={between}"), vec!["o_3@1", "o_2@1"]),
            (&format!("until={between}"), vec!["o_1@1", "o_1@2"]),
            ("retrying=true", vec![]),
            ("entity_id=o_9", vec![]),
        ] {
            assert_eq!(paged(&stack, &format!("/events?{filter}"), 2, "key"), keys, "{filter}");
        }
    };
    check();
    stack.database.sql(
        "insert into events (id, subject, received_at, size, own_payload, source, key, type, handler_version, meaning, status)
         select id, id, now(), 0, false, 'busy', id, 'ping', '', 'fact', 'applied'
         from generate_series(1, 25000) as n, lateral (select ('0f' || lpad(to_hex(n), 30, '0'))::uuid) as made (id)",
    );
    check();
    assert_eq!(paged(&stack, "/entities?flag=unread", 1, "id"), ["o_2"]);
    assert_eq!(paged(&stack, "/entities?state=confirmed", 1, "id"), ["o_1"]);
    let unknowns = stack.get("/unknowns");
    assert_eq!(
        unknowns["types"],
        json!([{ "source": "shop", "kind": null, "value": "invoice.paid", "count": 1 }])
    );
    assert_eq!(
        unknowns["states"],
        json!([{ "source": "shop", "kind": "order", "value": "returned", "count": 1 }])
    );
}

#[test]
fn any_id_can_be_read_searched_and_acted_on() {
    let stack = Stack::start(shop());
    let long = "é".repeat(300);
    let ids = [
        "gid://shop/Order/1",
        "100%",
        "%2F",
        "a+b c?d#e&f",
        "nul\0\u{1}0",
        "line\n",
        "'; --",
        "{a,b}",
        "NULL",
        &long,
    ];
    stack.play("shop", ids.map(|id| event(id, 1, "created")));
    for id in ids {
        assert_eq!(stack.entity("shop", id)["id"], id);
        assert_eq!(stack.events("shop", id)[0]["entity"], json!({ "kind": "order", "id": id }));
        let history = stack.get(&format!("/history?source=shop&kind=order&id={}", escaped(id)));
        assert_eq!(history["effects"][0]["entity"]["id"], id);
        assert_eq!(
            items(stack.get(&format!("/effects?entity_id={}", escaped(id)))).len(),
            1,
            "{id:?}"
        );
        let receipt =
            stack.act("/erasures", about_shop(json!({ "kind": "order", "entity_id": id })));
        assert_eq!(stack.get("/erasures?limit=1")["items"], json!([receipt]));
    }
    assert_eq!(stack.get("/entities/shop/order/gid://shop/Order/1")["id"], ids[0]);
    stack.play("shop", [event("..", 1, "created")]);
    assert_eq!(stack.get("/entity?source=shop&kind=order&id=..")["state"], "created");
}

#[test]
fn a_wrong_request_is_refused_with_its_cause() {
    let stack = Stack::start(shop());
    let get = |path| stack.call("admin", "GET", path, Value::Null);
    let post = |path, body| stack.call("admin", "POST", path, body);
    let raw = |body: Vec<u8>| {
        let headers = [("authorization".into(), format!("bearer {}", token("admin")))];
        request(
            "POST",
            &format!("{}/api/v1/destinations/app/resume", stack.gateway.ops),
            &headers,
            body,
        )
    };
    for (answer, status, cause) in [
        (get("/events?entity=o_1"), 422, "unknown field `entity`"),
        (get("/events?limit=1001"), 422, "from 1 to 1000"),
        (get("/events?cursor=3"), 422, "cursor"),
        (get("/events?since=yesterday"), 422, "with its zone"),
        (get("/stats?source=shpo"), 422, "shop"),
        (get("/effects?destination=ap"), 422, "no destination"),
        (get("/destinations?all=1"), 422, "unknown field `all`"),
        (get("/events/7"), 404, "UUID"),
        (get("/entities/shop/order/none"), 404, "\"none\""),
        (get("/event"), 404, "openapi.json"),
        (post("/events", why()), 405, "method"),
        (post("/replays", json!({ "source": "shop" })), 422, "reason"),
        (post("/replays", about_shop(json!({ "dryrun": true }))), 422, "unknown field `dryrun`"),
        (post("/replays?dry_run=true", about_shop(json!({}))), 422, "unknown field `dry_run`"),
        (post("/replays", about_shop(json!({ "entity_id": "" }))), 422, "entity id"),
        (post("/replays", about_shop(json!({ "entity_ids": [] }))), 422, "entity_ids"),
        (post("/replays", about_shop(json!({ "kind": "ordre" }))), 422, "order"),
        (post("/replays", about_shop(json!({ "handler_version": "0" }))), 422, "its present one"),
        (post("/reconciliations", about_shop(json!({}))), 422, "has `reconcile`"),
        (post("/review/skip-gap", about_shop(json!({}))), 422, "sequence"),
        (post("/review/skip-gap", about_shop(json!({ "flag": "ambiguous" }))), 422, "have `gap`"),
        (post("/replays", about_shop(json!({ "status": "applied" }))), 422, "rebuild its entity"),
        (post("/effects/skip", why()), 422, "say which effects"),
        (post("/effects/skip", about_shop(json!({ "ids": [] }))), 422, "ids"),
        (raw(b"{\"reason\":".into()), 400, "not JSON"),
        (raw(vec![b' '; (4 << 20) + 1]), 413, "4 MiB"),
    ] {
        let (found, detail) = refusal(answer);
        assert!(
            found == status && detail.contains(cause),
            "{found} {detail}: expected {status} {cause}"
        );
    }
    assert_eq!(stack.get("/jobs")["items"], json!([]));
    assert_eq!(get("/audit?since=-005000-01-01T00:00:00Z").status, 200);
    assert_eq!(raw(b"\xef\xbb\xbf{\"reason\": \"from an editor\"}\r\n".into()).status, 200);
}

#[test]
fn a_history_sets_arrival_against_logical_order() {
    let stack = Stack::start(shop());
    let (created, confirmed, cancelled) =
        (event("o_1", 9, "created"), event("o_1", 12, "confirmed"), event("o_1", 13, "cancelled"));
    stack.play("shop", [created, cancelled.clone(), confirmed, cancelled]);

    let history = stack.get("/history?source=shop&kind=order&id=o_1");
    let (events, ids) = (&history["events"], each(&history["events"], "id"));
    assert_eq!(each(events, "position"), json!(["9", "13", "12"]));
    assert_eq!(history["logical_order"], json!([ids[0], ids[2], ids[1]]));
    assert_eq!(each(events, "duplicates"), json!([0, 1, 0]));
    assert_eq!(each(&events[2]["decisions"], "reason"), json!(["late"]));
    assert_eq!(each(&history["effects"], "event_id"), json!([ids[0], ids[1]]));

    let latest = stack.get("/history?source=shop&kind=order&id=o_1&limit=2");
    let earlier = stack
        .get(&format!("/history?source=shop&kind=order&id=o_1&cursor={}", text(&latest["next"])));
    assert_eq!(
        [each(&earlier["effects"], "revision"), each(&latest["effects"], "revision")],
        [json!([1]), json!([2])]
    );
}

#[test]
fn the_overview_counts_what_happened_and_what_stands() {
    let mut stack = Stack::start(shop());
    let first = event("o_1", 2, "cancelled");
    stack.play(
        "shop",
        [first.clone(), first, event("o_1", 1, "created"), event("o_1", 3, "shipped")],
    );
    assert_eq!(stack.send("shop", &[], "{}").status, 401);

    let figures =
        ["requests", "errors", "refused", "duplicates", "decided", "applied", "late", "review"];
    let shop = until_some("the figures are folded", || {
        let shop = stack.get("/overview")["sources"][0].clone();
        (pick(&shop["totals"], &figures) == json!([5, 1, 1, 1, 3, 1, 1, 1])).then_some(shop)
    });
    let series = shop["series"].as_array().unwrap();
    assert_eq!(
        (series.len(), series.iter().map(|point| point["requests"].as_u64().unwrap()).sum()),
        (60, 5)
    );
    assert_eq!(
        (&shop["totals"]["error_rate"], &shop["late"], &shop["flags"]["conflict"]),
        (&json!(0.2), &json!(1), &json!(1))
    );
    assert_eq!(
        pick(&shop, &["events", "effects"]),
        pick(&stack.get("/stats?source=shop"), &["events", "effects"])
    );

    stack.worker.stop();
    assert_eq!(stack.post("shop", &event("o_2", 1, "created")), 200);
    let overview = stack.get("/overview?window=7d");
    assert_eq!(
        (&overview["workers"], &overview["sources"][0]["events"]["pending"]),
        (&json!(0), &json!(1))
    );
    assert!(overview["sources"][0]["queue_age_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(
        stack.outcomes("shop", "o_2"),
        ["pending"],
        "an event is found before its entity exists"
    );
}
