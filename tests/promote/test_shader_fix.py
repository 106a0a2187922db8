"""Whole builds with planted faults (see planted/), validated on lavapipe under the real layer."""

import hashlib
import json
import subprocess
from collections import Counter

import pytest

import faults
from lavapipe import ROOT
from promotion import (
    ACCEPTANCE,
    BLOCKED,
    BUILD,
    COVERAGE,
    INCONCLUSIVE,
    ON_CPU,
    ON_LAVAPIPE,
    OUTPUTS,
    PROMOTE,
    SHADERS,
    VUID,
    Verdicts,
    chat,
)

CHAT_ALONE = {"requests": [chat()]}
REQUIRED = {"coverage": [{"op": "IM2COL", "type": "f16"}, {"op": "IM2COL_3D", "type": "f16"}]}
REACHES_IM2COL = CHAT_ALONE | REQUIRED | {"selftest": [{"op": "IM2COL"}, {"op": "IM2COL_3D"}]}


@pytest.fixture(scope="module")
def report(workshop):
    made = {}

    def of(build: str, workload: dict = REACHES_IM2COL) -> dict:
        key = build, json.dumps(workload)
        if key not in made:
            made[key] = workshop.validate(workload, *ON_LAVAPIPE, build=build)
        return made[key]

    return of


def test_the_vuid_goes_from_some_to_zero_and_is_called_fixed(report):
    before, after = report("vkserve_misaligned"), report("vkserve")
    found = before["shader_validation"]["violations"]
    assert [(one["vuid"], one["kernel"]) for one in found] == [(VUID, f"image/im2col [128, {f16}]") for f16 in (0, 1)]
    assert all(one["count"] > 10 for one in found)  # where the layer stops by default
    assert [after["shader_validation"][key] for key in ("status", "control_caught", "violations")] == [
        "clean",
        True,
        [],
    ]

    for flags in ([], ["--vuid", VUID], ["--vuid", "06315", "--vuid-op", "im2col:F16,IM2COL_3D"]):
        verdicts = Verdicts(before, after, *flags)
        assert (verdicts.exit, verdicts.results(SHADERS)) == (PROMOTE, {"candidate": "clean", VUID: "fixed"})
    assert verdicts.results(COVERAGE) == {
        "candidate": "ran",
        "IM2COL f16": "reached",
        "IM2COL_3D f16": "reached",
        "image/im2col": "changed, reached",
    }


def test_the_reverse_order_blocks(report):
    verdicts = Verdicts(report("vkserve"), report("vkserve_misaligned"))
    assert (verdicts.unpassed, verdicts.results(SHADERS)) == ({SHADERS: "blocked"}, {VUID: "new"})


def test_a_workload_that_misses_the_ops_says_not_exercised(report):
    before, after = (report(build, CHAT_ALONE) for build in ("vkserve_misaligned", "vkserve"))
    assert before["shader_validation"]["status"] == "clean"
    for flags in ([], ["--vuid-op", "IM2COL"]):
        verdicts = Verdicts(before, after, "--vuid", VUID, *flags)
        assert (verdicts.exit, verdicts.results(SHADERS)[VUID]) == (INCONCLUSIVE, "not exercised")
    assert verdicts.results(COVERAGE)["image/im2col"] == "changed, not reached"

    verdicts = Verdicts(report("vkserve_misaligned"), after, "--allow", "workload")
    assert (verdicts.unpassed, verdicts.results(SHADERS)[VUID]) == ({SHADERS: "inconclusive"}, "not exercised")


def test_a_fix_needs_every_op_that_ran_the_faulty_kernel(report):
    flat = report("vkserve", CHAT_ALONE | REQUIRED | {"selftest": [{"op": "IM2COL"}]})
    verdicts = Verdicts(report("vkserve_misaligned"), flat, "--allow", "workload")
    assert verdicts.results(SHADERS)[VUID] == "not exercised" and "IM2COL_3D f16" in verdicts.detail(SHADERS, VUID)
    assert verdicts.results(COVERAGE)["IM2COL_3D f16"] == "lost"

    verdicts = Verdicts(flat, flat, "--vuid", VUID)
    assert verdicts.unpassed == {COVERAGE: "inconclusive", SHADERS: "inconclusive"}
    assert verdicts.results(SHADERS)[VUID] == "not exercised"


