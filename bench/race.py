#!/usr/bin/env python3
"""Race vkserve against llama.cpp on the same card and files, and check its logits in the same run.

    bench/race.py --peer PEER/bin --out race

Needs Linux, Python 3.11 with numpy, and the programs of `scripts/build vkserve drive_logits`.
tools/pack_peer.sh packs the peer. docs/race.md gives the method.

Prints Markdown tables, and writes race.json, race.md and the charts again after every step. A step that fails
does not stop the others. Exits 1 if one did, or if logits disagree; a missed target is only reported.
"""

import argparse
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from racing import ROOT, benchmarks, chart, logits, models, report, scaling, serving, verdicts
from racing.host import Host, RaceError
from racing.results import Results
from racing.table import MODELS, NO_MATRIX, OURS, PEER, SERVER_SLOTS, TINY_MODELS, Row, make_rows

# In the order in which they run. `start` empties the caches, which the others then fill and share.
USUAL_PARTS = ("start", "logits", "single", "batches", "serve", "depth", "models")
PARTS = (*USUAL_PARTS, NO_MATRIX, "scale")

Step = tuple[str, Callable[[], None]]


def describe_machine(host: Host, results: Results) -> None:
    """Also wakes the driver, so that the first timed launch does not pay for that."""
    results.machine |= {"cores": os.cpu_count(), "used_device_bytes": host.used_device_bytes()}
    if cards := host.ask_nvidia("name,driver_version"):
        results.machine["card"] = cards[0].replace(", ", ", driver ")
    results.machine["devices"] = host.run(["vkserve", "devices"], OURS).splitlines()


def steps_without_matrices(host: Host, results: Results, rows: list[Row], shrink: int) -> Iterator[tuple[str, Step]]:
    peer = replace(host, variables=benchmarks.PEER_WITHOUT_MATRICES)
    single, batches = [row for row in rows if row.sequences == 1], [row for row in rows if row.sequences > 1]
    yield OURS, ("logits", partial(logits.check_without_matrices, host, results, rows[0].model, shrink))
    yield OURS, ("single", partial(benchmarks.bench_ours, host, results, single))
    yield PEER, ("single", partial(benchmarks.bench_peer, peer, results, single, repetitions=3, flash="1,0"))
    yield OURS, ("batches", partial(benchmarks.bench_ours, host, results, batches, repetitions=1))
    yield PEER, ("batches", partial(benchmarks.batches_peer, peer, results, batches))


