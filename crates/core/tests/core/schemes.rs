//! What each scheme lets in.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hookrail_core::request::Request;
use hookrail_core::verify::Cause::{
    BadCredentials, ExpiredKey, MissingCredentials, StaleTimestamp,
};
use hookrail_core::verify::{Admission, Endpoint};
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::support::{FORM, endpoint, later, now, preset, request, signed, source, verdict};

const OLD: &str = "{ id = 'old', value = 'whsec_b2xk', not_after = 2026-05-28T20:27:00Z }";
const NEW: &str = "{ id = 'new', value = 'whsec_bmV3' }";

fn with(keys: &str, secrets: &str) -> Endpoint {
    endpoint(&source(&format!("unknown_types = 'archive'\n{keys}\nsecrets = [{secrets}]")))
}

fn key(value: &str) -> String {
    format!("{{ id = 'k', value = {value:?} }}")
}

#[test]
fn a_rotation_names_the_key_and_ends_at_not_after() {
    for keys in [
        "preset = 'standard-webhooks'",
        "preset = 'stripe'",
        "preset = 'github'",
        "preset = 'twilio'\npublic_url = 'https://hooks.example.com/'",
        "auth.scheme = 'api-key'",
        "auth.scheme = 'basic'",
        "auth.scheme = 'oauth2'",
    ] {
        let both = with(keys, &format!("{NEW}, {OLD}"));
        let [old, new] = [OLD, NEW].map(|key| signed(&with(keys, key), request(&[], "{}")));
        assert_eq!(verdict(&both, &old, now()), Ok("old".into()), "{keys}");
        assert_eq!(verdict(&both, &old, later(21)), Err(ExpiredKey), "{keys}");
        assert_eq!(verdict(&both, &new, later(21)), Ok("new".into()), "{keys}");
        assert_eq!(verdict(&both, &request(&[], "{}"), now()), Err(MissingCredentials), "{keys}");
    }
}

#[test]
fn every_signature_is_tried_against_every_key() {
    let hex = "ab".repeat(32);
    for (name, header, values) in [
        (
            "stripe",
            "stripe-signature",
            vec![format!("v0={hex},v1={hex},v1=zz,@,secret=x,destination=we_1,payload=thin")],
        ),
        ("paddle", "paddle-signature", vec![format!("@;h1={hex}")]),
        ("mollie", "x-mollie-signature", vec![format!("sha256={hex}"), "@".into()]),
        ("standard-webhooks", "webhook-signature", vec!["v1,AAAA v9,x nonsense @ v1a,AAAA".into()]),
    ] {
        let keys = format!("preset = '{name}'");
        let theirs = signed(&with(&keys, OLD), request(&[], "{}"));
        let both = with(&keys, &format!("{NEW}, {OLD}"));
        let mut headers = both.without_credentials(&theirs.headers);
        for value in values {
            headers.push(header, value.replace('@', theirs.headers.get(header).unwrap()));
        }
        assert_eq!(
            verdict(&both, &Request { headers, ..theirs }, now()),
            Ok("old".into()),
            "{name}"
        );
    }
}

#[test]
fn too_many_signatures_are_refused_with_the_limit() {
    let crowd = request(&[("stripe-signature", &format!("t=1{}", ",v1=ab".repeat(1000)))], "{}");
    let Admission::Refused(refusal) = with("preset = 'stripe'", NEW).admit("POST", &crowd, now())
    else {
        panic!()
    };
    assert!(refusal.detail.contains("limit of 32"));
}

#[test]
fn a_signed_time_must_be_within_the_tolerance() {
    for (keys, past, future) in [
        ("preset = 'standard-webhooks'", Err(StaleTimestamp), Err(StaleTimestamp)),
        ("preset = 'slack'", Err(StaleTimestamp), Err(StaleTimestamp)),
        ("preset = 'paddle'", Err(StaleTimestamp), Err(StaleTimestamp)),
        ("preset = 'gitlab'", Err(StaleTimestamp), Err(StaleTimestamp)),
        ("preset = 'stripe'", Err(StaleTimestamp), Ok("new".to_owned())),
        ("preset = 'stripe'\nauth.tolerance = '1h'", Ok("new".to_owned()), Ok("new".to_owned())),
        ("preset = 'gitlab'\nauth.tolerance = '1h'", Ok("new".to_owned()), Ok("new".to_owned())),
    ] {
        let endpoint = with(keys, NEW);
        let request = signed(&endpoint, request(&[], "{}"));
        let verdicts = [300, 301, -301].map(|age| verdict(&endpoint, &request, later(age)));
        assert_eq!(verdicts, [Ok("new".into()), past, future], "{keys}");
    }
}

