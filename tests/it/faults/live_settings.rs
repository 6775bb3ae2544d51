//! The settings change under running processes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::traffic::{Traffic, ledger};
use crate::dashboard::visitor::Visitor;
use crate::support::*;

fn with_token(stack: &Stack, token: &str) -> u16 {
    let headers = [("authorization".into(), format!("Bearer {token}"))];
    request("GET", &format!("{}/api/v1/stats", stack.gateway.ops), &headers, []).status
}

fn overview(stack: &Stack) -> String {
    Visitor::signed_in(stack, "viewer").get("/").text()
}

#[test]
fn sources_rules_destinations_and_tokens_change_under_load_with_no_failed_request() {
    let token = |value: &str| format!("[tokens.temp]\ntoken = '{value}'\nrole = 'viewer'\n");
    let mut stack = Stack::start(token("the-first-token-of-two") + &ledger());
    let traffic = Traffic::start(&stack);
    traffic.flows(&stack);
    assert_eq!(stack.post("new", &change("n_1", 1)), 404);

    let second = Outside::start();
    let url = format!("url = '{}/other'", second.url);
    let other = &format!("[destinations.other]\n{url}\nsecret = '$secret'\nsources = ['new']\n");
    let changed = ledger().replace("unknown_types", "delivery_id = '/id'\nunknown_types");
    let more = source("new", "", BY_VERSION) + other + &token("the-second-token-of-two");
    stack.reload(format!("{more}{changed}sources = ['ledger']\nconcurrency = 3"));
    assert_eq!(stack.post("new", &change("n_1", 1)), 200);
    until("the new destination has it", || second.effects("other", "n_1").len() == 1);
    let statuses =
        ["the-first-token-of-two", "the-second-token-of-two"].map(|it| with_token(&stack, it));
    assert_eq!(statuses, [401, 200]);
    traffic.flows(&stack);
    until("the concurrency is the new one", || {
        stack.database.count("seats where destination = 'app' and slots = 3") == 1
    });

    stack.reload(ledger());
    assert_eq!(stack.post("new", &change("n_1", 2)), 404);
    until("the destination is left", || {
        stack.database.count("seats where destination = 'other'") == 0
    });
    for process in [&stack.gateway, &stack.worker] {
        let pid = nix::unistd::Pid::from_raw(process.pid() as i32);
        process.reloads("applied", || nix::sys::signal::kill(pid, Signal::SIGHUP).unwrap());
    }
    traffic.flows(&stack);
    assert!(traffic.finish_with(&stack, |_| {}).is_empty());
    let versions = "select count(distinct handler_version) from events where source = 'ledger'";
    assert_eq!(stack.database.sql(versions), [["2"]]);
}

