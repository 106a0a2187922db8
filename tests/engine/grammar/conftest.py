import json
import subprocess

import pytest


@pytest.fixture(scope="session")
def drive(build_dir):
    """Run cases through tests/drivers/grammar.cpp, on its own small vocabulary or a model's."""

    def run(cases, *model):
        done = subprocess.run(
            [build_dir / "drive_grammar", *model], input=json.dumps(cases), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
