"""Running programs and containers, and asking the servers in them."""

import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

PATIENCE = 300  # seconds, for a server to start or to answer
QUESTION = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}


def attempt(*command, **options) -> subprocess.CompletedProcess:
    """Standard error is part of the result's `stdout`."""
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL, "text": True}
    return subprocess.run(list(map(str, command)), check=False, timeout=3600, **options)


def run(*command, **options) -> str:
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout[-4000:]}"
    return done.stdout.strip()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def client_for(port: int) -> httpx.Client:
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False)


def wait_until(condition, explain=str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.2)


def is_healthy(client: httpx.Client) -> bool:
    try:
        return client.get("/health").status_code == 200
    except httpx.TransportError:
        return False


def check_answer(client: httpx.Client) -> None:
    reply = client.post("/v1/chat/completions", json=QUESTION | {"max_tokens": 12})
    assert "Paris" in reply.json()["choices"][0]["message"]["content"]


def check_drain(client: httpx.Client, terminate) -> None:
    """A stream that has begun is finished, and meanwhile the server says that it is going."""
    body = QUESTION | {"stream": True, "max_tokens": 200, "ignore_eos": True, "stream_options": {"include_usage": True}}
    with client.stream("POST", "/v1/chat/completions", json=body) as response:
        lines = response.iter_lines()
        next(lines)
        terminate()
        wait_until(lambda: not is_healthy(client))
        assert client.get("/health").json()["error"]["code"] == "shutting_down"
        *_, usage, last = filter(None, lines)
    assert '"completion_tokens":200' in usage and last == "data: [DONE]"


class Container:
    """One of podman's."""

    def __init__(self, name: str):
        self.name = name

    def run(self, *command) -> str:
        return run("podman", "exec", self.name, *command)

    def shell(self, script: str) -> str:
        return self.run("sh", "-ec", script)

    def log(self) -> str:
        return run("podman", "logs", self.name)

    def passes_health_check(self) -> bool:
        return attempt("podman", "healthcheck", "run", self.name).returncode == 0

    def await_server(self, port: int) -> httpx.Client:
        client = client_for(port)

        def is_ready() -> bool:
            assert run("podman", "inspect", "--format={{.State.Running}}", self.name) == "true", self.log()
            return is_healthy(client)

        wait_until(is_ready, self.log)
        return client


@contextmanager
def container(*arguments, network="host"):
    name = run("podman", "run", "--detach", f"--network={network}", "--pull=never", *arguments).splitlines()[-1]
    try:
        yield Container(name)
    finally:
        run("podman", "rm", "--force", "--volumes", "--time=0", name)
