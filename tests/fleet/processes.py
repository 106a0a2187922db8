"""Real replicas and a real HAProxy on loopback. HAPROXY names another build than Debian's."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import httpx
import pytest

from prometheus_text import Series, parse_metrics

ROOT = Path(__file__).resolve().parents[2]
HAPROXY = os.environ.get("HAPROXY", "/usr/sbin/haproxy")
HAPROXY_FILES = ROOT / "docker/haproxy"
KUSTOMIZE = ROOT / ".env/deploy/bin/kustomize"
PROMETHEUS = "/usr/bin/prometheus"
PROMTOOL = "/usr/bin/promtool"
PATIENCE = 120  # seconds, for anything that should happen

T = TypeVar("T")


def eventually(probe: Callable[[], T], what: str) -> T:
    """Return the first true result. A server that does not listen yet gives none."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            if result := probe():
                return result
        except httpx.TransportError:
            pass
        time.sleep(0.02)
    pytest.fail(f"waited in vain for {what}")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def require_program(program: object) -> None:
    if not Path(str(program)).exists():
        pytest.fail(f"{program} is missing: see the tests' needs in docs/fleet.md")


def run(*command: object, **options) -> subprocess.CompletedProcess:
    require_program(command[0])
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE, **options)


def output_of(*command: object, **options) -> str:
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Daemon:
    """A program that serves HTTP at `address`, with a client for it."""

    def __init__(self, command: list, address: str, log: Path, env: dict[str, str] | None = None):
        require_program(command[0])
        self.command, self.address, self.log, self.env = list(map(str, command)), address, log, env or {}
        self.http = httpx.Client(base_url=f"http://{address}", timeout=PATIENCE, trust_env=False, verify=False)
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, env=os.environ | self.env, stdout=log, stderr=log)

    def wait_for(self, probe: Callable[[], T], what: str) -> T:
        def while_running() -> T:
            assert self.process.poll() is None, self.log.read_text()
            return probe()

        return eventually(while_running, what)

    def close(self) -> None:
        self.http.close()
        self.process.kill()
        self.process.wait()


class Replica(Daemon):
    def wait_until_ready(self) -> "Replica":
        self.wait_for(lambda: self.http.get("/health").is_success, "a replica to load")
        return self

    def running(self) -> int:
        return self.http.get("/load").json()["running"]

    def responses(self, status: int) -> float:
        counted = parse_metrics(self.http.get("/metrics").text)
        labels = {"status": str(status)}
        return sum(s.value for s in counted if s.name == "vkserve:http_responses_total" and s.labels == labels)

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def drain(self) -> None:
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0


class Proxy(Daemon):
    """HAProxy on the shipped haproxy.cfg."""

    def __init__(self, replicas_file: Path, env: dict[str, str], log: Path):
        address, self.status_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
        command = [HAPROXY, "-db", "-f", HAPROXY_FILES / "haproxy.cfg", "-f", replicas_file]
        super().__init__(command, address, log, env | {"FLEET_BIND": address, "FLEET_STATUS_BIND": self.status_address})

    def metrics(self, name: str) -> list[Series]:
        return [s for s in parse_metrics(self.http.get(f"http://{self.status_address}/metrics").text) if s.name == name]

    def usable(self) -> set[str]:
        states = self.metrics("haproxy_server_status")
        return {s.labels["server"] for s in states if s.labels["state"] == "UP" and s.value}

    def wait_for_replicas(self, count: int) -> "Proxy":
        self.wait_for(lambda: len(self.usable()) == count, f"HAProxy to use {count} replicas")
        return self

    def under_way(self) -> dict[str, float]:
        """The number of requests of each replica that has some."""
        return {s.labels["server"]: s.value for s in self.metrics("haproxy_server_current_sessions") if s.value}

    def entries(self) -> list[dict[str, str]]:
        """The fields of each request in the log."""
        lines = re.findall(r" id=.* end=..\n", self.log.read_text())
        return [dict(re.findall(r" (\w+)=(\S+)", line)) for line in lines]

    def entry(self, response: httpx.Response) -> dict[str, str]:
        wanted = response.headers["X-Request-Id"]
        return self.wait_for(lambda: next((e for e in self.entries() if e["id"] == wanted), None), "a line in the log")

    def replica_for(self, path: str, body: dict, headers: dict[str, str] | None = None) -> str:
        """Have one token generated, and return the name of the replica that did it."""
        response = self.http.post(path, json=body | {"max_tokens": 1, "max_output_tokens": 1}, headers=headers)
        assert response.status_code == 200, response.text
        return self.entry(response)["replica"]
