"""Two gateways and three workers on replicated servers. Under load a broker node dies, and then the primary.

No sender ever retries, as GitHub does not. Each entity's events are a gapless sequence, so each must give one effect.
"""

import itertools
import json
import os
import random
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from events import shop
from release import Installation
from shop import serve
from support import ROOT, WORK, expect, http, port, run, sql, until

HOOKRAIL = Path(os.environ["HOOKRAIL_BIN"])
NODES, GATEWAYS, WORKERS = ["a", "b", "c"], ["gateway-1", "gateway-2"], ["worker-1", "worker-2", "worker-3"]
SENDERS, EVENTS_PER_STEP, LONGEST_SECONDS = 8, 500, 600
CLUSTER = {"CLUSTER_EPMD": str(port("epmd"))}

sent: Counter[str] = Counter()
answers: list[tuple[int, float]] = []
effects: dict[str, Any] = {}
finished = threading.Event()


def services(*arguments: str | Path, **env: str) -> str:
    return run(ROOT / "scripts/services", *arguments, env=CLUSTER | env)


def ctl(node: str, *arguments: str) -> Any:
    return json.loads(services("ctl", WORK / node, *arguments, "--formatter", "json"))


def start_brokers() -> dict[str, str]:
    places = {}
    for node in NODES:
        (WORK / node).mkdir()
        places[node] = urlsplit(services("start", "rabbitmq", WORK / node)).netloc.partition("@")[2]
    for node in NODES[1:]:
        for command in (["stop_app"], ["join_cluster", f"{NODES[0]}@localhost"], ["start_app"]):
            services("ctl", WORK / node, *command)
    expect("three brokers form a cluster", len(ctl(NODES[0], "cluster_status")["running_nodes"]), 3)
    return places


def start_databases() -> tuple[str, str]:
    primary = services("start", "postgres", WORK / "primary")
    standby = services("start", "postgres", WORK / "standby", STANDBY_OF=primary)
    sql(primary, "-c", "alter system set synchronous_standby_names = '\"standby\"'", "-c", "select pg_reload_conf()")
    until(
        "the standby is synchronous", lambda: sql(primary, "-c", "select sync_state from pg_stat_replication"), "sync"
    )
    return primary, standby


def application(body: bytes, headers: dict[str, str]) -> int:
    effects.setdefault(headers["webhook-id"], json.loads(body))
    return 204


def send(sender: int) -> None:
    chance, deadline = random.Random(sender), time.monotonic() + LONGEST_SECONDS
    for entity in itertools.cycle(f"{sender}-{number}" for number in range(10)):
        if finished.wait(0.05) or time.monotonic() > deadline:
            return
        sent[entity] += 1
        began = time.monotonic()
        status = hookrail.deliver(chance.choice(GATEWAYS), *shop("ledger", entity, sent[entity], n=sent[entity]))
        answers.append((status, time.monotonic() - began))


def metric(name: str) -> int:
    lines = (
        line for each in GATEWAYS for line in http(f"http://127.0.0.1:{port(each, 'ops')}/metrics")[1].splitlines()
    )
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{name} ".encode()))


def goes_on(when: str) -> None:
    wanted = sent.total() + EVENTS_PER_STEP
    until(f"effects arrive {when}", lambda: len(effects) >= wanted, True, seconds=120)


def compare() -> None:
    expect(
        f"all {len(answers)} deliveries were answered 200",
        Counter(status for status, _ in answers),
        {200: len(answers)},
    )
    print(f"    the slowest answer took {max(seconds for _, seconds in answers):.1f} s")
    until("the spool is empty", lambda: metric("hookrail_spool_depth"), 0)
    until("every event has its effect", lambda: len(effects), sent.total())
    events = {status: n for status, n in hookrail.call(GATEWAYS[0], "/stats")["events"].items() if n}
    expect("each event is stored once, and applied", events, {"applied": sent.total()})
    expect("so is each delivery", sql(hookrail.database, "-c", "select count(*) from deliveries"), str(sent.total()))
    told: dict[str, list[int]] = defaultdict(list)
    for effect in effects.values():
        told[effect["entity"]["id"]].append(effect["entity"]["data"]["n"])
    wrong = {entity: told[entity] for entity, count in sent.items() if told[entity] != list(range(1, count + 1))}
    expect("each gave one effect, in order", wrong, {})


brokers = start_brokers()
primary, standby = start_databases()
os.environ["AMQP_URL"] = f"amqp://guest:guest@{','.join(brokers.values())}/%2f"
both = ",".join(urlsplit(url).netloc.partition("@")[2] for url in (primary, standby))
os.environ["DATABASE_URL"] = f"postgres://postgres@{both}/postgres"
hookrail = Installation(serve(application), spool=True)
hookrail.migrate(HOOKRAIL)
processes = [hookrail.start(HOOKRAIL, name.partition("-")[0], name) for name in WORKERS + GATEWAYS]
until("both gateways can spool", lambda: metric("hookrail_spool_closed"), 0)
senders = [threading.Thread(target=send, args=[number], daemon=True) for number in range(SENDERS)]
for thread in senders:
    thread.start()
goes_on("before any fault")

[spool] = (q for q in ctl(NODES[0], "list_queues", "name", "leader", "members") if q["name"] == "hookrail.spool")
expect(
    "the spool has a replica on each node, and its leader where all are connected",
    (len(spool["members"]), spool["leader"]),
    (3, "a@localhost"),
)
services("crash", "rabbitmq", WORK / NODES[0])
goes_on("after that node is killed")

services("crash", "postgres", WORK / "primary")
until(
    "deliveries are spooled after the primary is killed",
    lambda: metric("hookrail_spooled_total") >= EVENTS_PER_STEP,
    True,
)
expect("the standby is promoted", sql(standby, "-c", "select pg_promote()"), "t")
goes_on("from the new primary")
finished.set()
for thread in senders:
    thread.join()
compare()
expect("no process has ended", [process.child.poll() for process in processes], [None] * len(processes))
