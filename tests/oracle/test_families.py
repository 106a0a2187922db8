"""A tiny model of each family gives transformers' logits, and llama.cpp's for the same GGUF file."""

import functools
import re

import numpy as np
import pytest
import torch

import families
import faults
import tiny_folder
from compare_logits import kl_divergences
from logits import FLOAT_BOUND, QUANTIZED_BOUND, assert_close
from servers import EXACT_CACHE, complete, logprobs, serve
from tiny_families import FAMILIES, WINDOW

CPU, VULKAN = ["--device", "none"], ["--device", "Vulkan0"]
ONE_STEP = ["-ub", "128"]
VOCABULARY = tiny_folder.SIZES["vocab_size"]
PAGE_TOKENS = 16
MOST_LOGPROBS = 20  # in a reply of ours

# These differ from another family only in numbers, so they are spared the tests of determinism, placement and reuse.
VARIANTS = ["gemma3-outliers", "gemma3-62-layers", "gemma4-dense", "gpt-oss", "phi3-short"]
MAIN = [name for name in FAMILIES if name not in VARIANTS]
WITH_EXPERTS = ["qwen3moe", "mixtral", "qwen35moe", "gemma4-moe", "gpt-oss-mxfp4"]
# Each lavapipe run takes seconds. These three have recurrent layers, windows, sinks, experts and the largest heads.
ALSO_ON_VULKAN = ["qwen35moe", "gemma4-e2b", "gpt-oss-mxfp4"]


def on_devices(cpu: list[str], vulkan: list[str]):
    cases = [pytest.param(name, CPU, id=f"{name}-cpu") for name in cpu]
    cases += [pytest.param(name, VULKAN, id=f"{name}-vulkan") for name in vulkan]
    return pytest.mark.parametrize(("name", "flags"), cases)


def bound(name: str) -> float:
    return QUANTIZED_BOUND if name.endswith("mxfp4") else FLOAT_BOUND


@pytest.fixture(scope="module")
def peer(llama_cpp, family):
    """Gives llama.cpp's logprobs for a family."""

    @functools.cache
    def ask(name: str) -> np.ndarray:
        with serve(llama_cpp / "llama-server", family(name).path, EXACT_CACHE) as url:
            return logprobs(url, family(name).sequences, VOCABULARY, cache=True)

    return ask


@pytest.fixture(scope="module")
def finished_runs() -> dict:
    return {}


@pytest.fixture
def ours(driver, family, finished_runs):
    """Gives our logits for all of a family's sequences in shared steps, once they have matched transformers'."""

    def run(name: str, flags: list[str]) -> np.ndarray:
        key = (name, *flags)
        if key not in finished_runs:
            finished_runs[key] = driver.logits(family(name).path, flags, family(name).sequences)
        assert_close(family(name).logits, finished_runs[key], bound(name))
        return finished_runs[key]

    return run


@pytest.mark.parametrize("name", FAMILIES)
def test_the_oracles_agree(family, peer, name):
    assert_close(family(name).logits, peer(name), bound(name))


def test_the_outliers_pass_fp16s_range(family):
    made, peaks = family("gemma3-outliers"), []
    layers = made.model.model.layers
    modules = [module for layer in layers for module in (layer.mlp.down_proj, layer.post_feedforward_layernorm, layer)]
    hooks = [m.register_forward_pre_hook(lambda _, inputs: peaks.append(inputs[0].abs().max())) for m in modules]
    families.forward(made.model, made.sequences[0].tokens)
    for hook in hooks:
        hook.remove()
    assert len(peaks) == len(modules) and min(peaks) > torch.finfo(torch.float16).max


@pytest.mark.parametrize("name", ["gemma3", "gemma4-e2b", "gpt-oss"])
def test_a_window_one_token_too_long_would_be_noticed(family, monkeypatch, name):
    made = family(name)
    monkeypatch.setattr(made.model.config, "sliding_window", WINDOW + 1)
    widened = np.concatenate([families.forward(made.model, s.tokens)[s.positions] for s in made.sequences])
    assert kl_divergences(made.logits, widened).mean() > 100 * FLOAT_BOUND


@on_devices(list(FAMILIES), [name for name in FAMILIES if name != "gemma3-62-layers"])
def test_small_mixed_steps(ours, peer, name, flags):
    assert_close(peer(name), ours(name, flags), bound(name))


