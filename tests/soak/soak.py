#!/usr/bin/env python3
"""Load a server for a long time, and check that its memory stays flat and that every page of the KV cache returns.

    soak.py --minutes 30
    soak.py --minutes 30 --model model.gguf -- build/vkserve --device Vulkan0

With --model it needs only Python's standard library; generating the default model takes numpy.
docs/monitoring.md has the method.
"""

import argparse
import http.client
import sys
import tempfile
import time
from pathlib import Path

import mix
import verdict
from exchange import WrongAnswer
from subject import Subject
from traffic import Traffic

ROOT = Path(__file__).resolve().parents[2]
COLUMNS = ("minutes", "requests", "held", "cached", "free", "total", "RSS MiB", "anonymous", "threads", "files")
# What a wrong answer, a broken connection or a malformed body raises.
FAULTS = (WrongAnswer, OSError, http.client.HTTPException, ValueError, LookupError)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30, help="the least duration (default: %(default)s)")
    parser.add_argument("--pauses", type=int, default=20, help="how often to idle and measure (default: %(default)s)")
    parser.add_argument("--max-growth", type=float, default=4, metavar="MIB", help="of memory (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path, help="default: a tiny one with random weights")
    parser.add_argument("--log", type=Path, help="keep the server's log in this file")
    on_cpu = [str(ROOT / "build/vkserve"), "--device", "none"]
    parser.add_argument("command", nargs="*", default=on_cpu, help="the server, after -- (default: vkserve on the CPU)")
    arguments = parser.parse_args()
    if arguments.pauses < verdict.FEWEST_SAMPLES:
        parser.error(f"--pauses must be at least {verdict.FEWEST_SAMPLES}")
    return arguments


def generate_model(path: Path) -> Path:
    sys.path.insert(0, str(ROOT / "tools"))
    import make_model  # needs numpy, which a run with --model does without

    shape = make_model.Shape("llama", 2, 256, 256, 4, 2, 64, 2048)
    metadata = make_model.metadata("soak", shape, "q8_0", make_model.CHATML) | {"llama.context_length": mix.CONTEXT}
    make_model.write(str(path), metadata, list(make_model.tensors(shape, "q8_0")), seed=0)
    return path


def print_row(*cells: object) -> None:
    print("".join(f"{cell:>10.1f}" if isinstance(cell, float) else f"{cell:>10}" for cell in cells), flush=True)


def take_samples(server: Subject, traffic: Traffic, minutes: float, pauses: int) -> list[verdict.Sample]:
    print_row(*COLUMNS)
    samples, start = [], time.monotonic()
    for pause in range(1, pauses + 1):
        traffic.round()
        while time.monotonic() < start + 60 * minutes * pause / pauses:
            traffic.round()
        now = server.sample()
        samples.append(now)
        progress = (time.monotonic() - start) / 60, traffic.seen["requests"]
        pages = now.held, now.cached, now.free, now.total
        print_row(*progress, *pages, now.resident_mib, now.anonymous_mib, now.threads, now.descriptors)
    return samples


def count_events(server: Subject, traffic: Traffic) -> dict[str, int]:
    """A client cannot see how far its request had come when it left, but the server's histograms tell."""
    metrics, events = server.metrics(), dict(traffic.seen)
    started = int(metrics["vkserve:queue_time_seconds_count"])
    return events | {
        # A lower bound: a client that leaves a whole answer never learns that it was queued.
        "hang-ups in the queue": max(0, events.pop("sequences queued") - started),
        "hang-ups in a prompt": started - int(metrics["vkserve:time_to_first_token_seconds_count"]),
        "preemptions": int(metrics["vkserve:preemptions_total"]),
        "cached tokens": int(metrics["vkserve:prompt_tokens_cached_total"]),
        "generated tokens": int(metrics["llamacpp:tokens_predicted_total"]),
    }


def soak(server: Subject, arguments: argparse.Namespace) -> list[str]:
    server.wait_until_ready()
    traffic = Traffic(server.port, arguments.seed)
    samples = take_samples(server, traffic, arguments.minutes, arguments.pauses)
    events = count_events(server, traffic)
    print()
    for name in ("requests", *verdict.REQUIRED_EVENTS, "generated tokens"):
        print(f"{events.get(name, 0):>10}  {name}")
    for kind in ("resident", "anonymous"):
        print(f"{verdict.growth(samples, f'{kind}_mib'):>+10.1f}  MiB of {kind} memory after warm-up")
    print()
    return list(verdict.problems(samples, events, arguments.max_growth))


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="vkserve-soak-") as scratch:
        log = arguments.log or Path(scratch, "server.log")
        server = Subject(arguments.command, arguments.model or generate_model(Path(scratch, "model.gguf")), log)
        try:
            problems = soak(server, arguments)
        except FAULTS as fault:
            problems = [f"{type(fault).__name__}: {fault}"]
        finally:
            status = server.stop()
        if status != 0:
            last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-20:])
            problems.append(f"the server exited with {status}. Its log ends:\n{last_lines}")
    print("\n".join(f"FAILED: {problem}" for problem in problems) or "PASSED")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
