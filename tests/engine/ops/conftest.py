import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="session")
def run_op(build_dir):
    def run(op, **fields):
        """Runs an op on the reference, and gives its arrays as they are afterwards. Raises ValueError if it is refused.

        The keywords are the fields of its struct (`in_` for `in`): arrays for regions, numbers otherwise, and None for
        one that keeps its default. See tests/drivers/ops.cpp.
        """
        given = {name: np.asarray(value) for name, value in fields.items() if value is not None}
        arrays = {name: value for name, value in given.items() if value.ndim > 0}
        numbers = [f"{name}={float(value)!r}" for name, value in given.items() if value.ndim == 0]
        with tempfile.TemporaryDirectory() as folder:
            files = {name: Path(folder, name.rstrip("_")) for name in arrays}
            for name, array in arrays.items():
                array.tofile(files[name])
            done = subprocess.run([build_dir / "drive_ops", op, folder, *numbers], capture_output=True, text=True)
            if done.returncode == 1:
                raise ValueError(done.stderr)
            done.check_returncode()
            after = {name: np.fromfile(files[name], old.dtype).reshape(old.shape) for name, old in arrays.items()}
        return SimpleNamespace(**after)

    return run
