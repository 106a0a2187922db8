"""A device's limits on grids, allocations and time change no logit."""

from pathlib import Path

import numpy as np
import pytest

import faults
from logits import FLOAT_BOUND, REFERENCE, SEQUENCES, Sequence, assert_close
from tiny_gguf import draft, with_biases

BEST = ["--device", "Vulkan0"]
BASELINE = [*BEST, "--device-profile", "baseline"]
ONE = SEQUENCES[:1]
MIB = 1 << 20


@pytest.fixture(scope="module")
def model(tmp_path_factory) -> Path:
    return draft().write(tmp_path_factory.mktemp("limits") / "model.gguf")


@pytest.fixture
def shim(monkeypatch, tmp_path):
    """Starts a new log of events, with these faults."""

    def start(**settings: object) -> None:
        (tmp_path / "vulkan.log").unlink(missing_ok=True)
        for name, value in faults.variables(tmp_path, **settings).items():
            monkeypatch.setenv(name, value)

    return start


def own_events(folder: Path, kind: str) -> list[str]:
    """Of the program itself, and not of the children that try its kernels first."""
    events = faults.events(folder, kind)
    return [details for process, details in events if process == events[-1][0]]


def submissions(folder: Path) -> int:
    return len(own_events(folder, "submit"))


@pytest.mark.parametrize("flags", [BEST, BASELINE], ids=["best", "baseline"])
def test_cutting_grids_and_submissions_changes_no_bit(driver, model, shim, monkeypatch, tmp_path, flags):
    def run(milliseconds: str) -> tuple[np.ndarray, int]:
        shim()
        monkeypatch.setenv("VKSERVE_SUBMISSION_MS", milliseconds)
        return driver.logits(model, flags), submissions(tmp_path)

    whole, few = run("0")
    monkeypatch.setenv("VKSERVE_DEVICE_LIMITS", "groups=7")
    cut, many = run("1e-6")
    assert np.array_equal(whole, cut)
    assert many > 5 * few


def test_a_deep_prompt_stays_under_a_watchdog_only_if_it_is_cut(driver, model, shim, monkeypatch, tmp_path):
    flags, deep = [*BASELINE, "-ub", "512"], [Sequence([5] * 1024, [7])]
    monkeypatch.setenv("VKSERVE_SUBMISSION_MS", "0")
    driver.logits(model, flags, deep)  # compiles the kernels
    shim(watchdog=10**9)
    whole = driver.logits(model, flags, deep)
    watchdog = max(map(float, own_events(tmp_path, "took"))) / 2

    shim(watchdog=round(watchdog))
    assert "the device was lost" in driver.run(model, flags, deep).stderr
    monkeypatch.setenv("VKSERVE_SUBMISSION_MS", str(watchdog / 20))  # as 100 ms is to amdgpu's limit
    assert np.array_equal(whole, driver.logits(model, flags, deep))


def test_a_segment_that_the_driver_drops_is_noticed(driver, model, shim, monkeypatch, tmp_path):
    monkeypatch.setenv("VKSERVE_SUBMISSION_MS", "1e-6")
    shim()
    driver.logits(model, BASELINE, ONE)
    shim(drop=submissions(tmp_path) - 8)  # within the last step
    result = driver.run(model, BASELINE, ONE)
    assert result.returncode == 1 and "work as done that it did not do" in result.stderr


def test_matrices_past_the_largest_allocation_are_sharded(driver, shim, monkeypatch, tmp_path):
    # Each of the table, the head and the feed-forward's matrices takes two shards, or three.
    plain = draft(layers=1, ffn=2176, vocab=4203)
    sequences = [Sequence([5, 2039, 2040, 4079, 4202], [4080, 7])]
    monkeypatch.setenv("VKSERVE_DEVICE_LIMITS", f"allocation={MIB}")
    for model, flags in [(plain, BEST), (with_biases(plain), BASELINE)]:
        path = model.write(tmp_path / "model.gguf")
        expected = driver.logits(path, REFERENCE, sequences)
        shim()
        assert_close(expected, driver.logits(path, flags, sequences), FLOAT_BOUND)
        assert max(int(size) for _, size in faults.events(tmp_path, "allocation")) <= MIB


@pytest.mark.parametrize(
    ("name", "value"),
    [("VKSERVE_DEVICE_LIMITS", "groups=0"), ("VKSERVE_DEVICE_LIMITS", "threads=4"), ("VKSERVE_SUBMISSION_MS", "soon")],
)
def test_a_bad_setting_is_refused_by_name(driver, model, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    result = driver.run(model, BASELINE, ONE)
    assert result.returncode == 1 and name in result.stderr and value in result.stderr
