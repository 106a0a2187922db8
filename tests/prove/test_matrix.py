"""The whole self-test on lavapipe: at each width, under each profile, and under GPU-assisted validation.

scripts/prove runs these. Most of their time goes to compiling shaders, and runs at one width share Mesa's cache.
"""

import json
import os
import re
import subprocess

import pytest

import broken_kernels
from lavapipe import GPU_ASSISTED, ROOT, shader_modules

MATRIX_RUNGS = ["the matrix product", "matrix attention", "decode attention"]

# By width, the rungs that run and those that are rejected. Subgroups of 4 lanes leave only delta; lavapipe's
# matrices crash unless it has 8; and at 1024 bits it reports 32 lanes and runs 16.
WIDTHS = {
    128: ({"baseline", "delta"}, []),
    256: ({"baseline", "delta", "subgroups", "matrices", "best"}, []),
    512: ({"baseline", "delta", "subgroups"}, MATRIX_RUNGS),
    1024: ({"baseline"}, ["the one-row product", *MATRIX_RUNGS]),
}

# By profile, the width that is nearest to such a device's subgroups, and the rungs that run.
PROFILES = {
    "baseline": (128, {"baseline"}),
    "no-matrix": (256, {"baseline", "delta", "subgroups"}),
    "intel-igpu": (256, {"baseline", "delta"}),
    "adreno702": (512, {"baseline"}),
    "adreno750": (512, {"baseline", "delta", "subgroups"}),
    "mali": (512, {"baseline", "delta", "subgroups"}),
    "pi5": (512, {"baseline"}),
}
NOT_FOR_OPS = {"rows/copy", "rows/tally", "matmul/probe", "control/aligned_store"}


@pytest.fixture
def selftest(vkserve, tmp_path):
    def run(width, *flags, env=None, validate=True):
        """Returns the report and the log. Trials at load are not remembered from another run."""
        variables = {
            "LP_NATIVE_VECTOR_WIDTH": str(width),
            "MESA_SHADER_CACHE_DIR": str(ROOT / f"build/mesa-cache/{width}"),
            "VKSERVE_PIPELINE_CACHE": str(tmp_path),
            "VKSERVE_VULKAN_VALIDATION": "1" if validate else "0",
        }
        done = subprocess.run(
            [vkserve, "selftest", "--device", "Vulkan0", "--json", *flags],
            env=os.environ | variables | (env or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1) and done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert f"{width} bits" in report["system"]["product"]
        assert (done.returncode == 0) == (report["failed"] == 0 and not report["stopped"])
        return report, done.stderr

    return run


def assert_passed(report, rungs, rejected):
    assert (report["failures"], report["stopped"]) == ([], "")
    assert [entry["rung"] for entry in report["rejected"]] == rejected
    assert {entry["rung"] for entry in report["ops"]} == rungs


def assert_every_shader_ran(*reports):
    kernels = [kernel for report in reports for kernel in report["kernels"]]
    ran = {kernel.split(" [")[0].replace(" ", ".").lower() for kernel in kernels}
    assert set(shader_modules()) - ran == NOT_FOR_OPS


def deterministic_report(selftest, env=None):
    """That mode shares most of its code, so a product and attention with a window and sinks stand for the rest."""
    cases = ["--case", "Q8_0:131 x416 bias residual", "--case", "window 37"]
    report, log = selftest(256, "--deterministic", *cases, env=env)
    assert "Vulkan validation" not in log
    assert_passed(report, {"baseline", "subgroups", "matrices"}, [])
    return report


@pytest.mark.parametrize("width", [128, 256, 512], ids="at{}".format)
def test_width(selftest, width):
    report, _ = selftest(width, validate=width == 256)  # which has every kernel
    assert_passed(report, *WIDTHS[width])
    if width == 256:
        assert_every_shader_ran(report, deterministic_report(selftest))
        assert report["system"]["subnormal_halves"] == "used in matrix products"


@pytest.mark.parametrize("profile", PROFILES, ids=lambda name: f"{name}-at{PROFILES[name][0]}")
def test_profile(selftest, profile):
    width, rungs = PROFILES[profile]
    report, _ = selftest(width, "--device-profile", profile, validate=profile == "baseline")  # the fewest features
    assert report["system"]["profile"] == profile
    assert_passed(report, rungs, [])


def test_a_misreported_subgroup_size_leaves_the_adreno_shapes_right(selftest):
    report, _ = selftest(1024, "-o", "MUL_MAT", "--case", ":16 x256", "--case", ":1057 x129")
    assert_passed(report, *WIDTHS[1024])


def test_every_profile_is_listed_here(vkserve):
    refusal = subprocess.run([vkserve, "selftest", "--device-profile", "?"], capture_output=True, text=True).stderr
    assert set(re.search(r"takes one of (.*), not", refusal)[1].split(", ")) == set(PROFILES)


def test_gpu_assisted_validation_is_silent(selftest):
    report, log = selftest(256, env=GPU_ASSISTED)
    assert "Vulkan validation" not in log
    assert_passed(report, *WIDTHS[256])
    assert_every_shader_ran(report, deterministic_report(selftest, GPU_ASSISTED))


def test_gpu_assisted_validation_catches_a_false_alignment(selftest, tmp_path):
    broken = broken_kernels.variables(tmp_path, "false alignment")
    flags = ["--device-profile", "baseline", "--case", f"{broken_kernels.FORMAT}:131 x416, 1 rows"]
    assert selftest(256, *flags, env=broken)[0]["passed"] == 2  # with ordinary and with subnormal scales
    failures = selftest(256, *flags, env=broken | GPU_ASSISTED)[0]["failures"]
    assert ["align" in failure["problem"] for failure in failures] == [True, True]
