from pathlib import Path

import pytest

from logits import Driver


@pytest.fixture
def driver(build_dir: Path, tmp_path: Path) -> Driver:
    program = build_dir / "drive_logits"
    if not program.exists():
        pytest.fail(f"{program} is missing: run scripts/build drive_logits")
    return Driver(program, tmp_path / "logits.f32")
