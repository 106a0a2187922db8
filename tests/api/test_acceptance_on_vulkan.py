"""The suite under SERVER='build/vkserve --device Vulkan0'. All of it takes lavapipe minutes, so this runs a sample."""

import os
import subprocess
import sys
from pathlib import Path

SAMPLE = [
    "test_api_tools.py::test_gbnf_grammar",
    "test_api_chat.py::test_n_choices[streamed]",
    "test_api_endpoints.py::test_text_completion_echoes_and_scores_the_prompt",
]


def run_suite(server: str, cases: list[str]) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", "pytest", "-q", *(str(Path(__file__).parent / case) for case in cases)]
    return subprocess.run(command, env=os.environ | {"SERVER": server}, capture_output=True, text=True, timeout=600)


def test_a_sample_passes_with_every_step_on_the_device(vkserve):
    result = run_suite(f"{vkserve} --device Vulkan0", SAMPLE)
    assert result.returncode == 0 and f"{len(SAMPLE)} passed" in result.stdout, result.stdout


def test_a_server_that_falls_back_to_the_cpu_is_noticed(vkserve, tmp_path):
    impostor = tmp_path / "impostor"
    impostor.write_text(f'#!/bin/sh\nshift 2\nexec "{vkserve}" --device none "$@"\n')
    impostor.chmod(0o755)
    result = run_suite(f"{impostor} --device Vulkan0", SAMPLE[:1])
    assert result.returncode == 1 and "but only 0 submissions" in result.stdout, result.stdout
