//! Signatures that others made: the providers' SDKs (see `fixtures/make_signed.py`), and published
//! vectors.

use std::collections::BTreeMap;

use hookrail_core::request::Request;
use hookrail_core::settings::Source;
use hookrail_core::verify::Cause;
use jiff::Timestamp;
use serde::Deserialize;

use crate::support::{FORM, contents, endpoint, now, request, signed, source, verdict};

#[derive(Deserialize)]
pub struct Fixture {
    name: String,
    preset: String,
    secret: String,
    body: String,
    headers: BTreeMap<String, String>,
    query: String,
    settings: String,
    covers_body: bool,
}

impl Fixture {
    pub fn all() -> impl Iterator<Item = Self> {
        include_str!("../fixtures/signed.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
    }

    pub fn source(&self) -> Source {
        keyed(&self.preset, &self.secret, &self.settings)
    }

    pub fn request(&self) -> Request {
        Request {
            query: self.query.clone(),
            headers: self.headers.iter().collect(),
            body: self.body.clone().into(),
        }
    }
}

fn keyed(preset: &str, secret: &str, settings: &str) -> Source {
    source(&format!(
        "preset = '{preset}'\nsecrets = [{{ id = 'k', value = {secret:?} }}]\n{settings}"
    ))
}

#[test]
fn what_an_sdk_signed_is_let_in_and_read() {
    for fixture in Fixture::all() {
        let (source, request) = (fixture.source(), fixture.request());
        assert_eq!(
            verdict(&endpoint(&source), &request, now()),
            Ok("k".into()),
            "{}",
            fixture.name
        );
        let items = contents(&source, &request).unwrap().items;
        assert!(
            !items.is_empty() && items.iter().all(|item| item.reading.defect.is_none()),
            "{}",
            fixture.name
        );
    }
}

#[test]
fn a_changed_byte_is_refused() {
    for fixture in Fixture::all().filter(|fixture| fixture.covers_body) {
        let changed =
            Request { body: fixture.body.replace("MARK", "MARC").into(), ..fixture.request() };
        let verdict = verdict(&endpoint(&fixture.source()), &changed, now());
        assert_eq!(verdict, Err(Cause::BadCredentials), "{}", fixture.name);
    }
}

#[test]
fn another_key_is_refused() {
    for fixture in Fixture::all() {
        let mut secret = fixture.secret.clone();
        let at = secret.len() - 6;
        secret.replace_range(at..=at, if secret.as_bytes()[at] == b'A' { "B" } else { "A" });
        let other = endpoint(&keyed(&fixture.preset, &secret, &fixture.settings));
        assert_eq!(
            verdict(&other, &fixture.request(), now()),
            Err(Cause::BadCredentials),
            "{}",
            fixture.name
        );
    }
}

#[test]
fn we_sign_as_the_sdks_do() {
    let names = [
        "standard-v1",
        "stripe",
        "paddle",
        "slack",
        "github",
        "shopify",
        "mollie",
        "twilio",
        "twilio-json",
        "twilio-sha256",
        "chargebee",
    ];
    let fixtures =
        Vec::from_iter(Fixture::all().filter(|fixture| names.contains(&fixture.name.as_str())));
    assert_eq!(fixtures.len(), names.len());
    for fixture in fixtures {
        let (endpoint, theirs) = (endpoint(&fixture.source()), fixture.request());
        let bare = Request {
            headers: endpoint.without_credentials(&theirs.headers),
            query: String::new(),
            ..theirs.clone()
        };
        assert_ne!(
            bare.headers, theirs.headers,
            "{}: its credentials would be stored",
            fixture.name
        );
        let ours = signed(&endpoint, bare);
        assert_eq!(
            BTreeMap::from_iter(ours.headers.iter()),
            BTreeMap::from_iter(theirs.headers.iter())
        );
        assert_eq!(ours.query, theirs.query);
    }
}

#[test]
fn the_vectors_that_providers_publish_verify() {
    let passes = |source: Source, at: i64, request: Request| {
        let verdict = verdict(&endpoint(&source), &request, Timestamp::from_second(at).unwrap());
        assert_eq!(verdict, Ok("k".into()), "{request:?}");
    };
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    passes(
        keyed("github", "It's a Secret to Everybody", ""),
        0,
        request(&[("X-Hub-Signature-256", signature)], "Hello, World!"),
    );

    for (key, signature) in [
        (
            "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
        ),
        (
            "whpk_1SiA4o9hyqTCpIqC5V9HUakiiaeACeqfZTInDBbOir4=",
            "v1a,hnO3f9T8Ytu9HwrXslvumlUpqtNVqkhqw/enGzPCXe5BdqzCInXqYXFymVJaA7AZdpXwVLPo3mNl8EM+m7TBAg==",
        ),
    ] {
        let headers = [
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", signature),
        ];
        passes(
            keyed("standard-webhooks", key, ""),
            1_614_265_330,
            request(&headers, r#"{"test": 2432232314}"#),
        );
    }
    let headers = [
        ("svix-id", "msg_loFOjxBNrRLzqYUf"),
        ("svix-timestamp", "1731705121"),
        ("svix-signature", "v1,rAvfW3dJ/X/qxhsaXPOyyCGmRKsaKWcsNccKXlIktD0="),
    ];
    let body = r#"{"event_type":"ping","data":{"success":true}}"#;
    passes(
        keyed("standard-webhooks", "whsec_plJ3nmyCDGBKInavdOK15jsl", ""),
        1_731_705_121,
        request(&headers, body),
    );

    let signature =
        "ts=1698796800;h1=a300428748dce5c70e4da19bffd60769591ea969c99dea3105d0ec9612cf43f9";
    passes(
        keyed("paddle", "VALID_SECRET", ""),
        1_698_796_800,
        request(&[("Paddle-Signature", signature)], r#"{"data": ["1", "2"]}"#),
    );

    let body = r#"{"notificationItems": [{"NotificationRequestItem": {
        "pspReference": "7914073381342284", "originalReference": null, "merchantAccountCode": "TestMerchant",
        "merchantReference": "TestPayment-1407325143704", "amount": {"value": 1130, "currency": "EUR"},
        "eventCode": "AUTHORISATION", "success": "true",
        "additionalData": {"hmacSignature": "coqCmt\/IZ4E3CzPvMY8zTjQVL5hYJUiBRg8UU+iCWo0="}}}]}"#;
    passes(
        keyed("adyen", "44782DEF547AAA06C910C43932B1EB0C71FC68D9D0C057550C48EC2ACF6BA056", ""),
        0,
        request(&[], body),
    );

    let twilio = || {
        keyed(
            "twilio",
            "12345",
            "public_url = 'https://user:password@mycompany.com/myapp.php#rc=5'",
        )
    };
    let call = "CallSid=CA1234567890ABCDE&Caller=%2B14158675309&Digits=1234&From=%2B14158675309&To=%2B18005551212";
    for (signature, body) in [
        ("RSOYDt4T1cUTdK1PDd93/VVr8B8=", call),
        ("kvajT1Ptam85bY51eRf/AJRuM3w=", call),
        (
            "IK+Dwps556ElfBT0I3Rgjkr1wJU=",
            "Sid=CA123&SidAccount=AC123&Digits=5678&Digits=1234&Digits=1234",
        ),
    ] {
        passes(
            twilio(),
            0,
            Request {
                query: "foo=1&bar=2".into(),
                ..request(&[FORM, ("X-Twilio-Signature", signature)], body)
            },
        );
    }
    let json = request(
        &[("X-Twilio-Signature", "a9nBmqA0ju/hNViExpshrM61xv4=")],
        r#"{"property": "value", "boolean": true}"#,
    );
    let query =
        "foo=1&bar=2&bodySHA256=0a1ff7634d9ab3b95db5c9a2dfe9416e41502b283a80c7cf19632632f96e6620"
            .into();
    passes(twilio(), 0, Request { query, ..json });
}
