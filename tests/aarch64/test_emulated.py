"""The aarch64 build under qemu: its self-test, and its answers against the x86 build's.

scripts/check-aarch64 runs these. They show what Arm's instructions compute, but not its weaker memory ordering.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import time

import httpx
import pytest

import make_model
import qemu

EMULATED = [sys.executable, qemu.__file__]
TIMEOUT = 1200  # seconds

# The first has neither dot products nor fp16 arithmetic, and the second has every extension that qemu knows. Both get
# the same kernels, so the second runs only a part of the self-test.
CPUS = {"cortex-a53": [], "max": ["--format", "Q4_K,Q8_0,F16"]}

# Parts of shapes, and the ops that have them. Emulated lavapipe takes seconds to compile a kernel, so these are few.
VULKAN_CASES = {
    "Q4_K x768": ["GET_ROWS"],
    "Q4_K:131 x768, 8 rows": ["MUL_MAT"],
    "Q8_0:131 x416 bias residual, 1 rows": ["MUL_MAT"],
    "5 rows of 576": ["RMS_NORM"],
    "9/3 heads of 64, rows 1@0 37@13 2@100000 1@31, adjacent": ["ROPE"],
    "2/2 heads of 64, rows 19@0 5@300, fused": ["FLASH_ATTN"],
    "352 rows of 5": ["SAMPLE"],
}

# Bytes above 0x7F are negative in x86's char and positive in Arm's.
QUESTION = {
    "messages": [{"role": "user", "content": "Où est 東京? 🙂"}],
    "max_tokens": 16,
    "temperature": 0,
    "cache_prompt": False,
}
# The grammar holds bounds as long doubles, which have 80 bits on x86 and 128 on Arm.
SCHEMA = {
    "type": "object",
    "properties": {"é": {"type": "integer", "minimum": -(2**63), "maximum": -(2**63) + 5}},
    "required": ["é"],
    "additionalProperties": False,
}
FORM = QUESTION | {"max_tokens": 100, "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}


def selftest(cpu, *flags):
    done = subprocess.run(
        [*EMULATED, "selftest", "--json", *flags],
        env=os.environ | {"QEMU_CPU": cpu},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert (report["failures"], report["stopped"], done.returncode) == ([], "", 0)
    print(f"{report['passed']} cases passed")
    return report, done.stderr


@contextlib.contextmanager
def serving(command, log, env=None):
    """Yields a client of the server, once that has loaded its model."""
    with log.open("wb") as out:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", "0"], env=os.environ | (env or {}), stdout=out, stderr=out
        )
    try:
        deadline = time.monotonic() + TIMEOUT
        while not (ready := re.search(r"serving .* at (\S+)\n", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with httpx.Client(base_url=ready[1], timeout=TIMEOUT, trust_env=False) as client:
            yield client
        server.terminate()
        assert server.wait(TIMEOUT) == 0, log.read_text()
    finally:
        server.kill()
        server.wait()


def answers(client):
    """The text and the usage of a free answer and of a constrained one."""
    replies = [client.post("/v1/chat/completions", json=body).raise_for_status().json() for body in (QUESTION, FORM)]
    return [(reply["choices"][0]["message"]["content"], reply["usage"]) for reply in replies]


@pytest.fixture(autouse=True)
def no_earlier_trials(monkeypatch, tmp_path):
    monkeypatch.setenv("VKSERVE_PIPELINE_CACHE", str(tmp_path / "pipelines"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    subprocess.run([sys.executable, make_model.__file__, "tiny", "q4_k_m", path], check=True)
    return path


@pytest.fixture(scope="module")
def x86_answers(vkserve, model):
    with serving([vkserve, "-m", model, "--device", "none"], model.with_name("x86.log")) as client:
        expected = answers(client)
    (text, usage), (form, _) = expected
    assert usage["completion_tokens"] == QUESTION["max_tokens"] and len(set(text)) > 4, "too plain to show a fault"
    assert -(2**63) <= json.loads(form)["é"] <= -(2**63) + 5
    return expected


@pytest.mark.parametrize("cpu", CPUS)
def test_cpu_selftest(cpu):
    report, _ = selftest(cpu, "--device", "none", *CPUS[cpu])
    assert report["system"]["dispatched"] == "NEON_WITHOUT_AES"
    assert ("SVE" in report["system"]["instruction_sets"]) == (cpu == "max"), "qemu emulated another processor"


@pytest.mark.parametrize("cpu", CPUS)
def test_chat_on_the_cpu(cpu, model, x86_answers, tmp_path):
    with serving([*EMULATED, "-m", model, "--device", "none"], tmp_path / "log", {"QEMU_CPU": cpu}) as client:
        assert answers(client) == x86_answers


def test_vulkan_selftest():
    report, log = selftest("cortex-a53", "--device", "Vulkan0", "-v", *(f"--case={text}" for text in VULKAN_CASES))
    assert "in the trial:" in log, "no child process tried the kernels"
    assert report["rejected"] == []
    assert {entry["op"] for entry in report["ops"]} == {op for ops in VULKAN_CASES.values() for op in ops}
