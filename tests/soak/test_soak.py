"""The soak's verdict passes a steady server, and fails for each thing that it is meant to catch."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import verdict

STEADY = verdict.Sample(
    sequences=0, total=64, held=0, cached=40, free=24, resident_mib=50, anonymous_mib=30, threads=5, descriptors=6
)
EVENTS = dict.fromkeys(verdict.REQUIRED_EVENTS, 1)


def judge(samples: list[verdict.Sample], events: dict[str, int] = EVENTS) -> list[str]:
    return list(verdict.problems(samples, events, allowed_mib=4))


def run_soak(*command: object) -> subprocess.CompletedProcess:
    shortest = [sys.executable, Path(__file__).with_name("soak.py"), "--minutes", "0", "--pauses", "6"]
    return subprocess.run([*shortest, "--", *command], capture_output=True, text=True)


def test_warm_up_and_a_passing_peak_are_no_growth():
    sizes = [20, 35, 45, 50, 50, 50, 50, 50, 50, 50, 50, 70]
    assert judge([replace(STEADY, resident_mib=size) for size in sizes]) == []


@pytest.mark.parametrize("measure", ["resident_mib", "anonymous_mib", "threads", "descriptors"])
def test_growth_fails(measure):
    (problem,) = judge([replace(STEADY, **{measure: 50 + 2 * pause}) for pause in range(12)])
    assert "grew by 12" in problem


@pytest.mark.parametrize("fault", [{"held": 1, "free": 23}, {"free": 23}, {"cached": 41}, {"sequences": 1}], ids=str)
def test_one_page_or_sequence_astray_fails_even_in_warm_up(fault):
    (problem,) = judge([replace(STEADY, **fault), *[STEADY] * 11])
    assert problem.startswith("pause 1:")


@pytest.mark.parametrize("event", verdict.REQUIRED_EVENTS)
def test_a_run_that_was_too_gentle_fails(event):
    assert judge([STEADY] * 12, EVENTS | {event: 0}) == [f"the run saw no {event}"]


def test_a_real_server_that_grows_and_is_never_overloaded_fails(vkserve):
    """The prefix cache keeps filling so large a KV cache, whose memory becomes resident as it is written."""
    result = run_soak(vkserve, "--device", "none", "-t", "1", "-c", "262144", "--max-queued", "1000")
    assert result.returncode == 1, result.stderr
    for problem in ("resident memory grew", "the run saw no 429s", "the run saw no preemptions"):
        assert f"FAILED: {problem}" in result.stdout


def test_an_unexpected_status_fails(vkserve):
    result = run_soak(vkserve, "--device", "none", "-t", "1", "-c", "256")
    assert result.returncode == 1
    assert "gave 400, not 200" in result.stdout
