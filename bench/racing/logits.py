"""Checks of the logits of the kernels that the race times. Nothing here is timed, so it all runs side by side."""

import random
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from compare_logits import kl_divergences
from racing.host import Host, RaceError
from racing.results import Json, Results
from racing.table import CURVE, OURS, Model

LOWEST_VOCABULARY = 2048  # of the models that race
SHORT, TOGETHER, ALONE = 4, 4, 12  # tokens: see mixed_run()

Place = tuple[int, int]  # a sequence and a position in it
Logits = dict[Place, NDArray[np.float32]]


@dataclass(frozen=True)
class Run:
    """Of drive_logits. A sequence's tokens depend on its index alone, so runs agree wherever they overlap."""

    model: Model
    lengths: tuple[tuple[int, int], ...]  # of each sequence's prompt and continuation
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Check:
    work: str
    against: str
    ours: Run
    oracle: Run
    places: Sequence[Place] | None = None  # by default, all that both runs have


def one_sequence(model: Model, gpu: tuple[str, ...], baseline: tuple[str, ...], shrink: int) -> list[Check]:
    lengths = ((4, max(124 // shrink, 2)),)
    ours = Run(model, lengths, gpu)
    return [
        Check("Decode, 1 sequence", "reference", ours, Run(model, ((4, 2),), ("--device", "reference"))),
        Check("Decode, 1 sequence", "baseline", ours, Run(model, lengths, baseline)),
    ]


def prefill(model: Model, gpu: tuple[str, ...], baseline: tuple[str, ...], shrink: int) -> Check:
    """A full step and one of 512 tokens, then decoding on what they cached."""
    length = 2560 // shrink
    ours = Run(model, ((length, 4),), (*gpu, "--every-chunk"))
    oracle = Run(model, ours.lengths, (*baseline, "--every-chunk", "-ub", "128"))
    return Check(f"Prefill {length:,}, then decode", "baseline", ours, oracle)


def batches(model: Model, gpu: tuple[str, ...], baseline: tuple[str, ...], shrink: int) -> list[Check]:
    """All prompts fit in the first step. Sequences then end in turn, so that each later step has one of the counts."""
    counts = sorted(CURVE, reverse=True)
    prompts = [2 + (200 // shrink if i < 2 else i % 4) for i in range(counts[0])]
    lengths = tuple((prompt, sum(i < count for count in counts)) for i, prompt in enumerate(prompts))
    ours, oracle = Run(model, lengths, (*gpu, "-ub", "2048")), Run(model, lengths, (*baseline, "-ub", "512"))
    checks = [
        Check(f"A step of {count}", "baseline", ours, oracle, [(i, prompts[i] + step) for i in range(count)])
        for step, count in enumerate(counts)
    ]
    ends = [(i, prompt - 1) for i, prompt in enumerate(prompts)]
    return [Check(f"Prefill of {len(prompts)} prompts at once", "baseline", ours, oracle, ends), *reversed(checks)]


def mixed_run(model: Model, device: str, prompt: int, sequences: int) -> Run:
    """A long prompt beside short ones, then steps of all the sequences, and then steps of the first alone."""
    lengths = ((SHORT, TOGETHER + ALONE), (prompt, TOGETHER), *[(SHORT, TOGETHER)] * (sequences - 2))
    return Run(model, lengths, ("--device", device, "-ub", "2048"))


def against_the_cpu(model: Model, device: str, prompt: int, sequences: int) -> list[Check]:
    ours, oracle = (mixed_run(model, name, prompt, sequences) for name in (device, "none"))
    ends = [(index, length - 1) for index, (length, _) in enumerate(ours.lengths)]
    works = {
        f"Prefill {prompt:,}, beside short prompts": ends,
        f"Decode, {sequences} sequences": [(index, end + 1 + step) for index, end in ends for step in range(TOGETHER)],
        "Decode, 1 sequence": [(0, SHORT + TOGETHER + step) for step in range(ALONE)],
    }
    return [Check(work, "CPU", ours, oracle, places) for work, places in works.items()]


def check_each_op(host: Host, results: Results, run: Run) -> None:
    """The reference takes each op's inputs from the device, so a near tie between experts cannot part the two."""
    entry: Json = {"model": str(run.model), "work": f"Each op of {run.model.layers} layers", "against": "reference"}
    try:
        entry |= {"rows": len(compute(host, replace(run, flags=(*run.flags, "--check-results")))), "ops_agree": True}
    except RaceError as error:
        entry |= {"ops_agree": False} if "diverges" in str(error) else {"error": str(error)}
        raise
    finally:
        results.logits.append(entry)


def compute(host: Host, run: Run) -> Logits:
    flags = list(run.flags)
    for index, (prompt, decoded) in enumerate(run.lengths):
        ids = [str(token) for token in random.Random(index).choices(range(LOWEST_VOCABULARY), k=prompt + decoded)]
        flags += ["--prompt", ",".join(ids[:prompt]), "--continuation", ",".join(ids[prompt:])]
    with tempfile.TemporaryDirectory(dir=host.work) as folder:
        file = Path(folder, "logits")
        lines = host.run(["drive_logits", "-m", host.path_of(run.model), "-o", file, *flags], OURS).splitlines()
        rows = np.fromfile(file, "<f4").reshape(len(lines), -1)
    return {(int(line.split()[0]), int(line.split()[1])): row for line, row in zip(lines, rows, strict=True)}


def compare(expected: Logits, actual: Logits, places: Sequence[Place] | None) -> Json:
    places = places or sorted(expected.keys() & actual.keys())
    divergences = kl_divergences([expected[place] for place in places], [actual[place] for place in places])
    return {"rows": len(places), "mean_kl": float(divergences.mean()), "largest_kl": float(divergences.max())}


def check_logits(host: Host, results: Results, models: list[Model], shrink: int, jobs: int) -> None:
    """The first model is checked on all its work, and the others on one sequence."""
    gpu = ("--device", host.device)
    baseline = (*gpu, "--device-profile", "baseline")
    checks = [prefill(models[0], gpu, baseline, shrink), *batches(models[0], gpu, baseline, shrink)]
    checks += [check for model in models for check in one_sequence(model, gpu, baseline, shrink)]
    run_checks(host, results, checks, jobs)


def run_checks(host: Host, results: Results, checks: list[Check], jobs: int) -> None:
    slow_first = dict.fromkeys([check.oracle for check in checks] + [check.ours for check in checks])

    pool = ThreadPoolExecutor(jobs)
    try:
        runs = {run: pool.submit(compute, host, run) for run in slow_first}

        def judge(check: Check) -> Json:
            entry = {"model": str(check.ours.model), "work": check.work, "against": check.against}
            try:
                return entry | compare(runs[check.oracle].result(), runs[check.ours].result(), check.places)
            except RaceError as error:
                return entry | {"error": str(error)}

        results.logits.extend(pool.map(judge, checks))
    finally:
        pool.shutdown(cancel_futures=True)
    if errors := [entry["error"] for entry in results.logits if "error" in entry]:
        raise RaceError(errors[0])
