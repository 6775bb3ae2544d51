"""Runs a container's command, environment and files as a plain process. Only addresses and paths change."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from support import ROOT, WORK, Process, port, run

ADDRESS = re.compile(r"(?<![\w.-])([\w.-]+)([:/])(\d{4})\b")
OWN_HOST = ("0.0.0.0", "127.0.0.1", "localhost")


def image_settings() -> tuple[list[str], dict[str, str]]:
    """The Dockerfile's ENTRYPOINT and ENV."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    [entrypoint] = re.findall(r"^ENTRYPOINT (.*)", dockerfile, re.MULTILINE)
    return json.loads(entrypoint), dict(re.findall(r"^ENV (\w+)=(.*)", dockerfile, re.MULTILINE))


class Container:
    def __init__(self, name: str, hosts: Iterable[str] = (), servers: Mapping[str, int] = {}) -> None:
        """`hosts` are the containers that it can reach. `servers` are those that already run, with their ports."""
        self.name, self.hosts, self.servers = name, set(hosts), servers
        self.root = WORK / "containers" / name
        self.mounts: list[str] = []
        self.env: dict[str, str] = {}

    def _address(self, match: re.Match[str]) -> str:
        host = self.name if match[1] in OWN_HOST else match[1]
        if host != self.name and host not in self.hosts:
            return match[0]
        return f"127.0.0.1{match[2]}{self.servers.get(host) or port(host, int(match[3]))}"

    def local(self, text: str) -> str:
        for target in self.mounts:
            text = re.sub(rf"(?<![^\s=\"]){re.escape(target)}(?![\w-])", f"{self.root}{target}", text)
        return ADDRESS.sub(self._address, text)

    def mount(self, target: str, files: Mapping[str, str], are_local: bool = False) -> None:
        """`files` go under `target`; the one named "" is `target` itself."""
        self.mounts.append(target)
        for name, text in files.items():
            path = Path(f"{self.root}{target}", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text if are_local else self.local(text))

    def set_env(self, env: Mapping[str, str]) -> None:
        self.env |= {name: self.local(value) for name, value in env.items()}

    def url(self, number: int, path: str) -> str:
        return f"http://127.0.0.1:{port(self.name, number)}{path}"

    def run(self, program: str, *arguments: str) -> str:
        return run(program, *map(self.local, arguments), env=self.env)

    def start(self, program: str, *arguments: str, cwd: Path = WORK) -> Process:
        return Process(self.name, program, *map(self.local, arguments), env=self.env, cwd=cwd)
