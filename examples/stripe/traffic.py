"""Invented billing traffic in Stripe's shape, and what is true at its end."""

import random
from dataclasses import dataclass

Object = dict[str, object]

START = 1_760_000_000
# Customers sign up over this many seconds, and each delivery comes up to DELAY seconds after its event.
SIGN_UPS = 20
DELAY = 6
REPEATED = 0.1


@dataclass(frozen=True)
class Customer:
    email: str
    plan: str | None
    seats: int | None
    paid: int


class History:
    """One customer's events, in the order in which they happen."""

    def __init__(self, number: int, chance: random.Random) -> None:
        self.id, self.chance = f"cus_{number}", chance
        self.second = chance.randrange(SIGN_UPS)
        self.events: list[tuple[int, Object]] = []
        email, plan, seats, paid = f"first.{number}@example.com", "incomplete", 1, 0
        customer: Object = {"id": self.id, "object": "customer"}
        subscription: Object = {"id": f"sub_{number}", "object": "subscription", "customer": self.id}
        self.emit("customer.created", customer, email=email)
        self.emit("customer.subscription.created", subscription, status=plan, quantity=seats)
        for month in range(chance.randint(1, 3)):
            amount = self.bill(f"in_{number}_{month}", str(subscription["id"]), 900 * seats, may_fail=month > 0)
            plan, paid = "active" if amount else "past_due", paid + amount
            self.emit("customer.subscription.updated", subscription, status=plan)
            if chance.random() < 0.4:
                seats += chance.randint(1, 3)
                self.emit("customer.subscription.updated", subscription, quantity=seats)
            if chance.random() < 0.3:
                email = f"month{month}.{number}@example.com"
                self.emit("customer.updated", customer, email=email)
            self.second += 2
        if chance.random() < 0.3:
            plan = "canceled"
            self.emit("customer.subscription.deleted", subscription, status=plan)
        self.truth = Customer(email, plan, seats, paid)

    def bill(self, invoice_id: str, subscription: str, amount: int, may_fail: bool) -> int:
        """Gives what was paid."""
        parent = {"subscription_details": {"subscription": subscription}}
        invoice: Object = {"id": invoice_id, "object": "invoice", "customer": self.id, "parent": parent}
        self.emit("invoice.created", invoice, status="draft", amount_due=amount, amount_paid=0, attempt_count=0)
        self.emit("invoice.finalized", invoice, status="open")
        if may_fail and self.chance.random() < 0.3:
            self.emit("invoice.payment_failed", invoice, attempt_count=1)
            return 0
        self.emit("invoice.updated", invoice, status="paid", amount_paid=amount, attempt_count=1)
        self.emit("invoice.paid", invoice)
        return amount

    def emit(self, event_type: str, subject: Object, **fields: object) -> None:
        previous = {name: subject.get(name) for name, value in fields.items() if subject.get(name) != value}
        subject.update(fields)
        data: Object = {"object": dict(subject)}
        if event_type.endswith(".updated"):
            if not previous:
                return
            data["previous_attributes"] = previous
        # Most of a customer's events share their second with another, as they do at Stripe.
        self.second += self.chance.random() < 0.25
        event_id = f"evt_{self.id}_{len(self.events)}"
        event: Object = {"id": event_id, "object": "event", "type": event_type, "created": START + self.second}
        self.events.append((self.second, event | {"livemode": False, "data": data}))


def invent(customers: int, seed: int) -> tuple[list[tuple[float, Object]], dict[str, Customer]]:
    """The deliveries, each with the second at which it arrives, and every customer as they truly end."""
    chance = random.Random(seed)
    histories = [History(number, chance) for number in range(customers)]
    deliveries = [
        (second + chance.uniform(0, DELAY), event)
        for history in histories
        for second, event in history.events
        for _ in range(2 if chance.random() < REPEATED else 1)
    ]
    return sorted(deliveries, key=lambda delivery: delivery[0]), {it.id: it.truth for it in histories}
