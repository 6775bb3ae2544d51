use serde_json::{Value, json};

use super::{decisions, facts, final_data, outcomes};
use crate::support::{contents, preset, request};

fn github(event_type: &str, key: &str, body: Value) -> Value {
    json!({"headers": {"X-GitHub-Event": event_type, "X-GitHub-Delivery": key}, "body": body})
}

/// An event about an `issue` or a `pull_request`.
fn change(object: &str, action: &str, id: u8, state: &str, second: u8) -> Value {
    let data =
        json!({"id": id, "state": state, "updated_at": format!("2026-03-01T13:00:0{second}Z")});
    let event_type = if object == "issue" { "issues" } else { object };
    github(event_type, &format!("{action}{id}"), json!({"action": action, object: data}))
}

/// A GitLab delivery about an open merge request.
pub(super) fn merge_request(action: &str, second: u8) -> Value {
    let at = format!("2026-03-01 13:00:0{second} UTC");
    let attributes = json!({"id": 1, "state": "opened", "action": action, "updated_at": at});
    let body = json!({"object_kind": "merge_request", "object_attributes": attributes});
    json!({"headers": {"Idempotency-Key": action}, "body": body})
}

/// A GitLab approval without headers.
pub(super) fn approval_by(user: u8) -> Value {
    let mut body = merge_request("approval", 0)["body"].take();
    body["user"] = json!({"id": user});
    body
}

#[test]
fn a_github_issue_can_be_reopened() {
    let history = [("opened", "open", 0), ("closed", "closed", 0), ("reopened", "open", 5)]
        .map(|(action, state, second)| change("issue", action, 1, state, second));
    assert_eq!(outcomes("github", &history[..2]), ["issue/1 closed"]);
    assert_eq!(outcomes("github", &history), ["issue/1 open"]);
}

#[test]
fn every_github_payload_reads() {
    let history = [
        github("ping", "a", json!({"zen": "Keep it simple.", "hook_id": 1})),
        github(
            "push",
            "b",
            json!({"ref": "refs/heads/main", "repository": {"id": 1, "created_at": 1, "pushed_at": 2}}),
        ),
        github("push", "b", json!({"ref": "refs/heads/main"})),
        github(
            "pull_request_review",
            "c",
            json!({"action": "submitted", "pull_request": {"id": 2}}),
        ),
        github(
            "issues",
            "d",
            json!({"action": "pinned", "issue": {"id": 3, "updated_at": "2026-03-01T13:00:00Z"}}),
        ),
        github("not_invented_yet", "e", json!({"action": null})),
    ];
    assert_eq!(
        decisions("github", &history),
        [
            "ping - applied fact",
            "push - applied fact",
            "push - duplicate",
            "pull_request_review.submitted - applied fact",
            "issues.pinned issue/3 applied changed",
            "not_invented_yet - applied fact",
        ]
    );
}

#[test]
fn gitlabs_three_spellings_of_time_compare() {
    let times = [
        ("opened", "2026-03-01 13:00:00 UTC"),
        ("closed", "2026-03-01T13:00:01Z"),
        ("merged", "2026-03-01T13:00:01.500Z"),
    ];
    let history = times.map(|(state, at)| {
        let body = json!({"object_kind": "merge_request", "object_attributes": {"id": 1, "state": state, "updated_at": at}});
        json!({"headers": {"Idempotency-Key": state, "X-Gitlab-Event-UUID": "shared"}, "body": body})
    });
    assert_eq!(outcomes("gitlab", &history), ["merge_request/1 merged"]);
    let templated =
        json!({"headers": {"X-Gitlab-Event": "Issue Hook"}, "body": {"text": "custom"}});
    assert_eq!(decisions("gitlab", &[templated]), ["Issue Hook - applied fact"]);
}

#[test]
fn shopify_orders_one_second_by_its_triggers_and_keeps_shops_apart() {
    let event = |shop: &str, topic: &str, nanos: u8, status: Option<&str>| {
        let headers = json!({
            "X-Shopify-Topic": topic, "X-Shopify-Shop-Domain": shop, "X-Shopify-Event-Id": "shared",
            "X-Shopify-Webhook-Id": format!("{shop}{nanos}"), "X-Shopify-Triggered-At": format!("2026-03-01T13:00:00.00000000{nanos}Z"),
        });
        json!({"headers": headers, "body": {"id": 9_007_199_254_740_993_u64, "financial_status": status}})
    };
    let history = [
        event("a", "orders/updated", 1, Some("pending")),
        event("a", "orders/paid", 2, Some("paid")),
        event("b", "orders/create", 1, Some("pending")),
        event("b", "orders/delete", 2, None),
    ];
    assert_eq!(
        outcomes("shopify", &history),
        ["order/a:9007199254740993 paid", "order/b:9007199254740993 (deleted)"]
    );
    assert_eq!(
        decisions("shopify", &[event("a", "refunds/create", 1, None)]),
        ["refunds/create event/a:9007199254740993 applied fact"]
    );
}

