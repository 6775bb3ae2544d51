"""The last release, built from Git, and an installation whose processes can be of any build."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from shop import SECRET, signed
from support import ROOT, WORK, Process, fail, http, new_database, port, run, until

UPGRADE_TESTS = ROOT / "tests/it/upgrade"


def released_executable() -> Path:
    print("Building the last release, unless RELEASED_BIN names it", flush=True)
    return Path(run(ROOT / "scripts/lib/build-release", "debug", cwd=Path.cwd()))


class Installation:
    """One database and one set of queues, with the settings of the upgrade tests."""

    def __init__(self, outside: str, spool: bool = False) -> None:
        # The last release does not know the key.
        self.spool = ", spool = true" if spool else ""
        self.database = new_database("installation")
        self.token = str(uuid.uuid4())
        settings = (UPGRADE_TESTS / "settings.toml").read_text()
        self.settings = settings.replace("$outside", outside.rstrip("/")).replace("$secret", SECRET)

    def environment(self, name: str) -> dict[str, str]:
        ingest, ops = (f"127.0.0.1:{port(name, listener)}" for listener in ("ingest", "ops"))
        (WORK / f"{name}.toml").write_text(
            f"""
            database.url = "{self.database}"
            broker = {{ url = "{os.environ["AMQP_URL"]}", partitions = 4 }}
            gateway = {{ listen = "{ingest}", ops_listen = "{ops}", drain = "2s"{self.spool} }}
            tokens.admin = {{ token = "{self.token}", role = "admin" }}
            worker.ops_listen = "127.0.0.1:{port(name, "worker")}"
            worker.retry = {{ initial = "100ms", give_up_after = "1s" }}
            {self.settings}"""
        )
        return {"HOOKRAIL_CONFIG": f"{name}.toml"}

    def migrate(self, executable: Path) -> None:
        run(executable, "migrate", env=self.environment("migrate"))

    def start(self, executable: Path, role: str, name: str) -> Process:
        process = Process(name, executable, role, env=self.environment(name))
        ready = f"http://127.0.0.1:{port(name, 'ops' if role == 'gateway' else 'worker')}/readyz"
        until(f"{name} is ready", lambda: http(ready)[0], 200)
        return process

    def deliver(self, gateway: str, source: str, event: object) -> int:
        body = json.dumps(event).encode()
        return http(f"http://127.0.0.1:{port(gateway, 'ingest')}/in/{source}", body, signed(body))[0]

    def call(self, gateway: str, path: str, request: object = None) -> Any:
        """The operator API's answer to a GET, or with a request to a POST."""
        headers = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        body = None if request is None else json.dumps(request).encode()
        status, answer = http(f"http://127.0.0.1:{port(gateway, 'ops')}/api/v1{path}", body, headers)
        if status // 100 != 2:
            fail(f"{path} was answered {status} {answer!r}")
        return json.loads(answer)