def test_two_clean_builds_say_not_reproduced(report):
    verdicts = Verdicts(report("vkserve_aligned"), report("vkserve"), "--vuid", VUID)
    assert (verdicts.exit, verdicts.results(SHADERS)[VUID]) == (PROMOTE, "not reproduced")


def test_a_cleared_warning_with_a_failed_or_unsigned_item_still_blocks(report, tmp_path):
    after = json.loads(json.dumps(report("vkserve")))
    after["requests"][0]["sign_off"] = ["Is it polite?"]
    signed = tmp_path / "signed.yaml"
    signed.write_text(f"- {{request: hello, output: {after['requests'][0]['output_hash']}, by: the reviewer}}")

    def judge(*flags):
        verdicts = Verdicts(report("vkserve_misaligned"), after, "--vuid", VUID, *flags)
        assert verdicts.results(SHADERS)[VUID] == "fixed"
        return verdicts.unpassed

    assert judge() == {ACCEPTANCE: "blocked"}
    assert judge("--sign-off", signed) == {}
    after["requests"][0]["checks"].append({"criterion": "contains 'Paris'", "passed": False, "detail": ""})
    assert judge("--sign-off", signed) == {ACCEPTANCE: "blocked"}


def test_a_numerically_wrong_candidate_is_blocked_on_its_outputs_alone(report):
    verdicts = Verdicts(report("vkserve", CHAT_ALONE), report("vkserve_miscalculating", CHAT_ALONE))
    assert (verdicts.exit, verdicts.unpassed) == (BLOCKED, {OUTPUTS: "blocked"})
    assert set(verdicts.results(OUTPUTS).values()) <= {"drifts", "diverges"}


@pytest.mark.parametrize("build", ["vkserve", "vkserve_misaligned"])
def test_a_build_is_never_blocked_against_another_run_of_itself(report, workshop, build):
    again = workshop.validate(REACHES_IM2COL, *ON_LAVAPIPE, build=build)
    verdicts = Verdicts(report(build), again, "--max-drift", 0, "--max-mean-drift", 0, "--max-tie", 0)
    assert verdicts.unpassed == {}
    named = Verdicts(report(build), again, "--vuid", VUID)
    expected = (PROMOTE, "not reproduced") if build == "vkserve" else (INCONCLUSIVE, "still present")
    assert (named.exit, named.results(SHADERS)[VUID]) == expected


def test_the_faulty_shaders_are_not_in_the_release_binary():
    for build, shader in (("misaligned", "image_im2col"), ("miscalculating", "rows_norm")):
        spirv = (BUILD / f"tests/promote/planted/{build}/{shader}.spv").read_bytes()
        assert spirv in (BUILD / f"vkserve_{build}").read_bytes()
        assert spirv not in (BUILD / "vkserve").read_bytes()