/// As the kubelet does it: the files are links through `..data`, which is replaced.
fn mount(folder: &Path, files: &[(&str, &str)]) {
    let version = format!("..{}", fresh());
    fs::create_dir_all(folder.join(&version)).unwrap();
    for (name, text) in files {
        fs::write(folder.join(&version).join(name), text).unwrap();
    }
    symlink(&version, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
    for (name, _) in files {
        let _ = symlink(Path::new("..data").join(name), folder.join(name));
    }
}

#[test]
fn a_mounted_secret_is_rotated_and_one_that_is_emptied_leaves_the_old_running() {
    let settings = shop()
        .replace("value = '$secret'", "value = { file = 'mounted/shop' }")
        .replace("secret = '$secret'", "secret = { file = 'mounted/app' }");
    let setup = Setup::new(settings);
    let folder = setup.folder.path().join("mounted");
    mount(&folder, &[("shop", OLD_SECRET), ("app", OLD_SECRET)]);
    let stack = setup.start();
    let both = |result, files: &[(&str, &str)]| {
        stack.gateway.reloads(result, || stack.worker.reloads(result, || mount(&folder, files)));
    };
    assert_eq!(stack.post("shop", &change("o_1", 1)), 401);

    both("applied", &[("shop", &format!("{SECRET}\r\n")), ("app", SECRET)]);
    stack.forge("shop", &change("o_1", 1));
    both("failed", &[("shop", ""), ("app", "")]);
    stack.play("shop", [change("o_1", 1)]);
    assert!(stack.outside.attempts("app", "o_1")[0].is_signed_with(SECRET));
}

#[test]
fn a_wrong_file_and_a_key_that_needs_a_restart_show_in_the_log_a_metric_and_overview() {
    let mut stack = Stack::start(shop());
    stack.play("shop", [change("o_1", 1)]);
    stack.setup.settings = shop().replace("unknown_types", "unknown_typse");
    for process in [&stack.gateway, &stack.worker] {
        process.reloads("failed", || stack.rewrite(process));
        assert!(process.log().contains("did you mean `unknown_types`"));
        assert_eq!(process.metric("hookrail_settings_reload_failed", &[]), 1.0);
    }
    until("Overview says so", || {
        let page = overview(&stack);
        page.contains("not reloaded by 1 gateway and 1 worker") && page.contains("unknown_typse")
    });
    stack.gateway.reloads("failed", || fs::write(&stack.gateway.config, "").unwrap());
    stack.play("shop", [change("o_1", 2)]);

    let fixed = "gateway.body_memory = '1MiB'\nbroker.partitions = 5\n";
    stack.reload(format!("{fixed}{}{}", source("new", "", BY_VERSION), shop()));
    stack.play("new", [change("n_1", 1)]);
    assert!(stack.gateway.log().contains("take effect: broker.partitions, gateway.body_memory\""));
    assert!(stack.worker.log().contains("take effect: broker.partitions\""));
    let gauges = ["hookrail_settings_reload_failed", "hookrail_settings_restart_needed"];
    assert_eq!(gauges.map(|name| stack.gateway.metric(name, &[])), [0.0, 1.0]);
    stack.await_concerns(&["restart"]);

    stack.reload(shop());
    assert_eq!(stack.await_concerns(&[])["status"], Value::from("ok"));
}

#[test]
fn each_tenant_has_a_file_that_comes_and_goes_and_cannot_change_another() {
    let setup = Setup::new(format!("include = ['tenants/*.toml']\n{}", shop()));
    let folder = setup.folder.path().join("tenants");
    let check = |setup: &Setup| {
        let output = setup.command().arg("check").output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(check(&setup).contains("\"tenants/*.toml\" cannot be read"));
    fs::create_dir(&folder).unwrap();
    let stack = setup.start();
    let tenant = |name: &str| source(name, "", BY_VERSION).replace("$secret", SECRET);
    let write = |result, file: &str, text: String| {
        stack.gateway.reloads(result, || fs::write(folder.join(file), text).unwrap());
    };

    fs::write(folder.join(".#acme.toml"), "an editor's").unwrap();
    write("applied", "acme.toml", format!("\u{feff}{}", tenant("acme").replace('\n', "\r\n")));
    stack.play("acme", [change("a_1", 1)]);
    assert_eq!(stack.outside.revisions("a_1"), [1]);

    for (text, expected) in [
        (tenant("acme"), "other.toml:2: error: sources.acme: "),
        (
            tenant("other").replace("'archive'", "'keep'"),
            "other.toml:7: error: sources.other.unknown_types",
        ),
        ("\n[database]\ntimeout = '1s'".into(), "other.toml:2: error: database: an included file"),
        ("\n\nwhat".into(), "other.toml:3: error: this is not valid TOML"),
    ] {
        write("failed", "other.toml", text);
        assert!(check(&stack).contains(expected), "{}", check(&stack));
    }
    write("applied", "other.toml", tenant("other"));
    stack.gateway.reloads("applied", || fs::remove_file(folder.join("acme.toml")).unwrap());
    assert_eq!(["acme", "other"].map(|name| stack.post(name, &change("o_1", 1))), [404, 200]);
}

#[test]
fn a_tenant_that_reaches_the_gateway_before_the_worker_misses_no_event() {
    let mut stack = Stack::start(shop());
    let own = "[destinations.own]\nurl = '$outside/own'\nsecret = '$secret'\nsources = ['new']\n";
    stack.setup.settings = source("new", "", BY_VERSION) + own + &shop();
    stack.gateway.reloads("applied", || stack.rewrite(&stack.gateway));
    assert_eq!(stack.post("new", &change("n_1", 1)), 200);
    until("it waits", || stack.database.count("events where last_error like '%its source'") == 1);

    stack.worker.reloads("applied", || stack.rewrite(&stack.worker));
    stack.settle();
    assert_eq!(stack.outside.effects("own", "n_1").len(), 1);
}
