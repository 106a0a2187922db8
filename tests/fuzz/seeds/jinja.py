"""Writes a template into a folder for each of the expressions that are compared with Jinja itself."""

import sys
from pathlib import Path

EXPRESSIONS = Path(__file__).resolve().parents[2] / "server/chat/expressions.txt"

if __name__ == "__main__":
    for number, line in enumerate(EXPRESSIONS.read_text(encoding="utf-8").splitlines()):
        if line and not line.startswith("#"):
            Path(sys.argv[1], f"expression-{number}").write_text("{{ " + line + " }}", encoding="utf-8")
