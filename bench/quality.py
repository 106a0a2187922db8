#!/usr/bin/env python3
"""Check that vkserve's kernels stay as close to the reference executor as llama.cpp's do.

    bench/quality.py model.gguf --peer PEER/bin --work FOLDER --devices none Vulkan0 Vulkan0:baseline

The reference makes a base, which is kept in FOLDER. Both programs are then compared with it on each device and at each
size of step. Prints a Markdown table, and exits 1 if a mean KL divergence is over 1.2 times llama.cpp's plus 1e-4.
docs/quality.md has the method.
"""

import argparse
import hashlib
import json
import math
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEER_FACTOR, MARGIN = 1.2, 1e-4
PEER_LEAST_SCORED = 100  # it prints no statistics for fewer tokens
PEER_ATTEMPTS = 5  # on a busy machine it can exit with 0 before it has printed its last lines

# What takes from llama.cpp the features that each of our device profiles lacks.
NO_MATRICES = ["GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2"]
PEER_SWITCHES = {
    "": [],
    "no-matrix": NO_MATRICES,
    "baseline": [*NO_MATRICES, "GGML_VK_DISABLE_F16", "GGML_VK_DISABLE_INTEGER_DOT_PRODUCT"],
}
PEER_LINES = {"mean": r"Mean +KLD", "p99": r"99\.0% +KLD", "max": r"Maximum KLD", "same_top_token": r"Same top p"}

Command = list[str | Path]
Figures = dict[str, Any]  # the keys of PEER_LINES; or "error"; or none, if the program was not run


@dataclass(frozen=True)
class Device:
    name: str
    profile: str

    @staticmethod
    def parse(text: str) -> "Device":
        name, _, profile = text.partition(":")
        if profile not in PEER_SWITCHES:
            raise argparse.ArgumentTypeError(f"there is no device profile {profile}")
        return Device(name, profile)

    def __str__(self) -> str:
        return f"{self.name}:{self.profile}" if self.profile else self.name


@dataclass(frozen=True)
class Step:
    windows: int
    tokens: int  # of each window

    @staticmethod
    def parse(text: str) -> "Step":
        if not (match := re.fullmatch(r"(?:([1-9]\d*)x)?([1-9]\d*)", text)):
            raise argparse.ArgumentTypeError(f"{text} is neither TOKENS nor WINDOWSxTOKENS")
        return Step(int(match[1] or 1), int(match[2]))

    @property
    def rows(self) -> int:
        return self.windows * self.tokens

    def __str__(self) -> str:
        return f"{self.windows}x{self.tokens}" if self.windows > 1 else str(self.tokens)


def run(command: Command, switches: list[str]) -> subprocess.CompletedProcess[str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_ARG_")}
    variables |= dict.fromkeys(switches, "1")
    return subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", errors="replace", check=False)


def failure(done: subprocess.CompletedProcess[str]) -> Figures:
    return {"error": f"exit status {done.returncode}: {' '.join(done.stderr.splitlines()[-2:])}"}


def digest(*parts: Path | int) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, int):
            total.update(f"<{part}>".encode())
            continue
        with part.open("rb") as file:
            while block := file.read(1 << 24):
                total.update(block)
    return total.hexdigest()[:16]


def make_base(args: argparse.Namespace) -> Path:
    """The base is named for what it is made of, so a kept one cannot be of another model or text."""
    base: Path = args.work / f"{args.model.stem}-{digest(args.model, args.text, args.ctx_size, args.chunks)}.base"
    if base.exists():
        return base
    args.work.mkdir(parents=True, exist_ok=True)
    draft = base.with_suffix(f".{os.getpid()}")
    flags = f"--device reference -c {args.ctx_size} --chunks {args.chunks}".split()
    done = run(
        [args.build / "vkserve", "perplexity", "-m", args.model, "-f", args.text, *flags, "--save-base", draft], []
    )
    if done.returncode != 0:
        sys.exit(f"The reference made no base: {failure(done)['error']}")
    draft.replace(base)
    return base


def measure_ours(args: argparse.Namespace, base: Path, device: Device, step: Step) -> Figures:
    flags = f"--device {device.name} -ub {step.rows} -np {step.windows} --json".split()
    flags += ["--device-profile", device.profile] if device.profile else []
    done = run([args.build / "vkserve", "perplexity", "-m", args.model, "--kl-base", base, *flags], [])
    if done.returncode != 0:
        return failure(done)
    report = json.loads(done.stdout)
    return {**report["kl_divergence"], "same_top_token": report["same_top_token"], "tokens": report["scored_tokens"]}


