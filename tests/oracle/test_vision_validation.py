"""GPU-assisted validation checks every access of the shaders while a question about a picture is answered."""

import os
import re
import subprocess
from dataclasses import replace

import pytest
from gguf import GGMLQuantizationType as Type

import broken_kernels
import vision
from lavapipe import GPU_ASSISTED
from vision_examples import on_request


@pytest.fixture
def ask(vkserve, tmp_path):
    def run(pair: vision.Pair, *flags, env: dict[str, str] = GPU_ASSISTED) -> subprocess.CompletedProcess:
        picture = vision.paint(tmp_path / "picture.png", 150, 70)
        command = [vkserve, "run", "-m", pair.path, "--mmproj", pair.projector, "--image", picture, "-p", "What?"]
        command += ["--device", "Vulkan0", "-c", "96", "-ub", "16", "-n", "2", *flags]
        command += ["--image-max-tokens", "16"] if pair.model.config.model_type.startswith("qwen") else []
        return subprocess.run(command, capture_output=True, errors="replace", env=os.environ | env, timeout=600)

    return run


@pytest.mark.parametrize("name", ["qwen3vl", *on_request("smolvlm", "gemma3", "qwen25vl", "qwen35")])
def test_it_is_silent(ask, example, name):
    done = ask(example(name).pair)
    assert done.returncode == 0, done.stderr
    assert not re.search("error:|warning:|Vulkan validation", done.stderr), done.stderr


def test_it_catches_a_false_alignment_in_the_encoder(ask, example, tmp_path):
    """The fault is in the product of Q8_0, and only the projector has that format."""
    pair = example("smolvlm").pair
    projector = pair.projector_draft().write(tmp_path / "mmproj.gguf", Type.Q8_0)
    broken = broken_kernels.variables(tmp_path, "false alignment")
    done = ask(replace(pair, projector=projector), "--device-profile", "baseline", env=broken | GPU_ASSISTED)
    assert re.search(r"Vulkan validation.*align", done.stderr, re.DOTALL), done.stderr
