"""Checks of the logits of the kernels that the race times. Nothing here is timed, so it all runs side by side."""

import math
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
from racing.models import has_experts
from racing.results import Json, Results
from racing.table import CURVE, NO_MATRIX, NO_MATRIX_COUNTS, OURS, Model

LOWEST_VOCABULARY = 2048  # of the models that race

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
    profile: str | None = None  # it vouches for the rows that have this one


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


def batches(
    model: Model, gpu: tuple[str, ...], baseline: tuple[str, ...], shrink: int, counts: Sequence[int] = CURVE
) -> list[Check]:
    """All prompts fit in the first step. Sequences then end in turn, so that each later step has one of the counts."""
    counts = sorted(counts, reverse=True)
    prompts = [2 + (200 // shrink if i < 2 else i % 4) for i in range(counts[0])]
    lengths = tuple((prompt, sum(i < count for count in counts)) for i, prompt in enumerate(prompts))
    ours, oracle = Run(model, lengths, (*gpu, "-ub", "2048")), Run(model, lengths, (*baseline, "-ub", "512"))
    checks = [
        Check(f"A step of {count}", "baseline", ours, oracle, [(i, prompts[i] + step) for i in range(count)])
        for step, count in enumerate(counts)
    ]
    ends = [(i, prompt - 1) for i, prompt in enumerate(prompts)]
    return [Check(f"Prefill of {len(prompts)} prompts at once", "baseline", ours, oracle, ends), *reversed(checks)]


def mixed_checks(model: Model, device: str, prompt: int, sequences: int) -> list[Check]:
    """One run has a long prompt beside short ones, then steps of all the sequences, and then of the first alone.

    Rounding decides near ties between experts, so two devices do not agree on such a model. Its oracle is the same
    device, taking one op at a time while the reference judges each.
    """
    short, together, alone = 4, 4, 12
    lengths = ((short, together + alone), (prompt, together), *[(short, together)] * (sequences - 2))
    ours, oracle = (Run(model, lengths, ("--device", name, "-ub", "2048")) for name in (device, "none"))
    against = "CPU"
    if has_experts(model):
        oracle = replace(ours, flags=(*ours.flags, "--check-results"))
        against = f"reference, op by op in {model.layers} layers"
    ends = [(index, length - 1) for index, (length, _) in enumerate(lengths)]
    works = {
        f"Prefill {prompt:,}, beside short prompts": ends,
        f"Decode, {sequences} sequences": [(index, end + 1 + step) for index, end in ends for step in range(together)],
        "Decode, 1 sequence": [(0, short + together + step) for step in range(alone)],
    }
    return [Check(work, against, ours, oracle, places) for work, places in works.items()]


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


def check_without_matrices(host: Host, results: Results, model: Model, shrink: int) -> None:
    ours, baseline = (("--device", host.device, "--device-profile", name) for name in (NO_MATRIX, "baseline"))
    checks = batches(model, ours, baseline, shrink, (1, *NO_MATRIX_COUNTS))
    checks = [replace(check, work=f"{check.work}, no matrices", profile=NO_MATRIX) for check in checks]
    run_checks(host, results, checks, jobs=2)


def run_checks(host: Host, results: Results, checks: list[Check], jobs: int) -> None:
    slow_first = dict.fromkeys([check.oracle for check in checks] + [check.ours for check in checks])

    pool = ThreadPoolExecutor(jobs)
    try:
        runs = {run: pool.submit(compute, host, run) for run in slow_first}

        def judge(check: Check) -> Json:
            entry = {"model": str(check.ours.model), "work": check.work, "against": check.against}
            entry |= {"profile": check.profile} if check.profile else {}
            try:
                return entry | compare(runs[check.oracle].result(), runs[check.ours].result(), check.places)
            except RaceError as error:
                if "diverges" in str(error):  # the word of --check-results
                    return entry | {"mean_kl": math.inf, "divergence": str(error)}
                return entry | {"error": str(error)}

        entries = list(pool.map(judge, checks))
    finally:
        pool.shutdown(cancel_futures=True)
    results.logits += entries
    if errors := [entry[key] for entry in entries for key in ("error", "divergence") if key in entry]:
        raise RaceError(errors[0])