#[test]
fn a_cloudevent_is_the_same_in_each_mode() {
    let event = json!({
        "specversion": "1.0", "id": "1", "source": "/a b", "type": "t", "subject": "é",
        "datacontenttype": "application/json", "data": [{"id": "inner"}, 2],
    });
    let attributes = [
        ("ce-specversion", "1.0"),
        ("CE-ID", "1"),
        ("ce-source", "\"/a%20b\""),
        ("ce-type", "t"),
        ("ce-subject", "%C3%A9"),
    ];
    let read = |media: &str, headers: &[(&str, &str)], body: &[u8]| {
        let sent = request(&[headers, &[("content-type", media)]].concat(), body);
        contents(&preset("cloudevents", ""), &sent).unwrap().items
    };
    let binary = read("application/json", &attributes, event["data"].to_string().as_bytes());
    assert_eq!(binary[0].reading.entity(), Some(("subject", "/a b:é")));
    for items in [
        read(
            "application/cloudevents+json; charset=utf-8",
            &[("ce-id", "stray")],
            event.to_string().as_bytes(),
        ),
        read("application/cloudevents-batch+json", &[], json!([event]).to_string().as_bytes()),
    ] {
        assert_eq!(
            (items.len(), &items[0].key, &items[0].payload),
            (binary.len(), &binary[0].key, &binary[0].payload)
        );
    }
    for (media, body, member, expected) in [
        ("application/xml", &b"<a/>"[..], "data", Some(r#""<a/>""#)),
        ("image/png", b"\x89PNG", "data_base64", Some(r#""iVBORw==""#)),
        ("application/json", b"", "data", None),
    ] {
        assert_eq!(
            read(media, &attributes, body)[0].payload.get(member).map(|data| data.text()),
            expected
        );
    }
    let from = |source: &str| json!({"id": "1", "source": source, "type": "t"});
    assert_eq!(
        decisions("cloudevents", &[from("a"), from("b"), from("a")]),
        ["t - applied fact", "t - applied fact", "t - duplicate"]
    );
}

#[test]
fn a_pull_request_seen_as_an_issue_makes_no_issue() {
    let mut history = [
        change("pull_request", "opened", 1, "open", 0),
        change("issue", "milestoned", 2, "open", 3),
        change("pull_request", "closed", 1, "closed", 6),
    ];
    history[1]["body"]["issue"]["pull_request"] = json!({"merged_at": null});
    assert_eq!(outcomes("github", &history), ["pull_request/1 closed"]);
    assert_eq!(facts("github", &history), ["issues.milestoned"]);
}

#[test]
fn a_transferred_issue_ends_and_goes_on_under_its_new_id() {
    let history = [
        change("issue", "opened", 1, "open", 0),
        change("issue", "transferred", 1, "open", 3),
        change("issue", "opened", 2, "open", 3),
        change("issue", "closed", 2, "closed", 6),
    ];
    assert_eq!(outcomes("github", &history), ["issue/1 (deleted)", "issue/2 closed"]);
}

#[test]
fn pinning_an_issue_loses_none_of_its_fields() {
    for at in ["2026-03-01T13:00:00Z", "2026-03-01T13:00:09Z"] {
        let whole = json!({"id": 1, "state": "open", "labels": ["bug"], "updated_at": "2026-03-01T13:00:00Z"});
        let history = [
            github("issues", "a", json!({"action": "labeled", "issue": whole})),
            github(
                "issues",
                "b",
                json!({"action": "pinned", "issue": {"id": 1, "updated_at": at}}),
            ),
        ];
        assert_eq!(outcomes("github", &history), ["issue/1 open"]);
        assert_eq!(final_data("github", &history)["labels"], json!(["bug"]));
    }
}

#[test]
fn a_gitlab_approval_is_a_fact_and_no_tie() {
    let history = [("open", 0), ("update", 4), ("approval", 4), ("approved", 4)]
        .map(|(action, second)| merge_request(action, second));
    assert_eq!(outcomes("gitlab", &history), ["merge_request/1 opened"]);
    assert_eq!(facts("gitlab", &history), ["merge_request.approval", "merge_request.approved"]);
}

#[test]
fn two_peoples_approvals_are_two_events_without_a_key_in_the_headers() {
    let history = [1, 2, 1].map(approval_by);
    assert_eq!(facts("gitlab", &history), ["merge_request.approval"; 2]);
}
