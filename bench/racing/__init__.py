"""The parts of the races in bench/. Importing the package makes the modules of tools/ importable too."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))
