"""A model that is damaged, or that we would compute wrongly, is refused by file and cause."""

import json
import shutil
from dataclasses import replace

import pytest

import tiny_folder
from convert import convert
from logits import REFERENCE, Sequence
from make_model import SHAPES, Tensor
from tiny_gguf import Draft, draft

LLAMA = draft()
MOE = draft(shape=SHAPES["tiny-moe"])

GGUF_FAULTS = {
    'the architecture "mamba" is not supported (supported: bert, gemma3, gemma4, gpt-oss, llama,': draft(arch="mamba"),
    "the model has 8 experts": draft(arch="qwen3", experts=8, experts_used=2),
    "the number of experts used is 9": MOE.set({"expert_used_count": 9}),
    "the number of experts is 0": MOE.set({"expert_count": 0}),
    "expert_gating_func is not supported": MOE.set({"expert_gating_func": 2}),
    "expert_weights_norm is not supported": MOE.set({"expert_weights_norm": False}),
    "expert_weights_scale is not supported": MOE.set({"expert_weights_scale": 2.5}),
    '"qwen3moe.new_idea" is not supported': MOE.set({"new_idea": 1}),
    'the tensor "blk.0.exp_probs_b.bias" has no place': MOE.add(Tensor("blk.0.exp_probs_b.bias", (8,), "f32", 1.0)),
    "every layer is a prediction layer": LLAMA.set({"nextn_predict_layers": 2}),
    "the tensor blk.1.ffn_up.weight is missing": LLAMA.drop("blk.1.ffn_up.weight"),
    "the tensor blk.0.attn_k.bias is missing": draft(arch="qwen2").drop("blk.0.attn_k.bias"),
    "the tensor blk.1.attn_q_norm.weight is missing": draft(arch="qwen3").drop("blk.1.attn_q_norm.weight"),
    "the tensor token_embd.weight is missing": Draft(LLAMA.metadata, []),
    "the tensor blk.2.attn_norm.weight is missing": LLAMA.set({"block_count": 3}),
    'the tensor "blk.1.attn_norm.weight" has no place': LLAMA.set({"block_count": 1}),
    'the tensor "output.bias" has no place': LLAMA.add(Tensor("output.bias", (515,), "f32", 1.0)),
    "blk.0.ffn_gate.weight is 256 x 256, but the model's sizes call for 512 x 256": LLAMA.set(
        {"feed_forward_length": 512}
    ),
    "token_embd.weight is 500 x 256, but the model's sizes call for 515 x 256": Draft(
        LLAMA.metadata, [replace(LLAMA.tensors[0], dims=(256, 500)), *LLAMA.tensors[1:]]
    ),
    "llama.block_count is missing": LLAMA.set({"block_count": None}),
    "the number of layers is 4000000000": LLAMA.set({"block_count": 4_000_000_000}),
    "the number of heads is 0": LLAMA.set({"attention.head_count": 0}),
    "the context length is 0": LLAMA.set({"context_length": 0}),
    "4 heads cannot share 3 KV heads": LLAMA.set({"attention.head_count_kv": 3}),
    "head_count differs from layer to layer": LLAMA.set({"attention.head_count": [4, 2]}),
    "blk.1.attn_k.weight is 128 x 256": LLAMA.set({"attention.head_count_kv": [2, 1]}),
    "keys of 64 and values of 32 dimensions": LLAMA.set({"attention.value_length": 32}),
    "the number of rotated dimensions is 128": LLAMA.set({"rope.dimension_count": 128}),
    "the norm's epsilon is nan": LLAMA.set({"attention.layer_norm_rms_epsilon": float("nan")}),
    "the RoPE base or scaling is not a positive number": LLAMA.set({"rope.freq_base": 0.0}),
    'the RoPE scaling "longrope" is not supported': LLAMA.set({"rope.scaling.type": "longrope"}),
    "llama.final_logit_softcapping is not supported": LLAMA.set({"final_logit_softcapping": 30.0}),
    "attention that is not causal": LLAMA.set({"attention.causal": False}),
}

CONFIG_FAULTS = {
    'the architecture "gemma2" is not supported': {"model_type": "gemma2"},
    'the activation "gelu" is not supported': {"hidden_act": "gelu"},
    'the RoPE scaling "dynamic" is not supported': {"rope_scaling": {"type": "dynamic", "factor": 2.0}},
    "the RoPE base or scaling is not a positive number": {"rope_scaling": {"type": "linear", "factor": -2.0}},
    "partial_rotary_factor is not supported": {"partial_rotary_factor": 0.5},
    "quantized safetensors are not supported": {"quantization_config": {"quant_method": "awq"}},
    "hidden_size is missing": {"hidden_size": None},
    "num_hidden_layers must be a count": {"num_hidden_layers": -1},
    "vocab_size must be a count": {"vocab_size": 2**32},
    "rope_scaling must be an object": {"rope_scaling": "yarn"},
    "the tokenizer has 256 tokens, but the model only 100": {"vocab_size": 100},
    "the tensor lm_head.weight is missing": {"tie_word_embeddings": False},
    "k_proj.weight is 128 x 256, but the model's sizes call for 256 x 256": {"num_key_value_heads": 4},
}


