//! The sample of refused requests, and what is said of each source.

use jiff::Timestamp;

use super::*;

#[test]
fn a_refusal_says_why_and_keeps_no_secret_and_no_body() {
    let stack = Stack::start(source("shop", "max_body = '1KiB'", BY_VERSION));
    let (body, now) = (private("o_1", 1, "created").to_string(), Timestamp::now().as_second());
    let mut forged = signed_with(OLD_SECRET, now, body.as_bytes());
    forged.push(("x-api-key".into(), "a-secret-value".into()));
    let url = format!("{}/in/shop?key=a-secret-value", stack.gateway.ingest);
    let statuses = [
        request("POST", &url, &forged, body.clone()),
        stack.send("shop", &signed_with(SECRET, now - 3600, body.as_bytes()), body.clone()),
        stack.send("shop", &[], body.clone()),
        stack.send("shop", &[], body.repeat(20)),
        request("GET", &url, &[], ""),
    ];
    assert_eq!(statuses.map(|answer| answer.status), [401, 401, 401, 413, 405]);

    let all = until_some("they are stored", || {
        Some(items(stack.get("/refusals?source=shop"))).filter(|all| all.len() == 5)
    });
    let causes =
        ["wrong_method", "too_large", "missing_credentials", "stale_timestamp", "bad_credentials"];
    assert_eq!(each(&all.clone().into(), "cause"), json!(causes));
    let [missing, stale, bad] = [2, 3, 4].map(|index| &all[index]["request"]);
    assert_eq!([&missing["keys_tried"], &bad["keys_tried"]], [&json!([]), &json!(["k1"])]);
    assert!((3600..3660).contains(&stale["skew_seconds"].as_i64().unwrap()));
    assert!(bad["headers"].as_array().unwrap().contains(&json!("x-api-key")));
    for kept_out in [PRIVATE, "a-secret-value"] {
        assert_eq!(tables_holding(&stack, kept_out), [""; 0]);
    }
}

#[test]
fn strangers_leave_a_bounded_sample_in_which_the_first_stays() {
    let stack = Stack::start(shop());
    stack.forge("shop", &json!({}));
    let first = until_some("it is stored", || items(stack.get("/refusals")).pop());
    let junk: Headers =
        (0..60).map(|n| (format!("x-{n}-{}", "a".repeat(100)), "v".into())).collect();
    let headers = [signed_with(OLD_SECRET, 1, b""), junk].concat();
    until("the sample is full", || {
        (0..50).for_each(|_| assert_eq!(stack.send("shop", &headers, "").status, 401));
        stack.database.count("refusals") > 20
    });
    let second = items(stack.get("/refusals"))[19]["id"].clone();
    until("older ones make room", || {
        stack.send("shop", &headers, "");
        !stack.get("/refusals").to_string().contains(text(&second))
    });
    assert_eq!(stack.database.count("refusals where length(facts) < 3500"), 21);
    assert_eq!(stack.database.count("refusals"), 21);
    assert_eq!(stack.get("/health")["concerns"][0]["since"], first["at"]);
}

#[test]
fn a_source_shows_its_url_the_use_of_its_keys_and_its_rules_in_words() {
    let two_keys =
        shop().replace("'$secret' }]", "'$secret' }, { id = 'k0', value = '$old_secret' }]");
    let stack =
        Stack::start(format!("gateway.public_url = 'https://hooks.example.com/'\n{two_keys}"));
    stack.play("shop", [event("o_1", 1, "created")]);
    let shop = until_some("the use is stored", || {
        Some(stack.get("/sources/shop")).filter(|it| it["last_delivery_at"].is_string())
    });
    assert_eq!(shop["url"], "https://hooks.example.com/in/shop");
    assert_eq!(
        each(&shop["keys"], "last_used_at"),
        json!([stack.get("/deliveries")["items"][0]["received_at"], null])
    );
    let rules = shop["kinds"][0]["rules"].as_array().unwrap();
    for sentence in [
        "The newer event has the higher number in /at.",
        "From created it may go to confirmed, cancelled.",
    ] {
        assert!(rules.contains(&sentence.into()), "{rules:?}");
    }
    assert!(!shop.to_string().contains("whsec_"));
    assert_eq!(status_of(&stack, "/sources/other"), 404);
}
