import json

import pytest

from promotion import STORED, Workshop


@pytest.fixture(scope="session")
def workshop(vkserve, tmp_path_factory) -> Workshop:
    return Workshop(tmp_path_factory.mktemp("promotion"))


@pytest.fixture
def recorded(vkserve):
    """Gives fresh copies of a clean build's report from lavapipe, with one request: "hello"."""
    return lambda: json.loads((STORED / "v1/candidate.json").read_text())