/// The digests are the second test case of RFC 2202 and of RFC 4231.
#[test]
fn hmac_takes_each_algorithm_and_encoding() {
    let sha256 = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    let sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea2505549758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737";
    for (options, secret, signature) in [
        ("", "Jefe", sha256.to_uppercase().as_str()),
        (
            "algorithm = 'sha1', prefix = 'HMAC sha1='",
            "Jefe",
            "hmac SHA1=effcdf6ae5eb2fa2d27416d5f184df9c259a7c79",
        ),
        ("algorithm = 'sha512', key_encoding = 'hex'", "4a656665", sha512),
        (
            "encoding = 'base64url', key_encoding = 'base64'",
            "SmVmZQ",
            "W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM",
        ),
    ] {
        let endpoint = with(
            &format!("auth = {{ scheme = 'hmac', header = 'X-Sig', {options} }}"),
            &key(secret),
        );
        let sent = |signature| request(&[("x-sig", signature)], "what do ya want for nothing?");
        assert_eq!(verdict(&endpoint, &sent(signature), now()), Ok("k".into()), "{options}");
        for cut in ["", &signature[..signature.len() - 4]] {
            assert_eq!(verdict(&endpoint, &sent(cut), now()), Err(BadCredentials), "{options}");
        }
    }
}

#[test]
fn a_header_in_the_signed_string_cannot_be_changed() {
    let endpoint =
        with("auth = { scheme = 'hmac', header = 'X-Sig', signed = '{header:X-Id}|{body}' }", NEW);
    let honest = signed(&endpoint, request(&[("x-id", "1")], "{}"));
    assert_eq!(verdict(&endpoint, &honest, now()), Ok("new".into()));
    let forged = request(&[("x-id", "2"), ("x-sig", honest.headers.get("x-sig").unwrap())], "{}");
    assert_eq!(verdict(&endpoint, &forged, now()), Err(BadCredentials));
}

#[test]
fn an_ed25519_key_is_hex_base64_or_pem_and_never_a_password() {
    let pair = Ed25519KeyPair::from_pkcs8(
        Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap().as_ref(),
    )
    .unwrap();
    let public = pair.public_key().as_ref();
    let spki =
        STANDARD.encode([&hex::decode("302a300506032b6570032100").unwrap(), public].concat());
    let pem = format!("-----BEGIN PUBLIC KEY-----\r\n{spki}\r\n-----END PUBLIC KEY-----\r\n");
    let auth = "auth = { scheme = 'any', of = [{ scheme = 'ed25519', header = 'X-Sig' }, { scheme = 'api-key' }] }";
    let signature = hex::encode(pair.sign(b"{}"));
    for written in [hex::encode(public), STANDARD.encode(public), pem] {
        let endpoint = with(auth, &key(&written));
        assert_eq!(
            verdict(&endpoint, &request(&[("x-sig", &signature)], "{}"), now()),
            Ok("k".into())
        );
        assert_eq!(
            verdict(&endpoint, &request(&[("x-sig", &signature)], "[]"), now()),
            Err(BadCredentials)
        );
        assert_eq!(
            verdict(&endpoint, &request(&[("authorization", &written)], "{}"), now()),
            Err(MissingCredentials)
        );
        assert!(
            endpoint
                .sign(&mut request(&[], "{}"), now())
                .unwrap_err()
                .contains("a public key cannot sign")
        );
    }
}

#[test]
fn an_api_key_stands_bare_as_a_bearer_token_or_in_the_query() {
    let endpoint = endpoint(&preset("cloudevents", ""));
    for (value, expected) in [
        ("abcd", Ok("k".into())),
        ("bearer abcd", Ok("k".into())),
        ("abc", Err(BadCredentials)),
        ("", Err(BadCredentials)),
    ] {
        assert_eq!(
            verdict(&endpoint, &request(&[("Authorization", value)], ""), now()),
            expected,
            "{value}"
        );
    }
    let queried = Request { query: "access_token=ab%63d".into(), ..Request::default() };
    assert_eq!(verdict(&endpoint, &queried, now()), Ok("k".into()));
    assert_eq!(
        verdict(&with("auth.scheme = 'api-key'", &key("abcd")), &queried, now()),
        Err(MissingCredentials)
    );
}