def measure_peer(args: argparse.Namespace, base: Path, device: Device, step: Step) -> Figures:
    kept = base.with_suffix(f".{device.name}-{device.profile}-{step.rows}.json")
    if args.reuse_peer and kept.exists():
        return dict(json.loads(kept.read_text()))
    if args.peer is None:
        return {}
    flags = f"--device {device.name} -ngl 99 -fa on -c {args.ctx_size} -ub {step.rows} --kl-divergence".split()
    command = [args.peer / "llama-perplexity", "-m", args.model, *flags, "--kl-divergence-base", base]
    for _ in range(PEER_ATTEMPTS):
        done = run(command, PEER_SWITCHES[device.profile])
        found = {name: re.search(rf"{label}: *(\S+)", done.stdout) for name, label in PEER_LINES.items()}
        if done.returncode != 0 or all(found.values()):
            break
    figures: Figures = {name: float(match[1]) for name, match in found.items() if match}
    if done.returncode != 0 or len(figures) < len(found):
        return failure(done)
    figures["same_top_token"] /= 100
    if not math.isfinite(figures["mean"]):
        figures = {"error": "its logits are not finite"}
    kept.write_text(json.dumps(figures))
    return figures


def judge(device: Device, step: Step, ours: Figures, peer: Figures) -> dict[str, Any]:
    """A peer without a figure counts as exact, which gives the strictest limit."""
    limit = PEER_FACTOR * max(peer.get("mean", 0), 0) + MARGIN
    met = "mean" in ours and ours["mean"] <= limit
    return {"device": str(device), "step": str(step), "vkserve": ours, "peer": peer, "limit": limit, "met": met}


def print_row(result: dict[str, Any]) -> None:
    def both(name: str, form: str) -> list[str]:
        return [format(result[who][name], form) if name in result[who] else "none" for who in ("vkserve", "peer")]

    cells = [result["device"], result["step"], *both("mean", ".1e"), f"{result['limit']:.1e}"]
    cells += [", ".join(both("max", ".1e")), ", ".join(both("same_top_token", ".1%")), "yes" if result["met"] else "NO"]
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(args: argparse.Namespace, base: Path) -> list[dict[str, Any]]:
    print("| Device | Step | Mean KL | llama.cpp's | Limit | Largest KL, both | Same top token, both | Met |")
    print("|---" * 8 + "|", flush=True)
    results = []
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = [
            (
                device,
                step,
                *(pool.submit(measure, args, base, device, step) for measure in (measure_ours, measure_peer)),
            )
            for device in args.devices
            for step in args.steps
        ]
        for device, step, ours, peer in runs:
            results.append(judge(device, step, ours.result(), peer.result()))
            print_row(results[-1])
    for result in results:
        for who in ("vkserve", "peer"):
            if "error" in result[who]:
                print(f"\n{result['device']}, step {result['step']}, {who}: {result[who]['error']}")
    return results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("model", type=Path, help="a GGUF file")
    add("--work", type=Path, required=True, help="the folder that keeps the base")
    add("--peer", type=Path, help="the folder with llama-perplexity; without it, the limit is 1e-4")
    add("--build", type=Path, default=ROOT / "build", help="the folder with vkserve")
    add("--text", type=Path, default=ROOT / "bench/quality.txt")
    add("-c", "--ctx-size", type=int, default=512, help="tokens in a window (default: %(default)s)")
    add("--chunks", type=int, default=2, help="most windows (default: %(default)s)")
    add("--devices", nargs="+", type=Device.parse, default=[Device("Vulkan0", "")], metavar="NAME[:PROFILE]")
    add(
        "--steps",
        nargs="+",
        type=Step.parse,
        default=[Step(1, 512), Step(1, 16), Step(2, 1), Step(1, 1)],
        metavar="[WINDOWSx]TOKENS",
        help="what one step holds (default: 512 16 2x1 1)",
    )
    add("--jobs", type=int, default=1, help="programs that run at once")
    add("--base-only", action="store_true", help="make the base and stop; this needs no GPU")
    add("--reuse-peer", action="store_true", help="take llama.cpp's figures from an earlier run on this machine")
    add("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_args()
    needed = [args.model, args.text, args.build / "vkserve", *([args.peer / "llama-perplexity"] if args.peer else [])]
    if missing := [str(path) for path in needed if not path.is_file()]:
        parser.error(f"there is no {', '.join(missing)}")
    if min(args.jobs, args.chunks) < 1 or (args.ctx_size - 1) // 2 * args.chunks < PEER_LEAST_SCORED:
        parser.error(f"--jobs must be positive, and -c and --chunks must give {PEER_LEAST_SCORED} scored tokens")
    return args


def main() -> int:
    args = parse_arguments()
    base = make_base(args)
    if args.base_only:
        print(base)
        return 0
    results = compare(args, base)
    if args.json:
        report = {"model": args.model.name, "window_tokens": args.ctx_size, "results": results}
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    return 0 if all(result["met"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
