"""Runs llama-server or vkserve, which take the same flags and requests, on the CPU."""

import json
import shlex
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from logits import Sequence

EXACT_CACHE = "-fa off -ctk f32 -ctv f32"  # for llama.cpp

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
LETTER_A = 97


def fetch(url: str, body: dict | None = None) -> dict:
    data = json.dumps(body).encode() if body else None
    with LOOPBACK.open(urllib.request.Request(url, data, {"Content-Type": "application/json"}), timeout=60) as reply:
        return json.load(reply)


@contextmanager
def serve(program: Path, model: Path, flags: str = ""):
    """Gives the server's address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    common = f"--host 127.0.0.1 --port {port} --device none -t 1 -c 256 -np 1 --no-warmup"
    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen([program, "-m", model, *shlex.split(f"{common} {flags}")], stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    fetch(f"{url}/health")
                    break
                except OSError:
                    waiting = server.poll() is None and time.monotonic() < deadline
                    assert waiting, Path(log.name).read_text(errors="replace")
                    time.sleep(0.05)
            yield url
        finally:
            server.kill()
            server.wait()


def complete(url: str, tokens: list[int], count: int, cache: bool, reply: int = LETTER_A) -> tuple[dict, int]:
    """The logprobs of the `count` likeliest next tokens by their ids, and the number of tokens that were cached."""
    # The logprobs are the raw model's. The bias only keeps the answer valid UTF-8, without which none are given.
    request = {"prompt": tokens, "n_predict": 1, "n_probs": count, "logit_bias": [[reply, 100]]}
    answer = fetch(f"{url}/completion", request | {"cache_prompt": cache})
    by_id = {entry["id"]: entry["logprob"] for entry in answer["completion_probabilities"][0]["top_logprobs"]}
    return by_id, answer["timings"]["cache_n"]


def logprobs(url: str, sequences: list[Sequence], vocabulary: int, cache: bool = False) -> np.ndarray:
    """One row for each of each sequence's `positions`. Only llama.cpp gives whole rows."""
    prefixes = [sequence.tokens[: position + 1] for sequence in sequences for position in sequence.positions]
    rows = (complete(url, prefix, vocabulary, cache)[0] for prefix in prefixes)
    return np.array([[row[token] for token in range(vocabulary)] for row in rows])


def identity(vkserve: Path, model: Path, flags: str, folder: Path) -> dict[str, str]:
    """The facts by which a validation report knows the server."""
    workload, report = folder / "workload.json", folder / "report.json"
    request = {"id": "one", "body": {"prompt": "a", "max_tokens": 1}}
    workload.write_text(json.dumps({"repetitions": 1, "clients": 1, "requests": [request]}))
    command = [vkserve, "validate", "-m", model, "-c", "256", "--workload", workload, "--out", report]
    done = subprocess.run([*command, *shlex.split(flags)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(report.read_text())["identity"]["facts"]
