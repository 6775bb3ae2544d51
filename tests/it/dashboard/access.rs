//! Signing in, cookies, forms' proofs, and roles.

use super::visitor::{Visitor, values};
use super::*;

const ACTIONS: [&str; 15] = [
    "apply",
    "dismiss",
    "skip-gap",
    "skip-gaps",
    "reconcile",
    "replay",
    "rebuild",
    "run",
    "cancel",
    "retry",
    "skip",
    "pause",
    "resume",
    "erase",
    "read",
];

#[test]
fn signing_in_leads_back_to_the_page_and_never_to_another_site() {
    let stack = Stack::start(shop());
    let mut visitor = Visitor::of(&stack.gateway);
    assert_eq!(
        visitor.get("/events?status=review").header("location"),
        "/sign-in?next=%2Fevents%3Fstatus%3Dreview"
    );
    assert_eq!(visitor.sign_in("not-a-token", "/events").status, 401);
    assert!(!visitor.is_signed_in());

    let pasted = format!(" {}\n", token("viewer"));
    assert_eq!(
        visitor.sign_in(&pasted, "/events?status=review").header("location"),
        "/events?status=review"
    );
    for next in [
        "https://other.example",
        "//other.example",
        "/\\other.example",
        "/\t/other.example",
        "/a\r\nb: c",
        "events",
    ] {
        assert_eq!(visitor.sign_in(&token("viewer"), next).header("location"), "/", "{next:?}");
    }
}

#[test]
fn the_cookie_is_hidden_from_scripts_and_secure_behind_https() {
    let stack = Stack::start(shop());
    let plain =
        Visitor::of(&stack.gateway).sign_in(&token("admin"), "").header("set-cookie").to_owned();
    assert!(
        ["HttpOnly", "SameSite=Lax", "Max-Age=43200"].iter().all(|part| plain.contains(part)),
        "{plain}"
    );
    assert!(!plain.contains("Secure") && !plain.contains(&token("admin")));

    let mut proxied = Visitor::of(&stack.gateway);
    proxied.headers.push(("x-forwarded-proto".into(), "https".into()));
    let secure = proxied.sign_in(&token("admin"), "").header("set-cookie").to_owned();
    assert!(secure.starts_with("__Host-") && secure.contains("; Secure"), "{secure}");
    assert!(proxied.is_signed_in());
    assert_eq!(proxied.get("/api/v1/stats").status, 401, "the API takes no cookie");
}

#[test]
fn a_session_holds_on_every_gateway_until_sign_out_expiry_or_a_new_token() {
    let mut stack = Stack::start(shop());
    let [mut leaving, mut rotated, mut expiring] =
        ["viewer", "admin", "reader"].map(|role| Visitor::signed_in(&stack, role));
    stack.setup.settings += "[tokens.admin]\ntoken = 'another-token-for-the-admin'\nrole = 'admin'";
    let other = stack.spawn("gateway", &[]);
    let elsewhere = |visitor: &Visitor| Visitor { base: other.ops.clone(), ..visitor.clone() };

    assert!(rotated.is_signed_in() && !elsewhere(&rotated).is_signed_in());

    let mut copy = elsewhere(&leaving);
    assert!(copy.is_signed_in());
    assert_eq!(leaving.submit("/sign-out", &[]).header("location"), "/sign-in");
    assert!(!copy.is_signed_in());

    assert!(expiring.is_signed_in());
    stack.database.sql("update sessions set expires_at = now()");
    assert!(!expiring.is_signed_in());
}

#[test]
fn no_form_is_taken_without_its_own_proof() {
    let stack = Stack::start(shop());
    let (mut admin, strangers) =
        (Visitor::signed_in(&stack, "admin"), Visitor::signed_in(&stack, "viewer").proof("/"));
    for path in ACTIONS
        .map(|action| format!("/do/{action}?destination=app"))
        .iter()
        .chain([&"/sign-out".into()])
    {
        for proof in ["", &strangers] {
            assert_eq!(
                admin.post(path, &[("csrf", proof), ("reason", "a test")]).status,
                403,
                "{path}"
            );
        }
    }
    admin.headers.push(("sec-fetch-site".into(), "same-site".into()));
    assert_eq!(admin.submit("/do/pause?destination=app", &[]).status, 403);
    assert_eq!(stack.database.count("audit_log"), 0);

    let mut visitor = Visitor::of(&stack.gateway);
    let fields =
        [("csrf", &*Visitor::of(&stack.gateway).proof("/sign-in")), ("token", &*token("admin"))];
    assert_eq!(visitor.post("/sign-in", &fields).status, 403, "without the form's cookie");
    assert_eq!(visitor.post("/sign-in", &fields).status, 403, "with another form's cookie");
    assert!(!visitor.is_signed_in());
}

#[test]
fn a_role_is_offered_and_allowed_only_what_it_may_do() {
    let stack = Stack::start(shop());
    stack.play("shop", [event("o_1", 1, "created")]);
    let expected = [
        ("viewer", &[][..]),
        ("reader", &["read"]),
        ("operator", &["replay", "rebuild", "read"]),
        ("admin", &["replay", "rebuild", "erase", "erase-person", "read"]),
    ];
    for (role, expected) in expected {
        let mut visitor = Visitor::signed_in(&stack, role);
        let page = visitor.page(&entity_path("shop", "o_1"));
        let addresses = [values(&page, "href"), values(&page, "action")].concat();
        let offered =
            addresses.iter().filter_map(|address| address.strip_prefix("/do/")?.split('?').next());
        assert_eq!(Vec::from_iter(offered), expected, "{role}");

        let operates = expected.contains(&"replay");
        assert_eq!(
            (visitor.get("/audit").status == 200, page.contains("\"/audit\"")),
            (operates, operates)
        );
        for action in ACTIONS {
            let may = if matches!(action, "read" | "erase") {
                expected.contains(&action)
            } else {
                operates
            };
            let path = format!("/do/{action}");
            let statuses = [visitor.get(&path).status, visitor.submit(&path, &[]).status];
            assert!(
                statuses.iter().all(|status| (*status != 403) == may && *status < 500),
                "{role} {path}: {statuses:?}"
            );
        }
    }
}
