"""The reference's attention and RoPE against torch and transformers."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import Qwen2VLTextConfig, Qwen3_5TextConfig, Qwen3VLTextConfig
from transformers.masking_utils import sliding_window_bidirectional_mask_function, sliding_window_causal_mask_function
from transformers.models.gemma2 import modeling_gemma2 as gemma2
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.qwen2_vl import modeling_qwen2_vl as qwen2_vl
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen3_5
from transformers.models.qwen3_vl import modeling_qwen3_vl as qwen3_vl

PAGE = 16
QUERY_HEADS, KV_HEADS, GROUP = 6, 2, 3
SCALE = 0.2
HALVES = 1


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def paged(cells):
    """[1][head][position][size] as an f16 cache, with NaN in the last page's spare cells."""
    _, heads, positions, size = cells.shape
    padded = torch.nn.functional.pad(cells[0], (0, 0, 0, -positions % PAGE), value=torch.nan)
    return padded.reshape(heads, -1, PAGE, size).transpose(0, 1).half().numpy()


def on_cache(keys, values, positions):
    """The fields of an op whose rows are at these positions of one sequence."""
    return {
        "heads_query": QUERY_HEADS,
        "heads_kv": KV_HEADS,
        "heads_size": keys.shape[-1],
        "cache_keys": keys,
        "cache_values": values,
        "cache_places": np.uint32([(position, 0) for position in positions]),
        "cache_page_lists": np.arange(len(keys), dtype=np.uint32),
        "rows": len(positions),
    }


class Sequence:
    """70 positions, of which the last 50 are rows. Tensors are [1][head][position][size], as in torch."""

    def __init__(self, size):
        self.queries = 3 * normal(1, QUERY_HEADS, 50, size)
        self.keys, self.values = normal(2, 1, KV_HEADS, 70, size).half().float()

    def sees(self, mask_function):
        return mask_function(0, 0, torch.arange(20, 70)[:, None], torch.arange(70)[None])

    def eager(self, model, mask_function, sinks=None, **settings):
        module = SimpleNamespace(num_key_value_groups=GROUP, training=False, sinks=sinks)
        mask = torch.where(self.sees(mask_function), 0, -torch.inf)
        tensors = self.queries, self.keys, self.values
        return model.eager_attention_forward(module, *tensors, mask, scaling=SCALE, **settings)[0][0]

    def ours(self, run_op, **settings):
        queries = self.queries[0].transpose(0, 1).numpy()
        fields = on_cache(paged(self.keys), paged(self.values), range(20, 70))
        fields |= {"scale": SCALE, "queries": queries, "runs": np.uint32([0, 50]), "run_count": 1}
        return torch.from_numpy(run_op("Attention", **fields | settings, out=np.zeros_like(queries)).out)


@pytest.mark.parametrize(
    ("size", "settings", "mask_function"),
    [
        (64, {}, lambda _batch, _head, row, key: key <= row),
        (512, {"window": 1}, sliding_window_causal_mask_function(1)),
        (80, {"window": 24}, sliding_window_causal_mask_function(24)),
        (72, {"causal": False}, lambda _batch, _head, row, key: (row >= 0) & (key >= 0)),
        # In both directions, transformers counts the neighbours on one side.
        (112, {"causal": False, "window": 10}, sliding_window_bidirectional_mask_function(9)),
    ],
)
def test_attention_matches_torch(run_op, size, settings, mask_function):
    sequence = Sequence(size)
    expected = torch.nn.functional.scaled_dot_product_attention(
        sequence.queries, sequence.keys, sequence.values, sequence.sees(mask_function), scale=SCALE, enable_gqa=True
    )
    torch.testing.assert_close(sequence.ours(run_op, **settings), expected[0].transpose(0, 1), atol=5e-5, rtol=0)


def test_sinks_match_gpt_oss(run_op):
    sequence, sinks = Sequence(64), torch.tensor([-1e4, 0, 5, 8, 12, 1e4])
    expected = sequence.eager(gpt_oss, sliding_window_causal_mask_function(33), sinks)
    torch.testing.assert_close(sequence.ours(run_op, window=33, sinks=sinks.numpy()), expected)


def test_the_soft_cap_matches_gemma_2(run_op):
    sequence = Sequence(256)
    expected = sequence.eager(gemma2, sliding_window_causal_mask_function(33), softcap=5)
    torch.testing.assert_close(sequence.ours(run_op, window=33, soft_cap=5), expected)


def rotate(run_op, qkv, coordinates, frequencies, **settings):
    """`qkv` is [row][head][size]. Gives the queries and the keys in that order of axes."""
    rows, _, size = qkv.shape
    cache = np.zeros((1, KV_HEADS, PAGE, size), np.float16)
    fields = on_cache(cache, cache, range(rows)) | {
        "pairing": HALVES,
        "frequencies": np.uint32(np.round(frequencies / (2 * np.pi) * 2**32)),
        "axes": len(frequencies),
        "coordinates": np.uint32(coordinates),
        "qkv": qkv.numpy(),
        "queries": np.zeros((rows, QUERY_HEADS, size), np.float32),
    }
    after = run_op("RotateAndCache", **fields | settings)
    return torch.from_numpy(after.queries), torch.from_numpy(after.cache_keys[0, :, :rows]).transpose(0, 1).float()


def by_axis(axis_of_pair, radians):
    return np.where(np.arange(max(axis_of_pair) + 1)[:, None] == axis_of_pair, radians, 0)


def falling(base, pairs):
    return base ** (-np.arange(pairs) / pairs)


