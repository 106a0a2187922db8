#!/usr/bin/env python3
"""Check and time placements on one GPU, which is opened twice for the splits between GPUs.

    bench/splits.py [--parts logits,halves,speed] [--tiny]

Needs numpy, build/vkserve and build/drive_logits. Prints Markdown tables. The exit status is 1 if logits disagree.
"""

import argparse
import json
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from racing import ROOT
from racing.host import Host, RaceError
from racing.logits import Logits, Run, compare, compute
from racing.models import generate, tensors
from racing.table import OURS, Model

import make_model  # isort: skip (racing puts it on the path)

KL_LIMIT = 2e-5  # from a single device; that of the tests for arithmetic in fp16
REFERENCE_LIMIT = 1e-4  # from exact arithmetic; the strictest that docs/quality.md asks of any device

CPU = "--device none"
REFERENCE = "--device reference"


@dataclass(frozen=True)
class Setup:
    host: Host
    small: Model  # for the logits
    large: Model  # for the times
    prompt: int  # tokens of the longest one that is timed
    jobs: int

    @property
    def once(self) -> str:
        return f"--device {self.host.device}"

    @property
    def twice(self) -> str:
        return f"{self.once},{self.host.device}"

    def rates(self, path: Path, flags: str) -> list[float]:
        """Tokens a second of each case of `vkserve bench`, prefill first."""
        report = json.loads(self.host.run(["vkserve", "bench", "--json", "-m", path, *flags.split()], OURS))
        return [case["tokens_per_second"] for case in report["results"]]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def placements_of(setup: Setup) -> dict[str, str]:
    """The flags of each placement, and of the single device whose logits it must give.

    That is the one that multiplies the prompt in the first layers, since later layers magnify its rounding. A
    discrete GPU does so for the CPU's layers too, unless told not to.
    """
    layers = make_model.SHAPES[setup.small.shape].layers
    half = layers // 2 + 1
    splits = ["", "-ts 3,1", "-ts 1,7", "-sm none -mg 1"]
    splits += ["-sm row", "-sm row -ts 3,1 -mg 1", "-sm row -ts 0,1", f"-sm row -ngl {half}"]
    splits += [
        f"--device-profile native,{weaker} -sm {mode}" for weaker, mode in (("baseline", "layer"), ("pi5", "row"))
    ]
    by_gpu = [f"{setup.twice} {flags}".strip() for flags in splits]
    by_gpu += [f"{setup.twice},{setup.host.device} -ts 2,1,1"]
    by_gpu += [f"{setup.once} -ngl {count}" for count in range(1, layers + 2)]
    by_cpu = [f"{setup.once} -ngl 0", f"{setup.twice} -ngl {half} --no-op-offload"]
    return dict.fromkeys([setup.once, *by_gpu], setup.once) | dict.fromkeys([CPU, *by_cpu], CPU)


def check_logits(setup: Setup) -> bool:
    """A prompt that is long enough for micro-batches and streaming, a short one beside it, and decoding of both."""
    placements = placements_of(setup)

    def logits_of(flags: str) -> Logits | None:
        try:
            return compute(setup.host, Run(setup.small, ((540, 4), (9, 3)), (*flags.split(), "-ub", "1024", "-t", "4")))
        except RaceError as error:
            print(f"{flags}: {error}", file=sys.stderr)
            return None

    logits = {setup.once: logits_of(setup.once)}  # alone, so that the others find its shaders compiled
    others = [flags for flags in (REFERENCE, *placements) if flags not in logits]
    with ThreadPoolExecutor(setup.jobs) as pool:
        logits |= zip(others, pool.map(logits_of, others), strict=True)

    def divergence(oracle: str, flags: str) -> float:
        expected, actual = logits[oracle], logits[flags]
        return float(compare(expected, actual, None)["mean_kl"]) if expected and actual else math.inf

    print_header(f"Flags, {setup.small}", "Mean KL divergence from the GPU", "The CPU", "The reference", "Verdict")
    verdicts = []
    for flags, single in placements.items():
        figures = {oracle: divergence(oracle, flags) for oracle in (setup.once, CPU, REFERENCE)}
        verdicts.append(figures[single] < KL_LIMIT and figures[REFERENCE] < REFERENCE_LIMIT)
        print_row(f"`{flags}`", *(f"{value:.1e}" for value in figures.values()), "passed" if verdicts[-1] else "FAILED")
    return all(verdicts)


