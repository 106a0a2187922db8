#!/usr/bin/env python3
"""Race vkserve against llama.cpp in each weight format: decoding one sequence, and a prompt.

    bench/formats.py --peer PEER/bin --bandwidth 3210

Each file has Llama 3 8B's shapes, with every matrix in one format. The files are written a few at a time and removed
afterwards; the largest, F32, takes 32 GB. Ours is the mean of the timed runs, and the peer's is its best run.
Prints a Markdown table. Exits 1 if a program failed; a missed target is only reported.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from racing import ROOT
from racing.benchmarks import bench, listed, peer_lines
from racing.host import Host, RaceError
from racing.models import FORMATS, generate, weight_bytes
from racing.table import OURS, PEER, Model, Row

# A format is fast enough if it decodes with either of these.
LEAST_RATIO = 1.3
LEAST_SHARE_OF_BANDWIDTH = 0.8

# The peer has no Vulkan kernels for these, and leaves them to the CPU. Only its decoding is timed.
PEER_ON_CPU = ("tq1_0", "tq2_0")


@dataclass
class Figures:
    """Tokens a second, and what our decoding reads."""

    decode: float = math.nan
    prefill: float = math.nan
    peer_decode: float = math.nan
    peer_prefill: float = math.nan
    gigabytes_per_second: float = math.nan


def in_groups(models: list[Model], disk_bytes: float) -> Iterator[list[Model]]:
    """Each group fits the disk, or is one model."""
    group: list[Model] = []
    used = 0
    for model in models:
        size = weight_bytes(model)
        if group and used + size > disk_bytes:
            yield group
            group, used = [], 0
        group.append(model)
        used += size
    yield group


def time_ours(host: Host, args: argparse.Namespace, model: Model, figures: Figures) -> None:
    rows = [Row("", "", 0, model, output=args.tokens), Row("", "", 0, model, prompt=args.prompt)]
    (_, decode), (_, prefill) = bench(host, rows, repetitions=3)
    figures.decode, figures.gigabytes_per_second = decode["tokens_per_second"], decode["gigabytes_per_second"]
    figures.prefill = prefill["tokens_per_second"]


def time_peer(host: Host, figures: dict[Model, Figures], prompt: int, tokens: int) -> None:
    """One process takes all the files, and keeps its pipelines from one to the next."""
    by_file = {str(host.path_of(model)): entry for model, entry in figures.items()}
    command: list[object] = ["llama-bench", "-dev", host.device, "-ngl", 99, "-fa", 1, "-o", "jsonl", "-r", 3]
    for line in peer_lines(host, [*command, "-m", listed(by_file), "-p", prompt, "-n", tokens]):
        field = "peer_prefill" if line["n_prompt"] else "peer_decode"
        setattr(by_file[line["model_filename"]], field, max(line["samples_ts"]))


def race(host: Host, args: argparse.Namespace, figures: dict[Model, Figures]) -> None:
    try:
        generate(host, list(figures))
        for model, entry in figures.items():
            time_ours(host, args, model, entry)
        for on_cpu in (False, True):
            some = {model: entry for model, entry in figures.items() if (model.quant in PEER_ON_CPU) == on_cpu}
            if some and PEER in host.folders:
                time_peer(host, some, 0 if on_cpu else args.prompt, args.tokens // 4 if on_cpu else args.tokens)
    finally:
        for model in figures:
            host.path_of(model).unlink(missing_ok=True)


def table_row(model: Model, f: Figures, bandwidth: float) -> str:
    ratio, share = f.decode / f.peer_decode, f.gigabytes_per_second / bandwidth
    met = ratio >= LEAST_RATIO or share >= LEAST_SHARE_OF_BANDWIDTH
    cells = [f"{f.decode:.0f}", f"{f.peer_decode:.0f}", f"{ratio:.2f}", f"{share:.0%}", "yes" if met else "no"]
    cells += [f"{f.prefill:,.0f}", f"{f.peer_prefill:,.0f}"]
    return "| " + " | ".join([model.quant.upper(), *("" if "nan" in cell else cell for cell in cells)]) + " |"


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("formats", nargs="*", metavar="FORMAT", help=f"some of {' '.join(FORMATS)}")
    add("--peer", type=Path, help="the folder with llama-bench; without it, only vkserve is timed")
    add("--build", type=Path, default=ROOT / "build", help="the folder with vkserve")
    add("--work", type=Path, default=ROOT / "build/race", help="the folder for the models and the caches")
    add("--device", default="Vulkan0", help="a name that both programs know, or none for the CPU")
    add("--shape", default="llama3-8b", help="of tools/make_model.py")
    add("--bandwidth", type=float, default=math.nan, metavar="GB/S", help="the card's ceiling for streaming reads")
    add("--disk", type=float, default=40, metavar="GB", help="for the files that exist at once (40)")
    add("--prompt", type=int, default=512, metavar="N", help="tokens in the prompt (512)")
    add("--tokens", type=int, default=128, metavar="N", help="tokens to decode (128)")
    args = parser.parse_args()
    if unknown := set(args.formats) - set(FORMATS):
        parser.error(f"there is no format {min(unknown)!r}")
    return args


def main() -> int:
    args = parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    folders = {side: folder.absolute() for side, folder in ((OURS, args.build), (PEER, args.peer)) if folder}
    host = Host(folders, args.work.absolute(), args.device, deadline=math.inf, child_seconds=600)
    print(f"| Format | Decode | {PEER} | Ratio | Of the bandwidth | Target met | Prefill {args.prompt} | {PEER} |")
    print("|---" * 8 + "|")
    status = 0
    models = [Model(args.shape, name, pure=True) for name in args.formats or FORMATS]
    for group in in_groups(models, args.disk * 1e9):
        figures = {model: Figures() for model in group}
        try:
            race(host, args, figures)
        except RaceError as error:
            print(error, file=sys.stderr)
            status = 1
        for model, entry in figures.items():
            print(table_row(model, entry, args.bandwidth), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
