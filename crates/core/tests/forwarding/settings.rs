//! What `check` says of destinations that forward.

use hookrail_core::forward::limits;
use hookrail_core::settings::{Deliver, Severity};

use crate::support::*;

/// The one problem, as `key: message`.
fn problem(source: &str, destination: &str) -> (Severity, String) {
    let problems = loaded(source, destination).problems;
    assert_eq!(problems.len(), 1, "{destination}: {problems:#?}");
    (problems[0].severity, format!("{}: {}", problems[0].key, problems[0].message))
}

#[test]
fn a_url_and_the_providers_format_are_enough() {
    let loaded = loaded(STRIPE, PROVIDER);
    assert_eq!(loaded.problems, []);
    let app = &loaded.settings.unwrap().destinations["app"];
    assert_eq!(
        (app.deliver, app.settle().as_secs(), app.parent_wait().as_secs()),
        (Deliver::Ordered, 2, 10)
    );
    assert!(settings(STRIPE, "secret = 'whsec_YQ'").destinations["app"].parent_wait().is_zero());
}

#[test]
fn no_key_is_accepted_where_it_would_do_nothing() {
    let (amqp, postgres) = ("url = 'amqp://b.example'", "url = 'postgres://d.example/app'");
    for (key, keys) in [
        ("deliver", [PROVIDER, "deliver = 'changes'"]),
        ("once", [PROVIDER, "once = true"]),
        ("enters", [PROVIDER, "enters = ['paid']"]),
        ("old_secret", [PROVIDER, "old_secret = 'whsec_y'"]),
        ("headers.Hookrail-Late", [PROVIDER, "headers.Hookrail-Late = 'no'"]),
        ("exchange", [PROVIDER, "exchange = 'x'"]),
        ("settle", ["secret = 'whsec_YQ'", "settle = '1s'"]),
        ("late", ["secret = 'whsec_YQ'\ntypes = ['invoice.*']", "late = 'never'"]),
        ("secret", ["deliver = 'ordered'", ""]),
        ("format", [amqp, PROVIDER]),
        ("table", [amqp, "table = 't'"]),
        ("table", [postgres, "table = 'a.b.c'"]),
        ("secret", [postgres, "secret = 'whsec_YQ'"]),
        ("headers", [postgres, "headers.X-A = 'b'"]),
        ("url", ["url = 'ftp://f.example'", ""]),
    ] {
        let (severity, text) = problem(STRIPE, &keys.join("\n"));
        assert!(
            severity == Severity::Error && text.starts_with(&format!("destinations.app.{key}:")),
            "{text}"
        );
    }
}

#[test]
fn what_a_scheme_cannot_do_is_named() {
    let public = "MCowBQYDK2VwAyEA1SiA4o9hyqTCpIqC5V9HUakiiaeACeqfZTInDBbOir4=";
    let own = |auth: &str, secret: &str| {
        format!(
            "auth = {auth}\nsecrets = [{{ id = 'k', value = '{secret}' }}]\nunknown_types = 'archive'"
        )
    };
    let (severity, text) =
        problem(&own("{ scheme = 'ed25519', header = 'X-Sig' }", public), PROVIDER);
    assert!(severity == Severity::Error && text.contains("private key"), "{text}");
    let (severity, text) = problem(&own("{ scheme = 'oauth2' }", "a:b"), PROVIDER);
    assert!(severity == Severity::Warning && text.contains("`Authorization`"), "{text}");
    let rotating = format!("{PROVIDER}\nsecret = 'a'\nold_secret = 'b'");
    assert!(
        problem(&own("{ scheme = 'hmac', header = 'X-Sig' }", "s"), &rotating)
            .1
            .contains("one signature")
    );
}

#[test]
fn what_a_preset_cannot_do_is_named_for_the_kinds_that_are_forwarded() {
    let all = limits(&settings(STRIPE, PROVIDER));
    assert!(
        all[0].starts_with("sources.s: no event describes a change of `payment_intent`"),
        "{all:?}"
    );
    let narrowed = limits(&settings(STRIPE, &format!("{PROVIDER}\nkinds = ['invoice']")));
    assert_eq!(narrowed, all[1..]);
    assert_eq!(limits(&settings(STRIPE, "secret = 'whsec_YQ'")), [""; 0]);
}

#[test]
fn a_sources_own_description_and_parents_are_checked() {
    let change = "[sources.s.forward.change]\ntypes.order = 'order.updated'";
    for (keys, expected) in [
        ("parents.custmer = '/c'".into(), "entities.order.parents: \"custmer\" is not defined"),
        (format!("{change}\nfields = {{ id = 'x' }}"), "\"id\" is neither a JSON Pointer"),
        (format!("{change}\nfields = {{ '/id' = 'a{{data}}' }}"), "no placeholder {data} here"),
        (
            "[sources.s.forward]\nwhole = true".into(),
            "forward.whole: it needs the source's `split`",
        ),
    ] {
        let (_, text) = problem(&shop(&format!("order = 'version'\n{keys}")), PROVIDER);
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn a_url_may_have_spaces_around_it_and_a_scheme_in_capitals() {
    for url in [" http://app.example/in ", "HTTPS://app.example/in"] {
        assert_eq!(loaded(STRIPE, &format!("url = '{url}'\nsecret = 'whsec_YQ'")).problems, []);
    }
}

#[test]
fn a_scheme_for_forwarding_that_could_never_sign_is_named() {
    let own = |auth: &str| {
        format!(
            "auth = {{ scheme = 'hmac', header = 'X-Sig'{auth} }}\nunknown_types = 'archive'
             secrets = [{{ id = 'k', value = 's' }}]"
        )
    };
    let extra = own("") + "\nforward.extra_auth = { scheme = 'ed25519', header = 'X-Other' }";
    let (severity, text) = problem(&extra, PROVIDER);
    assert!(severity == Severity::Warning && text.contains("`forward.extra_auth`"), "{text}");
    let (severity, text) = problem(&own(", forward_when = { '/type' = 'a' }"), PROVIDER);
    assert!(severity == Severity::Error && text.contains("`forward_when`"), "{text}");
}
