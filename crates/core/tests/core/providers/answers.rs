//! What each preset makes of its provider's answers.

use hookrail_core::event::Event;
use hookrail_core::order::{Answer, Finding, History, Verdict};
use hookrail_core::read::{is_answer_for, read_finding};
use hookrail_core::rules::Kind;
use serde_json::{Value, json};
use uuid::Uuid;

use super::items;
use super::payments::idcloud;
use super::stripe::tied_then_deleted_customer;
use crate::support::{now, preset};

fn kind(name: &str, kind: &str) -> Kind {
    preset(name, "api_key = 'key'").handler.rules.entities[kind].clone()
}

fn finding(kind: &Kind, status: u16, body: &Value) -> Result<Finding, String> {
    read_finding(kind, kind.reconcile.as_ref().unwrap(), status, body.to_string().as_bytes())
}

fn receive(history: &mut History<'_>, name: &str, number: u128, delivery: &Value) {
    let reading = items(&preset(name, "api_key = 'key'"), delivery).remove(0).reading;
    history.receive(Event { id: Uuid::from_u128(number), received_at: now(), turn: None, reading });
}

#[test]
fn a_deleted_stripe_customer_stays_deleted_when_it_is_fetched() {
    let kind = kind("stripe", "customer");
    let mut history = History::new(&kind);
    for (number, delivery) in (1..).zip(&tied_then_deleted_customer()) {
        receive(&mut history, "stripe", number, delivery);
    }
    let stub = finding(&kind, 200, &json!({"id": "cus_1", "deleted": true})).unwrap();
    let turn = history.entity.evidence_number();
    assert_eq!(history.entity.take_finding(&kind, stub, turn, false, now()).0, Verdict::Accepted);
    assert!(history.entity.view().deleted && history.entity.flags().is_empty());
    assert!(matches!(finding(&kind, 200, &json!({"id": "cus_1"})), Ok(Finding::Found(_))));
}

#[test]
fn a_github_issue_is_gone_if_it_was_deleted_or_moved_and_not_if_it_is_hidden() {
    let (issue, pull_request) = (kind("github", "issue"), kind("github", "pull_request"));
    assert_eq!(
        [301, 410, 404].map(|status| finding(&issue, status, &json!({})).unwrap()),
        [Finding::Gone, Finding::Gone, Finding::Missing]
    );
    assert!(finding(&pull_request, 301, &json!({})).is_err());
    for call in [issue, pull_request].map(|kind| kind.reconcile.unwrap()) {
        assert!(
            is_answer_for(&call, "11", br#"{"id": 11}"#)
                && !is_answer_for(&call, "11", br#"{"id": 12}"#)
        );
        assert!(call.rate_limit().per_second * 3600.0 < 5000.0);
    }
}

fn process(result: &str) -> Value {
    json!({"process": {
        "id": "p1", "flow": "id", "state": "PROCESS_STATE_FINISHED", "result": result, "token": "t", "person": {"duiValue": "1"},
    }})
}

fn answer(history: &mut History<'_>, kind: &Kind, result: &str) -> Value {
    let Ok(Finding::Found(found)) = finding(kind, 200, &process(result)) else {
        panic!("{result}")
    };
    let answer = Answer {
        found: Some(found),
        asked_at_turn: history.entity.evidence_number(),
        events_pending: false,
        at: now(),
    };
    serde_json::to_value(&history.take_answer(&answer).1[0].view.data).unwrap()
}

#[test]
fn an_idcloud_answer_has_the_verdict_in_the_webhooks_words_and_nothing_personal() {
    let kind = kind("unico-idcloud", "process");
    for (said, result) in [
        ("PROCESS_RESULT_OK", "ok"),
        ("PROCESS_RESULT_EXPIRED", "expired"),
        ("PROCESS_RESULT_INVALID_IDENTITY", "invalid_identity"),
        ("PROCESS_RESULT_ERROR", "PROCESS_RESULT_ERROR"),
    ] {
        let mut history = History::new(&kind);
        let webhook = idcloud(result);
        assert_eq!(answer(&mut history, &kind, said), webhook);
        receive(&mut history, "unico-idcloud", 1, &webhook);
        assert!(history.entity.revision() == 1 && history.entity.flags().is_empty());
    }
}

#[test]
fn an_idcloud_answer_settles_two_results() {
    let kind = kind("unico-idcloud", "process");
    let mut history = History::new(&kind);
    for (number, delivery) in (1..).zip(&["expired", "invalid_identity"].map(idcloud)) {
        receive(&mut history, "unico-idcloud", number, delivery);
    }
    assert_eq!(
        answer(&mut history, &kind, "PROCESS_RESULT_INVALID_IDENTITY")["result"],
        "invalid_identity"
    );
    assert!(history.entity.flags().is_empty());
}

#[test]
fn an_idcloud_answer_without_a_verdict_says_nothing() {
    let kind = kind("unico-idcloud", "process");
    assert!(finding(&kind, 200, &process("PROCESS_RESULT_UNSPECIFIED")).is_err());
    assert!(finding(&kind, 410, &json!({})).is_err());
}
