//! From the first sign of trouble to the end, on the command line, by what `status` says.

use super::terminal::*;
use super::*;

/// Waits until `status` says this, and runs the command that it gives for it.
#[track_caller]
fn follow_up(stack: &Stack, sign: &str) -> String {
    let status = until_some(sign, || Some(run(stack, "status")).filter(|it| it.contains(sign)));
    let mut after = status.lines().skip_while(|line| !line.contains(sign));
    run(stack, after.find_map(|line| line.strip_prefix("  $ hookrail ")).unwrap())
}

/// Runs the command with which a dry run ends.
#[track_caller]
fn go_on(stack: &Stack, dry_run: &str) -> String {
    run(stack, dry_run.trim_end().rsplit_once("To do exactly this: hookrail ").unwrap().1)
}

#[track_caller]
fn all_is_well(stack: &Stack) {
    until("all is well", || run(stack, "status").starts_with("Nothing needs attention."));
}

#[test]
fn a_wrong_secret_and_an_application_that_is_down() {
    let settings = ordered_by("/at") + IMPATIENT;
    let mut stack = Stack::start(settings.replacen("$secret", "$old_secret", 1));
    until("it is idle", || run(&stack, "status").starts_with("No event has come yet."));
    (0..3).for_each(|_| assert_eq!(stack.post("shop", &change("o_1", 1)), 401));
    let refusals = follow_up(&stack, "critical: shop has refused every request");
    shows(&refusals, "shop bad_credentials 1 k1");
    shows(&refusals, "Copy the provider's signing secret");
    shows(&run(&stack, "sources shop"), "last delivery never");

    stack.restart(settings);
    stack.outside.respond(|_| Reply::status(500));
    stack.play("shop", [change("o_1", 1)]);
    shows(&follow_up(&stack, "critical: 1 dead effect for app"), "the answer was 500");
    stack.outside.respond(|_| Reply::status(200));
    let counted = run(&stack, "effects retry --destination app --dry-run --reason back");
    shows(&counted, "1 effect would be sent again.");
    let as_of = counted.split(' ').skip_while(|word| *word != "--as-of").nth(1).unwrap();
    shows(
        &run(&stack, &format!("effects retry --destination app --as-of {as_of} --reason back")),
        "Retried: 1.",
    );
    stack.settle();
    all_is_well(&stack);
    assert_eq!(stack.outside.revisions("o_1"), [1]);
}

#[test]
fn a_disputed_old_event_a_wrong_rule_and_an_erasure() {
    let mut stack = Stack::start(ordered_by("/at") + APP);
    let versioned = |mut event: Value, version: u64| {
        event["data"]["version"] = version.into();
        event
    };
    let old =
        [private("o_1", 1, "created"), rival("o_1", 1, "created"), private("o_1", 3, "shipped")];
    stack.play("shop", old.into_iter().zip([1, 1, 3]).map(|(event, at)| versioned(event, at)));
    let id = id_of(&stack, "o_1", 1);
    shows(&follow_up(&stack, "1 event to review in shop"), &id);
    let dry_run = run(&stack, &format!("review apply {id} --dry-run --reason right"));
    shows(&dry_run, "newer events have overwritten 1, and they stand");
    go_on(&stack, &dry_run);
    all_is_well(&stack);

    stack.play("shop", [misleading("o_2", 1, 900, "on"), misleading("o_2", 2, 5, "off")]);
    stack.restart(ordered_by("/data/version") + APP);
    let dry_run = follow_up(&stack, "shop needs a rebuild");
    shows(&dry_run, "2 of 2 visited, 1 would change");
    shows(
        &go_on(&stack, &dry_run),
        "order o_2 changed on, at 900, revision 1 off, at 2, revision 2",
    );
    all_is_well(&stack);
    assert_eq!(stack.entity("shop", "o_1")["state"], "shipped");

    stack.settle();
    let search = format!("search {PRIVATE} --source shop --reason asked");
    shows(&run(&stack, &search), "order o_1 order.updated");
    let erase = format!("erase-person --source shop --text {PRIVATE} --reason asked");
    shows(&run(&stack, &erase), "would erase entities 1, events 3");
    assert!(!tables_holding(&stack, PRIVATE).is_empty(), "only a terminal or --yes goes on");
    shows(&run(&stack, &format!("{erase} --yes")), "erased entities 1, events 3");
    shows(&run(&stack, &search), "Nothing was found.");
    assert_eq!(tables_holding(&stack, PRIVATE), [""; 0]);
}
