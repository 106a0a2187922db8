import json
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def drive(build_dir):
    def run(model: Path, texts=()) -> dict:
        command = [build_dir / "drive_tokenizer", model]
        return json.loads(subprocess.check_output(command, input=json.dumps(texts).encode()))

    return run


@pytest.fixture
def tokenize(vkserve):
    def run(model: Path, text: bytes = b"") -> subprocess.CompletedProcess:
        return subprocess.run([vkserve, "tokenize", "-m", model], input=text, capture_output=True, check=False)

    return run
