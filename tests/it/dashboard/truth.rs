//! In Chromium: what the pages say is so.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use super::browser::ENTER;
use super::visitor::Visitor;
use super::*;

#[test]
fn a_body_is_shown_readably_says_so_and_can_be_had_exactly() {
    let stack = Stack::start(source("shop", "delivery_id = 'header:webhook-id'", BY_VERSION));
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(b"{\"id\":\"e\",\"type\":\"x\",\"name\":\"Jos\xe9\"}").unwrap();
    let packed = packer.finish().unwrap();
    let mut headers = signed(&packed);
    headers[0].1 += "; charset=iso-8859-1";
    headers.push(("content-encoding".into(), "gzip".into()));
    assert_eq!(stack.send("shop", &headers, packed.clone()).status, 200);

    let browser = signed_in(&stack, "reader");
    browser.press(&format!("/ {} {ENTER}", headers[2].1));
    browser.sees("Delivery to shop");
    browser.fill("reason", "a test");
    browser.click("Show headers and body");
    browser.sees("It is shown unpacked from gzip, decoded from windows-1252, indented.");
    browser.sees("\"name\": \"José\"");
    browser.sees("Headers with credentials");
    assert_eq!(stack.database.count("audit_log"), 1);
    let address = browser.eval("document.querySelector('main form').getAttribute('action')");
    let download = Visitor::signed_in(&stack, "reader")
        .submit(address.as_str().unwrap(), &[("download", "true")]);
    assert_eq!(download.body, packed);

    browser.press(&format!("/no such thing{ENTER}"));
    browser.sees("Nothing has exactly this name");
    assert_eq!(browser.eval("document.getElementById('search').value"), "no such thing");
}

#[test]
fn a_history_names_what_failed_and_credits_the_answer_that_set_the_state() {
    let rules = format!(
        "{BY_VERSION}\n[sources.shop.entities.order.reconcile]\nurl = '$outside/orders/{{id}}'
         state = '/status'\nposition = '/at'
         retry = {{ initial = '10ms', max = '20ms', give_up_after = '50ms' }}"
    );
    let stack = Stack::start(source("shop", "", &rules) + APP);
    stack.outside.respond(|call| match &*call.path {
        "/orders/o_1" => Reply::json(json!({ "status": "shipped", "at": 12_345_678 })),
        "/orders/o_2" => Reply::status(502),
        _ => Reply::status(200),
    });
    for id in ["o_1", "o_2"] {
        stack.play(
            "shop",
            [
                event(id, 1_234_567, "paid"),
                event(id, 1_234_567, "paid"),
                rival(id, 1_234_567, "void"),
            ],
        );
    }
    let browser = signed_in(&stack, "viewer");
    browser.finds(&entity_path("shop", "o_1"), "Its present state, shipped, is from an answer");
    assert_eq!((browser.texts(".right .now").len(), browser.texts("td .now").len()), (0, 1));
    assert_eq!(browser.texts(".right .effect").len(), 1);
    browser.sees("Effects of answers and operators");
    assert_eq!(browser.texts(".left .mark"), ["1st", "2nd"]);
    browser.emulate(375, "light");
    browser.sees(", sent 2 times");
    browser.finds(&entity_path("shop", "o_2"), "fetch failed");
    browser.sees("502");

    stack.database.sql("alter table entities add constraint poison check (id <> 'o_3')");
    assert_eq!(stack.post("shop", &event("o_3", 1, "paid")), 200);
    browser.finds(&entity_path("shop", "o_3"), ", and is tried again: ");
    browser.finds("/", "1 event keeps failing in shop");
}

#[test]
fn lists_have_totals_and_a_way_back_and_figures_equal_their_lists() {
    let stack = Stack::start(shop());
    stack.play("shop", (1..=5).map(|n| event(&format!("o_{n}"), 1, "created")));
    stack.play("shop", [event("o_2", 2, "confirmed")]);
    stack.forge("shop", &json!({}));
    let browser = signed_in(&stack, "viewer");
    browser.open("/entities?limit=2&utm_source=mail");
    let page = |button| {
        browser.click(button);
        browser.sees("5 in all");
        browser.texts("tbody bdi")
    };
    assert_eq!(browser.texts("tbody bdi"), ["o_2", "o_5"]);
    let seen = ["Next page", "Next page", "Previous page", "Previous page"].map(page);
    assert_eq!(seen, [&["o_4", "o_3"][..], &["o_1"], &["o_4", "o_3"], &["o_2", "o_5"]]);
    for list in ["events", "deliveries", "effects"] {
        browser.finds(&format!("/{list}?limit=2"), "6 in all");
    }
    browser.open("/events");
    browser.fill("entity_id", &format!(" o_2 {ENTER}"));
    browser.sees("2 in all");

    browser.finds("/?window=6h", "Requests 7");
    browser.sees("Now, of all that is stored Applied 6");
    browser.on("//a[contains(., 'Requests')]", "click", json!({}));
    browser.sees("The last 6h 7 1");
}

#[test]
fn a_removed_source_stays_in_sight_and_rules_say_when_they_came_back() {
    let parcels = source("parcels", "", BY_VERSION);
    let mut stack = Stack::start(parcels.clone() + &shop());
    stack.play("shop", [event("o_1", 1, "cancelled"), event("o_1", 2, "shipped")]);
    stack.restart(format!("{parcels}on_late = 'alert'"));
    let changed_back = jiff::Timestamp::now();
    stack.restart(parcels);

    let browser = signed_in(&stack, "operator");
    browser.finds("/", "shop removed");
    browser.click("1 undecided event is left in shop");
    assert_eq!(browser.texts(".actions a"), ["Dismiss"]);
    browser.click("Dismiss");
    browser.fill("reason", &format!("a test{ENTER}"));
    browser.sees("Run for real");
    browser.click("Run for real");
    browser.sees("done 1 of 1");
    assert_eq!(stack.outcomes("shop", "o_1"), ["applied", "ignored (dismissed)"]);

    browser.open("/handlers?source=parcels");
    assert!(browser.texts("section header")[0].contains("in use since"));
    let since = browser.eval("document.querySelector('section time').dateTime");
    assert!(since.as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > changed_back);

    stack.worker.stop();
    let job = stack.act("/replays", json!({ "source": "parcels", "reason": "a test" }));
    let path = format!("/jobs/{}", job["id"].as_str().unwrap());
    stack.act(&format!("{path}/cancel"), json!({ "reason": "a test" }));
    browser.finds(&path, "It ended early");
}
