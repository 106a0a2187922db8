"""Runs the scenarios of stress.py that are quick. Run that program itself for all of them."""

import subprocess
import sys
from pathlib import Path

import pytest

import stress

# Scenarios that must fail until the feature exists.
MISSING_FEATURES = {"circular-schema": "structured output", "deep-schema": "structured output"}
LEFT_OUT = {
    "repeatable-loaded": "needs batch-invariant kernels, but may pass by chance",
    "repeatable-cached": "the same",
    "sigterm": "its answers must end within the time to drain, which depends on the machine",
    "huge-word": "takes seconds",
    "disconnect-queued": "takes seconds",
    "memory": "takes seconds",
}


def run(vkserve: Path, scenarios: list[str]) -> None:
    options = ["--only", ",".join(scenarios), "--quick", "20"]
    command = [sys.executable, stress.__file__, *options, "--", vkserve, "--device", "none"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_scenarios(vkserve):
    run(vkserve, [name for name in stress.SCENARIOS if name not in MISSING_FEATURES | LEFT_OUT])


@pytest.mark.parametrize(
    "scenario",
    [pytest.param(name, marks=pytest.mark.xfail(reason=f"needs {need}")) for name, need in MISSING_FEATURES.items()],
)
def test_scenario_of_a_missing_feature(vkserve, scenario):
    run(vkserve, [scenario])
