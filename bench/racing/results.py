"""What a race has measured, in the form of its JSON file. Verdicts are not stored: they follow from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from racing.table import Row

Json = dict[str, Any]


@dataclass
class Results:
    machine: Json = field(default_factory=dict)
    ceilings: dict[str, float | None] = field(default_factory=dict)  # gigabytes_per_second, teraflops
    rows: dict[str, Json] = field(default_factory=dict)  # by name: what expect() sets, and each side's figures
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # by side: sequences, tokens a second
    logits: list[Json] = field(default_factory=list)  # model, work, against; then rows, mean_kl, largest_kl, or error
    servers: dict[str, Json] = field(default_factory=dict)  # by side: times to start, memory, idle CPU
    scaling: dict[str, Json] = field(default_factory=dict)  # by load: seconds, memory, and the usual load's name
    steps: list[Json] = field(default_factory=list)  # name, seconds, error

    def expect(self, row: Row) -> None:
        self.rows[row.name] = {"model": str(row.model), "target": row.target, "gap_limit_ms": row.gap_limit_ms}
        if row.profile:
            self.rows[row.name]["profile"] = row.profile

    def offer(self, row: Row, side: str, tokens_per_second: float, **details: object) -> None:
        """Of several figures for one row and side, the best stays."""
        entry = self.rows[row.name]
        if side not in entry or tokens_per_second > entry[side]["tokens_per_second"]:
            entry[side] = {"tokens_per_second": tokens_per_second, **details}

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        return Results(**json.loads(path.read_text()))
