"""Tiny GGUF models give llama.cpp's logprobs, which settles the format's names and conventions."""

import functools
from pathlib import Path

import numpy as np
import pytest

from compare_logits import kl_divergences
from logits import FLOAT_BOUND, QUANTIZED_BOUND, REFERENCE, SEQUENCES, assert_close
from make_model import SHAPES, TYPES, Tensor
from servers import EXACT_CACHE, logprobs, serve
from tiny_gguf import draft, in_formats, with_biases, with_scales

YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 256}
SCALED_MODELS = {
    "linear-rope": draft().set({"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}),
    "yarn-rope": draft().set(YARN),
    "llama3-rope": draft().add(Tensor("rope_freqs.weight", (32,), "f32", std=2.0, mean=4.5)),
}
FLOAT_MODELS = {
    "llama": draft(),
    "llama-tied-with-biases": with_biases(draft("f32", tied=True)),
    "qwen2": draft(arch="qwen2"),
    "qwen3": draft(arch="qwen3", head_dim=128, heads=2, kv_heads=1),
    **SCALED_MODELS,
}
QUANTIZED_MODELS = {
    "mixed-formats": in_formats(draft(), list(TYPES)[::2]),
    "the-other-formats": with_scales(in_formats(draft(), list(TYPES)[1::2])),
    "width-576": draft("q4_k_m", SHAPES["tiny-odd"]),
}
MODELS = FLOAT_MODELS | QUANTIZED_MODELS


@pytest.fixture(scope="module")
def oracle(llama_cpp, tmp_path_factory):
    """Gives a model's file and llama.cpp's logprobs for it."""
    folder = tmp_path_factory.mktemp("gguf")

    @functools.cache
    def ask(name: str, cache_flags: str = EXACT_CACHE) -> tuple[Path, np.ndarray]:
        path = MODELS[name].write(folder / f"{name}.gguf")
        vocabulary = len(MODELS[name].metadata["tokenizer.ggml.tokens"])
        with serve(llama_cpp / "llama-server", path, cache_flags) as url:
            return path, logprobs(url, SEQUENCES, vocabulary)

    return ask


def check(driver, oracle, name, flags):
    path, expected = oracle(name)
    assert_close(expected, driver.logits(path, flags), FLOAT_BOUND if name in FLOAT_MODELS else QUANTIZED_BOUND)


@pytest.mark.parametrize("name", MODELS)
def test_reference(driver, oracle, name):
    check(driver, oracle, name, REFERENCE)


@pytest.mark.parametrize("name", MODELS)
def test_device(driver, oracle, device, name):
    check(driver, oracle, name, device)


def test_all_prompts_in_one_step(driver, oracle, device):
    check(driver, oracle, "llama", [*device, "-ub", "128"])


def test_without_flash_attention(driver, oracle, device):
    check(driver, oracle, "llama", [*device, "-fa", "off"])


def check_coarse_cache(driver, oracle, cache_flags, flags):
    """We transform and round as llama.cpp does, so we are much nearer to it than its own exact cache is."""
    path, expected = oracle("llama", f"-fa on {cache_flags}")
    cost = kl_divergences(expected, oracle("llama")[1]).mean()
    assert_close(expected, driver.logits(path, [*flags, *cache_flags.split()]), cost / 10)


@pytest.mark.parametrize("cache_flags", ["-ctk q4_0 -ctv q8_0", "-ctk bf16 -ctv q4_0"])
def test_coarse_cache_on_the_reference(driver, oracle, cache_flags):
    check_coarse_cache(driver, oracle, cache_flags, REFERENCE)


def test_coarse_cache(driver, oracle, device):
    check_coarse_cache(driver, oracle, "-ctk q4_0 -ctv q8_0", device)


@pytest.mark.parametrize("kind", ["q8_0", "bf16"])
def test_a_fine_cache_costs_about_what_it_does_in_llama_cpp(driver, oracle, kind):
    """Here llama.cpp's other roundings weigh as much as the cache's, so both are measured from its exact cache."""
    cache_flags = f"-ctk {kind} -ctv {kind}"
    path, exact = oracle("llama")
    theirs = kl_divergences(exact, oracle("llama", f"-fa on {cache_flags}")[1]).mean()
    ours, in_halves = (
        kl_divergences(exact, driver.logits(path, [*REFERENCE, *flags])).mean() for flags in (cache_flags.split(), [])
    )
    print(f"mean KL divergence {ours:.2e}; with f16 {in_halves:.2e}; llama.cpp's {theirs:.2e}")
    assert 2 * in_halves < ours < 1.5 * theirs  # a mean over so few rows is noisy


@pytest.mark.parametrize("gpu_layers", [1, 2])
def test_split_between_cpu_and_gpu(driver, oracle, gpu_layers):
    name, flags = "llama-tied-with-biases", ["--device", "Vulkan0", "-ngl", str(gpu_layers)]
    check(driver, oracle, name, flags)
    log = driver.run(oracle(name)[0], flags).stderr
    assert f"CPU runs {3 - gpu_layers} of 2 layers:" in log
    assert f"Vulkan0 runs {gpu_layers - 1} of 2 layers and the output layer:" in log


@pytest.mark.parametrize("name", SCALED_MODELS)
def test_ignoring_a_rope_scaling_would_be_noticed(driver, oracle, name):
    unscaled, _ = oracle("llama")
    assert kl_divergences(oracle(name)[1], driver.logits(unscaled, REFERENCE)).mean() > 100 * FLOAT_BOUND
