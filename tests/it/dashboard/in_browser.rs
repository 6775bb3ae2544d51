//! In Chromium. Starting it is slow, so each test is a whole sitting.

use serde_json::json;

use super::browser::{ENTER, TAB};
use super::*;

#[test]
fn whoever_is_on_call_mends_an_outage_and_a_wrong_rule() {
    let giving_up = APP.replace("max = '200ms'", "max = '50ms', give_up_after = '100ms'");
    let settings = |position: &str| {
        source("shop", "", &format!("order = 'version'\nposition = '{position}'")) + &giving_up
    };
    // The wrong rule orders by when the provider sent an event, not by when it happened.
    let mut stack = Stack::start(settings("/sent"));
    let sent = |id, at, status, sent: u64| {
        let mut event = event(id, at, status);
        event["sent"] = sent.into();
        event
    };
    let orders = ["o_1", "o_2", "o_3"];
    for id in orders {
        stack.play("shop", [sent(id, 13, "cancelled", 1), sent(id, 12, "confirmed", 2)]);
    }
    stack.outside.respond(|_| Reply::status(503).body("down for the night"));
    stack.play("shop", ["o_4", "o_5"].map(|id| sent(id, 1, "created", 1)));

    let browser = signed_in(&stack, "operator");
    browser.click("2 dead effects for app");
    browser.click("changed, revision 1");
    browser.sees("HTTP 503");
    browser.fill("reason", "why it fails");
    browser.click("Show answers");
    browser.sees("down for the night");
    browser.open("/destinations");
    browser.click("Pause");
    browser.fill("reason", "the application is down");
    browser.click("Pause");
    browser.sees("Paused app.");
    browser.open(&entity_path("shop", "o_1"));
    browser.sees("State confirmed");

    stack.restart(settings("/at"));
    browser.open("/jobs");
    browser.click("Rebuild");
    browser.fill("reason", &format!("the rule was wrong{ENTER}"));
    browser.sees("Rebuild in shop: dry run");
    browser.sees("Run for real");
    browser.click("Changed 3");
    assert_eq!(browser.texts("tbody td b"), ["confirmed", "cancelled"].repeat(3));
    assert_eq!(stack.entity("shop", "o_1")["state"], "confirmed");
    browser.click("Run for real");
    browser.sees("done 5 of 5");

    stack.outside.respond(|_| Reply::status(200));
    browser.open("/effects?destination=app&status=dead");
    browser.click("Retry");
    browser.sees("2 effects would be sent again.");
    browser.fill("reason", "the application is back");
    browser.click("Retry");
    browser.sees("2 effects will be sent again.");
    browser.open("/destinations");
    browser.click("Resume");
    browser.fill("reason", "the application is back");
    browser.click("Resume");
    stack.settle();

    for id in orders {
        assert_eq!(stack.outside.revisions(id), [1, 2, 3]);
        assert_eq!(stack.outside.effects("app", id)[2]["entity"]["state"], "cancelled");
    }
    assert_eq!(["o_4", "o_5"].map(|id| stack.outside.revisions(id)), [[1], [1]]);
    browser.open("/");
    browser.sees("Nothing needs attention.");
    browser.open("/audit?actor=operator");
    assert_eq!(
        browser.texts("tbody .tag"),
        ["resume", "retry effects", "rebuild", "rebuild", "pause", "read attempts"]
    );
}

#[test]
fn an_entity_is_found_by_keyboard_and_drawn_at_any_width_in_either_theme() {
    let stack = Stack::start(shop_and_parcels());
    let scans = [
        (1, "labelled"),
        (3, "sorted"),
        (2, "<script>alert(1)</script>"),
        (2, "<script>alert(1)</script>"),
        (6, "delivered"),
    ];
    stack.play("parcels", scans.map(|(at, state)| event(AWKWARD, at, state)));
    let browser = signed_in(&stack, "admin");

    browser.press(TAB);
    assert_eq!(browser.texts(":focus-visible"), ["Skip to content"]);
    browser.press(ENTER);
    assert_eq!(browser.eval("document.activeElement.id"), "main");
    browser.press(&format!("/{AWKWARD}{ENTER}"));
    browser.sees("As they arrived");
    assert_eq!(browser.texts("h1"), [format!("order {AWKWARD}")]);
    assert_eq!(browser.texts(".left .mark"), ["1", "3", "2", "6"]);
    assert_eq!(browser.texts(".left .tag"), ["sent 2×"]);
    let rows = browser.texts(".right li");
    assert_eq!(rows[1], "2 <script>alert(1)</script> applied app revision 2 · delivered");
    assert_eq!(
        rows[2],
        "3 sorted held → applied current Waited for an earlier number. app revision 3 · delivered"
    );
    assert_eq!(rows[3], "4–5 Has not arrived");

    // How far any strand's ends are from the middles of its two marks.
    let miss = "Math.max(...[...document.querySelectorAll('.strands g')].flatMap(strand => {
        const path = strand.lastElementChild;
        return [['left', 0], ['right', path.getTotalLength()]].map(([side, length]) => {
            const mark = document.querySelector(`.${side} [data-strand='${strand.dataset.strand}'] .mark`).getBoundingClientRect();
            return Math.abs(path.getPointAtLength(length).matrixTransform(path.getScreenCTM()).y - mark.y - mark.height / 2);
        });
    }))";
    let mut backgrounds = Vec::new();
    for (width, scheme) in [(375, "dark"), (1366, "light")] {
        browser.emulate(width, scheme);
        for path in ["/", "/events", "/review", "/do/rebuild", &entity_path("parcels", AWKWARD)] {
            browser.open(path);
            assert_eq!(
                browser.eval("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{path} at {width}"
            );
        }
        assert!(browser.eval(miss).as_f64().unwrap() < 1.5, "at {width}");
        backgrounds.push(browser.eval("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    browser.on("//*[@id = 'theme']", "click", json!({}));
    browser.click("sorted");
    assert_eq!(browser.eval("getComputedStyle(document.body).backgroundColor"), backgrounds[0]);

    browser.fill("reason", "a test");
    browser.click("Show payload");
    assert!(browser.texts("pre")[0].contains("<img src=x onerror=alert(1)>"));
    assert_eq!(
        browser.eval(
            "document.querySelectorAll('main img, main script').length + document.cookie.length"
        ),
        0
    );
    assert_eq!(browser.complaints(), json!([]));
    browser.on("//button[. = 'Sign out']", "click", json!({}));
    browser.sees("Tokens and their roles");
}
