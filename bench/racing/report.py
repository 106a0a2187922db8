"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence

from racing.results import Json, Results
from racing.table import OURS, PEER
from racing.verdicts import GIB, agrees, conditions, ratio, row_verdict, shares_of_best


def cell(value: object, form: str = "{:,.0f}") -> str:
    return "" if value is None else form.format(value)


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return nothing if there are no rows."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(heading)} |", "|---" * len(heading) + "|", *lines]) if lines else ""


def speeds(results: Results) -> str:
    def line(name: str, row: Json) -> list[str]:
        rates = [cell(row.get(side, {}).get("tokens_per_second")) for side in (OURS, PEER)]
        target = f"{row['target']:.1f}" + cell(row["gap_limit_ms"], ", p99 gap under {:.0f} ms")
        return [name, *rates, cell(ratio(row), "{:.2f}"), target, row_verdict(row, results.logits)]

    heading = ["Tokens a second", OURS, PEER, "Ratio", "Target", "Verdict"]
    return table(heading, (line(name, row) for name, row in results.rows.items()))


def gaps(results: Results) -> str:
    def line(name: str, row: Json) -> list[str]:
        ours, peer = row.get(OURS, {}), row.get(PEER, {})
        p99 = [cell(side.get("gap_ms", {}).get("p99"), "{:,.1f}") for side in (ours, peer)]
        return [name, *p99, cell(peer.get("flags") or None, "`{}`"), cell(ours["client_cpu"], "{:.0%}")]

    heading = ["p99 gap between tokens, ms", OURS, PEER, f"{PEER}'s better flags", f"Client's core, with {OURS}"]
    return table(heading, (line(name, row) for name, row in results.rows.items() if "gap_ms" in row.get(OURS, {})))


def curve(results: Results) -> str:
    ours, peer = results.curves.get(OURS, []), dict(results.curves.get(PEER, []))
    shares = shares_of_best(ours)
    lines = ([str(n), cell(rate), cell(shares.get(n), "{:.0%}"), cell(peer.get(n))] for n, rate in ours)
    return table(["Sequences", OURS, "Of the best at fewer", PEER], lines)


def ceilings(results: Results) -> str:
    def line(name: str, figures: Json) -> list[str]:
        cells = [name]
        for key in ("gigabytes_per_second", "teraflops"):
            ceiling = results.ceilings.get(key)
            cells += [cell(figures[key]), cell(figures[key] / ceiling if ceiling else None, "{:.0%}")]
        return cells

    bandwidth, arithmetic = (cell(results.ceilings.get(key)) or "?" for key in ("gigabytes_per_second", "teraflops"))
    lines = (line(name, row[OURS]) for name, row in results.rows.items() if "teraflops" in row.get(OURS, {}))
    return table([OURS, "GB/s", f"Of {bandwidth}", "TFLOP/s", f"Of {arithmetic}"], lines)


def other_targets(results: Results) -> str:
    lines = (
        [c.name, *(cell(value, c.form) for value in (c.ours, c.peer, c.limit)), c.verdict]
        for c in conditions(results)
        if c.ours is not None
    )
    return table(["Other targets", OURS, PEER, "Limit", "Verdict"], lines)


def scaling(results: Results) -> str:
    def line(name: str, load: Json) -> list[str]:
        usual = results.scaling.get(load["usual"], {}) if name != load["usual"] else {}
        cells = [name]
        for key, unit in (("seconds", 1), ("device_bytes", GIB), ("resident_bytes", GIB)):
            value = load[key]
            times = value / usual[key] if value and usual.get(key) else None
            cells += [cell(value and value / unit, "{:.3f}"), cell(times, "{:.2f}")]
        return cells

    heading = [f"Load on {OURS}", "Seconds", "Ratio", "Device GiB", "Ratio", "Resident GiB", "Ratio"]
    return table(heading, (line(name, load) for name, load in results.scaling.items()))


def logits(results: Results) -> str:
    def line(check: Json) -> list[str]:
        divergences = [cell(check.get(key), "{:.1e}") for key in ("mean_kl", "largest_kl")]
        verdict = "agree" if agrees(check) else "not run" if "error" in check else "DISAGREE"
        return [check["model"], check["work"], check["against"], cell(check.get("rows")), *divergences, verdict]

    return table(
        ["Model", "Logits of", "Against", "Rows", "Mean KL", "Largest KL", "Verdict"], map(line, results.logits)
    )


def markdown(results: Results) -> str:
    """The most important tables come last, where a terminal or a log's tail shows them."""
    failures = [f"FAILED: {step['name']}: {step['error'][:200]}" for step in results.steps if step["error"]]
    tables = [make(results) for make in (logits, ceilings, curve, other_targets, gaps, scaling, speeds)]
    return "\n\n".join(filter(None, tables + failures)) + "\n"