@on_devices(list(FAMILIES), [*ALSO_ON_VULKAN, "gemma4-moe", "gemma3-outliers"])
def test_all_prompts_in_one_step(ours, peer, name, flags):
    assert_close(peer(name), ours(name, [*flags, *ONE_STEP]), bound(name))


@on_devices(MAIN, ALSO_ON_VULKAN)
def test_deterministic_bits_are_the_same_alone(driver, family, ours, name, flags):
    first, long, _ = family(name).sequences
    in_company = ours(name, [*flags, "--deterministic"])[len(first.positions) :][: len(long.positions)]
    alone = driver.logits(family(name).path, [*flags, "--deterministic", *ONE_STEP], [long])
    assert alone.tobytes() == in_company.tobytes()


@pytest.mark.parametrize("kernel", ["experts_matrix", "experts_matrix_mxfp4"], ids=["at opening", "at load"])
def test_wrong_matrices_of_experts_cost_only_their_own_rung(driver, family, tmp_path, monkeypatch, kernel):
    made = family("gpt-oss-mxfp4")
    for name, value in faults.variables(tmp_path, corrupt=kernel).items():
        monkeypatch.setenv(name, value)
    result = driver.run(made.path, [*VULKAN, *ONE_STEP], made.sequences)
    assert result.returncode == 0, result.stderr
    assert re.findall(r"slower kernels in place of (.*?):", result.stderr) == ["the matrix product of experts"]
    assert_close(made.logits, np.fromfile(driver.output, "<f4").reshape(made.logits.shape), QUANTIZED_BOUND)


@pytest.mark.parametrize("name", MAIN)
def test_split_between_cpu_and_gpu(family, ours, name):
    """All but the first layer of gemma4-e2b share caches, so that is the one place to cut it."""
    layers = family(name).model.config.num_hidden_layers
    gpu_layers = layers if name == "gemma4-e2b" else layers // 2 + 1
    split = ours(name, [*VULKAN, "-ngl", str(gpu_layers)])
    assert split.tobytes() != ours(name, CPU).tobytes()
    assert split.tobytes() != ours(name, VULKAN).tobytes()


@pytest.mark.parametrize("name", WITH_EXPERTS)
def test_experts_on_the_cpu(ours, name):
    """The devices round differently, so equal bits would mean that a flag moved nothing."""
    placements = [CPU, VULKAN, [*VULKAN, "--cpu-moe"], [*VULKAN, "--n-cpu-moe", "1"]]
    assert len({ours(name, flags).tobytes() for flags in placements}) == len(placements)


@pytest.mark.parametrize("flags", [CPU, VULKAN], ids=["cpu", "vulkan"])
def test_smollm3_as_a_folder(driver, family, tmp_path, flags):
    made = family("smollm3")
    made.model.save_pretrained(tmp_path / "model")
    tiny_folder.write_byte_tokenizer(tmp_path / "model")
    assert_close(made.logits, driver.logits(tmp_path / "model", flags, made.sequences), FLOAT_BOUND)


@pytest.mark.parametrize("name", MAIN)
def test_later_turns_reuse_the_cache(vkserve, family, name):
    made = family(name)
    tokens = made.sequences[1].tokens
    # Each prompt holds the one before and its reply, until the last two repeat one and go back beyond a window.
    lengths = [28, 61, 97, 97, 50]
    rows = made.every_row[1][np.array(lengths) - 1]
    likeliest = np.argsort(-rows)[:, : MOST_LOGPROBS // 2]

    def converse(cache: bool) -> tuple[np.ndarray, list[int]]:
        with serve(vkserve, made.path) as url:
            turns = [complete(url, tokens[:length], MOST_LOGPROBS, cache, reply=tokens[length]) for length in lengths]
        values = [[by_id[token] for token in ids] for (by_id, _), ids in zip(turns, likeliest, strict=True)]
        return np.array(values), [cached for _, cached in turns]

    (reused, cached), (fresh, not_cached) = converse(cache=True), converse(cache=False)
    assert not any(not_cached) and cached[0] == 0
    assert cached[1] > lengths[0] - PAGE_TOKENS and cached[2] > lengths[1] - PAGE_TOKENS
    assert_close(fresh, reused, bound(name))
    assert_close(np.take_along_axis(rows, likeliest, axis=1), reused, bound(name))
