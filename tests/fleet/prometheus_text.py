"""Reads Prometheus's text format."""

import re
from typing import NamedTuple


class Series(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def parse_metrics(text: str) -> list[Series]:
    lines = re.findall(r"^([\w:]+)(\{.*\})? (\S+)$", text, re.MULTILINE)
    return [Series(name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)) for name, labels, value in lines]
