"""--check-results passes sound kernels on a model, and names the first op of a broken one."""

import os
import re
import subprocess
import sys

import pytest

import broken_kernels
from lavapipe import ROOT

BASELINE = ["--device", "Vulkan0", "--device-profile", "baseline"]


@pytest.fixture(scope="module")
def check(vkserve, tmp_path_factory):
    model = tmp_path_factory.mktemp("model") / "tiny.gguf"
    subprocess.run([sys.executable, ROOT / "tools/make_model.py", "tiny-qwen3", "q8_0", model], check=True)

    def run(*flags, command=("run", "-p", "Hello", "-n", "3", "-s", "1", "-c", "256"), env=None):
        command = [vkserve, *command, "-m", model, *flags]
        return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, errors="replace")

    return run


def agreed(log: str) -> dict[str, int]:
    return {device: int(count) for count, device in re.findall(r"(\d+) ops on (\w+) agreed", log)}


@pytest.mark.parametrize("flags", [["--device", "Vulkan0"], [*BASELINE, "-ngl", "3", "-ctk", "q4_0", "-ctv", "q8_0"]])
def test_sound_kernels_agree_and_give_the_same_text(check, flags):
    done = check(*flags, "--check-results")
    assert done.returncode == 0, done.stderr
    assert set(agreed(done.stderr)) == ({"CPU", "Vulkan0"} if "-ngl" in flags else {"Vulkan0"})
    assert sum(agreed(done.stderr).values()) >= 3 * 4 * 5  # steps, layers, ops
    assert done.stdout == check(*flags).stdout


def test_one_dropped_term_is_named(check, tmp_path):
    # With the first two layers on the CPU, the third is the first to meet the kernel.
    broken = broken_kernels.variables(tmp_path, "dropped term in 13 rows")
    done = check(*BASELINE, "-ngl", "3", "--check-results", command=["bench", "-p", "13", "-n", "0"], env=broken)
    assert done.returncode == 1
    assert re.search(
        r"Vulkan0 diverges in layer 2, at op 1 of the step: MUL_MAT Q8_0:512\+Q8_0:256\+Q8_0:256 x256 norm, 13 rows; "
        r"kernels .*matmul/baseline Q8_0 \[.*\]; error 0\.\d+, tolerance 0\.0005",
        done.stderr,
    ), done.stderr
