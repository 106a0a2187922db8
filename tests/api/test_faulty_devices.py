"""A driver that fails, crashes, hangs, miscompiles or drops work: see tests/faults.py."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

import faults
import make_model
from test_api_lifecycle import COMPLETIONS, ENDLESS, send

# The output layer alone, on two rungs, needs few kernels.
ON_GPU = "-ngl 1 --device-profile no-matrix"
NAMED = f"--device Vulkan0 {ON_GPU}"
PROMPT = "-c 64 -n 3 --temp 0 -p Hi"
STEPPED_DOWN = "Vulkan0 will use slower kernels in place of the one-row product"
ON_CPU = "RUNNING ON THE CPU, as Vulkan0 fails on the simplest kernels"


class Lab:
    """Runs `vkserve run` with a pipeline cache and a log of Vulkan's events of its own."""

    def __init__(self, program: Path, folder: Path):
        self.program, self.folder, self.cache = program, folder, folder / "pipelines"

    def variables(self, **chosen) -> dict[str, str]:
        (self.folder / "vulkan.log").write_text("")
        return faults.variables(self.folder, **chosen) | {"VKSERVE_VULKAN_VALIDATION": "0"}  # it sees only the faults

    def spawn(self, model, flags: str = NAMED, env: dict | None = None, **chosen) -> subprocess.Popen:
        command = [self.program, "run", "-m", model, *f"{PROMPT} {flags}".split()]
        variables = os.environ | self.variables(**chosen) | (env or {})
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def run(self, *args, status: int = 0, **settings) -> tuple[str, str]:
        """The answer and the log."""
        with self.spawn(*args, **settings) as process:
            try:
                answer, log = process.communicate(timeout=120)
            finally:
                process.kill()
        assert process.returncode == status, log
        self.pid = process.pid
        return answer, log

    def events(self, kind: str, in_children: bool = False) -> list[str]:
        return [details for pid, details in faults.events(self.folder, kind) if (pid != self.pid) == in_children]


@pytest.fixture(scope="module")
def healthy(vkserve, model, tmp_path_factory) -> Lab:
    """After one start on the F32 model, without faults."""
    lab = Lab(vkserve, tmp_path_factory.mktemp("healthy"))
    lab.answer, lab.log = lab.run(model.path)
    return lab


@pytest.fixture
def cold(vkserve, tmp_path) -> Lab:
    return Lab(vkserve, tmp_path)


@pytest.fixture
def warm(cold, healthy) -> Lab:
    shutil.copytree(healthy.cache, cold.cache)
    return cold


@pytest.fixture(scope="module")
def quantized(vkserve, tmp_path_factory) -> tuple[Path, str]:
    """A model whose products are new to a warm cache, and its right answer."""
    folder = tmp_path_factory.mktemp("quantized")
    subprocess.run([sys.executable, make_model.__file__, "tiny", "q8_0", folder / "q8_0.gguf"], check=True)
    return folder / "q8_0.gguf", Lab(vkserve, folder).run(folder / "q8_0.gguf", "--device reference")[0]


def wait_until(condition) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def health_of(server) -> int | str:
    try:
        return server.http.get("/health").status_code
    except httpx.TransportError:
        return "gone"


def test_every_kernel_is_tried_in_a_child_first_and_only_once(healthy, warm, model):
    assert "warning" not in healthy.log
    assert healthy.answer == warm.run(model.path, "--device reference")[0]
    assert set() < set(healthy.events("pipeline")) <= set(healthy.events("pipeline", in_children=True))
    assert warm.run(model.path)[0] == healthy.answer
    assert warm.events("device") and not warm.events("device", in_children=True)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("fail", "building the kernel"),
        ("crash", "the driver crashed"),
        ("hang", "the driver hung for 5 s"),
        ("corrupt", "wrong result"),
        ("wreck", "the device was lost"),
    ],
)
def test_one_bad_specialization_costs_its_rung_and_is_remembered(warm, healthy, model, quantized, fault, reason):
    path, right = quantized
    settings = {fault: "matmul_one_row_q8_0", "env": {"VKSERVE_WAIT_LIMIT": "5" if fault == "hang" else ""}}
    for is_first in (True, False):
        answer, log = warm.run(path, **settings)
        assert answer == right and re.search(f"{STEPPED_DOWN}: matmul/one_row for Q8_0 .*{reason}", log), log
        assert "Vulkan0 runs" in log and ON_CPU not in log
        assert not any("one_row" in pipeline for pipeline in warm.events("pipeline"))
        assert bool(warm.events("device", in_children=True)) == is_first
    if fault == "crash":
        assert STEPPED_DOWN not in warm.run(model.path, **settings)[1]
    if fault == "hang":  # it may only have been slow
        assert STEPPED_DOWN not in warm.run(path)[1]


