//! Requests that are answered and make no event: handshakes, pings and requests for a token.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hookrail_core::request::Request;
use hookrail_core::verify::{Admission, Cause, Endpoint, Reply};
use serde_json::Value;

use crate::support::{
    FORM, Outside, endpoint, later, now, preset, request, signed, source, verdict,
};

fn reply(admission: Admission) -> Reply {
    let Admission::Reply(reply) = admission else { panic!("{admission:?}") };
    reply
}

fn header<'a>(reply: &'a Reply, name: &str) -> &'a str {
    &reply.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).unwrap().1
}

#[test]
fn slacks_challenge_is_echoed_only_if_it_is_signed() {
    let endpoint = endpoint(&preset("slack", ""));
    let challenge = request(&[], r#"{"type": "url_verification", "challenge": "<b>x</b>"}"#);
    assert_eq!(verdict(&endpoint, &challenge, now()), Err(Cause::MissingCredentials));
    let reply = reply(endpoint.admit("POST", &signed(&endpoint, challenge), now()));
    assert_eq!((reply.status, reply.body.as_str()), (200, "<b>x</b>"));
    assert!(header(&reply, "content-type").starts_with("text/plain"));
}

#[test]
fn metas_challenge_is_echoed_only_with_the_verify_token() {
    let endpoint = endpoint(&preset("whatsapp", ""));
    let get = |query: &str| {
        endpoint.admit("GET", &Request { query: query.into(), ..Request::default() }, now())
    };
    assert_eq!(
        reply(get("hub.mode=subscribe&hub.verify_token=a+token&hub.challenge=0042")).body,
        "0042"
    );
    for token in ["&hub.verify_token=abcd", "&hub.verify_token=", ""] {
        assert!(matches!(
            get(&format!("hub.mode=subscribe&hub.challenge=1{token}")),
            Admission::Refused(_)
        ));
    }
    assert_eq!(get(""), Admission::WrongMethod);
}

#[test]
fn a_cloudevents_origin_is_allowed() {
    let endpoint = endpoint(&preset("cloudevents", ""));
    let reply = reply(endpoint.admit(
        "OPTIONS",
        &request(&[("WebHook-Request-Origin", "grid.example")], ""),
        now(),
    ));
    assert_eq!(
        [header(&reply, "webhook-allowed-origin"), header(&reply, "webhook-allowed-rate")],
        ["grid.example", "*"]
    );
    assert_eq!(endpoint.admit("OPTIONS", &Request::default(), now()), Admission::WrongMethod);
}

/// The two examples of the specification's endpoint verification.
#[test]
fn a_standard_webhooks_challenge_is_answered_with_proof_of_the_key() {
    for (key, more, expected) in [
        (
            "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
            "",
            "v1,2WoO4Z1kjgoudcvk4PX/8LDD6FNJDEUHMtYqZpNx/FA=",
        ),
        (
            "whpk_uWKK13PfwqyOgrqT0OrWKcS2uVD7e89+oUKnkoPjx7w=",
            "auth.endpoint_id = 'ep_2fVZdC8Kx9TR4ZoCqHWt3NnLgRb'",
            "v2a,t0RDFhzk7OtVzgvMsjuXnodSWuby2BVX+zPqw2/ksUk=",
        ),
    ] {
        let source = source(&format!(
            "preset = 'standard-webhooks'\nsecrets = [{{ id = 'k', value = '{key}' }}]\n{more}"
        ));
        let challenge =
            request(&[("webhook-challenge", "0njH7N3kV5eXPB+/eh+eoA2Ahvz2JgNp0iC/BLOl6yM=")], "");
        let reply = reply(endpoint(&source).admit("POST", &challenge, now()));
        assert_eq!(header(&reply, "webhook-challenge-response"), expected);
    }
}

#[test]
fn only_the_exact_ping_passes_unsigned() {
    let endpoint = endpoint(&preset("unico-idcloud", r#"ping = { body = '{"test":true}' }"#));
    assert_eq!(reply(endpoint.admit("POST", &request(&[], r#"{"test":true}"#), now())).status, 200);
    for near in ["", r#"{"test":true} "#, r#"{"test":true,"processId":"1"}"#] {
        assert_eq!(verdict(&endpoint, &request(&[], near), now()), Err(Cause::MissingCredentials));
    }
    assert_eq!(
        endpoint.admit("GET", &request(&[], r#"{"test":true}"#), now()),
        Admission::WrongMethod
    );
}

fn oauth(name: &str, secret: &str) -> Endpoint {
    let keys = format!(
        "preset = 'unico-idcloud'\nauth.scheme = 'oauth2'\nsecrets = [{{ id = 'unico', value = '{secret}' }}]"
    );
    Endpoint::new(name, &source(&keys), &Outside).unwrap()
}

fn ask(request: &Request) -> (u16, Value) {
    let reply = oauth("s", "p@ss w+rd").issue_token(request, now()).unwrap();
    assert_eq!(header(&reply, "cache-control"), "no-store");
    (reply.status, serde_json::from_str(&reply.body).unwrap())
}

fn with_basic(login: &str, body: &str) -> Request {
    request(&[FORM, ("Authorization", &format!("Basic {}", STANDARD.encode(login)))], body)
}

#[test]
fn a_token_holds_at_any_gateway_for_its_source_secret_and_lifetime() {
    for asked in [
        with_basic("unico:p@ss w+rd", "grant_type=client_credentials&scope=all"),
        with_basic("unico:p%40ss+w%2Brd", "grant_type=client_credentials"),
        request(
            &[FORM],
            "grant_type=client_credentials&client_id=unico&client_secret=p%40ss+w%2Brd",
        ),
        request(
            &[],
            r#"{"grant_type": "client_credentials", "client_id": "unico", "client_secret": "p@ss w+rd"}"#,
        ),
    ] {
        let (status, answer) = ask(&asked);
        assert_eq!((status, answer["expires_in"].as_i64()), (200, Some(3600)), "{asked:?}");
        let token = answer["access_token"].as_str().unwrap();
        let bearing = |token: &str| request(&[("Authorization", &format!("Bearer {token}"))], "{}");
        let other_gateway = oauth("s", "p@ss w+rd");
        assert_eq!(verdict(&other_gateway, &bearing(token), later(3600)), Ok("unico".into()));
        assert_eq!(
            verdict(&other_gateway, &bearing(&format!("9{token}")), now()),
            Err(Cause::BadCredentials)
        );
        assert_eq!(
            verdict(&oauth("t", "p@ss w+rd"), &bearing(token), now()),
            Err(Cause::BadCredentials)
        );
        assert_eq!(
            verdict(&oauth("s", "rotated"), &bearing(token), now()),
            Err(Cause::BadCredentials)
        );
        let Admission::Refused(expired) = other_gateway.admit("POST", &bearing(token), later(3601))
        else {
            panic!()
        };
        assert!(expired.detail.contains("invalid_token"));
    }
}

#[test]
fn a_bad_request_for_a_token_gets_the_error_that_oauth_names() {
    for (asked, status, error) in [
        (with_basic("unico:wrong", "grant_type=client_credentials"), 401, "invalid_client"),
        (request(&[FORM], "grant_type=client_credentials"), 401, "invalid_client"),
        (with_basic("unico:p@ss w+rd", "grant_type=password"), 400, "unsupported_grant_type"),
        (with_basic("unico:p@ss w+rd", ""), 400, "invalid_request"),
    ] {
        let answer = ask(&asked);
        assert_eq!((answer.0, answer.1["error"].as_str()), (status, Some(error)));
    }
    assert_eq!(endpoint(&preset("stripe", "")).issue_token(&Request::default(), now()), None);
}

#[test]
fn slacks_certificate_check_passes_unsigned_and_no_event_is_taken_for_it() {
    let endpoint = endpoint(&preset("slack", ""));
    let reply = reply(endpoint.admit("POST", &request(&[FORM], "ssl_check=1&token=abc"), now()));
    assert_eq!((reply.status, reply.body.as_str()), (200, ""));
    let json = ("Content-Type", "application/json");
    for (media, body) in [
        (FORM, "token=abc&command=%2Fsay&text=ssl_check%3D1%26ssl_check%3D1"),
        (FORM, "payload=%7B%22ssl_check%22%3A%221%22%2C%22token%22%3A%22abc%22%7D"),
        (FORM, "ssl_check=0&token=abc"),
        (
            json,
            r#"{"type": "event_callback", "token": "abc", "ssl_check": "1", "event": {"type": "message"}}"#,
        ),
    ] {
        let event = request(&[media], body);
        assert_eq!(verdict(&endpoint, &event, now()), Err(Cause::MissingCredentials), "{body}");
        assert_eq!(verdict(&endpoint, &signed(&endpoint, event), now()), Ok("k".into()), "{body}");
    }
}

#[test]
fn mollies_empty_test_is_answered_and_its_signal_is_still_a_delivery() {
    let endpoint = endpoint(&preset("mollie", ""));
    assert_eq!(reply(endpoint.admit("POST", &request(&[FORM], ""), now())).status, 200);
    assert!(verdict(&endpoint, &request(&[FORM], "id=tr_1"), now()).is_ok());
}
