//! Rules that change while a provider is still sending: nothing doubles, and nothing is lost.

use serde_json::{Value, json};

use crate::support::*;

fn of_account(account: &str, mut event: Value) -> Value {
    (event["account"], event["data"]["account"]) = (account.into(), account.into());
    event
}

/// The source `shop`, whose events' keys have the account in front.
fn with_corrected_key(keys: &str) -> String {
    let corrected = "event_id = ['/account', '/id']\nformer_event_id = '/id'";
    source("shop", keys, BY_VERSION).replace("event_id = '/id'", corrected) + APP
}

/// The same, whose entities' ids have.
fn with_corrected_id() -> String {
    let corrected =
        "id = { first = [['/account', '/data/id'], '/data/id'] }\nformer_id = '/data/id'";
    source("shop", "", BY_VERSION).replace("id = '/data/id'", corrected) + APP
}

fn before() -> String {
    source("shop", "", BY_VERSION) + APP
}

fn keyed(account: &str, key: &str, entity: &str) -> Value {
    let mut event = of_account(account, change(entity, 1));
    event["id"] = key.into();
    event
}

fn order(account: &str, entity: &str, at: u64) -> Value {
    let mut event = of_account(account, change(entity, at));
    event["id"] = fresh().into();
    event
}

/// Every effect as `ENTITY ACCOUNT POSITION`.
fn told(stack: &Stack) -> Vec<String> {
    let describe = |call: Call| {
        let data = &call.json["entity"]["data"];
        format!("{} {} {}", call.entity(), data["account"].as_str().unwrap_or("-"), data["n"])
    };
    stack.outside.calls(|_| true).into_iter().map(describe).collect()
}

#[test]
fn a_key_that_another_kind_reuses_is_noticed_also_after_the_rules_have_changed() {
    let parcels =
        "[sources.shop.entities.parcel]\nid = '/data/id'\norder = 'version'\nposition = '/scan'\n";
    let mut stack = Stack::start(before() + parcels);
    let parcel = |key: &str| json!({ "id": key, "type": "parcel.scanned", "scan": 1, "data": { "id": "p_1" } });
    stack.play("shop", [change("o_1", 1), change("o_1", 2), parcel("o_1@1"), parcel("o_1@1")]);

    stack.restart(before().replace("'/at'", "{ from = '/at', format = '{}0' }") + parcels);
    stack.play("shop", [change("o_1", 2), parcel("o_1@1"), parcel("o_1@2")]);
    assert_eq!(stack.outcomes("shop", "o_1"), ["applied"; 2]);
    assert_eq!(stack.outcomes("shop", "p_1"), ["review (key_reused)"; 2]);
}

#[test]
fn after_a_key_is_corrected_a_retry_is_still_a_duplicate_and_another_event_is_not() {
    let mut stack = Stack::start(before());
    stack.play("shop", [keyed("eu", "e1", "o_1")]);
    stack.restart(with_corrected_key("split = '/items/*'"));
    let both = json!({ "items": [keyed("eu", "e1", "o_1"), keyed("eu", "e1", "o_1"), keyed("us", "e1", "o_2")] });
    stack.play("shop", [both.clone(), both, keyed("eu", "e1", "o_1")]);
    assert_eq!([stack.outcomes("shop", "o_1"), stack.outcomes("shop", "o_2")], [["applied"]; 2]);
    assert_eq!(told(&stack), ["o_1 eu 1", "o_2 us 1"]);
}

#[test]
fn a_gateway_with_the_former_key_stores_no_event_again_and_every_key_is_purged_with_its_event() {
    let mut stack = Stack::start(before());
    stack.setup.settings = with_corrected_key("")
        .replace("['/account', '/id']", "{ first = [['/account', '/id'], '/id'] }");
    let corrected = stack.spawn("gateway", &[]);
    let post = |event: Value| {
        let body = event.to_string();
        assert_eq!(
            request(
                "POST",
                &format!("{}/in/shop", corrected.ingest),
                &signed(body.as_bytes()),
                body
            )
            .status,
            200
        );
    };
    post(keyed("eu", "e1", "o_1"));
    stack.play("shop", [keyed("eu", "e1", "o_1"), keyed("eu", "e2", "o_2")]);
    post(keyed("eu", "e2", "o_2"));
    // Its own key is the first one's former key.
    (0..2).for_each(|_| post(keyed("", "e1", "o_3")));
    stack.settle();
    assert_eq!(
        ["o_1", "o_2", "o_3"].map(|entity| stack.outcomes("shop", entity)),
        [["applied"]; 3]
    );

    stack.restart(format!("retention = {{ payloads = '1ms', event_keys = '1ms' }}\n{}", before()));
    until("no key is left", || {
        stack.database.count("event_keys") + stack.database.count("key_aliases") == 0
    });
}

