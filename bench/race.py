#!/usr/bin/env python3
"""Check vkserve's logits on a GPU, then race it against llama.cpp on the same card and file.

    tools/make_model.py llama3-8b q4_k_m 8b.gguf
    bench/race.py 8b.gguf --peer PEER/bin

Needs numpy, and the programs of `scripts/build vkserve drive_logits`. tools/pack_peer.sh packs the peer.
Prints Markdown tables. Exits 1, before any timing, if the logits disagree, and later if a request fails.
"""

import argparse
import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tools"))
from compare_logits import kl_divergences  # noqa: E402

KL_LIMIT = 2e-3
LOWEST_VOCABULARY = 2048  # of make_model.py's shapes
CLIENTS = (1, 32)
SERVING = ["-np", "32", "-c", "98304"]
PEER_BEST = ["-ngl", "99", "-fa", "on", "--cache-ram", "0", "-ub", "2048"]

Command = list[str | Path]
Figures = dict[str, float]  # tokens a second, by the name of the work


def output_of(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def token_ids(count: int, seed: int) -> str:
    return ",".join(map(str, random.Random(seed).choices(range(LOWEST_VOCABULARY), k=count)))


def logits(args: argparse.Namespace, flags: list[str]) -> NDArray[np.float32]:
    with tempfile.NamedTemporaryFile() as file:
        rows = output_of([args.build / "drive_logits", "-m", args.model, "-o", file.name, *flags]).splitlines()
        return np.fromfile(file.name, "<f4").reshape(len(rows), -1)


def check_logits(args: argparse.Namespace) -> bool:
    """Compare the kernels that the race will time: a prefill, one sequence, and a batch."""
    gpu = ["--device", args.device]
    baseline = [*gpu, "--device-profile", "baseline"]

    def sequence(prompt: int, decoded: int, seed: int = 0) -> list[str]:
        return ["--prompt", token_ids(prompt, seed), "--continuation", token_ids(decoded, seed + 1000)]

    checks = [
        ("The reference: 16 prompt tokens, 4 decoded", ["--device", "reference"], sequence(16, 4)),
        ("The baseline rung: 512 prompt tokens, 16 decoded", baseline, sequence(512, 16)),
        (
            "The baseline rung: 512 prompt tokens in 8 chunks",
            baseline,
            [*sequence(512, 1), "-ub", "64", "--every-chunk"],
        ),
        ("The baseline rung: 32 sequences at once", baseline, [f for i in range(32) for f in sequence(20 + i, 2, i)]),
    ]
    print("| Logits against | Rows | Mean KL | Largest KL |\n|---|---|---|---|")
    agree = True
    for name, other, tokens in checks:
        divergences = kl_divergences(logits(args, other + tokens), logits(args, gpu + tokens))
        print(f"| {name} | {len(divergences)} | {divergences.mean():.1e} | {divergences.max():.1e} |")
        agree = agree and bool(divergences.mean() < KL_LIMIT)
    return agree


def bench_ours(args: argparse.Namespace) -> Figures:
    command = [args.build / "vkserve", "bench", "-m", args.model, "--device", args.device, "--json"]
    results = json.loads(output_of([*command, "-p", "512,4096", "-n", "128"]))["results"]
    return {f"{row['work'].capitalize()} {row['tokens']}": row["tokens_per_second"] for row in results}


def bench_peer(args: argparse.Namespace) -> Figures:
    """The peer compiles kernels on first use, so each shape runs twice and the better figure counts."""
    command = [args.peer / "llama-bench", "-m", args.model, "-dev", args.device, "-ngl", "99", "-fa", "1", "-o", "json"]
    figures: Figures = {}
    for row in json.loads(output_of([*command, "-ub", "2048", "-p", "512,512,4096,4096", "-n", "128,128"])):
        name = f"Prefill {row['n_prompt']}" if row["n_prompt"] else f"Decode {row['n_gen']}"
        figures[name] = max(figures.get(name, 0), row["avg_ts"])
    return figures


@contextmanager
def serving(command: Command) -> Iterator[str]:
    """Run a server on a free loopback port, and give its URL once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 300
            while not healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{command[0]} did not become ready:\n{log.read()[-2000:]}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def healthy(port: int) -> bool:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except OSError:
        return False


def load(url: str, clients: int, seed: int) -> Any:
    """Exits if a request fails."""
    settings = {"url": url, "clients": clients, "requests": 4 * clients, "temperature": 0.8, "seed": seed}
    with tempfile.NamedTemporaryFile("r") as file:
        flags = [f"--{name}={value}" for name, value in settings.items()]
        output_of([sys.executable, ROOT / "tests/stress/load.py", *flags, "--json", file.name])
        return json.load(file)


def serve_figures(command: Command) -> tuple[Figures, float]:
    """Also returns the p99 gap between tokens under the heaviest load, in ms. Each load's second run counts."""
    with serving(command) as url:
        runs = {
            clients: [load(url, clients, 10 * clients + attempt) for attempt in range(2)][-1] for clients in CLIENTS
        }
    figures = {f"Serving, {clients} at once": run["output_tok_s"] for clients, run in runs.items()}
    return figures, runs[max(CLIENTS)]["gap_ms"]["p99"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--peer", type=Path, required=True, help="the folder with llama-bench and llama-server")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder with vkserve and drive_logits")
    parser.add_argument("--device", default="Vulkan0")
    args = parser.parse_args()
    if not check_logits(args):
        return 1

    common = ["-m", args.model, "--device", args.device, *SERVING]
    ours, peer = bench_ours(args), bench_peer(args)
    our_serving, our_gap = serve_figures([args.build / "vkserve", *common])
    peer_serving, peer_gap = serve_figures([args.peer / "llama-server", *common, *PEER_BEST])
    print("\n| Tokens a second | vkserve | llama.cpp | Ratio |\n|---|---|---|---|")
    for name, figure in (ours | our_serving).items():
        theirs = (peer | peer_serving)[name]
        print(f"| {name} | {figure:,.0f} | {theirs:,.0f} | {figure / theirs:.2f} |")
    print(f"\np99 gap between tokens with {max(CLIENTS)} clients: {our_gap:.0f} ms against {peer_gap:.0f} ms")
    return 0


if __name__ == "__main__":
    sys.exit(main())
