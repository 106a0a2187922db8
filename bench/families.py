#!/usr/bin/env python3
"""Race vkserve against llama.cpp on models with experts, recurrent layers and windows, and check its logits.

    bench/families.py --peer PEER/bin

The files take 60 GB, and stay in the work folder. docs/race.md gives the method.
Prints Markdown tables. Exits 1 if a program failed or logits disagree; a missed target is only reported.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from racing import ROOT, benchmarks, logits, models, report, verdicts
from racing.host import Host, RaceError
from racing.results import Results
from racing.table import OURS, PEER, Model, Row

# The least ratios to the peer: of decoding, of prefill, and of decoding many sequences.
TARGETS = {
    Model("qwen3-30b-a3b", "q4_k_m"): (1.7, 1.8, 2.5),
    Model("qwen3.5-27b", "q4_k_m"): (1.5, 1.4, 2.0),
    Model("gemma3-12b", "q4_k_m"): (1.5, 1.4, 2.0),
    Model("gpt-oss-20b", "mxfp4"): (1.5, 1.4, 2.0),
}
TINY_TARGETS = {Model("tiny-moe", "q4_k_m"): (1.0, 1.0, 1.0)}
PROMPT, SEQUENCES = 512, 32
CHECKED_LAYERS = 4  # of a model with experts; these have every mix of formats and windows that the others do


def rows_of(model: Model, targets: tuple[float, float, float]) -> list[Row]:
    decode, prefill, many = targets
    return [
        Row("single", "{model}: decode", decode, model, output=128),
        Row("single", "{model}: prefill {prompt}", prefill, model, prompt=PROMPT),
        Row("batches", "{model}: {sequences} sequences", many, model, output=64, depth=PROMPT, sequences=SEQUENCES),
    ]


def time_ours(host: Host, results: Results, rows: list[Row]) -> None:
    for row, case in benchmarks.bench(host, rows, repetitions=3):
        results.offer(row, OURS, case["tokens_per_second"], gigabytes_per_second=case["gigabytes_per_second"])


def steps(host: Host, results: Results, rows: list[Row]) -> Iterator[Callable[[], None]]:
    raced = list(dict.fromkeys(row.model for row in rows))
    checked = {model: replace(model, layers=CHECKED_LAYERS) if models.has_experts(model) else model for model in raced}
    yield partial(models.generate, host, list(dict.fromkeys([*raced, *checked.values()])))
    for model in raced:
        checks = logits.mixed_checks(checked[model], host.device, PROMPT, SEQUENCES)
        yield partial(logits.run_checks, host, results, checks, jobs=2)
        for part in ("single", "batches"):
            yield partial(time_ours, host, results, [row for row in rows if (row.model, row.part) == (model, part)])
    if PEER in host.folders:
        yield partial(benchmarks.bench_peer, host, results, [row for row in rows if row.part == "single"])
        yield from (partial(benchmarks.batches_peer, host, results, [row]) for row in rows if row.part == "batches")


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    shapes = [model.shape for model in TARGETS]
    add = parser.add_argument
    add("shapes", nargs="*", metavar="SHAPE", help=f"some of {' '.join(shapes)}")
    add("--peer", type=Path, help="the folder with llama-bench and llama-batched-bench; without it, only vkserve runs")
    add("--build", type=Path, default=ROOT / "build", help="the folder with vkserve and drive_logits")
    add("--work", type=Path, default=ROOT / "build/race", help="the folder for the models and the caches")
    add("--device", default="Vulkan0", help="a name that both programs know, or none for the CPU")
    add("--tiny", action="store_true", help="use one tiny model, to try the script")
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(shapes):
        parser.error(f"there is no shape {min(unknown)!r}; there are {', '.join(shapes)}")
    return args


def main() -> int:
    args = parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    folders = {side: folder.absolute() for side, folder in ((OURS, args.build), (PEER, args.peer)) if folder}
    host = Host(folders, args.work.absolute(), args.device, deadline=math.inf, child_seconds=600)
    chosen = {model: targets for model, targets in TARGETS.items() if not args.shapes or model.shape in args.shapes}
    rows = [row for entry in (TINY_TARGETS if args.tiny else chosen).items() for row in rows_of(*entry)]
    results, failed = Results(), False
    for row in rows:
        results.expect(row)
    for step in steps(host, results, rows):
        try:
            step()
        except (RaceError, OSError) as error:
            print(error, file=sys.stderr)
            failed = True
        results.save(args.work / "families.json")
    print(report.logits(results), report.speeds(results), sep="\n\n")
    return int(failed or not all(map(verdicts.agrees, results.logits)))


if __name__ == "__main__":
    sys.exit(main())