def test_the_identity_has_the_real_hashes(report, workshop):
    identity = report("vkserve")["identity"]
    files = [BUILD / "vkserve", BUILD / "shaders/image_im2col.spv", workshop.model]
    named = [identity["build"]["id"], identity["build"]["shaders"]["image/im2col"], identity["facts"]["model"]]
    assert named == [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
    assert "llvmpipe" in identity["facts"]["device"] and "Mesa" in identity["facts"]["driver"]
    manifest = json.loads((BUILD / "vulkan-layers/VkLayer_khronos_validation.json").read_text())
    assert identity["facts"]["layer"] == manifest["layer"]["api_version"]


def test_coverage_counts_what_reached_the_driver(workshop, tmp_path):
    """A library between the program and the driver counts too. No warm-up or trial runs these kernels."""
    workload = CHAT_ALONE | {"selftest": [{"op": "IM2COL_3D"}, {"op": "POOL_2D"}]}
    made = workshop.validate(workload, *ON_LAVAPIPE, env=faults.variables(tmp_path, census=1))
    seen = Counter(details.split()[1] for _, details in faults.events(tmp_path, "ran"))
    for shader in ("image/im2col", "image/pool"):
        counted = [one for one in made["coverage"]["reached"] if one["kernel"].startswith(shader)]
        assert sum(one["count"] for one in counted) == seen[shader.replace("/", "_")] > 0
        assert all(sum(one["shapes"].values()) == one["count"] for one in counted)


def test_a_model_that_is_split_with_the_cpu_is_covered_on_both(workshop):
    """Deterministic mode streams no weights through the GPU, so its pass has a placement of its own."""
    made = workshop.validate(CHAT_ALONE, *ON_LAVAPIPE, "-ngl", 1, "--op-offload-min-batch", 4)
    facts = made["identity"]["facts"]
    assert "prompts of" in facts["placement"] and "prompts of" not in facts["placement.deterministic"]
    attending = {one["device"] for one in made["coverage"]["reached"] if "FLASH_ATTN" in one["op"]}
    multiplying = {one["device"] for one in made["coverage"]["reached"] if "MUL_MAT" in one["op"]}
    assert (attending, multiplying) == ({"CPU"}, {"CPU", "Vulkan0"})
    assert made["shader_validation"]["status"] == "clean" and Verdicts(made, made).exit == PROMOTE


def test_kernels_that_fail_their_trial_or_the_self_test_block(workshop, tmp_path):
    workload = CHAT_ALONE | {"selftest": [{"op": "POOL_2D"}]}
    flags = (*ON_LAVAPIPE, "--device-profile", "no-matrix")
    sound = workshop.validate(workload, *flags)

    def broken(kernel: str) -> Verdicts:
        (folder := tmp_path / kernel).mkdir()
        env = faults.variables(folder, corrupt=kernel)
        return Verdicts(sound, workshop.validate(workload, *flags, build="vkserve_aligned", env=env))

    verdicts = broken("matmul_one_row")
    assert (verdicts.exit, verdicts.results(COVERAGE)["Vulkan0: the one-row product"]) == (BLOCKED, "newly rejected")
    verdicts = broken("image_pool")
    assert (verdicts.exit, verdicts.results(ACCEPTANCE)["self-test of POOL_2D on Vulkan0"]) == (BLOCKED, "failed")


def blind_control(folder):
    """In place of the control, a kernel that breaks no promise. So it goes unreported, as under a broken layer."""
    source = folder / "blind.comp"
    source.write_text((ROOT / "shaders/control/aligned_store.comp").read_text().replace("align = 16", "align = 4"))
    glslc = [ROOT / ".env/build/bin/glslc", "--target-env=vulkan1.0", f"-I{ROOT}/shaders"]
    subprocess.run([*glslc, "-o", folder / "blind.spv", source], check=True)
    return faults.variables(folder, replace="control_aligned_store", module=folder / "blind.spv")


@pytest.mark.parametrize(
    ("flags", "variables", "reason"),
    [
        (ON_CPU, lambda _: {}, "on the CPU"),
        (ON_LAVAPIPE, lambda folder: {"VK_LAYER_PATH": str(folder)}, "layer is not installed"),
        (ON_LAVAPIPE, blind_control, "missed the control"),
        (ON_LAVAPIPE, lambda folder: faults.variables(folder, crash="control_aligned_store"), "pass ended"),
    ],
    ids=["cpu", "no layer", "blind layer", "crash"],
)
def test_without_a_working_layer_it_is_not_run_and_never_clean(report, workshop, tmp_path, flags, variables, reason):
    made = workshop.validate(CHAT_ALONE, *flags, env=variables(tmp_path))
    assert made["shader_validation"]["status"] == "not run" and reason in made["shader_validation"]["reason"]
    assert Verdicts(made, made).unpassed == {SHADERS: "inconclusive"}
    waived = Verdicts(made, made, "--allow", "no-validation")
    assert (waived.exit, waived.results(SHADERS)) == (PROMOTE, {"candidate": "not run"})
    after_fault = Verdicts(report("vkserve_misaligned"), made, "--allow", "no-validation")
    assert (after_fault.statuses[SHADERS], after_fault.results(SHADERS)[VUID]) == ("inconclusive", "not run")


def test_the_users_layer_settings_cannot_hide_a_violation(workshop):
    env = {"VK_LAYER_MESSAGE_ID_FILTER": VUID, "VK_KHRONOS_VALIDATION_GPUAV_ENABLE": "0"}
    made = workshop.validate(REACHES_IM2COL, *ON_LAVAPIPE, build="vkserve_misaligned", env=env)
    assert made["shader_validation"]["status"] == "violations"
