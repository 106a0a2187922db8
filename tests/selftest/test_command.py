"""`vkserve selftest`: its reports, and that it catches kernels and devices that are really faulty."""

import json
import os
import re
import subprocess

import pytest

import broken_kernels
import faults

BASELINE = ["--device", "Vulkan0", "--device-profile", "baseline"]
WHOLE_NUMBERS = ["--case", "Q8_0:131 x416 bias residual, 1 rows, whole numbers"]


@pytest.fixture
def selftest(vkserve):
    def run(*flags, env=None):
        return subprocess.run(
            [vkserve, "selftest", *flags], env=os.environ | (env or {}), capture_output=True, text=True, timeout=120
        )

    return run


def test_a_case_runs_once_for_each_set_of_kernels(selftest):
    done = selftest("--device", "Vulkan0", "--json", *WHOLE_NUMBERS)
    report = json.loads(done.stdout)
    assert (done.returncode, report["format_version"], report["passed"], report["failed"]) == (0, 1, 3, 0)
    assert {entry["rung"] for entry in report["ops"]} == {"baseline", "subgroups", "matrices"}
    products = {kernel.split()[0] for kernel in report["kernels"] if "Q8_0" in kernel}
    assert products == {"matmul/baseline", "matmul/one_row", "matmul/matrix"}


def test_the_cpu_needs_no_driver(selftest):
    done = selftest("--device", "none", "-o", "hadamard,GET_ROWS", env={"VK_DRIVER_FILES": "/dev/null"})
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^([A-Z_]+) +CPU ", done.stdout, re.MULTILINE) == ["GET_ROWS", "HADAMARD"]
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed", done.stdout.splitlines()[-1])


def test_a_format_is_matched_as_a_whole_word(selftest):
    done = selftest(*BASELINE, "--json", "-o", "MUL_MAT", "--format", "f16", "--case", ":16 x256, 1 rows, whole")
    assert [kernel.split()[1] for kernel in json.loads(done.stdout)["kernels"]] == ["F16"]  # and not BF16


@pytest.mark.parametrize(("flag", "value", "known"), [("-o", "MATMUL", "MUL_MAT"), ("--format", "", "Q4_K")])
def test_an_unknown_name_lists_the_known(selftest, flag, value, known):
    done = selftest(flag, value)
    assert done.returncode == 2
    assert known in done.stderr


def test_running_nothing_is_a_failure(selftest):
    done = selftest("--device", "none", "--case", "no such shape")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "0 passed, 0 failed")


def test_one_dropped_term_is_caught_and_described(selftest, tmp_path):
    done = selftest(*BASELINE, *WHOLE_NUMBERS, env=broken_kernels.variables(tmp_path, "dropped term"))
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "0 passed, 1 failed")
    for line in [
        r"build: +vkserve \d.*shaders [0-9a-f]+.*",
        r"driver: +llvmpipe Mesa .*",
        r"limits: +128 threads and 16384 shared bytes .*",
        r"profile: +baseline",
        f"FAILED MUL_MAT {WHOLE_NUMBERS[1]}",
        r"  kernel: matmul/baseline Q8_0 \[128, 416, .*\]",
        r"  error: [1-9]\d*, tolerance: 0.25",
    ]:
        assert re.search(f"^{line}$", done.stdout, re.MULTILINE), done.stdout


def test_a_stray_write_is_caught(selftest, tmp_path):
    done = selftest(*BASELINE, *WHOLE_NUMBERS, "--json", env=broken_kernels.variables(tmp_path, "stray write"))
    [failure] = json.loads(done.stdout)["failures"]
    assert (done.returncode, failure["error"], failure["problem"]) == (1, 0, "wrote past a buffer of 524 bytes")


@pytest.mark.parametrize("fault", ["fail", "wreck"])
def test_the_cases_go_on_after_a_kernel_that_cannot_be_built_or_loses_the_device(selftest, tmp_path, fault):
    env = faults.variables(tmp_path, **{fault: "rows_embed_q4_0"})
    done = selftest(*BASELINE, "--json", "--case", "Q4_0 x416", "--case", "Q8_0 x416", "-o", "GET_ROWS", env=env)
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert [failure["shape"] for failure in report["failures"]] == ["Q4_0 x416"]
    assert report["failures"][0]["problem"]
    assert (report["passed"], report["not_run"]) == (1, 0)


def test_a_device_that_flushes_subnormal_halves_is_right_on_the_baseline_and_gets_no_more(selftest, tmp_path):
    done = selftest(
        "--device", "Vulkan0", "--json", "--case", "1 rows, subnormal", env=faults.variables(tmp_path, flush="matmul")
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"]) == (0, 24), done.stdout
    assert [entry["rung"] for entry in report["rejected"]] == ["the one-row product", "the matrix product"]


def test_a_device_that_is_opened_again_keeps_its_rungs_without_another_trial(selftest, tmp_path):
    env = faults.variables(tmp_path, wreck="rows_embed_q4_0")
    done = selftest(*BASELINE, "--case", "Q4_0 x416", "--case", "Q8_0 x416", "-o", "GET_ROWS", env=env)
    assert "opening it again" in done.stderr
    child, *own = [process for process, _ in faults.events(tmp_path, "device")]
    assert len(own) == 2 and own[0] == own[1] != child