def steps_of_scale(host: Host, results: Results, request: Row, shrink: int) -> Iterator[tuple[str, Step]]:
    request = replace(request, model=scaling.long_model(request.model))
    for slots, crowds in ((SERVER_SLOTS, (SERVER_SLOTS, scaling.CROWD)), (scaling.CROWD, (scaling.CROWD,))):
        yield OURS, (f"-np {slots}", partial(scaling.serve_crowds, host, results, request, slots, crowds))
    depths = [depth // shrink for depth in scaling.DEPTHS]
    for depth in depths:
        yield OURS, (f"depth {depth:,}", partial(scaling.serve_depth, host, results, request, depth, depths[0]))


def steps_of(part: str, host: Host, results: Results, table: list[Row], shrink: int) -> Iterator[tuple[str, Step]]:
    """Yield each step of a timed part with the side that it runs."""
    rows = [row for row in table if row.part == part]
    request = next(row for row in table if row.part == "serve")
    if part == "start":
        yield OURS, ("caches empty", partial(serving.start_cold, host, results, OURS, request))
        yield OURS, ("caches warm", partial(serving.start_warm, host, results, request))
        yield PEER, ("caches empty", partial(serving.start_cold, host, results, PEER, request))
    elif part == "batches":
        yield OURS, ("", partial(benchmarks.curve_ours, host, results, rows))
        yield PEER, ("", partial(benchmarks.curve_peer, host, results, rows))
    elif part == "serve":
        yield OURS, ("", partial(serving.serve, host, results, OURS, rows))
        yield PEER, ("tuned", partial(serving.serve, host, results, PEER, rows, serving.PEER_TUNED))
        # Tuning is a sure gain only where many long prompts arrive at once.
        doubtful = [row for row in rows if row.sequences == 1 or row.depth]
        yield PEER, ("default flags", partial(serving.serve, host, results, PEER, doubtful))
    elif part == NO_MATRIX:
        yield from steps_without_matrices(host, results, rows, shrink)
    elif part == "scale":
        yield from steps_of_scale(host, results, request, shrink)
    else:
        yield OURS, ("", partial(benchmarks.bench_ours, host, results, rows))
        yield PEER, ("", partial(benchmarks.bench_peer, host, results, rows))


def plan(args: argparse.Namespace, host: Host, results: Results) -> Iterator[Step]:
    table = make_rows(TINY_MODELS if args.tiny else MODELS, args.shrink)
    rows = [row for row in table if row.part in args.parts]
    for row in rows:
        results.expect(row)
    needed = list(dict.fromkeys(row.model for row in [table[0], *rows]))
    long = [scaling.long_model(table[0].model)] if "scale" in args.parts else []
    yield "machine", partial(describe_machine, host, results)
    yield "generate models", partial(models.generate, host, needed + long)
    for part in (part for part in PARTS if part in args.parts):
        if part == "logits":
            yield part, partial(logits.check_logits, host, results, needed, args.shrink, args.jobs)
            continue
        for side, (detail, action) in steps_of(part, host, results, table, args.shrink):
            if side in host.folders:
                yield ", ".join(filter(None, (part, side, detail))), action


def attempt(action: Callable[[], None]) -> str | None:
    """Return what went wrong, whatever it was: the steps after it are still worth running."""
    try:
        action()
    except RaceError as error:
        return str(error)
    except Exception as error:
        return repr(error)
    return None


def save(results: Results, folder: Path) -> None:
    results.save(folder / "race.json")
    (folder / "race.md").write_text(report.markdown(results), encoding="utf-8")
    chart.write_all(results, folder)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    peer = parser.add_mutually_exclusive_group(required=True)
    peer.add_argument("--peer", type=Path, help="the folder with llama-bench, llama-batched-bench and llama-server")
    peer.add_argument("--no-peer", action="store_true", help="time only vkserve")
    add = parser.add_argument
    add("--build", type=Path, default=ROOT / "build", help="the folder with vkserve and drive_logits")
    add("--work", type=Path, default=ROOT / "build/race", help="the folder for the models (14 GB) and the caches")
    add("--out", type=Path, help="the folder for the results (default: that of --work)")
    add("--device", default="Vulkan0", help="a name that both programs know, or none for the CPU")
    add("--parts", type=lambda text: text.split(","), default=USUAL_PARTS, help=f"some of {','.join(PARTS)}")
    add("--bandwidth", type=float, metavar="GB/S", help="the card's ceiling for streaming reads")
    add("--teraflops", type=float, metavar="TFLOP/S", help="the card's ceiling for fp16 matrices with fp32 sums")
    add("--time-limit", type=float, default=math.inf, metavar="S", help="stop and report after this long")
    add("--child-limit", type=float, default=120, metavar="S", help="for each benchmark, launch and load (120)")
    add("--jobs", type=int, default=8, metavar="N", help="checks of logits at once, each with 6 GB on the GPU (8)")
    add("--tiny", action="store_true", help="use tiny models, to try the script")
    add("--shrink", type=int, default=1, metavar="N", help="divide all lengths in tokens by this, to try the script")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; there are {', '.join(PARTS)}")
    if not 1 <= args.shrink <= 64:
        parser.error("--shrink must be from 1 to 64")
    programs = [args.build / "vkserve"]
    programs += [args.build / "drive_logits"] if {"logits", NO_MATRIX} & set(args.parts) else []
    programs += [args.peer / f"llama-{name}" for name in ("bench", "batched-bench", "server") if args.peer]
    for program in programs:
        if not os.access(program, os.X_OK):
            parser.error(f"there is no program {program}")
    return args


def main() -> int:
    args = parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding stops the children
    began, out = time.monotonic(), args.out or args.work
    for folder in (args.work, out):
        folder.mkdir(parents=True, exist_ok=True)
    folders = {side: folder.absolute() for side, folder in ((OURS, args.build), (PEER, args.peer)) if folder}
    host = Host(folders, args.work.absolute(), args.device, began + args.time_limit, args.child_limit)
    results = Results(ceilings={"gigabytes_per_second": args.bandwidth, "teraflops": args.teraflops})

    for name, action in plan(args, host, results):
        start = time.monotonic()
        error = attempt(action)
        now = time.monotonic()
        results.steps.append({"name": name, "seconds": round(now - start, 1), "error": error})
        outcome = f" FAILED: {error}" if error else ""
        print(f"[{now - began:4.0f} s] {name}: {now - start:.1f} s{outcome}", file=sys.stderr, flush=True)
        if error := attempt(partial(save, results, out)):
            print(f"cannot write the results: {error}", file=sys.stderr)
    print(report.markdown(results), end="")
    return int(any(step["error"] for step in results.steps) or not all(map(verdicts.agrees, results.logits)))


if __name__ == "__main__":
    sys.exit(main())