#[test]
fn basic_checks_name_and_password_and_asks_for_them() {
    let sent = |login: &str| {
        request(&[("Authorization", &format!("Basic {}", STANDARD.encode(login)))], "")
    };
    for (secret, login) in [("user:pä:ss", "user:pä:ss"), ("password", "k:password")] {
        let endpoint = with("preset = 'chargebee'", &key(secret));
        assert_eq!(verdict(&endpoint, &sent(login), now()), Ok("k".into()));
        assert_eq!(verdict(&endpoint, &sent(&format!("x{login}")), now()), Err(BadCredentials));
        let Admission::Refused(refusal) = endpoint.admit("POST", &Request::default(), now()) else {
            panic!()
        };
        assert!(refusal.challenge.unwrap().starts_with("Basic"));
    }
}

#[test]
fn a_list_of_schemes_requires_all() {
    let secrets = "{ id = 'sig', value = 'whsec_bmV3', scheme = 'standard-webhooks' }, { id = 'key', value = 'abcd', scheme = 'api-key' }";
    let endpoint = with(
        "auth = [{ scheme = 'standard-webhooks' }, { scheme = 'api-key', header = 'X-Key' }]",
        secrets,
    );
    let full = signed(&endpoint, request(&[], "{}"));
    assert_eq!(verdict(&endpoint, &full, now()), Ok("sig,key".into()));
    for left_out in ["x-key", "webhook-signature"] {
        let headers = full.headers.iter().filter(|(name, _)| *name != left_out).collect();
        assert_eq!(
            verdict(&endpoint, &Request { headers, ..full.clone() }, now()),
            Err(MissingCredentials)
        );
    }
    let stored = endpoint.without_credentials(&full.headers);
    assert_eq!(
        Vec::from_iter(stored.iter().map(|(name, _)| name)),
        ["webhook-id", "webhook-timestamp"]
    );
}

#[test]
fn a_gitlab_token_passes_beside_a_signature_whose_key_we_lack() {
    let mut sent = signed(&with("preset = 'gitlab'", NEW), request(&[], "{}"));
    sent.headers.push("X-Gitlab-Token", "abcd");
    assert_eq!(verdict(&endpoint(&preset("gitlab", "")), &sent, now()), Ok("k".into()));
}

#[test]
fn only_mollies_bare_id_passes_unsigned() {
    let endpoint = endpoint(&preset("mollie", ""));
    assert_eq!(verdict(&endpoint, &request(&[FORM], "id=tr_1"), now()), Ok(String::new()));
    let event = r#"{"id": "event_1", "type": "payment-link.paid", "entityId": "pl_1"}"#;
    for posing in [
        request(&[], event),
        request(&[FORM], event),
        request(&[FORM], "id=event_1&type=payment-link.paid"),
        request(&[FORM], format!("id={}", "x".repeat(5000))),
    ] {
        assert_eq!(verdict(&endpoint, &posing, now()), Err(MissingCredentials));
    }
    let wrongly_signed = request(&[FORM, ("X-Mollie-Signature", "sha256=00")], "id=tr_1");
    assert_eq!(verdict(&endpoint, &wrongly_signed, now()), Err(BadCredentials));
}

#[test]
fn an_adyen_batch_passes_only_if_every_item_is_signed() {
    let endpoint = endpoint(&preset("adyen", ""));
    let item = r#"{"NotificationRequestItem": {"eventCode": "REFUND", "additionalData": {"hmacSignature": ""}}}"#;
    let honest = signed(&endpoint, request(&[], format!(r#"{{"notificationItems": [{item}]}}"#)));
    assert_eq!(verdict(&endpoint, &honest, now()), Ok("k".into()));
    let padded = str::from_utf8(&honest.body).unwrap().replace("]}", &format!(", {item}]}}"));
    for body in [padded.as_str(), r#"{"notificationItems": []}"#, "{"] {
        assert_eq!(
            verdict(&endpoint, &request(&[], body), now()),
            Err(MissingCredentials),
            "{body}"
        );
    }
}

#[test]
fn twilio_signs_the_public_url_and_not_the_host_header() {
    let at = |url: &str| with(&format!("preset = 'twilio'\npublic_url = '{url}'"), NEW);
    let sent =
        signed(&at("https://a.example/in/s"), request(&[FORM, ("host", "a.example")], "a=1"));
    assert_eq!(verdict(&at("https://b.example/in/s"), &sent, now()), Err(BadCredentials));
    let queried = Request { query: "x=1".into(), ..sent };
    assert_eq!(verdict(&at("https://a.example/in/s"), &queried, now()), Err(BadCredentials));
}
