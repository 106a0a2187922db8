"""Qwen3.5 reaches the fast kernels of the delta net, and takes the scan where it must."""

import re

import numpy as np
import pytest

import families
import faults
from logits import FLOAT_BOUND, assert_close

VULKAN = ["--device", "Vulkan0", "--device-profile", "no-matrix"]  # which has fewer kernels to build
ONE_STEP = ["-ub", "128"]


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return families.make("qwen35", tmp_path_factory.mktemp("qwen35"))


@pytest.fixture
def run(driver, qwen, tmp_path, monkeypatch):
    def checked(flags: list[str], **chosen) -> tuple[set[str], list[str]]:
        """The delta net's kernels that ran outside the trials, and the rungs that were dropped."""
        for name, value in faults.variables(tmp_path, census=1, **chosen).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("VKSERVE_VULKAN_VALIDATION", "0")  # it sees only the faults
        result = driver.run(qwen.path, [*VULKAN, *flags], qwen.sequences)
        assert result.returncode == 0 and "CPU" not in result.stderr, result.stderr
        assert_close(qwen.logits, np.fromfile(driver.output, "<f4").reshape(qwen.logits.shape), FLOAT_BOUND)
        events = faults.events(tmp_path, "ran")
        main = events[-1][0]
        ran = {details.split()[1] for process, details in events if process == main}
        return ran & {"delta_scan", "delta_carry", "delta_step"}, re.findall(
            r"slower kernels in place of (.*?):", result.stderr
        )

    return checked


@pytest.mark.parametrize("flags", [[], ONE_STEP], ids=["small-steps", "one-step"])
def test_prompts_take_chunks_and_decoding_the_single_step(run, flags):
    kernels, dropped = run(flags)
    assert (kernels - {"delta_scan"}, dropped) == ({"delta_carry", "delta_step"}, [])  # a prompt's end may be short


def test_deterministic_prompts_take_the_scan(run):
    assert run([*ONE_STEP, "--deterministic"]) == ({"delta_scan"}, [])


@pytest.mark.parametrize(
    "fault", [{"corrupt": "delta_solve"}, {"fail": "delta_carry"}, {"corrupt": "delta_step"}], ids=str
)
def test_a_bad_kernel_leaves_all_to_the_scan(run, fault):
    assert run(ONE_STEP, **fault) == ({"delta_scan"}, ["the fast delta net"])
