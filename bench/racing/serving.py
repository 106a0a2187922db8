"""What is measured on servers: the time to start, the rows under load, and what a server holds and uses."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace

from racing.host import Host, cpu_seconds, resident_bytes
from racing.models import cache_bytes, weight_bytes
from racing.results import Results
from racing.server import Server, serving
from racing.table import OURS, SERVER_CONTEXT, Row

PEER_TUNED = ("--cache-ram", "0", "-ub", "2048")
FIRST_ANSWER_TOKENS = 16
IDLE_SECONDS = 2


def answer(server: Server, request: Row) -> None:
    server.load(replace(request, output=FIRST_ANSWER_TOKENS, sequences=1, rounds=1), warm_up=False)


def start_cold(host: Host, results: Results, side: str, request: Row) -> None:
    """As on a new machine, but with the model's file in the page cache."""
    figures = results.servers.setdefault(side, {})
    host.empty_caches(side)
    with serving(host, side, request.model) as server:
        figures["cold_ready_seconds"] = server.age()
        answer(server, request)
        figures["cold_answer_seconds"] = server.age()


def start_warm(host: Host, results: Results, request: Row) -> None:
    """Follows start_cold(). Idling is measured after an answer, as a thread may spin only once it has had work."""
    figures = results.servers.setdefault(OURS, {})
    with serving(host, OURS, request.model) as server:
        figures["warm_ready_seconds"] = server.age()
        answer(server, request)
        time.sleep(0.2)
        before = cpu_seconds(server.pid)
        time.sleep(IDLE_SECONDS)
        figures["idle_cores"] = round((cpu_seconds(server.pid) - before) / IDLE_SECONDS, 4)


def kernels_built(log: str) -> int:
    return sum(map(int, re.findall(r"building (\d+) kernels", log)))


def serve(host: Host, results: Results, side: str, rows: list[Row], flags: Sequence[str] = ()) -> None:
    """Memory is read after the loads, so that it counts whatever they made the server allocate."""
    model, used_by_others = rows[0].model, results.machine.get("used_device_bytes")
    with serving(host, side, model, flags) as server:
        built_when_ready = kernels_built(server.log())
        for row in rows:
            if not row.depth:  # a shared prefix brings no new shapes, and load.py's own warm-up caches it
                server.load(replace(row, rounds=1), warm_up=False)
            load = server.load(row)
            details = {name: load[name] for name in ("gap_ms", "ttft_ms", "cached_tokens", "client_cpu")}
            results.offer(row, side, load["output_tok_s"], flags=" ".join(flags), **details)

        figures, used = results.servers.setdefault(side, {}), host.used_device_bytes()
        figures |= {"weight_bytes": weight_bytes(model), "cache_bytes": cache_bytes(model, SERVER_CONTEXT)}
        figures.setdefault("resident_bytes", resident_bytes(server.pid))
        if used is not None and used_by_others is not None:
            figures.setdefault("device_bytes", used - used_by_others)
        if built_when_ready:  # otherwise the log does not tell, and a count of none would prove nothing
            figures["kernels_built_after_ready"] = kernels_built(server.log()) - built_when_ready
