"""Results as SVG charts. They have no background, and their colours read on white and on black."""

import math
from html import escape
from pathlib import Path

from racing.results import Results
from racing.table import OURS, PEER
from racing.verdicts import VOID, ratio, row_verdict

COLOURS = {OURS: "#2f81f7", PEER: "#d9822b"}
INK = "#78818b"
WIDTH = 800


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
    """`y` is the middle of the letters."""
    return f'<text x="{x:.0f}" y="{y + 4.5:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" fill="{colour}"/>'


def rule(x: float, y: float, width: float, height: float) -> str:
    return f'<path d="M{x:.0f} {y:.0f}l{width:.0f} {height:.0f}" stroke="{INK}" stroke-opacity=".3"/>'


def document(title: str, results: Results, height: float, shapes: list[str]) -> str:
    model = next(iter(results.rows.values()))["model"]
    note = f"{model} unless named; random weights. {results.machine.get('card', '')}"
    head = [f'<g font-weight="bold">{text(8, 14, title)}</g>', text(8, 34, note)]
    for x, side in ((WIDTH - 185, OURS), (WIDTH - 95, PEER)):
        head += [bar(x, 8, 12, 12, COLOURS[side]), text(x + 17, 14, side)]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height:.0f}" width="{WIDTH}" role="img"'
            ' font-family="Helvetica, Arial, DejaVu Sans, sans-serif" font-size="13">',
            f"<title>{escape(title)}</title>",
            *head,
            *shapes,
            "</svg>\n",
        ]
    )


def comparison(results: Results) -> str | None:
    """A pair of bars for each row that both sides ran, scaled so that the peer's are all of one length."""
    rows = [
        (name, row, times)
        for name, row in results.rows.items()
        if (times := ratio(row)) and row_verdict(row, results.logits) != VOID
    ]
    if not rows:
        return None
    left, top, pitch = 300, 56, 34
    unit = (WIDTH - left - 120) / max(1, *(times for _, _, times in rows))
    shapes = []
    for index, (name, row, times) in enumerate(rows):
        y = top + index * pitch
        shapes.append(text(left - 10, y + 13, name, "end"))
        for side, length, offset, note in ((OURS, times, 0, f" ({times:.2f}×)"), (PEER, 1, 14, "")):
            shapes.append(bar(left, y + offset, length * unit, 12, COLOURS[side]))
            figure = f"{row[side]['tokens_per_second']:,.0f}{note}"
            shapes.append(text(left + length * unit + 6, y + offset + 6, figure, colour=COLOURS[side]))
    return document(f"Tokens a second, each row to the scale of {PEER}'s", results, top + len(rows) * pitch, shapes)


def round_step(span: float) -> float:
    """Return 1, 2 or 5 times a power of ten, such that at most six steps cover `span`."""
    power = 10.0 ** math.floor(math.log10(span / 6))
    return next(factor * power for factor in (1, 2, 5, 10) if 6 * factor * power >= span)


def curve(results: Results) -> str | None:
    """Throughput over the number of sequences, which has a logarithmic axis."""
    points = [point for side in results.curves.values() for point in side]
    if not points:
        return None
    left, right, top, bottom = 64, WIDTH - 24, 60, 350
    doublings = max(1, math.ceil(math.log2(max(count for count, _ in points))))
    highest = max(rate for _, rate in points)
    step = round_step(highest)
    steps = math.ceil(highest / step)

    def place(count: int, rate: float) -> tuple[float, float]:
        return left + (right - left) * math.log2(count) / doublings, bottom - (bottom - top) * rate / (steps * step)

    shapes = [text((left + right) / 2, bottom + 38, "Sequences", "middle")]
    for rate in (i * step for i in range(steps + 1)):
        _, y = place(1, rate)
        shapes += [rule(left, y, right - left, 0), text(left - 10, y, f"{rate:,g}", "end")]
    for count in (2**i for i in range(doublings + 1)):
        x, _ = place(count, 0)
        shapes += [rule(x, top, 0, bottom - top), text(x, bottom + 16, str(count), "middle")]
    for side, measured in results.curves.items():
        corners = [place(count, rate) for count, rate in measured]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
        shapes.append(f'<polyline points="{path}" fill="none" stroke="{COLOURS[side]}" stroke-width="2"/>')
        shapes += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{COLOURS[side]}"/>' for x, y in corners]
    return document("Decoding: tokens a second of all sequences together", results, bottom + 52, shapes)


def write_all(results: Results, folder: Path) -> None:
    """Leaves out a chart that has nothing to show."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, drawing in (("race.svg", comparison(results)), ("curve.svg", curve(results))):
        if drawing:
            (folder / name).write_text(drawing, encoding="utf-8")
