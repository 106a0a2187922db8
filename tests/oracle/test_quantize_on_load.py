"""With --quantize, a folder gives the logits of weights that the gguf package has rounded to that format."""

import functools
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import tiny_folder
from compare_logits import kl_divergences
from families import forward
from logits import QUANTIZED_BOUND, SEQUENCES, assert_close

FORMATS = ["q8_0", "q4_0"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory) -> Path:
    return tiny_folder.write(tmp_path_factory.mktemp("folder"), "llama", dtype=torch.bfloat16, attention_bias=True)


@functools.cache
def rounded_logits(folder: Path, name: str) -> np.ndarray:
    """With the layers' matrices in the format. The embeddings and the output layer never go below q8_0."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    for place, values in model.named_parameters():
        if values.dim() == 2:
            kind = gguf.GGMLQuantizationType["Q8_0" if name == "q4_0" and ".layers." not in place else name.upper()]
            values.copy_(torch.tensor(gguf.dequantize(gguf.quantize(values.numpy(), kind), kind)))
    return np.concatenate([forward(model, sequence.tokens)[sequence.positions] for sequence in SEQUENCES])


def check(driver, folder: Path, name: str, device: str) -> None:
    """Our distance from the rounded weights' logits is a small share of what the rounding costs."""
    expected = rounded_logits(folder, name)
    cost = kl_divergences(expected, rounded_logits(folder, "f32")).mean()
    ours = driver.logits(folder, ["--device", device, "--quantize", name])
    assert_close(expected, ours, min(cost / 20, QUANTIZED_BOUND))


@pytest.mark.parametrize("name", FORMATS)
def test_reference(driver, folder, name):
    check(driver, folder, name, "reference")


@pytest.mark.parametrize("device_name", ["none", "Vulkan0"])
def test_device(driver, folder, device_name):
    """A device may round activations to 8 bits, which would hide the cost of q8_0 weights but not of these."""
    check(driver, folder, "q4_0", device_name)
