"""The Compose files and the workflow, as their own tools read them."""

import json
import os
import subprocess

import pytest

from lavapipe import ROOT

TOOLS = ROOT / ".env/deploy/bin"


def resolve(name, **variables):
    command = [TOOLS / "docker-compose", "-f", ROOT / "docker" / name, "config", "--format=json"]
    return subprocess.run(command, env={"PATH": os.defpath} | variables, capture_output=True, text=True, check=False)


def service(name, **variables):
    done = resolve(name, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]["vkserve"]


def test_the_default_is_a_small_model_on_loopback():
    plain = service("compose.yaml")
    assert not plain["command"] and "/" in plain["environment"]["LLAMA_ARG_HF_REPO"]
    assert [(port["host_ip"], port["target"]) for port in plain["ports"]] == [("127.0.0.1", 8080)]
    assert "VKSERVE_REQUIRE_GPU" not in plain["environment"] and plain["environment"]["LLAMA_ARG_DEVICE"] == "none"


@pytest.mark.parametrize("name", ["compose.nvidia.yaml", "compose.dri.yaml"])
def test_a_file_for_gpus_requires_one_and_keeps_the_rest(name):
    gpu = service(name, RENDER_GID="993", MODEL="my model.gguf")
    assert gpu["environment"]["VKSERVE_REQUIRE_GPU"] == "1" and gpu["read_only"] and gpu["stop_grace_period"] == "30s"
    assert not gpu["environment"]["LLAMA_ARG_DEVICE"]
    assert gpu["command"] == ["--model", "/models/files/my model.gguf"] and gpu["build"]["context"] == str(ROOT)


def test_nvidia_gets_the_graphics_capability():
    (device,) = service("compose.nvidia.yaml")["deploy"]["resources"]["reservations"]["devices"]
    assert {"gpu", "graphics"} <= set(device["capabilities"]) and service("compose.nvidia.yaml")["runtime"] == "nvidia"


def test_the_render_group_must_be_given():
    assert service("compose.dri.yaml", RENDER_GID="993")["group_add"] == ["993"]
    refused = resolve("compose.dri.yaml")
    assert refused.returncode != 0 and "stat -c %g" in refused.stderr


def test_the_workflow_is_sound():
    subprocess.run([TOOLS / "actionlint", ROOT / ".github/workflows/ci.yml"], check=True)
