//! Signing in through a company's issuer, which is a mock here, and sign-ins that fail.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD as BASE64};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::visitor::Visitor;
use super::*;

fn settings(gateway: &str, roles: &str) -> String {
    format!(
        "gateway.dashboard_url = '{gateway}'
         [oidc]
         issuer = '$outside'
         client_id = 'hookrail'
         client_secret = 'the-client-secret'
         roles = {{ {roles} }}
         {}",
        shop()
    )
}

fn new_key() -> EcdsaKeyPair {
    let document = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
    EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &SystemRandom::new()).unwrap()
}

fn fields(encoded: &[u8]) -> HashMap<String, String> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

fn discovery(url: &str) -> Value {
    json!({
        "issuer": url,
        "authorization_endpoint": format!("{url}/authorize"),
        "token_endpoint": format!("{url}/token"),
        "userinfo_endpoint": format!("{url}/userinfo"),
        "jwks_uri": format!("{url}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["ES256"],
    })
}

/// Ada's, with these claims over the usual ones.
fn id_token(issuer: &str, nonce: &str, own: &Value, key: &EcdsaKeyPair) -> String {
    let now = jiff::Timestamp::now().as_second();
    let mut claims = json!({
        "iss": issuer, "aud": "hookrail", "sub": "u_1", "iat": now, "exp": now + 300,
        "nonce": nonce, "name": "Ada", "email": "ada@example.test",
    });
    claims.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    let parts = [json!({ "alg": "ES256" }), claims].map(|part| BASE64.encode(part.to_string()));
    let signature = key.sign(&SystemRandom::new(), parts.join(".").as_bytes()).unwrap();
    format!("{}.{}", parts.join("."), BASE64.encode(signature))
}

/// A stack whose outside is an issuer. What is put into the cell goes into its next ID token;
/// `forged` has that signed by another key, and `userinfo` is the group that that endpoint gives.
fn with_issuer() -> (Stack, Arc<Mutex<Value>>) {
    let mut stack = Stack::start(shop());
    stack.restart(settings(&stack.gateway.ops, "support = 'reader', oncall = 'operator'"));
    let (url, key, cell) = (stack.outside.url.clone(), new_key(), Arc::new(Mutex::new(json!({}))));
    let (claims, mut asked) = (cell.clone(), HashMap::new());
    let client = format!("Basic {}", STANDARD.encode("hookrail:the-client-secret"));
    stack.outside.respond(move |call| {
        let (path, query) = call.path.split_once('?').unwrap_or((&call.path, ""));
        let own = claims.lock().unwrap().clone();
        Reply::json(match path {
            "/.well-known/openid-configuration" => discovery(&url),
            "/keys" => {
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                let (x, y) = (BASE64.encode(x), BASE64.encode(y));
                json!({ "keys": [{ "kty": "EC", "crv": "P-256", "x": x, "y": y }] })
            }
            "/authorize" => {
                asked = fields(query.as_bytes());
                let back = format!("{}?code=c&state={}", asked["redirect_uri"], asked["state"]);
                return Reply::status(302).header("location", &back);
            }
            "/token" => {
                let challenge = BASE64.encode(Sha256::digest(&fields(&call.body)["code_verifier"]));
                if challenge != asked["code_challenge"] || call.headers["authorization"] != client {
                    return Reply::status(400);
                }
                let other = own.get("forged").map(|_| new_key());
                let token = id_token(&url, &asked["nonce"], &own, other.as_ref().unwrap_or(&key));
                json!({ "access_token": "access", "token_type": "Bearer", "id_token": token })
            }
            "/userinfo" => json!({ "sub": "u_1", "groups": own["userinfo"] }),
            _ => json!({}),
        })
    });
    (stack, cell)
}

/// The path with which the issuer sends this visitor back.
fn way_back(stack: &Stack, visitor: &mut Visitor) -> String {
    let at_issuer =
        request("GET", visitor.get("/sign-in/oidc?next=/review").header("location"), &[], "");
    at_issuer.header("location").strip_prefix(&stack.gateway.ops).unwrap().into()
}

#[test]
fn a_person_signs_in_with_the_role_of_their_groups_and_is_named_in_the_audit_log() {
    let (mut stack, claims) = with_issuer();
    *claims.lock().unwrap() = json!({ "groups": ["everyone", "support", "oncall"] });
    let browser = Browser::start(&stack.gateway.ops);
    browser.open("/destinations");
    browser.click("Sign in with your company account");
    browser.sees("Ada <ada@example.test> operator");
    browser.click("Pause");
    browser.fill("reason", "a test");
    browser.click("Pause");
    assert_eq!(stack.get("/audit")["items"][0]["actor"], "Ada <ada@example.test>");
    assert!(Visitor::signed_in(&stack, "viewer").is_signed_in(), "tokens keep working");

    *claims.lock().unwrap() = json!({ "userinfo": "support", "email_verified": false });
    let mut other = Visitor::of(&stack.gateway);
    let back = way_back(&stack, &mut other);
    assert_eq!(other.get(&back).header("location"), "/review");
    assert!(other.page("/").contains("<b>Ada &#60;u_1&#62;</b> reader"));

    stack.restart(settings(&stack.gateway.ops, "oncall = 'viewer'"));
    browser.finds("/", "Ada <ada@example.test> viewer");
    assert!(!other.is_signed_in());
}

#[test]
fn a_token_that_is_not_for_this_sign_in_lets_nobody_in_and_leaves_a_trace() {
    let (stack, claims) = with_issuer();
    let mut visitor = Visitor::of(&stack.gateway);
    let wrong = [
        (json!({ "groups": ["everyone"] }), 403),
        (json!({ "groups": ["oncall"], "forged": true }), 401),
        (json!({ "groups": ["oncall"], "aud": "another" }), 401),
        (json!({ "groups": ["oncall"], "nonce": "another" }), 401),
        (json!({ "groups": ["oncall"], "iss": "https://other.example.com" }), 401),
        (json!({ "groups": ["oncall"], "exp": 1 }), 401),
    ];
    for (own, status) in wrong {
        *claims.lock().unwrap() = own.clone();
        let back = way_back(&stack, &mut visitor);
        assert_eq!((visitor.get(&back).status, visitor.is_signed_in()), (status, false), "{own}");
    }
    *claims.lock().unwrap() = json!({ "groups": ["oncall"] });
    let (back, mut victim) = (way_back(&stack, &mut visitor), Visitor::of(&stack.gateway));
    assert_eq!((victim.get(&back).status, victim.is_signed_in()), (401, false));

    assert_eq!(stack.gateway.metric("hookrail_sign_in_failures_total", &["oidc"]), 7.0);
    let first =
        stack.database.sql("select actor, action, reason from audit_log order by id limit 1");
    assert_eq!(
        first,
        [[
            "Ada <ada@example.test>",
            "sign_in_failed",
            "None of your groups has a role under `oidc.roles`."
        ]]
    );
    assert_eq!(stack.outside.calls(|call| call.path == "/keys").len(), 1);
}

#[test]
fn a_wrong_token_is_counted_logged_and_audited_without_being_written_down() {
    let stack = Stack::start(shop());
    assert_eq!(Visitor::of(&stack.gateway).sign_in("a-mistyped-token", "").status, 401);
    assert_eq!(stack.call("mistyped", "GET", "/me", Value::Null).status, 401);
    let counted =
        ["token", "api"].map(|it| stack.gateway.metric("hookrail_sign_in_failures_total", &[it]));
    assert_eq!(counted, [1.0, 1.0]);
    let audited = stack.get("/audit?action=sign_in_failed");
    assert_eq!(audited["items"][0]["target"], "127.0.0.1");
    until("both are logged", || stack.gateway.log().matches("a sign-in failed").count() == 2);
    assert!(!(stack.gateway.log() + &audited.to_string()).contains("mistyped"));
}
