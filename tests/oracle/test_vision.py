"""From a picture's file on, a tiny model of each family gives transformers' embeddings and logits."""

import re

import pytest

from logits import QUANTIZED_BOUND, REFERENCE
from tiny_vision import FAMILIES
from vision_examples import EMBEDDING_BOUND, on_request

CPU, VULKAN = ["--device", "none"], ["--device", "Vulkan0"]
ONE_STEP = ["-ub", "256"]


@pytest.mark.parametrize("flags", [REFERENCE, CPU, [*CPU, *ONE_STEP]], ids=["reference", "cpu", "cpu in one step"])
@pytest.mark.parametrize("name", FAMILIES)
def test_embeddings_and_logits(driver, example, name, flags):
    example(name).check(driver, flags)


@pytest.mark.parametrize("name", ["gemma3", "qwen25vl", "qwen3vl", *on_request("smolvlm", "qwen35")])
def test_on_vulkan(driver, example, name):
    example(name).check(driver, VULKAN)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("qwen3vl", "--device Vulkan0 -ngl 4"),  # between the two layers that deepstack adds to
        *on_request(("qwen3vl", "--device Vulkan0 -ub 256"), ("gemma3", "--device Vulkan0 -fa off")),
    ],
)
def test_placements(driver, example, name, flags):
    example(name).check(driver, flags.split())


@pytest.mark.parametrize("name", ["gemma3", "qwen25vl"])
def test_a_quantized_cache(driver, example, name):
    example(name).check(driver, [*CPU, "-ctk", "q8_0", "-ctv", "q8_0"], bounds=(EMBEDDING_BOUND, QUANTIZED_BOUND))


@pytest.mark.parametrize(("name", "flags"), [("gemma3", CPU), ("qwen3vl", CPU), *on_request(("qwen25vl", VULKAN))])
def test_check_results(driver, example, name, flags):
    result = example(name).run(driver, [*flags, "--check-results"])
    assert result.returncode == 0, result.stderr
    assert re.search(r"\d+ ops on \w+ agreed", result.stderr), result.stderr