def assert_refused(driver, model, cause):
    result = driver.run(model, REFERENCE)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {model}")
    assert cause in result.stderr


@pytest.mark.parametrize("cause", GGUF_FAULTS)
def test_gguf(driver, tmp_path, cause):
    assert_refused(driver, GGUF_FAULTS[cause].write(tmp_path / "model.gguf"), cause)


FAMILY_FAULTS = {
    "qwen35.ssm.inner_size is not supported": ("qwen35", {"ssm.inner_size": 512}),
    "the convolution has 1 taps": ("qwen35", {"ssm.conv_kernel": 1}),
    "recurrent value heads is 6, but must be a multiple of 4": ("qwen35", {"ssm.group_count": 4}),
    "gemma3.attn_logit_softcapping is not supported": ("gemma3", {"attn_logit_softcapping": 50.0}),
    "the cap on the logits is -1": ("gemma3", {"final_logit_softcapping": -1.0}),
    "sliding_window_pattern has 2 entries": ("gemma4-e2b", {"attention.sliding_window_pattern": [True, False]}),
    "3 layers share caches": ("gemma4-e2b", {"attention.shared_kv_layers": 3}),
    "differ from it in their heads": ("gemma4-e2b", {"attention.head_count_kv": [1, 1, 1, 2, 1]}),
    "the original context length is 0": ("mistral3", {"rope.scaling.original_context_length": 0}),
}


@pytest.mark.parametrize("cause", FAMILY_FAULTS)
def test_a_familys_own_settings(driver, family, tmp_path, cause):
    name, changes = FAMILY_FAULTS[cause]
    file = convert(family(name).model)
    file.settings |= changes
    assert_refused(driver, file.write(tmp_path / "model.gguf"), cause)


def test_keys_that_describe_an_image_encoder_pass(driver, family, tmp_path):
    file = convert(family("gemma3").model)
    file.settings |= {"mm.tokens_per_image": 256, "vision.block_count": 27}
    assert driver.run(file.write(tmp_path / "model.gguf"), ["--device", "none"]).returncode == 0


def test_an_unknown_key_of_an_old_architecture_is_named_and_ignored(driver, tmp_path):
    result = driver.run(LLAMA.set({"new_idea": 1}).write(tmp_path / "model.gguf"), REFERENCE)
    assert result.returncode == 0 and '"llama.new_idea" is unknown' in result.stderr


@pytest.fixture(scope="module")
def sound_folder(tmp_path_factory):
    return tiny_folder.write(tmp_path_factory.mktemp("sound"), "llama", tie_word_embeddings=True)


@pytest.fixture
def folder_with(sound_folder, tmp_path):
    def edit(changes):
        config = shutil.copytree(sound_folder, tmp_path / "model") / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | changes))
        return config.parent

    return edit


@pytest.mark.parametrize("cause", CONFIG_FAULTS)
def test_config(driver, folder_with, cause):
    assert_refused(driver, folder_with(CONFIG_FAULTS[cause]), cause)


@pytest.mark.parametrize("flag", ["-ctk", "-ctv"])
def test_a_quantized_cache_needs_whole_blocks(driver, tmp_path, flag):
    model = draft(head_dim=80).write(tmp_path / "model.gguf")
    result = driver.run(model, [*REFERENCE, flag, "q4_0"])
    assert result.returncode == 1
    assert f"{flag} q4_0 needs a head size that is a multiple of 32, but this model's is 80" in result.stderr
    assert driver.run(model, [*REFERENCE, flag, "bf16"]).returncode == 0


def test_a_folder_without_a_model(driver, tmp_path):
    assert_refused(driver, tmp_path, "config.json")


def test_a_sliding_window_limits_the_context(driver, folder_with, tmp_path):
    folder = folder_with({"model_type": "mistral", "sliding_window": 20})
    for model in (folder, LLAMA.set({"attention.sliding_window": 20}).write(tmp_path / "model.gguf")):
        within = driver.run(model, REFERENCE, [Sequence([1] * 20, [])])
        assert within.returncode == 0
        assert "the context is limited to the window of 20 tokens" in within.stderr
        assert "past the context" in driver.run(model, REFERENCE, [Sequence([1] * 20, [1])]).stderr


def test_yarn_lengthens_a_context_that_is_stated_without_it(driver, folder_with, tmp_path):
    folder = folder_with({"max_position_embeddings": 10, "rope_scaling": {"type": "yarn", "factor": 2.0}})
    file = LLAMA.set({"context_length": 10, "rope.scaling.type": "yarn", "rope.scaling.factor": 2.0})
    for model in (folder, file.write(tmp_path / "model.gguf")):
        assert driver.run(model, REFERENCE, [Sequence([1] * 20, [])]).returncode == 0
        assert "past the context" in driver.run(model, REFERENCE, [Sequence([1] * 20, [1])]).stderr


def test_a_sliding_window_that_is_turned_off_limits_nothing(driver, folder_with):
    assert driver.run(folder_with({"sliding_window": 20, "use_sliding_window": False}), REFERENCE).returncode == 0
