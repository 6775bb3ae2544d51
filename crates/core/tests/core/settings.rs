//! What a mistake in the settings file is told.

use hookrail_core::settings::{Needs, Severity, load};
use hookrail_core::verify::Cause;

use crate::support::{Outside, endpoint, loaded, now, request, source, verdict};

const SHOP: &str = r#"[sources.shop]
auth = { scheme = "standard-webhooks" }
secrets = [{ id = "k1", value = "whsec_cHJpdmF0ZQ" }]
unknown_types = "archive"

[sources.shop.entities.order]
id = "/data/id"
state = "/data/status"
order = "version"
position = "/data/version"
transitions = { created = ["paid"], paid = ["shipped"], shipped = [] }

[destinations.app]
url = "https://app.example/hookrail"
secret = "whsec_YXBw"
"#;

fn problems(text: &str) -> Vec<String> {
    loaded(text).problems.iter().map(ToString::to_string).collect()
}

/// A row is: text of `SHOP` → what replaces it → how the one problem begins.
const MISTAKES: &str = r#"
[destinations.app] → [destination.app] → 13: error: destination: unknown key; did you mean `destinations`?
unknown_types = → max_bdy = 1\nunknown_types = → 4: error: sources.shop.max_bdy: unknown key; did you mean `max_body`?
unknown_types = → event_typ = "/t"\nunknown_types = → 4: error: sources.shop.event_typ: unknown key; did you mean `event_type`?
position = → postion = → 10: error: sources.shop.entities.order.postion: unknown key; did you mean `position`?
"standard-webhooks" → "standard-webhooks", tolerence = "5m" → 2: error: sources.shop.auth.tolerence: unknown key; did you mean `tolerance`?
"standard-webhooks" → "standard_webhooks" → 2: error: sources.shop.auth: there is no scheme "standard_webhooks"; did you mean `standard-webhooks`?
"standard-webhooks" → "hmac" → 2: error: sources.shop.auth: set one of `header`, `signature_at` and `item_signature`
"standard-webhooks" → "hmac", header = "S", signed = "{url}" → 2: error: sources.shop.auth: `signed` must have {body}
"standard-webhooks" → "hmac", header = "S", tolerance = "5m" → 2: error: sources.shop.auth: this scheme signs no time
"standard-webhooks" → "standard-webhooks", tolerance = 300 → 2: error: sources.shop.auth: 300 is not a duration; write it like
"standard-webhooks" → "twilio" → 1: error: sources.shop.public_url: the provider signs the URL that it calls; add
auth = { scheme = "standard-webhooks" } → preset = "strpe" → 2: error: sources.shop.preset: there is no preset "strpe"; did you mean `stripe`?
auth = { scheme = "standard-webhooks" } → # → 1: error: sources.shop.auth: this key is required; add it, such as
unknown_types = "archive" → # → 1: error: sources.shop.unknown_types: this key is required; add it: "archive"
"whsec_cHJpdmF0ZQ" → "" → 3: error: sources.shop.secrets.0.value: it is empty; give it a value
"whsec_cHJpdmF0ZQ" → { env = "EMPTY" } → 3: error: sources.shop.secrets.0.value: the environment variable EMPTY is empty
"whsec_cHJpdmF0ZQ" → { env = "UNSET" } → 3: error: sources.shop.secrets.0.value: the environment variable UNSET is not set
"whsec_cHJpdmF0ZQ" → { file = "absent" } → 3: error: sources.shop.secrets.0.value: the file absent cannot be read
"whsec_cHJpdmF0ZQ" → "whsec_private!" → 3: error: sources.shop.secrets.0.value: it is not whsec_ followed by base64
"whsec_cHJpdmF0ZQ" → "whsec_" → 3: error: sources.shop.secrets.0.value: it is only the prefix whsec_
"whsec_cHJpdmF0ZQ" → "whsec_YQ", not_after = 2027-01-15 → 3: error: sources.shop.secrets.0.not_after: 2027-01-15 does not name one instant
"whsec_cHJpdmF0ZQ" → "private → 3: error: this is not valid TOML
[{ id = "k1", value = "whsec_cHJpdmF0ZQ" }] → "private" → 3: error: sources.shop.secrets: a string does not fit here; write
[{ id = "k1", value = "whsec_cHJpdmF0ZQ" }] → ["private"] → 3: error: sources.shop.secrets.0: a string does not fit here; write a table such as { id = "k1", value =
"archive" → “archive” → 4: error: this is not valid TOML: the line has curly quotes
secrets = → # → 1: error: sources.shop.secrets: this key is required; add secrets = [
unknown_types = → max_body = "1GiB"\nunknown_types = → 4: error: sources.shop.max_body: the limit is "64MiB"
unknown_types = → api_key = "private"\nunknown_types = → 4: error: sources.shop.api_key: no `reconcile` of this source uses {api_key}
unknown_types = → event_id = "query:id"\nunknown_types = → 4: error: sources.shop.event_id: query:id reads the query string
unknown_types = → split = "items"\nunknown_types = → 4: error: sources.shop.split: "items" does not begin with `/`
unknown_types = → ping = { method = "PUT" }\nunknown_types = → 4: error: sources.shop.ping.method: use GET, HEAD, POST or OPTIONS
unknown_types = → handshake = { method = "post", echo = "/c" }\nunknown_types = → 4: error: sources.shop.handshake.when: without it every delivery
unknown_types = → handshake = { method = "GET", headers = { "a b" = "/c" } }\nunknown_types = → 4: error: sources.shop.handshake.headers.
unknown_types = → accept = { "/live" = [] }\nunknown_types = → 4: error: sources.shop.accept: no value of /live is in an empty list
"standard-webhooks" → "hmac", item_signature = "/sig" → 2: error: sources.shop.auth: a signature in the body cannot sign {body}
"standard-webhooks" → "any", of = [{ scheme = "none" }, { scheme = "basic" }] → 2: error: sources.shop.auth: `none` takes every request
"standard-webhooks" → "standard-webhooks", tolerance = "18446744073709551615s 1000ms" → 2: error: sources.shop.auth: "18446744073709551615s 1000ms" is not a duration
"/data/id" → "../id" → 7: warning: sources.shop.entities.order.id: ../id has a value only in a batch
[destinations.app] → [sources.shop.entities.note]\nmeaning = "fact"\n[destinations.app] → 13: warning: sources.shop.entities.note: no event reaches it
"version" → "sequence"\ngap_timeout = "5s" → 10: warning: sources.shop.entities.order.gap_timeout: without `reconcile` nothing happens
state = → meaning = "fact"\non_late = "alert"\nstate = → 9: warning: sources.shop.entities.order.on_late: facts and signals are never late
state = → reconcile = { url = "https://a.example/{id}", state = "/s", position = "header:ETag" }\nstate = → 8: error: sources.shop.entities.order.reconcile.position: only the answer's body
state = "/data/status" → reconcile = { url = "https://a.example/{id}", data = "", position = "/v" }\nrules.x.state = "/s" → 8: error: sources.shop.entities.order.reconcile.state: the kind has a state
state = → reversals = { paid = ["made"] }\nstate = → 8: error: sources.shop.entities.order.reversals: "made" is not in `transitions`
state = → decisive = "/result"\nstate = → 8: error: sources.shop.entities.order.decisive:
state = → rules.x.first_in_state = true\nstate = → 8: error: sources.shop.entities.order.rules.x.first_in_state:
state = → reconcile = { url = "https://a.example/{id}", state = "/s", position = "/v", gone.status = [200] }\nstate = → 8: error: sources.shop.entities.order.reconcile.gone.status: use statuses from 300 to 499
state = → types = ["order.*"]\nstate = → 1: warning: sources.shop.event_type: without it every event has the type "event"
state = → reconcile = { url = "https://a.example/o", state = "/s", position = "/v" }\nstate = → 8: warning: sources.shop.entities.order.reconcile.url: every entity would get the same
[destinations.app] → [broker]\nprefix = "amq.shop"\n[destinations.app] → 14: error: broker.prefix: RabbitMQ keeps
"/data/id" → "data.id" → 7: error: sources.shop.entities.order.id: "data.id" is not a selector; write a JSON Pointer
id = "/data/id" → # → 6: error: sources.shop.entities.order.id: this key is required
"/data/id" → { optional = "/id" } → 7: error: sources.shop.entities.order.id: `optional` applies only to `state`
state = → rules.x.id = { optional = "/id" }\nstate = → 8: error: sources.shop.entities.order.rules.x.id: `optional` applies only to `state`
"version" → "versoin" → 9: error: sources.shop.entities.order.order: "versoin" is not a choice here; did you mean `version`?
position = "/data/version" → # → 6: error: sources.shop.entities.order.position: `order = "version"` needs it
state = → on_gap = "hold"\nstate = → 8: error: sources.shop.entities.order.on_gap: it applies only to `order = "sequence"`
state = → on_late = "reconcile"\nstate = → 8: error: sources.shop.entities.order.on_late: "reconcile" needs a `reconcile` table
state = → reconcile = { url = "https://{id}.example/", state = "/s", position = "/v" }\nstate = → 8: error: sources.shop.entities.order.reconcile.url: a placeholder may not be part of the host
state = → reconcile = { url = "https://a.example/{id}", state = "/s" }\nstate = → 8: error: sources.shop.entities.order.reconcile.position: `order = "version"` needs it
, shipped = [] → , lost = [] → 11: error: sources.shop.entities.order.transitions: the state "shipped" is a successor but has no entry
"version" → "timestamp" → 9: warning: sources.shop.entities.order.order: two events of one instant may leave
"https://app.example/hookrail" → "app.example" → 14: error: destinations.app.url: this is not a URL
url = → kinds = ["orders"]\nurl = → 14: error: destinations.app.kinds: "orders" is not defined; did you mean `order`?
url = → enters = ["paid"]\nurl = → 14: warning: destinations.app.enters: if the event for "shipped" arrives first
url = → concurrency = 100000\nurl = → 14: error: destinations.app.concurrency: invalid value: integer `100000`, expected a number from 0 to 65535
url = → retry = 3\nurl = → 14: error: destinations.app.retry: invalid type: integer `3`, expected a table
"#;

#[test]
fn a_mistake_is_told_with_its_line_key_and_fix_and_no_secret() {
    assert_eq!(problems(SHOP), [""; 0]);
    let wrong = Vec::from_iter(MISTAKES.trim().lines().filter_map(|row| {
        let [before, after, expected] = Vec::from_iter(row.split(" → "))[..] else {
            panic!("{row}")
        };
        let found = problems(&SHOP.replacen(before, &after.replace("\\n", "\n"), 1));
        let right =
            matches!(&found[..], [one] if one.starts_with(expected) && !one.contains("private"));
        (!right).then(|| format!("{row}\n    {found:?}"))
    }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn mistakes_in_several_sections_are_told_at_once_and_a_warning_stops_nothing() {
    let text = SHOP.replace("position", "postion").replace("url", "uri");
    assert_eq!(Vec::from_iter(loaded(&text).problems.iter().map(|problem| problem.line)), [10, 14]);
    let warned = loaded(&SHOP.replace("\"version\"", "\"timestamp\""));
    assert!(warned.settings.is_some() && warned.problems[0].severity == Severity::Warning);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let version =
        |text: &str| loaded(text).settings.unwrap().sources["shop"].handler.version.clone();
    assert_eq!(version(&windows(SHOP)), version(SHOP));
    let mistaken = SHOP.replace("position", "postion");
    assert_eq!(problems(&windows(&mistaken)), problems(&mistaken));

    assert!(problems(&SHOP.replace("order =", "order\u{a0}="))[0].contains("no-break space"));

    let keyed = endpoint(&source(
        "preset = 'unico-idpay'\nsecrets = [{ id = 'k', value = { file = 'saved-by-notepad' } }]",
    ));
    assert_eq!(
        verdict(&keyed, &request(&[("authorization", "the key")], ""), now()),
        Ok("k".into())
    );
    assert_eq!(
        verdict(&keyed, &request(&[("authorization", "the")], ""), now()),
        Err(Cause::BadCredentials)
    );
}

#[test]
fn a_process_needs_only_the_secrets_that_it_uses() {
    let text = SHOP.replace("\"whsec_cHJpdmF0ZQ\"", "{ env = 'UNSET' }");
    assert!(load(&text, Needs { inbound: false, ..Needs::ALL }, &Outside).settings.is_some());
    assert!(load(&text, Needs { inbound: true, ..Needs::NONE }, &Outside).settings.is_none());
}

#[test]
fn sources_share_their_rules_only_if_those_are_the_same() {
    const KIND: &str = "types = ['a.*'], id = '/id', order = 'version', position = '/at'";
    let source = |name: &str, kinds: [&str; 2]| {
        let kinds = kinds.map(|kind| format!("entities.{kind} = {{ {KIND} }}\n")).concat();
        format!(
            "[sources.{name}]\nauth.scheme = 'standard-webhooks'\nunknown_types = 'archive'
             secrets = [{{ id = '{name}', value = 'whsec_cHJpdmF0ZQ' }}]\n{kinds}"
        )
    };
    let text = source("a", ["x", "y"]) + &source("b", ["x", "y"]) + &source("c", ["y", "x"]);
    let sources = loaded(&text).settings.unwrap().sources;
    let shares = |name: &str| std::sync::Arc::ptr_eq(&sources["a"].handler, &sources[name].handler);
    assert_eq!([shares("b"), shares("c")], [true, false]);
    assert_eq!(sources["b"].intake.secrets[0].id, "b");
}