def in_turn(sections):
    pair = np.arange(sum(sections))
    return np.where(pair // 3 < np.array(sections)[pair % 3], pair % 3, 0)


def expect_rotation(actual, expected):
    torch.testing.assert_close(actual[0], expected[0], atol=2e-4, rtol=0)
    torch.testing.assert_close(actual[1], expected[1], atol=2e-4, rtol=1e-3)  # keys are halves


COORDINATES = np.random.default_rng(0).integers(0, 300, (11, 3))
TEXT_MODELS = {
    "qwen2-vl": (qwen2_vl, qwen2_vl.Qwen2VLRotaryEmbedding, Qwen2VLTextConfig, 128, [16, 24, 24]),
    "qwen3-vl": (qwen3_vl, qwen3_vl.Qwen3VLTextRotaryEmbedding, Qwen3VLTextConfig, 128, [24, 20, 20]),
    "qwen3.5": (qwen3_5, qwen3_5.Qwen3_5TextRotaryEmbedding, Qwen3_5TextConfig, 256, [11, 11, 10]),
}


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_three_axes_match_transformers(run_op, name):
    model, embedding, config, size, sections = TEXT_MODELS[name]
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": sections}
    rope["partial_rotary_factor"] = 2 * sum(sections) / size
    settings = config(hidden_size=8 * size, num_attention_heads=8, head_dim=size, rope_parameters=rope)
    qkv = normal(len(COORDINATES), QUERY_HEADS + 2 * KV_HEADS, size)
    queries, keys, _ = qkv[None].split([QUERY_HEADS, KV_HEADS, KV_HEADS], 2)
    cos, sin = embedding(settings)(qkv, torch.from_numpy(COORDINATES.T[:, None]))
    expected = [heads[0] for heads in model.apply_rotary_pos_emb(queries, keys, cos, sin, unsqueeze_dim=2)]

    axis_of_pair = np.repeat(range(3), sections) if name == "qwen2-vl" else in_turn(sections)
    expect_rotation(rotate(run_op, qkv, COORDINATES, by_axis(axis_of_pair, falling(1e6, sum(sections)))), expected)


def test_two_axes_match_the_vision_encoder_of_qwen(run_op):
    qkv, coordinates = normal(len(COORDINATES), QUERY_HEADS + 2 * KV_HEADS, 80), COORDINATES[:, :2]
    queries, keys, _ = qkv.split([QUERY_HEADS, KV_HEADS, KV_HEADS], 1)
    cos, sin = qwen2_vl.Qwen2VLVisionRotaryEmbedding(qwen2_vl.Qwen2VLVisionConfig())(qkv, torch.tensor(coordinates))
    frequencies = by_axis(np.repeat(range(2), 20), np.tile(falling(1e4, 20), 2))
    expected = qwen2_vl.apply_rotary_pos_emb_vision(queries, keys, cos, sin)
    expect_rotation(rotate(run_op, qkv, coordinates, frequencies), expected)


@pytest.mark.parametrize("pairs", [32, 0])
def test_queries_alone_are_normalised_and_turned(run_op, pairs):
    heads, weight, positions = normal(5, QUERY_HEADS, 64), normal(64), [0, 1, 7, 30, 200]
    radians = falling(1e4, 32) if pairs else np.zeros(32)
    angles = torch.tensor(np.outer(positions, np.tile(radians, 2)))[:, None]
    normalised = torch.nn.functional.rms_norm(heads, [64], weight, 0.1)
    expected = normalised * angles.cos() + gemma2.rotate_half(normalised) * angles.sin()
    fields = {"heads_query": QUERY_HEADS, "heads_size": 64, "pairing": HALVES, "rows": 5}
    fields |= {"query_norm_weight": weight, "query_norm_epsilon": 0.1, "qkv": heads, "queries": torch.zeros_like(heads)}
    fields |= {"cache_places": np.uint32([(position, 0) for position in positions])}
    after = run_op("RotateAndCache", frequencies=np.uint32(np.round(radians[:pairs] / (2 * np.pi) * 2**32)), **fields)
    torch.testing.assert_close(torch.from_numpy(after.queries), expected.float())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"heads_kv": 4}, "6 query heads cannot share 4"),
        ({"heads_kv": 0}, "6 query heads cannot share 0"),
        ({"heads_size": 514}, "up to 512, not 514"),
        ({"heads_size": 63}, "multiple of 2"),
        ({"window": 2**31}, "window"),
        ({"soft_cap": -1}, "soft cap"),
        ({"soft_cap": np.nan}, "soft cap"),
        ({"sinks": np.zeros(5, np.float32)}, "sinks"),
    ],
)
def test_attention_refuses_bad_settings(run_op, settings, cause):
    with pytest.raises(ValueError, match=cause):
        Sequence(64).ours(run_op, **settings)


@pytest.mark.parametrize(
    ("coordinates", "pairs", "settings", "cause"),
    [
        (COORDINATES, 32, {"axes": 0}, "axes is 0"),
        (COORDINATES, 32, {"axes": 5}, "axes is 5"),
        (COORDINATES, 33, {}, "frequencies"),
        (COORDINATES, 32, {"query_norm_epsilon": 1}, "both have a norm"),
        (COORDINATES[1:], 32, {}, "coordinates"),
        (COORDINATES[:0], 32, {}, "coordinates"),
    ],
)
def test_rotation_refuses_bad_settings(run_op, coordinates, pairs, settings, cause):
    with pytest.raises(ValueError, match=cause):
        rotate(run_op, normal(11, QUERY_HEADS + 2 * KV_HEADS, 64), coordinates, np.ones((3, pairs)), **settings)
