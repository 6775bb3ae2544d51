//! Pages and metrics with more sources than one page or one scrape should have.

use super::*;
use crate::dashboard::visitor::Visitor;

const SOURCES: usize = 260;

fn name(number: usize) -> String {
    format!("s{number}")
}

fn stack() -> Stack {
    let sources = (0..SOURCES).map(|number| source(&name(number), "", BY_VERSION));
    Stack::start(String::from_iter(sources) + APP)
}

#[test]
fn sources_come_in_pages_and_each_page_has_the_health_of_all() {
    let stack = stack();
    stack.play("s259", [change("o_1", 1), rival("o_1", 1, "other")]);
    for (path, list) in [("/overview", "sources"), ("/sources", "items")] {
        let (mut names, mut cursor) = (Vec::new(), json!(""));
        while let Some(after) = cursor.as_str() {
            let page = stack.get(&format!("{path}?cursor={after}"));
            let found = page[list].as_array().unwrap();
            assert_eq!(found.len(), 100.min(SOURCES - names.len()));
            names.extend(found.iter().map(|it| text(&it["name"]).to_owned()));
            cursor = page["next"].clone();
        }
        assert_eq!(names, Vec::from_iter((0..SOURCES).map(name)));
        assert_eq!(status_of(&stack, &format!("{path}?cursor=s7")), 422);
    }
    assert_eq!(stack.get("/overview")["health"]["concerns"][0]["source"], "s259");
    let last_two = || stack.get("/overview?cursor=258")["sources"].clone();
    until("the figures are stored", || last_two()[1]["totals"]["requests"] == 2);
    assert_eq!(last_two()[0]["totals"]["requests"], 0);

    let run = |arguments: &[&str]| {
        let output = stack.cli().args(arguments).output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    for command in ["status", "sources"] {
        let ([first, hint], [all, none]) = (run(&[command]), run(&[command, "--all"]));
        assert!(first.contains("s49 ") && !first.contains("s50 ") && all.contains("s258 "));
        assert_eq!([hint, none], ["There are more sources: add --all, or --cursor 50\n", ""]);
    }

    let mut visitor = Visitor::signed_in(&stack, "viewer");
    let second = visitor.page("/?cursor=20");
    assert!(second.contains(r#"href="/?source=s20""#) && !second.contains("source=s19\""));
    assert!(second.contains("cursor=40") && visitor.page("/sources").contains("cursor=50"));
}

#[test]
fn a_source_has_no_series_until_it_has_something_to_count() {
    let stack = stack();
    stack.play("s7", [change("o_1", 1)]);
    let scrapes = stack.gateway.metrics() + &stack.worker.metrics();
    let of_sources = Vec::from_iter(scrapes.lines().filter(|line| line.contains("source=")));
    assert!(of_sources.iter().all(|line| line.contains(r#"source="s7""#)), "{of_sources:?}");
    assert_eq!(stack.gateway.metric("hookrail_requests_total", &[]), 1.0);
    assert_eq!(stack.gateway.metric("hookrail_events", &["applied"]), 1.0);
}
