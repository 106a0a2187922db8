"""Fixtures for the tests of docker/haproxy, docker/kubernetes and docker/monitoring."""

import itertools
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import make_model
from chats import CONTEXT
from nameserver import Nameserver
from processes import HAPROXY_FILES, Proxy, Replica, free_port


class Fleet(ExitStack):
    """Starts processes, and ends them all when it is left."""

    def __init__(self, vkserve: Path, model: Path, logs: Path):
        super().__init__()
        self.vkserve, self.model = vkserve, model
        self.logs = (logs / f"{number}.log" for number in itertools.count())

    def own(self, thing):
        return self.enter_context(closing(thing))

    def replica(self, *flags: str, host: str = "127.0.0.1", port: int = 0, env: dict | None = None) -> Replica:
        port = port or free_port()
        command = [self.vkserve, "-m", self.model, "--host", host, "--port", port, "--device", "none", "-t", 1]
        command += ["-c", CONTEXT, "-np", 8, "--metrics", *flags]
        return self.own(Replica(command, f"{host}:{port}", next(self.logs), env)).wait_until_ready()

    def listing(self, replicas: list[Replica], file: Path = HAPROXY_FILES / "replicas-listed.cfg", **env: str) -> Proxy:
        """A proxy for three replicas, which it calls replica1 to replica3."""
        addresses = {f"FLEET_REPLICA_{number}": replica.address for number, replica in enumerate(replicas, 1)}
        return self.own(Proxy(file, addresses | env, next(self.logs))).wait_for_replicas(3)

    def discovering(self, dns: Nameserver, port: int) -> Proxy:
        env = {"FLEET_NAMESERVER": dns.address, "FLEET_REPLICAS": f"replicas.test:{port}"}
        proxy = self.own(Proxy(HAPROXY_FILES / "replicas-dns.cfg", env, next(self.logs)))
        return proxy.wait_for_replicas(len(dns.hosts))


@pytest.fixture(scope="session")
def fleet_model(tmp_path_factory) -> Path:
    path = tmp_path_factory.mktemp("model") / "fleet.gguf"
    shape = make_model.Shape("llama", 2, 256, 256, 4, 2, 64, 2048)
    metadata = make_model.metadata("fleet", shape, "q8_0", make_model.CHATML) | {"llama.context_length": CONTEXT}
    make_model.write(str(path), metadata, list(make_model.tensors(shape, "q8_0")), seed=0)
    return path


@pytest.fixture
def fleet(vkserve, fleet_model, tmp_path):
    with Fleet(vkserve, fleet_model, tmp_path) as fleet:
        yield fleet


@pytest.fixture
def replicas(fleet) -> list[Replica]:
    return [fleet.replica() for _ in range(3)]


@pytest.fixture
def proxy(fleet, replicas) -> Proxy:
    return fleet.listing(replicas)