def test_a_crash_among_kernels_built_side_by_side_is_blamed_on_the_right_one(warm, quantized):
    path, right = quantized
    answer, log = warm.run(path, f"{NAMED} -ngl 2", crash="matmul_one_row_q8_0@512")
    assert answer == right and ON_CPU not in log
    assert re.search(rf"{STEPPED_DOWN}: matmul/one_row for Q8_0 \([\d ]* 512 ", log), log


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        (NAMED, {"crash": "rows_copy"}),
        (NAMED, {"fail": "rows_copy"}),
        (ON_GPU, {"corrupt": "matmul_baseline", "hardware": 1}),
    ],
    ids=["crash", "fail", "chosen by default"],
)
def test_a_device_that_fails_on_the_baseline_gives_way_to_the_cpu(cold, healthy, model, flags, chosen):
    answer, log = cold.run(model.path, flags, **chosen)
    assert answer == healthy.answer and ON_CPU in log and "CPU runs 4 of 4 layers and the output layer" in log
    assert not cold.events("device")


def test_the_self_test_still_opens_such_a_device_and_shows_its_failures(cold, vkserve):
    command = [vkserve, "selftest", "--device", "Vulkan0", "--device-profile", "baseline", "-o", "RMS_NORM"]
    variables = os.environ | cold.variables(corrupt="rows_norm")
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 1 and "the baseline" in result.stdout, result.stdout + result.stderr
    assert re.search(r"\d+ passed, [1-9]\d* failed", result.stdout)


def test_a_bad_baseline_kernel_of_the_model_means_the_cpu_for_this_start_only(cold, healthy, model):
    answer, log = cold.run(model.path, corrupt="sampling_score")
    assert answer == healthy.answer and f"{ON_CPU}: sampling/score" in log
    assert "CPU runs 4 of 4 layers and the output layer" in log
    assert "warning" not in cold.run(model.path)[1]


@pytest.mark.parametrize(
    ("fault", "kernel"), [("kill", "attention_rotate"), ("starve", "attention_rotate"), ("kill", "rows_copy")]
)
def test_a_trial_that_lacks_memory_is_done_again_in_the_main_process(cold, quantized, fault, kernel):
    path, right = quantized
    answer, log = cold.run(path, f"{NAMED} -ngl 2", **{fault: kernel})
    assert answer == right and "trying kernels in this process" in log
    assert "Vulkan0 runs" in log and ON_CPU not in log and STEPPED_DOWN not in log


@pytest.mark.parametrize(("kernel", "outcome"), [("matmul_one_row", STEPPED_DOWN), ("matmul_baseline", ON_CPU)])
def test_a_build_that_always_lacks_memory_costs_its_rung_for_this_start_only(cold, healthy, model, kernel, outcome):
    answer, log = cold.run(model.path, exhaust=kernel)
    assert answer == healthy.answer and re.search(f"{outcome}: .*out of host memory", log), log
    assert "warning" not in cold.run(model.path)[1]


def test_a_program_that_cannot_start_itself_tries_its_kernels_in_the_main_process(cold, healthy, model, vkserve):
    command = ["/lib64/ld-linux-x86-64.so.2", vkserve, "run", "-m", model.path, *f"{PROMPT} {NAMED}".split()]
    done = subprocess.run(command, env=os.environ | cold.variables(), capture_output=True, text=True, timeout=120)
    assert done.stdout == healthy.answer and "trying kernels in this process" in done.stderr, done.stderr
    assert ON_CPU not in done.stderr and STEPPED_DOWN not in done.stderr


def test_nothing_that_a_trial_uses_waits_for_code_to_initialise_it(build_dir):
    """A trial's process begins its work before such code may have run."""

    def initialisers(layer: str) -> list[str]:
        return re.findall(r"_GLOBAL__sub_I\w+", (build_dir / layer / f"libvkserve_{layer}.a").read_text("latin-1"))

    assert initialisers("server")  # CLI11's
    assert initialisers("engine") + initialisers("vk") + initialisers("shaders") == []