def write_half(setup: Setup, first: int, vocabulary: int) -> Path:
    """Half of the large model's layers, in their own formats, as a model."""
    whole = make_model.SHAPES[setup.large.shape]
    shape = replace(whole, layers=whole.layers // 2, vocab=vocabulary)
    table = [tensor for tensor in make_model.tensors(shape, setup.large.quant) if not tensor.name.startswith("blk.")]
    for tensor in tensors(setup.large):
        match = re.fullmatch(r"blk\.(\d+)\.(.+)", tensor.name)
        if match and 0 <= (layer := int(match[1]) - first) < shape.layers:
            table.append(replace(tensor, name=f"blk.{layer}.{match[2]}"))
    path = setup.host.work / f"half-{first}.gguf"
    make_model.write(
        str(path), make_model.metadata("half", shape, setup.large.quant, make_model.CHATML), table, 0, True
    )
    return path


def time_halves(setup: Setup) -> bool:
    """The CPU's half gets a tiny vocabulary, as it has no output layer in the split. The three take turns."""
    shape = make_model.SHAPES[setup.large.shape]
    half = shape.layers // 2
    cases = [
        (write_half(setup, 0, 512), CPU),
        (write_half(setup, half, shape.vocab), setup.once),
        (setup.host.path_of(setup.large), f"{setup.once} -ngl {half + 1}"),
    ]
    print_header("Round", "CPU's half, ms a token", "GPU's half", f"`-ngl {half + 1}`", "Ratio to their sum")
    for turn in range(5):
        cpu, gpu, split = (1e3 / setup.rates(path, f"{flags} -p 0 -n 32 -r 3")[0] for path, flags in cases)
        print_row(turn + 1, f"{cpu:.2f}", f"{gpu:.2f}", f"{split:.2f}", f"{split / (cpu + gpu):.3f}")
    return True


def time_modes(setup: Setup) -> bool:
    half = make_model.SHAPES[setup.large.shape].layers // 2 + 1
    long, short = setup.prompt, setup.prompt // 8
    cases = [(setup.once, long), (setup.twice, long), (f"{setup.twice} -sm row", short)]
    cases += [(f"{setup.once} -ngl {half}{more}", n) for n in (short, short // 4) for more in ("", " --no-op-offload")]
    print_header(f"Flags, {setup.large}", "Prompt", "Prefill, tokens a second", "Decode")
    for flags, prompt in cases:
        prefill, decode = setup.rates(setup.host.path_of(setup.large), f"{flags} -p {prompt} -n 32 -r 2")
        print_row(f"`{flags}`", prompt, f"{prefill:,.0f}", f"{decode:,.1f}")
    return True


PARTS = {"logits": check_logits, "halves": time_halves, "speed": time_modes}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", default=",".join(PARTS), help="default: %(default)s")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder with the programs")
    parser.add_argument("--work", type=Path, default=ROOT / "build/race", help="holds the models and the caches")
    parser.add_argument("--device", default="Vulkan0")
    parser.add_argument("--jobs", type=int, default=6, help="checks of logits at once")
    parser.add_argument("--tiny", action="store_true", help="try the script on a tiny model")
    args = parser.parse_args()
    parts = args.parts.split(",")
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")

    args.work.mkdir(parents=True, exist_ok=True)
    host = Host({OURS: args.build}, args.work, args.device, math.inf, 300)
    small, large = (Model("tiny" if args.tiny else shape, "q4_k_m") for shape in ("llama3-1b", "llama3-8b"))
    generate(host, list({small if part == "logits" else large for part in parts}))
    setup = Setup(host, small, large, 64 if args.tiny else 4096, args.jobs)
    passed = [PARTS[part](setup) for part in parts]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
