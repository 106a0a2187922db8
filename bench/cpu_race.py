#!/usr/bin/env python3
"""Race the CPU executor against llama.cpp, on the same files and with the same numbers of threads.

    bench/cpu_race.py --peer PEER/bin --threads 8 16 -- llama3-1b-q4_k_m.gguf llama3-1b-q8_0.gguf

PEER must be built for this processor. The two sides take turns, and a figure is the mean of the timed runs in a
side's best turn. The peer gets the better of its two kinds of attention. Prints a Markdown table.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

WORKS = ("prefill", "decode")

Rates = Iterator[tuple[str, float]]  # the work, and its tokens a second


def run(command: list[object]) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} exited with {done.returncode}: {done.stderr[-1000:].strip()}")
    return done.stdout


def time_ours(program: Path, flags: list[object]) -> Rates:
    for case in json.loads(run([program, "bench", "--device", "none", "--json", *flags]))["results"]:
        yield case["work"], case["tokens_per_second"]


def time_peer(folder: Path, flags: list[object]) -> Rates:
    for line in run([folder / "llama-bench", "-ngl", 0, "-fa", "0,1", "-o", "jsonl", *flags]).splitlines():
        case = json.loads(line)
        yield "prefill" if case["n_prompt"] else "decode", case["avg_ts"]


def race(arguments: argparse.Namespace, model: Path, threads: int) -> Iterator[str]:
    """Yield the table's rows for one model and number of threads."""
    flags = ["-m", model, "-t", threads, "-p", arguments.prompt, "-n", arguments.tokens, "-r", arguments.repetitions]
    ours: dict[str, float] = defaultdict(float)
    peer: dict[str, float] = defaultdict(float)
    for _ in range(arguments.turns):
        for best, rates in (ours, time_ours(arguments.vkserve, flags)), (peer, time_peer(arguments.peer, flags)):
            for work, rate in rates:
                best[work] = max(best[work], rate)
    for work in filter(ours.__contains__, WORKS):
        figures = f"{ours[work]:.1f} | {peer[work]:.1f} | {ours[work] / peer[work]:.2f}"
        yield f"| {model.stem} | {threads} | {work} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("models", type=Path, nargs="+", help="GGUF files")
    add("--peer", type=Path, required=True, help="the folder with llama-bench")
    add("--vkserve", type=Path, default=Path(__file__).resolve().parents[1] / "build/vkserve", help="the program")
    add("--threads", type=int, nargs="+", required=True)
    add("--prompt", type=int, default=512, help="tokens to prefill; 0: none")
    add("--tokens", type=int, default=128, help="tokens to decode; 0: none")
    add("--repetitions", type=int, default=3, help="timed runs in a turn")
    add("--turns", type=int, default=2, help="for each side")
    arguments = parser.parse_args()

    print("| Model | Threads | Work | vkserve, tokens/s | llama.cpp | Ratio |\n|---|---|---|---|---|---|")
    for model in arguments.models:
        for threads in arguments.threads:
            print("\n".join(race(arguments, model, threads)), flush=True)


if __name__ == "__main__":
    main()
