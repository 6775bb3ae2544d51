"""An ordinary Stripe webhook handler, on the official SDK. It knows nothing of Hookrail.

It verifies each request, skips an event that it has had, and writes what it is told.
"""

import json
import os
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import stripe

SECRET = os.environ["STRIPE_SECRET"]
SCHEMA = """
    create table events (id text primary key);
    create table customers (id text primary key, email text, plan text, seats integer, paid integer default 0);
"""

database = sqlite3.connect(":memory:", check_same_thread=False)
database.executescript(SCHEMA)
lock = threading.Lock()


def handle(event: stripe.Event) -> None:
    if database.execute("insert or ignore into events values (?)", [event.id]).rowcount == 0:
        return
    found = event.data.object
    match event.type:
        case "customer.created" | "customer.updated":
            database.execute(
                "insert into customers (id, email) values (?, ?) on conflict do update set email = excluded.email",
                [found["id"], found["email"]],
            )
        case "customer.subscription.created" | "customer.subscription.updated" | "customer.subscription.deleted":
            database.execute(
                "update customers set plan = ?, seats = ? where id = ?",
                [found["status"], found["quantity"], found["customer"]],
            )
        case "invoice.paid":
            database.execute(
                "update customers set paid = paid + ? where id = ?", [found["amount_paid"], found["customer"]]
            )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            event = stripe.Webhook.construct_event(body, self.headers["Stripe-Signature"], SECRET)
        except (ValueError, stripe.SignatureVerificationError):
            return self.answer(400)
        with lock, database:
            handle(event)
        self.answer(200)

    def do_GET(self) -> None:
        """Every customer, for the demonstration to compare."""
        with lock:
            rows = database.execute("select * from customers").fetchall()
        self.answer(200, json.dumps(rows).encode())

    def answer(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


Server(("127.0.0.1", int(os.environ.get("PORT", "3000"))), Handler).serve_forever()
