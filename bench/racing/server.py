"""A running server of either side, and tests/stress/load.py against it."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from racing import ROOT
from racing.host import Host, RaceError, as_text
from racing.results import Json
from racing.table import OURS, PEER, SERVER_CONTEXT, SERVER_SLOTS, Model, Row

PROGRAMS = {OURS: ["vkserve", "-v"], PEER: ["llama-server", "-ngl", "99", "-fa", "on"]}
SECONDS_TO_STOP = 5  # in which a driver can write its cache


@dataclass
class Server:
    host: Host
    pid: int
    port: int
    folder: Path
    launched: float
    loads: int = 0

    def age(self) -> float:
        return time.monotonic() - self.launched

    def log(self) -> str:
        return as_text((self.folder / "log").read_bytes())

    def healthy(self) -> bool:
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False

    def post(self, path: str, body: Json) -> Json:
        timeout = self.host.timeout()
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=timeout)) as connection:
                connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
                response = connection.getresponse()
                reply = json.load(response)
        except TimeoutError:
            raise RaceError(f"a request to {path} was stopped after {timeout:.0f} s") from None
        if response.status != 200:
            raise RaceError(f"a request to {path} got {response.status}: {reply}")
        return dict(reply)

    def complete(self, prompt: list[int], tokens: int) -> Json:
        """Return the server's `timings` of an answer of that many tokens."""
        return dict(self.post("/completion", {"prompt": prompt, "n_predict": tokens, "ignore_eos": True})["timings"])

    def load(self, row: Row, warm_up: bool = True) -> Json:
        """Raises if a request fails. Each load has prompts of its own, so none finds another's in the cache."""
        self.loads += 1
        settings = {
            "url": f"http://127.0.0.1:{self.port}",
            "clients": row.sequences,
            "requests": row.sequences * row.rounds,
            "warmup": row.sequences if warm_up else 0,
            "prompt-tokens": row.prompt,
            "output-tokens": row.output,
            "shared-prefix": row.depth,
            "temperature": 0.8,
            "seed": self.loads,
            "json": self.folder / "load.json",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        try:
            self.host.run([sys.executable, ROOT / "tests/stress/load.py", *flags])
        except RaceError as error:
            raise RaceError(f"{error}\nThe server's log ends:\n{self.log()[-1000:]}") from None
        return dict(json.loads((self.folder / "load.json").read_text()))


@contextmanager
def serving(host: Host, side: str, model: Model | Path, flags: Sequence[str] = ()) -> Iterator[Server]:
    """Run a server on a free loopback port, and give it once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program, *own_flags = PROGRAMS[side]
    path = model if isinstance(model, Path) else host.path_of(model)
    command = [host.folders[side] / program, "-m", path, "--device", host.device, "--port", port]
    command += ["-np", SERVER_SLOTS, "-c", SERVER_CONTEXT, *own_flags, *flags]
    timeout, environment = host.timeout(), host.environment(side)
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        launched = time.monotonic()
        words = [str(word) for word in command]
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        try:
            server = Server(host, process.pid, port, Path(folder), launched)
            while not server.healthy():
                if process.poll() is not None or server.age() > timeout:
                    raise RaceError(f"{program} did not become ready:\n{server.log()[-1000:]}")
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_STOP)
            process.kill()
            process.wait()
