"""Whether many times the usual load costs vkserve time and memory in proportion.

Each server has just the cache that its load needs, so that its memory is that load's.
"""

import random
from dataclasses import replace

from racing.host import Host, RaceError, resident_bytes
from racing.logits import LOWEST_VOCABULARY
from racing.results import Results
from racing.server import Server, serving
from racing.table import OURS, SERVER_SLOTS, Model, Row

CROWD = 10 * SERVER_SLOTS
DEPTHS = (16_288, 130_304)  # whole pages; the second is eight times the first, and leaves room for a request
LONG_CONTEXT = 131_072
SPARE_TOKENS = 64  # for each sequence's chat template and last page


def long_model(model: Model) -> Model:
    return replace(model, context=LONG_CONTEXT)


def sized(slots: int, tokens_each: int) -> list[str]:
    return ["-np", str(slots), "-c", str(slots * (tokens_each + SPARE_TOKENS))]


def record(results: Results, server: Server, name: str, usual: str, seconds: float) -> None:
    used, used_by_others = server.host.used_device_bytes(), results.machine.get("used_device_bytes")
    results.scaling[name] = {
        "usual": usual,
        "seconds": seconds,
        "device_bytes": None if used is None or used_by_others is None else used - used_by_others,
        "resident_bytes": resident_bytes(server.pid),
    }


def serve_crowds(host: Host, results: Results, request: Row, slots: int, crowds: tuple[int, ...]) -> None:
    """All the clients of a crowd send one request at once."""
    usual = replace(request, sequences=SERVER_SLOTS, rounds=1)
    name = "{} clients, -np {}".format
    with serving(host, OURS, request.model, sized(slots, request.prompt + request.output)) as server:
        server.load(usual, warm_up=False)
        for clients in crowds:
            seconds = server.load(replace(usual, sequences=clients), warm_up=False)["seconds"]
            record(results, server, name(clients, slots), name(SERVER_SLOTS, SERVER_SLOTS), seconds)


def serve_depth(host: Host, results: Results, request: Row, depth: int, usual_depth: int) -> None:
    """One prompt fills the cache to `depth`, and `request` continues it. The times are the server's own."""
    tokens = random.Random(0).choices(range(LOWEST_VOCABULARY), k=depth + request.prompt)
    with serving(host, OURS, request.model, sized(1, len(tokens) + request.output)) as server:

        def note(work: str, milliseconds: float) -> None:
            record(results, server, f"{work} {depth:,}", f"{work} {usual_depth:,}", milliseconds / 1000)

        server.complete(tokens[depth:], request.output)  # warms up
        note("A prompt of", server.complete(tokens[:depth], 1)["prompt_ms"])
        timings = server.complete(tokens, request.output)
        if timings["prompt_n"] > request.prompt + SPARE_TOKENS or timings["predicted_n"] != request.output:
            raise RaceError(f"the request at depth {depth:,} did other work than was meant: {timings}")
        note(f"Prefill {request.prompt} at depth", timings["prompt_ms"])
        note(f"Decode {request.output} at depth", timings["predicted_ms"])