#[test]
fn where_the_payload_is_purged_only_the_providers_time_tells_another_event_from_a_retry() {
    let (purging, dated) = ("retention.payloads = '1ms'\n", "occurred_at = '/time'");
    let at = |time: u64, mut event: Value| {
        event["time"] = time.into();
        event
    };
    let mut stack = Stack::start(format!("{purging}{}{APP}", source("shop", dated, BY_VERSION)));
    stack.play("shop", [at(100, keyed("eu", "e1", "o_1"))]);
    until("its payload is purged", || stack.database.count("payloads") == 0);
    stack.restart(with_corrected_key(dated));
    stack.play("shop", [at(100, keyed("eu", "e1", "o_1")), at(900, keyed("us", "e1", "o_2"))]);
    assert_eq!([stack.outcomes("shop", "o_1"), stack.outcomes("shop", "o_2")], [["applied"]; 2]);
}

#[test]
fn after_an_id_is_corrected_an_entity_stays_with_its_object_and_the_others_get_their_own() {
    let mut stack = Stack::start(before());
    stack.play("shop", [order("us", "gold", 5), order("eu", "gold", 10)]);
    stack.restart(with_corrected_id());
    let stragglers = [order("us", "gold", 4), order("eu", "gold", 9)];
    let news = [
        order("us", "gold", 6),
        order("eu", "gold", 11),
        order("br", "gold", 1),
        order("eu", "new", 1),
    ];
    stack.play("shop", stragglers.into_iter().chain(news));
    let expected =
        ["gold us 5", "gold eu 10", "us:gold us 6", "gold eu 11", "br:gold br 1", "eu:new eu 1"];
    assert_eq!(told(&stack), expected);

    stack.await_job(
        &stack.act(
            "/replays",
            json!({ "source": "shop", "mode": "rebuild", "reason": "to compare" }),
        ),
    );
    stack.settle();
    assert_eq!(told(&stack), expected);
}

#[test]
fn an_erased_entity_is_not_revived_by_a_straggler_under_its_corrected_id() {
    let mut stack = Stack::start(before());
    stack.play("shop", [order("eu", "o_1", 5)]);
    stack.act(
        "/erasures",
        json!({ "source": "shop", "kind": "order", "entity_id": "o_1", "reason": "a request" }),
    );
    stack.restart(with_corrected_id());
    stack.play("shop", [order("eu", "o_1", 4)]);
    assert_eq!((told(&stack).len(), stack.database.count("entities")), (1, 1));
}

#[test]
fn an_entity_that_the_corrected_rules_made_is_nobody_elses_even_once_its_payloads_are_purged() {
    let stack = Stack::start(format!("retention.payloads = '1ms'\n{}", with_corrected_id()));
    stack.play("shop", [change("gold", 5)]);
    until("its payload is purged", || stack.database.count("payloads") == 0);
    stack.play("shop", [order("eu", "gold", 1)]);
    assert_eq!(told(&stack), ["gold - 5", "eu:gold eu 1"]);
}

#[test]
fn an_object_gets_one_entity_while_gateways_with_both_ids_serve() {
    let mut stack = Stack::start(with_corrected_id());
    stack.play("shop", [order("eu", "o_1", 2)]);
    stack.gateway.stop();
    stack.setup.settings = before();
    stack.gateway = stack.respawn(&stack.gateway, &[]);
    stack.play("shop", [order("eu", "o_1", 1), order("eu", "o_1", 3), order("eu", "o_2", 1)]);
    assert_eq!(told(&stack), ["eu:o_1 eu 2", "eu:o_1 eu 3", "eu:o_2 eu 1"]);
}

#[test]
fn a_worker_keeps_to_the_former_id_until_a_gateway_has_the_corrected_one() {
    let mut stack = Stack::start(before());
    stack.worker.stop();
    stack.setup.settings = with_corrected_id();
    stack.worker = stack.spawn("worker", &[]);
    stack.play("shop", [order("eu", "o_1", 1)]);
    assert_eq!(told(&stack), ["o_1 eu 1"]);
}
