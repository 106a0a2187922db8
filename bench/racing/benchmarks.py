"""The rows that need no server: `vkserve bench` against llama-bench and llama-batched-bench.

Our figure is the mean of the timed runs. The peer's is its best run on its best settings, since it compiles
pipelines during the first run of a shape.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from racing.host import Command, Host, RaceError
from racing.models import flops_per_token
from racing.results import Json, Results
from racing.table import CURVE, OURS, PEER, Row

PEER_BATCH_CONTEXT = 49152
PEER_WITHOUT_MATRICES = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}


def listed(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def lengths(values: Iterable[int]) -> list[int]:
    return sorted(set(values) - {0}) or [0]


def bench(host: Host, rows: list[Row], repetitions: int) -> list[tuple[Row, Json]]:
    """Time rows of one model and depth in one process."""
    flags = {
        "-m": host.path_of(rows[0].model),
        "--device": host.device,
        "-p": listed(lengths(row.prompt for row in rows)),
        "-n": listed(lengths(row.output for row in rows)),
        "-d": rows[0].depth,
        "--sequences": listed(lengths(row.sequences for row in rows)),
        "-r": repetitions,
    }
    if rows[0].profile:
        flags["--device-profile"] = rows[0].profile
    report = json.loads(host.run(["vkserve", "bench", "--json", *(w for pair in flags.items() for w in pair)], OURS))
    cases = {(case["work"], case["tokens"], case["sequences"]): case for case in report["results"]}
    return [
        (row, cases["prefill" if row.prompt else "decode", row.prompt or row.output, row.sequences]) for row in rows
    ]


def record(results: Results, row: Row, case: Json) -> None:
    rate = case["tokens_per_second"]
    teraflops = rate * flops_per_token(row) / 1e12
    results.offer(row, OURS, rate, gigabytes_per_second=case["gigabytes_per_second"], teraflops=teraflops)


def bench_ours(host: Host, results: Results, rows: list[Row], repetitions: int = 3) -> None:
    for model in dict.fromkeys(row.model for row in rows):
        for row, case in bench(host, [row for row in rows if row.model == model], repetitions):
            record(results, row, case)


def curve_ours(host: Host, results: Results, rows: list[Row]) -> None:
    cases = bench(host, [replace(rows[0], sequences=count) for count in CURVE], repetitions=1)
    by_count = {row.sequences: case for row, case in cases}
    results.curves[OURS] = [(count, case["tokens_per_second"]) for count, case in by_count.items()]
    for row in rows:
        record(results, row, by_count[row.sequences])


def peer_lines(host: Host, command: Command) -> Iterator[Json]:
    """Yield the JSON lines that it printed, and only then raise if it failed."""
    failure = None
    try:
        output = host.run(command, PEER)
    except RaceError as error:
        output, failure = error.output, error
    yield from (json.loads(line) for line in output.splitlines() if line.startswith("{") and line.endswith("}"))
    if failure:
        raise failure


def bench_peer(host: Host, results: Results, rows: list[Row], repetitions: int = 5, flash: str = "1") -> None:
    """Time rows of one depth in one process, which keeps its pipelines from one model to the next."""
    prompts = lengths(row.prompt for row in rows)
    command: list[object] = ["llama-bench", "-dev", host.device, "-ngl", 99, "-fa", flash, "-o", "jsonl"]
    command += ["-m", listed(dict.fromkeys(host.path_of(row.model) for row in rows))]
    command += ["-p", listed(prompts), "-n", listed(lengths(row.output for row in rows)), "-d", rows[0].depth]
    command += ["-r", repetitions]
    command += ["-ub", "512,2048" if len(prompts) > 1 else "512"]  # -ub matters only to the longer prompt
    by_work = {(str(host.path_of(row.model)), row.prompt, row.output): row for row in rows}
    for line in peer_lines(host, command):
        row = by_work[line["model_filename"], line["n_prompt"], line["n_gen"]]
        flags = f"-ub {line['n_ubatch']} -fa {line['flash_attn']:d}"
        results.offer(row, PEER, max(line["samples_ts"]), flags=flags, runs=line["samples_ts"])


def batched_peer(host: Host, row: Row, counts: list[int]) -> Iterator[Json]:
    """Yield a line for each count of sequences."""
    command: list[object] = ["llama-batched-bench", "-m", host.path_of(row.model), "-dev", host.device]
    command += ["-ngl", 99, "-fa", "on", "-c", PEER_BATCH_CONTEXT, "--output-format", "jsonl"]
    return peer_lines(host, [*command, "-npp", row.depth, "-ntg", row.output, "-npl", listed(counts)])


def batches_peer(host: Host, results: Results, rows: list[Row]) -> None:
    """Runs each row twice, as the first run may compile."""
    lines = batched_peer(host, rows[0], [row.sequences for row in rows for _ in range(2)])
    for row in rows:
        runs = [line["speed_tg"] for line in islice(lines, 2)]
        if len(runs) < 2:
            raise RaceError(f"llama-batched-bench left out {row.sequences} sequences")
        results.offer(row, PEER, max(runs), runs=runs)


def curve_peer(host: Host, results: Results, rows: list[Row]) -> None:
    """Each count up to 8 has pipelines of its own. Running those once puts them in the driver's cache, so that the
    peer's server does not compile them while it is timed."""
    by_count = {row.sequences: row for row in rows}
    timed = {1, *by_count}
    counts = sorted([*timed, *(timed | set(range(1, 9)))])
    runs: dict[int, list[float]] = {}
    for line in batched_peer(host, rows[0], counts):
        count = line["pl"]
        runs.setdefault(count, []).append(line["speed_tg"])
        if len(runs[count]) == 2:  # a first run alone would be unfair
            results.curves.setdefault(PEER, []).append((count, max(runs[count])))
            if count in by_count:
                results.offer(by_count[count], PEER, max(runs[count]), runs=runs[count])
