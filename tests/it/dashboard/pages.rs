//! What pages show, and where they lead.

use std::collections::HashSet;

use serde_json::json;

use super::visitor::{Visitor, values};
use super::*;

#[test]
fn every_link_leads_to_a_page_that_keeps_outside_text_as_text() {
    let stack = Stack::start(
        shop_and_parcels().replace("max = '200ms'", "max = '50ms', give_up_after = '100ms'"),
    );
    let mut admin = Visitor::signed_in(&stack, "admin");
    assert!(admin.page("/").contains("Waiting for the first delivery"));
    stack.outside.respond(|_| Reply::status(500).body(AWKWARD));
    let mut secret = event(AWKWARD, 2, "shipped");
    secret["data"]["card"] = "only-in-the-payload".into();
    let unknown = json!({ "id": "unknown", "type": AWKWARD });
    stack.play(
        "shop",
        [
            secret,
            event(AWKWARD, 1, "created"),
            event(AWKWARD, 3, "cancelled"),
            event("o_2", 1, AWKWARD),
            unknown,
        ],
    );
    stack.play("parcels", [event("..", 3, AWKWARD)]);
    stack.act(
        "/replays",
        json!({ "source": "shop", "mode": "rebuild", "dry_run": true, "reason": AWKWARD }),
    );
    stack.act(
        "/erasures",
        json!({ "source": "shop", "kind": "order", "entity_id": "o_2", "reason": AWKWARD }),
    );
    let entries = stack.database.count("audit_log");

    let (mut waiting, mut seen) =
        (vec!["/".to_owned(), format!("/search?q=x{}", escaped(AWKWARD))], HashSet::new());
    while let Some(path) = waiting.pop() {
        let answer = admin.get(&path);
        let page = answer.text();
        assert_eq!(answer.status, 200, "{path}: {page}");
        assert!(
            answer
                .header("content-security-policy")
                .starts_with("default-src 'none'; script-src 'self'; style-src 'self';")
        );
        assert_eq!(answer.header("x-content-type-options"), "nosniff");
        for forbidden in ["<img src=x", " style=", "<style", "<script>", "only-in-the-payload"] {
            assert!(!page.contains(forbidden), "{path} has {forbidden}");
        }
        let links = [values(&page, "href"), values(&page, "src")].concat();
        waiting.extend(
            links.into_iter().filter(|link| !link.starts_with('#') && seen.insert(link.clone())),
        );
    }
    for kind in [
        "/entity?",
        "/events/",
        "/effects/",
        "/deliveries/",
        "/jobs/",
        "/receipts/",
        "/traffic",
        "/do/skip-gap",
        "/do/retry",
    ] {
        assert!(seen.iter().any(|link| link.starts_with(kind)), "no link to {kind}");
    }
    assert!(seen.iter().all(|link| link.starts_with('/') && !link.starts_with("//")));
    assert_eq!(stack.database.count("audit_log"), entries, "looking is not acting");
}

#[test]
fn lists_and_histories_are_paged_without_loss_or_repeats() {
    let stack = Stack::start(shop());
    (1..=60).for_each(|at| assert_eq!(stack.post("shop", &change("o_1", at)), 200));
    stack.settle();
    let mut viewer = Visitor::signed_in(&stack, "viewer");
    for (first, expected) in
        [("/events?source=shop".into(), &[50, 10][..]), (entity_path("shop", "o_1"), &[25, 25, 10])]
    {
        let (mut next, mut sizes, mut events) = (Some(first), Vec::new(), HashSet::new());
        while let Some(path) = next {
            let page = viewer.page(&path);
            let rows = Vec::from_iter(
                values(&page, "href").into_iter().filter(|link| link.starts_with("/events/")),
            );
            sizes.push(rows.len());
            events.extend(rows);
            next = values(&page, "rel=\"next\" href").pop();
            assert!(!page.contains("class=\"gap\""));
        }
        assert_eq!((&sizes[..], events.len()), (expected, 60));
    }
}

#[test]
fn search_finds_whatever_was_copied() {
    let stack = Stack::start(shop());
    stack.play("shop", [event("o_1", 1, "created"), event("o_1", 2, "confirmed")]);
    let mut viewer = Visitor::signed_in(&stack, "viewer");
    let event = stack.events("shop", "o_1")[0]["id"].as_str().unwrap().to_owned();
    let effect = stack.outside.effects("app", "o_1")[0]["id"].as_str().unwrap().to_owned();
    let mut leads_to = |text: &str| {
        viewer.get(&format!("/search?q={}", escaped(text))).header("location").to_owned()
    };
    assert_eq!(leads_to(" o_1 "), "/entity?source=shop&kind=order&id=o_1");
    assert_eq!(leads_to("o_1@1"), format!("/events/{event}"));
    assert_eq!(leads_to(&effect.to_uppercase()), format!("/effects/{effect}"));
    assert!(viewer.page("/search?q=order.updated").contains("o_1@2"));
    assert!(viewer.page("/events?since=2020-01-01T00:00&until=").contains("o_1@2"));
    assert!(viewer.page("/events?until=2020-01-01T00:00").contains("Nothing matches"));
}

#[test]
fn a_bad_request_gets_a_page_that_names_the_cause() {
    let stack = Stack::start(shop());
    let mut admin = Visitor::signed_in(&stack, "admin");
    let cases = [
        ("/nowhere", 404, "There is no page at /nowhere."),
        ("/events/12", 404, "There is no page at /events/12."),
        ("/entity?source=shop&kind=order&id=%00", 404, "There is no order"),
        ("/events?status=done", 422, "unknown variant `done`"),
        ("/events?since=yesterday", 422, "write a time"),
        ("/events?cursor=1", 422, "Cursor: "),
        ("/?source=shoop", 422, "shoop"),
    ];
    for (path, status, cause) in cases {
        let answer = admin.get(path);
        assert_eq!(
            (answer.status, answer.header("content-type")),
            (status, "text/html; charset=utf-8"),
            "{path}"
        );
        assert!(answer.text().contains(cause), "{path}: {}", answer.text());
    }
    assert_eq!(admin.submit("/do/pause", &[("destination", &"x".repeat(66_000))]).status, 413);
}
