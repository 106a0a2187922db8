"""Narrowed copies of make_model's hybrid and windowed shapes load in llama.cpp, which checks every tensor, and here."""

import functools
from pathlib import Path

import numpy as np
import pytest

from logits import QUANTIZED_BOUND, SEQUENCES, assert_close
from make_model import SHAPES
from servers import EXACT_CACHE, logprobs, serve
from tiny_gguf import SHAPE, draft

NARROW = {"width": SHAPE.width, "ffn": SHAPE.ffn, "vocab": SHAPE.vocab, "heads": 2, "kv_heads": 1}
MODELS = {
    "qwen3.5-27b": draft("q8_0", SHAPES["qwen3.5-27b"], **NARROW, layers=4, key_heads=1, value_heads=3),
    "gemma3-12b": draft("q8_0", SHAPES["gemma3-12b"], **NARROW, layers=6),
    # Every expert is used, so that rounding cannot change the choice. YaRN's ramp is as in tiny_families.
    "gpt-oss-20b": draft("mxfp4", SHAPES["gpt-oss-20b"], **NARROW, layers=2, experts=4).set(
        {"rope.freq_base": 1030.0, "rope.scaling.original_context_length": 250}
    ),
}


@pytest.fixture(scope="module")
def oracle(llama_cpp, tmp_path_factory):
    """Gives a model's file and llama.cpp's logprobs for it."""

    @functools.cache
    def ask(name: str) -> tuple[Path, np.ndarray]:
        path = MODELS[name].write(tmp_path_factory.mktemp("shapes") / "model.gguf")
        with serve(llama_cpp / "llama-server", path, EXACT_CACHE) as url:
            return path, logprobs(url, SEQUENCES, SHAPE.vocab, cache=True)

    return ask


@pytest.mark.parametrize("name", MODELS)
def test_the_next_token_is_neither_certain_nor_uniform(oracle, name):
    _, rows = oracle(name)
    entropy = -(np.exp(rows) * rows).sum(axis=1).mean()
    assert 1 < entropy < np.log(SHAPE.vocab) - 1


@pytest.mark.parametrize("name", MODELS)
def test_on_the_cpu(driver, oracle, name):
    path, expected = oracle(name)
    assert_close(expected, driver.logits(path, ["--device", "none"]), QUANTIZED_BOUND)
