from collections.abc import Iterator
from pathlib import Path

import pytest
from image_driver import Driver


@pytest.fixture(scope="session")
def images(build_dir: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Driver]:
    driver = Driver(build_dir / "drive_images", tmp_path_factory.mktemp("images"))
    yield driver
    driver.close()