def test_the_self_test_tries_a_rejected_rung_again(cold, vkserve, model):
    assert STEPPED_DOWN in cold.run(model.path, crash="matmul_one_row")[1]
    assert STEPPED_DOWN in cold.run(model.path)[1]
    command = [vkserve, "selftest", "--device", "Vulkan0", "--device-profile", "no-matrix", "-o", "HADAMARD"]
    subprocess.run(command, env=os.environ | cold.variables(), capture_output=True, timeout=120, check=True)
    assert STEPPED_DOWN not in cold.run(model.path)[1]


def test_a_rung_that_is_very_slow_is_dropped(cold, healthy, model):
    slow = {"slow": "matmul_one_row_q4_k", "delay": 500}
    answer, log = cold.run(model.path, hardware=1, **slow)
    assert answer == healthy.answer and f"{STEPPED_DOWN}: it is too slow" in log


def test_a_hung_trial_dies_with_its_parent_and_can_leave_no_core(cold, model):
    with cold.spawn(model.path, hang="rows_copy") as parent:
        try:
            wait_until(lambda: faults.events(cold.folder, "pipeline"))
            child = Path(f"/proc/{faults.events(cold.folder, 'pipeline')[0][0]}")
            assert child.name != str(parent.pid)
            assert (child / "comm").read_text() == "vkserve-trial\n"
            assert re.search(r"Max core file size +[01] +[01] ", (child / "limits").read_text())
        finally:
            parent.kill()
    with suppress(FileNotFoundError, ProcessLookupError):
        wait_until(lambda: "zombie" in (child / "status").read_text())


def test_damaged_or_raced_verdicts_cost_only_time(warm, healthy, model):
    (file,) = warm.cache.glob("*/verdicts.bin")
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    with warm.spawn(model.path) as rival:
        answer, log = warm.run(model.path)
        rivals_answer, rivals_log = rival.communicate(timeout=120)
    assert answer == rivals_answer == healthy.answer and "verdicts.bin: it is damaged" in log + rivals_log
    assert "warning" not in warm.run(model.path)[1] and not warm.events("device", in_children=True)


def test_any_allocation_that_fails_is_a_clear_error(warm, model):
    warm.run(model.path)
    count = len(warm.events("allocation"))
    assert count > 3
    for number in range(1, count + 1):
        answer, log = warm.run(model.path, refuse=number, status=1)
        assert not answer and re.search(r"error: allocating \d+ MiB on llvmpipe.*out of device memory", log), log


def test_a_lack_of_memory_in_a_trial_is_no_verdict(cold, model):
    assert "out of device memory" in cold.run(model.path, refuse=4, status=1)[1]
    assert not list(cold.cache.glob("*/verdicts.bin"))


def test_a_case_that_is_too_large_for_the_device_rejects_nothing(cold, tmp_path):
    path = tmp_path / "wordy.gguf"
    shape = dataclasses.replace(make_model.SHAPES["tiny"], layers=1, vocab=8192)
    make_model.write(
        str(path), make_model.metadata("tiny", shape, "f32", "Hi"), list(make_model.tensors(shape, "f32")), 0
    )
    for _ in range(2):
        log = cold.run(path, env={"VKSERVE_DEVICE_LIMITS": "allocation=1048576"})[1]
        assert "no known-answer case runs the kernel sampling/draw" in log and ON_CPU not in log


def test_memory_that_fails_only_when_used_is_an_error_before_ready(warm, model, own_server):
    warm.run(model.path)
    almost_all = sum(map(int, warm.events("allocation"))) - 1
    flags = f"-m {model.path} --port {own_server.port} -c 64 -np 1 {NAMED}"
    own_server.spawn(flags.split(), warm.variables(overcommit=almost_all))
    assert own_server.process.wait(60) == 1
    assert "submitting work: out of device memory" in own_server.output and "serving" not in own_server.output


def test_hardware_runs_the_largest_step_before_ready(cold, model, own_server):
    flags = f"-m {model.path} --port {own_server.port} -c 256 -np 12 {NAMED}".split()
    own_server.spawn(flags, cold.variables(hardware=1))
    own_server.wait().process.terminate()
    assert own_server.process.wait(60) == 0
    own_server.log.write_text("")
    # Only a step of more than two sequences has this kernel, and no trial runs it again.
    own_server.spawn(flags, cold.variables(hardware=1, wreck="matmul_tiled"))
    assert own_server.process.wait(60) == 1
    assert "the device was lost" in own_server.output and "serving" not in own_server.output


