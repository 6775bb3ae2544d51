//! The real run of a catch-up, an import, a seed or a resend takes only what its dry run showed.

use super::*;

/// Makes the dry run, lets something happen, and carries it out.
fn shown_and_run(stack: &Stack, line: &str, meanwhile: impl FnOnce()) {
    let shown = stack.command(&format!("{line} --dry-run"));
    meanwhile();
    let id = shown.split_once("hookrail jobs run ").unwrap().1.split(' ').next().unwrap();
    stack.command(&format!("jobs run {id}"));
    stack.settle();
}

#[test]
fn what_came_to_match_after_the_dry_run_is_left() {
    let stack = Stack::start(pay("stripe") + APP);
    let provider = Provider::at(&stack.outside);
    provider.add("events", [paid("1", now() - 600)]);
    shown_and_run(&stack, "catch-up --source pay --since 1h --type invoice.*", || {
        provider.add("events", [paid("2", now() - 500)]);
    });
    assert_eq!(stack.told("/event/key"), ["evt_1"]);

    let invoice = |id| json!({ "id": id, "object": "invoice", "status": "open" });
    provider.add("invoices", [invoice("in_3")]);
    shown_and_run(&stack, "import --source pay --kind invoice", || {
        provider.add("invoices", [invoice("in_4")]);
    });
    let stored = stack.database.sql("select id from entities where revision > 0 order by id");
    assert_eq!(stored.concat(), ["in_1", "in_3"]);

    let arrives = |id| {
        stack.webhook("stripe", &[], &paid(id, now()));
        stack.settle();
    };
    let times_told = |id: &str| stack.told("/entity/id").iter().filter(|it| *it == id).count();
    shown_and_run(&stack, "destinations seed app", || arrives("5"));
    assert_eq!(["in_1", "in_3", "in_5"].map(times_told), [2, 1, 1]);
    shown_and_run(&stack, "effects resend --destination app --since 1h", || arrives("6"));
    assert_eq!(["in_5", "in_6"].map(times_told), [2, 1]);
}
