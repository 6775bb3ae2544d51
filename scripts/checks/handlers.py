"""Puts the providers' own SDKs and frameworks behind Hookrail, as they come, and has them verify what it sends."""

import base64
import json
import os
import shutil
from pathlib import Path

from support import ROOT, WORK, Process, expect, http, listening, new_database, port, run, tool, until

Object = dict[str, object]

EXECUTABLE = os.environ["HOOKRAIL_BIN"]
APP = f"http://127.0.0.1:{port('app')}"
OPS = f"http://127.0.0.1:{port('ops')}"
TOKEN = os.urandom(16).hex()
FORM = "application/x-www-form-urlencoded"


def key_pair() -> tuple[str, str]:
    """A private key as PEM, and its public key as SendGrid shows one."""
    private = run(tool("openssl"), "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
    (WORK / "key.pem").write_text(private)
    public = run(tool("openssl"), "pkey", "-in", "key.pem", "-pubout")
    return private, "".join(public.splitlines()[1:-1])


def settings(secrets: dict[str, str], own: dict[str, str]) -> str:
    text = f"""
        gateway = {{ listen = "127.0.0.1:{port("in")}", ops_listen = "127.0.0.1:{port("ops")}" }}
        worker = {{ ops_listen = "127.0.0.1:{port("worker")}" }}
        tokens.check = {{ token = "{TOKEN}", role = "admin" }}
    """
    for name, secret in secrets.items():
        text += f"""
            [sources.{name}]
            preset = "{"standard-webhooks" if name == "svix" else name}"
            secrets = [{{ id = "k1", value = {json.dumps(secret)} }}]
            {'public_url = "https://hooks.example.com/in/twilio"' if name == "twilio" else ""}
            [destinations.{name}]
            url = "{APP}/{name}"
            format = "provider"
            sources = ["{name}"]
            settle = "100ms"
            parent_wait = "0s"
            {f"secret = {json.dumps(own[name])}" if name in own else ""}
        """
    return text


def seen(provider: str) -> list[str]:
    return list(json.loads(http(f"{APP}/seen")[1]).get(provider, []))


def send(provider: str, body: object, headers: dict[str, str], *then: str) -> None:
    """Sends a body, or the preset's sample, and waits until the application has taken these."""
    before = seen(provider)
    (WORK / "body").write_text(body if isinstance(body, str) else json.dumps(body))
    options = [f"--header={name}: {value}" for name, value in headers.items()]
    run(EXECUTABLE, "send", provider, "--sample" if body is None else "body", *options)
    until(f"{provider}: {', '.join(then)}", lambda: seen(provider), [*before, *then], seconds=20)


def issue(action: str, second: int, title: str) -> None:
    at = f"2026-03-01T13:00:0{second}Z"
    body = {"action": action, "issue": {"id": 1, "title": title, "state": "open", "updated_at": at}}
    headers = {"X-GitHub-Event": "issues", "X-GitHub-Delivery": f"{action}-{title}"}
    send("github", body, headers, f"issues {action} {title if second > 1 else 'edited'}")


def slack(event_id: str, event: Object) -> Object:
    event = {"type": "message", "channel": "C1", **event}
    return {"type": "event_callback", "team_id": "T1", "event_id": event_id, "event": event}


def paddle(event_type: str, second: int, status: str) -> Object:
    data = {"id": "sub_1", "status": status, "items": [], "billing_cycle": {"interval": "month", "frequency": 1}}
    at = f"2026-03-01T13:00:0{second}Z"
    return {"event_id": f"evt_{second}", "event_type": f"subscription.{event_type}", "occurred_at": at, "data": data}


def adyen(*codes: str) -> Object:
    item = {"success": "true", "pspReference": "P1", "amount": {"value": 1, "currency": "EUR"}}
    items = [
        {"NotificationRequestItem": {**item, "eventCode": code, "additionalData": {"hmacSignature": ""}}}
        for code in codes
    ]
    return {"live": "false", "notificationItems": items}


def play() -> None:
    issue("edited", 2, "edited")
    issue("opened", 1, "first")
    # A tie goes out in doubt. Dismissing its second event makes Hookrail write one of its own.
    issue("labeled", 2, "tied")
    run(EXECUTABLE, "review", "dismiss", "--source", "github", "--reason", "a check", env={"HOOKRAIL_TOKEN": TOKEN})
    until("github: an event that Hookrail wrote", lambda: seen("github")[3:], ["issues edited edited"])

    message = {"type": "message", "user": "U1", "ts": "1772370000.000100"}
    edit: Object = {"subtype": "message_changed", "message": {**message, "text": "right"}}
    edit["event_ts"] = "1772370009.000100"
    send("slack", slack("Ev2", edit), {"X-Slack-Retry-Num": "1"}, "message_changed right retry=undefined")
    send("slack", slack("Ev1", {**message, "text": "wrong"}), {}, "new right retry=undefined")

    send("stripe", None, {}, "customer.subscription.updated active")
    created = {"id": "sub_sample_1", "status": "trialing"}
    event = {"id": "evt_0", "object": "event", "type": "customer.subscription.created", "created": 1}
    send("stripe", {**event, "data": {"object": created}}, {}, "customer.subscription.created active")
    send("paddle", paddle("paused", 2, "paused"), {}, "subscription.paused paused")
    send("paddle", paddle("created", 1, "active"), {}, "subscription.created paused")
    send("shopify", None, {"X-Shopify-API-Version": "2026-01"}, "ORDERS_PAID paid")
    send("twilio", None, {"Content-Type": FORM}, "delivered")
    send("standard-webhooks", None, {"webhook-id": "msg_1"}, "order.updated msg_1")
    send("svix", None, {"svix-id": "msg_2"}, "msg_2")
    send("gitlab", None, {}, "issue")
    send("adyen", adyen("AUTHORISATION", "CAPTURE"), {}, "AUTHORISATION", "CAPTURE")
    send("sendgrid", None, {}, "delivered", "open")
    send("chargebee", None, {}, "subscription_activated subscription customer")
    send("cloudevents", None, {}, "com.example.order.paid 4200")
    binary = {"ce-specversion": "1.0", "ce-id": "2", "ce-source": "/shop", "ce-type": "order.sent"}
    send("cloudevents", {"total": 7}, {**binary, "Content-Type": "application/json"}, "order.sent 7")


def main() -> None:
    secrets = {name: os.urandom(32).hex() for name in ["github", "slack", "stripe", "paddle", "shopify", "twilio"]}
    secrets |= {"adyen": os.urandom(32).hex(), "cloudevents": os.urandom(32).hex(), "chargebee": "hooks:made-up"}
    for name in ["standard-webhooks", "svix", "gitlab"]:
        secrets[name] = "whsec_" + base64.b64encode(os.urandom(32)).decode()
    # The provider's key signs what is sent here, and the destination's what is forwarded.
    secrets["sendgrid"], (private, public) = key_pair()[0], key_pair()
    own = {"sendgrid": private, "adyen": os.urandom(32).hex()}
    (WORK / "hookrail.toml").write_text(settings(secrets, own))

    folder = Path(shutil.copytree(ROOT / "scripts/checks/sdks", WORK / "sdks"))
    path = f"{Path(tool('node')).parent}:{os.environ['PATH']}"
    run(tool("npm"), "install", "--no-audit", cwd=folder, env={"PATH": path})
    keys = json.dumps(secrets | own | {"sendgrid": public})
    Process("app", tool("node"), "app.js", cwd=folder, env={"SECRETS": keys, "PORT": str(port("app"))})
    Process("hookrail", EXECUTABLE, "dev", env={"DATABASE_URL": new_database("handlers"), "NO_PROXY": "127.0.0.1"})
    until("Hookrail and the application run", lambda: (http(f"{OPS}/readyz")[0], listening(port("app"))), (200, True))

    play()
    media = {"Content-Type": "application/json", "X-GitHub-Event": "issues", "X-GitHub-Delivery": "1"}
    unsigned = {name: http(f"{APP}/{name}", b"{}", media)[0] // 100 for name in secrets}
    expect("each refuses a request that is not signed", unsigned, dict.fromkeys(secrets, 4))


main()