@pytest.mark.parametrize(("budget", "usage"), [(2**64 - 1, 2**63), (1 << 30, 1 << 31), (0, 0)])
def test_an_absurd_budget_never_reads_as_free_memory(warm, model, budget, usage):
    assert "Vulkan0 has 0.0 MiB free" in warm.run(model.path, budget=budget, usage=usage, status=1)[1]


def test_a_bad_wait_limit_is_refused(warm, model):
    assert "VKSERVE_WAIT_LIMIT takes" in warm.run(model.path, env={"VKSERVE_WAIT_LIMIT": "soon"}, status=1)[1]


@pytest.mark.parametrize(
    ("fault", "value", "message"),
    [
        ("lose", 3, "was lost"),
        ("stall", 3, "did not answer in time"),
        ("drop", 3, "that it did not do"),
        ("skip", "sampling_draw", "that it did not do"),
    ],
)
def test_a_device_that_fails_ends_every_request_and_then_the_process(warm, model, own_server, fault, value, message):
    server, trigger = own_server, warm.folder / "now"
    flags = f"-m {model.path} --port {server.port} -c 32768 -ub 64 -np 1 {NAMED}"
    limit = {"VKSERVE_WAIT_LIMIT": "5" if fault == "stall" else ""}
    server.spawn(flags.split(), warm.variables(after=trigger, **{fault: value}) | limit)
    with send(server.wait(), ENDLESS | {"stream": True}) as streaming, streaming.getresponse() as running:
        assert b'"choices"' in running.readline()
        with send(server, {"prompt": "a", "stream": True}) as waiting, waiting.getresponse() as queued:
            trigger.touch()
            for response in (running, queued):
                last = response.read().strip().split(b"\n")[-1]
                assert message in json.loads(last.removeprefix(b"data: "))["error"]["message"]
            assert health_of(server) in (503, "gone")
    assert server.process.wait(10) == 1
    assert "the engine has failed" in server.output


def test_a_whole_reply_on_a_lost_device_is_an_error_too(warm, model, own_server):
    server, trigger = own_server, warm.folder / "now"
    server.spawn(
        f"-m {model.path} --port {server.port} -c 64 -np 1 {NAMED}".split(), warm.variables(after=trigger, lose=2)
    )
    server.wait()
    trigger.touch()
    response = server.http.post(COMPLETIONS, json={"prompt": "a", "ignore_eos": True})
    assert "was lost" in server.error(response, 500)["message"]


@pytest.mark.parametrize("flags", ["-ngl 2", "-ngl 1 -sm row"])
def test_a_lost_card_that_was_opened_twice_ends_the_process_too(warm, model, own_server, flags):
    server, trigger = own_server, warm.folder / "now"
    flags = f"-m {model.path} --port {server.port} -c 64 -np 1 {NAMED} --device Vulkan0,Vulkan0 {flags}"
    server.spawn(flags.split(), warm.variables(after=trigger, lose=3))
    server.wait()
    trigger.touch()
    response = server.http.post(COMPLETIONS, json={"prompt": "a", "ignore_eos": True})
    assert "was lost" in server.error(response, 500)["message"]
    assert server.process.wait(10) == 1


def test_nothing_is_compiled_or_allocated_after_ready(cold, model, own_server):
    server, variables = own_server, cold.variables()
    for shared in ("VKSERVE_PIPELINE_CACHE", "VKSERVE_VULKAN_VALIDATION"):
        del variables[shared]
    server.spawn(f"-m {model.path} --port {server.port} -c 256 -np 3 -ub 24 -ngl 2 --device Vulkan0".split(), variables)
    server.wait()
    at_ready = [faults.events(cold.folder, kind) for kind in ("pipeline", "allocation")]
    for prompts in (["a"], ["ab"], ["a" * 70], ["a", "b" * 9, "c" * 33]):
        server.post(COMPLETIONS, prompt=prompts, max_tokens=3, logprobs=2, repeat_penalty=1.2, ignore_eos=True)
    assert all(at_ready) and [faults.events(cold.folder, kind) for kind in ("pipeline", "allocation")] == at_ready
