"""The reference's DeltaNet against the layer of Qwen3.5 in transformers."""

import numpy as np
import pytest
import torch
from transformers import Qwen3_5TextConfig
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen3_5

KEY_HEADS, VALUE_HEADS, SIZE, TAPS, ROWS = 2, 6, 8, 4, 21
CHANNELS = (2 * KEY_HEADS + VALUE_HEADS) * SIZE
MEMORY = VALUE_HEADS * SIZE * SIZE
NONE = 2**32 - 1
# transformers has the value heads of one key head side by side, and the op deals them out in turn.
ORDER = torch.arange(VALUE_HEADS).reshape(KEY_HEADS, -1).T.flatten()


def reordered(values):
    """Along the last axis, which holds the value heads."""
    return values.unflatten(-1, (VALUE_HEADS, -1))[..., ORDER, :].flatten(-2)


def reordered_channels(channels):
    keys = 2 * KEY_HEADS * SIZE
    return torch.cat([channels[..., :keys], reordered(channels[..., keys:])], -1)


class Layer:
    """`out` and `memory` are what transformers makes of a sequence, by its recurrent rule."""

    def __init__(self, monkeypatch):
        torch.manual_seed(0)
        heads = {"linear_num_key_heads": KEY_HEADS, "linear_num_value_heads": VALUE_HEADS}
        sizes = {"linear_key_head_dim": SIZE, "linear_value_head_dim": SIZE, "linear_conv_kernel_dim": TAPS}
        layer = qwen3_5.Qwen3_5GatedDeltaNet(Qwen3_5TextConfig(hidden_size=16, rms_norm_eps=1e-3, **heads, **sizes), 0)
        layer.requires_grad_(False)
        for tensor in layer.parameters():
            tensor.normal_(std=0.5)
        layer.A_log -= 2
        layer.out_proj = torch.nn.Identity()

        def recurrent(*tensors, **settings):
            out, memory = qwen3_5.torch_recurrent_gated_delta_rule(*tensors, **settings | {"output_final_state": True})
            self.memory = memory[0, ORDER].flatten()
            return out, memory

        monkeypatch.setattr(qwen3_5, "torch_chunk_gated_delta_rule", recurrent)
        x = torch.randn(ROWS, 16)
        self.out = reordered(layer(x[None])[0])
        others = [reordered(part(x)) for part in (layer.in_proj_z, layer.in_proj_b, layer.in_proj_a)]
        self.inputs = torch.cat([reordered_channels(layer.in_proj_qkv(x)), *others], -1)
        self.fields = {
            "shape_key_heads": KEY_HEADS,
            "shape_value_heads": VALUE_HEADS,
            "shape_head_size": SIZE,
            "shape_taps": TAPS,
            "taps": reordered_channels(layer.conv1d.weight[:, 0].T).T,
            "decays": reordered(-layer.A_log.exp()),
            "step_bias": reordered(layer.dt_bias),
            "norm_weight": layer.norm.weight,
            "norm_epsilon": 1e-3,
            "states": np.full((3, MEMORY + (TAPS - 1) * CHANNELS), np.nan, np.float32),
        }

    def ours(self, run_op, first, end, run_states, **changes):
        rows = end - first
        run = {"runs": np.uint32([0, rows]), "run_states": np.uint32(run_states), "rows": rows, "run_count": 1}
        out = np.zeros((rows, VALUE_HEADS * SIZE), np.float32)
        return run_op("DeltaNet", in_=self.inputs[first:end], out=out, **self.fields | run | changes)


@pytest.fixture
def layer(monkeypatch):
    return Layer(monkeypatch)


def test_the_output_and_the_state_match_transformers(run_op, layer):
    after = layer.ours(run_op, 0, ROWS, [NONE, 1, NONE, 1])
    np.testing.assert_allclose(after.out, layer.out, atol=1e-5)
    np.testing.assert_allclose(after.states[1, :MEMORY], layer.memory, atol=1e-5)
    np.testing.assert_array_equal(after.states[1, MEMORY:], layer.inputs[1 - TAPS :, :CHANNELS].flatten())
    assert np.isnan(after.states[[0, 2]]).all()


@pytest.mark.parametrize("cut", [1, 2, ROWS - 1])
def test_a_sequence_goes_on_from_a_snapshot_with_the_same_bits(run_op, layer, cut):
    whole = layer.ours(run_op, 0, ROWS, [NONE, 0, 2, cut])
    rest = layer.ours(run_op, cut, ROWS, [2, 2, NONE, 1], states=whole.states)
    np.testing.assert_array_equal(rest.out, whole.out[cut:])
    assert rest.states[2].tobytes() == whole.states[0].tobytes()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape_key_heads": 4}, "value_heads is 6, but must be a positive multiple of the key heads"),
        ({"shape_head_size": 6}, "head_size is 6"),
        ({"shape_taps": 1}, "taps is 1"),
        ({"decays": np.zeros(5, np.float32)}, "DeltaNet::decays has 20 bytes, but needs 24"),
        ({"states": np.zeros(MEMORY, np.float32)}, "DeltaNet::states has"),
    ],
)
def test_bad_settings_are_refused(run_op, layer, changes, cause):
    with pytest.raises(ValueError, match=cause):
        layer.ours(run_op, 0, 2, [NONE, 0, NONE, 1], **changes)
