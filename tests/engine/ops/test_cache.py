"""The KV cache's encodings against the `gguf` package's quantizers, and their layout against ops/cache.h."""

import subprocess

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

PAGE_TOKENS = 16
CELLS = 4 * PAGE_TOKENS
LIMITS = {Type.F16: 65504, Type.BF16: float.fromhex("0x1.fep127"), Type.Q8_0: 65024, Type.Q4_0: 65024}

each_type = pytest.mark.parametrize("kind", LIMITS, ids=lambda kind: kind.name)


@pytest.fixture
def through_cache(build_dir):
    def run(kind, heads):
        """Gives the cache's bytes, and the values that it holds."""
        command = [build_dir / "drive_quant", "cache", kind.name.lower(), str(heads.shape[1])]
        output = subprocess.run(command, input=heads.tobytes(), stdout=subprocess.PIPE, check=True).stdout
        values = np.frombuffer(output[-heads.nbytes :], np.float32).reshape(heads.shape)
        return np.frombuffer(output[: -heads.nbytes], np.uint8), values

    return run


def random_heads(size):
    random = np.random.default_rng(size)
    heads = random.normal(size=(CELLS, size)) * 10 ** random.uniform(-7, 4, (CELLS, 1))
    heads[0] = 0
    heads[1] = np.resize([127, 0.5, -0.5, 1.5, -2.5, -127, 126.5], size)  # Q8_0's ties, and equal extremes
    heads[2] = np.resize([-8, 0.5, -0.5, 1.5, -2.5, 8, 7.5], size)  # Q4_0's
    return heads.astype(np.float32)


@each_type
@pytest.mark.parametrize("size", [32, 96, 128])
def test_values_are_those_of_gguf(through_cache, kind, size):
    heads = random_heads(size)
    np.testing.assert_array_equal(through_cache(kind, heads)[1], gguf.dequantize(gguf.quantize(heads, kind), kind))


@each_type
def test_size_is_that_of_gguf(through_cache, kind):
    heads = random_heads(128)
    assert through_cache(kind, heads)[0].size == gguf.quantize(heads, kind).nbytes


@pytest.mark.parametrize(("kind", "bits"), [(Type.Q8_0, 8), (Type.Q4_0, 4)])
def test_layout_with_an_odd_number_of_scales(through_cache, kind, bits):
    cache, values = through_cache(kind, random_heads(96))
    codes, scales = np.split(cache.reshape(CELLS // PAGE_TOKENS, -1), [PAGE_TOKENS * 96 * bits // 8], axis=1)
    shifts = np.array([half + low for low in range(0, 16, bits) for half in (0, 16)])
    codes = (codes.copy().view("<u4").reshape(-1, 1) >> shifts) % 2**bits - 2 ** (bits - 1)
    scales = scales.copy().view("<f2").reshape(CELLS, 4, 1)[:, :3]
    np.testing.assert_array_equal((codes.reshape(CELLS, 3, 32) * scales).reshape(CELLS, 96), values)


@each_type
def test_large_values_saturate_and_others_are_not_made_finite(through_cache, kind):
    heads = np.ones((PAGE_TOKENS, 64), np.float32)
    largest = np.finfo(np.float32).max
    heads[:5, 40] = [largest, -largest, np.inf, -np.inf, np.nan]
    values = through_cache(kind, heads)[1]
    np.testing.assert_array_equal(values[:5, 40], [LIMITS[kind], -LIMITS[kind], np.nan, np.nan, np.nan])
    assert np.isfinite(values[:, :32]).all() and np.isfinite(values[5:]).all()
