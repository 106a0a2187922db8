"""The logits do not depend on a device's subgroups, even where its driver misreports them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from logits import FLOAT_BOUND, REFERENCE, SEQUENCES, assert_close

MAKE_MODEL = Path(__file__).resolve().parents[2] / "tools/make_model.py"
MATRICES = ["the matrix product", "matrix attention", "decode attention"]


# At 128 bits its 4 lanes nominate no rung. Above 256 its cooperative matrices crash, and at 1024 it also reports
# 32 lanes and runs 16.
@pytest.mark.parametrize(("bits", "rejected"), [(128, []), (512, MATRICES), (1024, ["the one-row product", *MATRICES])])
def test_lavapipe_at_other_widths(driver, tmp_path, monkeypatch, bits, rejected):
    model = tmp_path / "tiny.gguf"
    subprocess.run([sys.executable, MAKE_MODEL, "tiny-qwen3", "q8_0", model], check=True)  # its norms of heads too
    expected = driver.logits(model, REFERENCE, SEQUENCES[:1])
    monkeypatch.setenv("LP_NATIVE_VECTOR_WIDTH", str(bits))
    result = driver.run(model, ["--device", "Vulkan0"], SEQUENCES[:1])
    assert result.returncode == 0, result.stderr
    assert f"{bits} bits" in result.stderr
    assert re.findall(r"slower kernels in place of (.*?):", result.stderr) == rejected
    assert "CPU" not in result.stderr
    assert_close(expected, np.fromfile(driver.output, "<f4").reshape(expected.shape), FLOAT_BOUND)
