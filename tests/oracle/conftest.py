import functools
from pathlib import Path

import pytest

from logits import Driver


@pytest.fixture
def driver(build_dir: Path, tmp_path: Path) -> Driver:
    program = build_dir / "drive_logits"
    if not program.exists():
        pytest.fail(f"{program} is missing: run scripts/build drive_logits")
    return Driver(program, tmp_path / "logits.f32")


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    """Gives a tiny model by its name in FAMILIES."""
    import families  # which loads torch

    return functools.cache(functools.partial(families.make, folder=tmp_path_factory.mktemp("families")))


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """Gives a tiny model that takes images, with its pictures, by its name in tiny_vision.FAMILIES."""
    import vision_examples  # which loads torch

    return functools.cache(functools.partial(vision_examples.make, folder=tmp_path_factory.mktemp("vision")))
