#!/usr/bin/env python3
"""Race vkserve against llama.cpp to the first token of an answer about a picture.

    bench/images.py --peer PEER/bin
    bench/images.py --peer PEER/bin gemma3-4b --picture photograph.jpg

The files take 25 GB, and stay in the work folder. Every picture is new to the server, except in "second question".
"Longest gap" is that of another client's stream while a picture is taken in. Times are medians.
Prints a Markdown table, a row at a time. Exits 1 if a program failed.
"""

import argparse
import math
import shlex
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path

from racing import ROOT, pairs, pictures
from racing.captions import ask, longest_gap, question
from racing.host import Host, RaceError
from racing.server import Server, serving
from racing.serving import PEER_TUNED
from racing.table import OURS, PEER, Model

QUESTIONS = ["Describe this picture.", "What colours does it have?"]
WARM_UPS, GAPS = 2, 2  # pictures; the last warm-up is beside another stream
COLUMNS = ["Model", "Server", "Prompt tokens", "First token, ms", "Second question, ms", "Longest gap, ms"]


def flags_of(host: Host, side: str, model: Model, args: argparse.Namespace) -> list[str]:
    flags = ["--mmproj", str(pairs.projector_of(host, model)), "-np", "2", "-c", "16384"]
    if pairs.has_token_limits(model):
        flags += ["--image-min-tokens", "8", "--image-max-tokens", str(args.image_max_tokens)]
    if side == OURS:
        return flags + shlex.split(args.our_flags)
    return flags + shlex.split(args.peer_flags) + (["--no-mmproj-offload"] if host.device == "none" else [])


def median_ms(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.1f}"


def measure(server: Server, files: list[bytes], cells: list[str]) -> None:
    """Adds each figure to `cells` once it is known, so that a failure loses only the later ones."""
    for text in QUESTIONS:
        ask(server, question(files[0], text))
    answers = [[ask(server, question(file, text)) for text in QUESTIONS] for file in files[WARM_UPS + GAPS :]]
    cells.append(str(answers[0][0].prompt_tokens))
    cells += [median_ms([answer.seconds for answer in column]) for column in zip(*answers, strict=True)]
    gaps = [longest_gap(server, question(file, QUESTIONS[0])) for file in files[1 : WARM_UPS + GAPS]]
    cells.append(median_ms(gaps[-GAPS:]))


def race(host: Host, side: str, model: Model, files: list[bytes], flags: list[str]) -> bool:
    """Prints a row, and tells whether it is whole."""
    cells, log = [model.shape, side], ""
    try:
        with serving(host, side, model, flags) as server:
            try:
                measure(server, files, cells)
            finally:
                log = server.log()
    except (RaceError, OSError, HTTPException) as error:
        print(f"{model.shape}, {side}: {error!s}\n{log[-1000:]}", file=sys.stderr)
    print_row(cells + ["failed"] * (len(COLUMNS) - len(cells)))
    return len(cells) == len(COLUMNS)


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("shapes", nargs="*", metavar="SHAPE", help=f"some of {' '.join(pairs.SHAPES)}")
    add("--peer", type=Path, help="the folder with llama-server; without it, only vkserve runs")
    add("--build", type=Path, default=ROOT / "build", help="the folder with vkserve")
    add("--work", type=Path, default=ROOT / "build/race", help="the folder for the models and the caches")
    add("--device", default="Vulkan0", help="a name that both programs know, or none for the CPU")
    add("--picture", type=Path, help="a JPEG file to send, slightly altered each time, in place of a generated one")
    add("--size", type=int, nargs=2, default=[1920, 1080], metavar=("WIDTH", "HEIGHT"), help="of a generated picture")
    add("--pictures", type=int, default=5, help="how many are timed")
    add("--image-max-tokens", type=int, default=4096, help="for the Qwen families, in both servers")
    add("--our-flags", default="", metavar="FLAGS", help="more for vkserve, as in --our-flags='-ub 1024'")
    add("--peer-flags", default=shlex.join(PEER_TUNED), metavar="FLAGS", help="likewise; by default %(default)s")
    add("--layers", type=int, default=0, help="give the models only this many layers, to try the script")
    add("--seconds", type=float, default=90, help="the longest wait for a server or an answer")
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(pairs.SHAPES):
        parser.error(f"there is no shape {min(unknown)!r}; there are {', '.join(pairs.SHAPES)}")
    if args.pictures < 1:
        parser.error(f"--pictures is {args.pictures}, but must be at least 1")
    return args


def main() -> int:
    args = parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    folders = {side: folder.absolute() for side, folder in ((OURS, args.build), (PEER, args.peer)) if folder}
    host = Host(folders, args.work.absolute(), args.device, deadline=math.inf, child_seconds=args.seconds)
    raced = [Model(shape, "q4_k_m", layers=args.layers) for shape in dict.fromkeys(args.shapes or pairs.SHAPES)]
    count, (width, height) = WARM_UPS + GAPS + args.pictures, args.size
    with ThreadPoolExecutor() as pool:
        written = [pool.submit(pairs.generate, host, model) for model in raced]
        given = args.picture and args.picture.read_bytes()
        files = pictures.altered(given, count) if given else pictures.generated(width, height, count)
    for error in filter(None, (writing.exception() for writing in written)):
        print(error, file=sys.stderr)
    name = args.picture.name if given else f"{width} x {height}"
    print(f"Picture: {name}, {pictures.format_of(files[0]).upper()}, {len(files[0]) // 1000} kB\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    whole = [race(host, side, model, files, flags_of(host, side, model, args)) for model in raced for side in folders]
    return int(not all(whole))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RaceError as failure:
        sys.exit(str(failure))
