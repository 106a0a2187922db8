"""Whether results meet their targets."""

from collections.abc import Sequence
from dataclasses import dataclass

from racing.results import Json, Results
from racing.table import OURS, PEER

MET, SHORT, UNMEASURED = "met", "short", "not measured"
VOID = "void: logits disagree"
UNCHECKED = "met, logits unchecked"

KL_LIMIT = 2e-3  # on each check's mean
CLIFF_SHARE = 0.8  # of the best throughput at any smaller count
WARM_READY_SECONDS = 5
IDLE_CORES = 0.01  # two ticks of the kernel's accounting while the race watches
GIB = 1 << 30


def agrees(check: Json) -> bool:
    return bool(check.get("mean_kl", KL_LIMIT) < KL_LIMIT)  # false for NaN too


def ratio(row: Json) -> float | None:
    if OURS not in row or PEER not in row:
        return None
    return float(row[OURS]["tokens_per_second"] / row[PEER]["tokens_per_second"])


def row_verdict(row: Json, logits: Sequence[Json]) -> str:
    checks = [check for check in logits if all(check.get(key) == row.get(key) for key in ("model", "profile"))]
    if any("error" not in check and not agrees(check) for check in checks):
        return VOID
    if (times := ratio(row)) is None:
        return UNMEASURED
    if times < row["target"] or (row["gap_limit_ms"] and row[OURS]["gap_ms"]["p99"] >= row["gap_limit_ms"]):
        return SHORT
    return MET if checks and all(map(agrees, checks)) else UNCHECKED


def shares_of_best(curve: Sequence[tuple[int, float]]) -> dict[int, float]:
    """For each count but the smallest, its throughput over the best at any smaller count."""
    points = sorted(curve)
    return {count: rate / max(r for _, r in points[:i]) for i, (count, rate) in enumerate(points) if i > 0}


@dataclass(frozen=True)
class Condition:
    name: str
    form: str  # formats its figures
    ours: float | None
    limit: float | None
    peer: float | None = None
    at_least: bool = False

    @property
    def verdict(self) -> str:
        if self.ours is None or self.limit is None:
            return UNMEASURED
        return MET if (self.ours >= self.limit if self.at_least else self.ours <= self.limit) else SHORT


def conditions(results: Results) -> list[Condition]:
    """The targets beside the table."""
    ours, peer = (results.servers.get(side, {}) for side in (OURS, PEER))

    def of_servers(name: str, form: str, key: str, limit: float | None, unit: int = 1) -> Condition:
        mine, most, theirs = (None if x is None else x / unit for x in (ours.get(key), limit, peer.get(key)))
        return Condition(name, form, mine, most, theirs)

    lowest_share = min(shares_of_best(results.curves.get(OURS, [])).values(), default=None)
    weights = ours.get("weight_bytes")
    device_limit = weights and 1.05 * weights + ours["cache_bytes"] + GIB
    first_answer = peer.get("cold_answer_seconds")
    return [
        Condition("Lowest share of the best at fewer sequences", "{:.0%}", lowest_share, CLIFF_SHARE, at_least=True),
        of_servers("Launch to first answer, caches empty", "{:.1f} s", "cold_answer_seconds", first_answer),
        of_servers("Launch to ready, caches warm", "{:.1f} s", "warm_ready_seconds", WARM_READY_SECONDS),
        of_servers("Kernels built after ready", "{:.0f}", "kernels_built_after_ready", 0),
        of_servers("Device memory", "{:.2f} GiB", "device_bytes", device_limit, GIB),
        of_servers("Resident host memory", "{:.2f} GiB", "resident_bytes", weights and weights / 4, GIB),
        of_servers("Share of a core used while idle", "{:.1%}", "idle_cores", IDLE_CORES),
    ]
