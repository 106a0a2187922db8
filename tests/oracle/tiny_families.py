"""A tiny transformers model of each family, with the family's real head sizes and seeded random weights."""

import copy

import torch
from gguf import GGMLQuantizationType, dequantize, quantize
from transformers import AutoConfig, AutoModelForCausalLM

from make_model import OUTLIER_GAIN
from tiny_folder import ROPE, SIZES

WINDOW = 24
LOCAL, GLOBAL = "sliding_attention", "full_attention"
COMMON = SIZES | {"rope_parameters": ROPE, "pad_token_id": None, "bos_token_id": None, "eos_token_id": None}

EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 128}
QWEN35 = {
    "model_type": "qwen3_5_text",
    "num_hidden_layers": 4,
    "head_dim": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": ROPE | {"partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10], "mrope_interleaved": True},
}
GEMMA3 = {
    "model_type": "gemma3_text",
    "num_hidden_layers": 7,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "sliding_window": WINDOW,
    "rope_parameters": {
        LOCAL: {"rope_type": "default", "rope_theta": 10000.0},
        GLOBAL: {"rope_type": "linear", "rope_theta": 1000.0, "factor": 8.0},
    },
}
GEMMA4 = {
    "model_type": "gemma4_text",
    "layer_types": [LOCAL, GLOBAL],
    "sliding_window": WINDOW,
    "final_logit_softcapping": 30.0,
    "hidden_size_per_layer_input": 0,
    "rope_parameters": {
        LOCAL: {"rope_type": "default", "rope_theta": 300.0},
        GLOBAL: {"rope_type": "proportional", "rope_theta": 1000.0, "partial_rotary_factor": 0.25},
    },
}
GEMMA4_DENSE = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
YARN = {"rope_type": "yarn", "beta_fast": 32.0, "beta_slow": 1.0}
GPT_OSS = {
    "model_type": "gpt_oss",
    "head_dim": 64,
    "sliding_window": WINDOW,
    "num_local_experts": 8,
    "num_experts_per_tok": 4,
    "max_position_embeddings": 8000,
    # llama.cpp rounds the ends of YaRN's ramp to whole pairs and gpt-oss does not. Here they are 1.005 and 16.991.
    "rope_parameters": YARN
    | {"rope_theta": 1030.0, "factor": 32.0, "original_max_position_embeddings": 250, "truncate": False},
}


def phi3(pairs: int, original: int, rotated: float) -> dict:
    factors = {
        "short_factor": torch.linspace(1, 3, pairs).tolist(),
        "long_factor": torch.linspace(1.5, 40, pairs).tolist(),
    }
    return {
        "model_type": "phi3",
        "num_attention_heads": 2,
        "sliding_window": 262144,
        "max_position_embeddings": 32 * original,
        "original_max_position_embeddings": original,
        "rope_parameters": ROPE | factors | {"rope_type": "longrope", "partial_rotary_factor": rotated},
    }


FAMILIES = {
    "qwen3moe": EXPERTS | {"model_type": "qwen3_moe", "head_dim": 128, "norm_topk_prob": True},
    "mixtral": {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2},
    "qwen35": QWEN35,
    "qwen35moe": QWEN35 | EXPERTS | {"model_type": "qwen3_5_moe_text", "shared_expert_intermediate_size": 256},
    "gemma3": GEMMA3,
    "gemma3-outliers": GEMMA3 | {"tie_word_embeddings": False},
    # Nothing but its depth tells that a file scales its scores as the 27B model does.
    "gemma3-62-layers": GEMMA3
    | {
        "num_hidden_layers": 62,
        "hidden_size": 64,
        "intermediate_size": 64,
        "head_dim": 64,
        "query_pre_attn_scalar": 32,
        "tie_word_embeddings": False,
    },
    "gemma4-e2b": GEMMA4
    | {
        "num_hidden_layers": 5,
        "layer_types": [LOCAL, LOCAL, GLOBAL, LOCAL, GLOBAL],
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 64,
        "vocab_size_per_layer_input": SIZES["vocab_size"],
    },
    "gemma4-dense": GEMMA4_DENSE,
    "gemma4-moe": GEMMA4_DENSE
    | {
        "num_attention_heads": 2,
        "enable_moe_block": True,
        "num_experts": 8,
        "top_k_experts": 3,
        "moe_intermediate_size": 128,
    },
    "gpt-oss": GPT_OSS,
    "gpt-oss-mxfp4": GPT_OSS,
    # The tests' contexts are all shorter than the first one's original context, and longer than the second one's.
    "phi3-short": phi3(pairs=48, original=4096, rotated=1.0) | {"hidden_size": 192},
    "phi3-long": phi3(pairs=48, original=32, rotated=0.75) | {"num_key_value_heads": 1, "tie_word_embeddings": True},
    "mistral3": {
        "model_type": "ministral3",
        "head_dim": 128,
        "rope_parameters": YARN
        | {
            "rope_theta": 1000.0,
            "factor": 16.0,
            "original_max_position_embeddings": 32,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.3,
        },
    },
    "smollm3": {"model_type": "smollm3", "num_hidden_layers": 5},
}


def stores_offsets(module: torch.nn.Module) -> bool:
    """Whether this is a norm that multiplies by one more than its weight."""
    return type(module).__name__ in ("Gemma3RMSNorm", "Qwen3_5RMSNorm", "Qwen3_5MoeRMSNorm")


def draw(name: str, shape: torch.Size) -> torch.Tensor:
    noise = torch.randn(shape)
    if name.endswith("A_log"):  # from heads that remember a whole prompt to heads that forget within a few tokens
        return torch.linspace(-5, 0, len(noise))[torch.randperm(len(noise))]
    if name.endswith("sinks"):  # large enough to compete with a window of scores
        return 3 + noise
    if name.endswith("bias"):
        return 0.3 * noise
    if name == "model.norm.weight":  # without the signs, tied embeddings would be sure that each token repeats
        return noise.sign() * (1.5 + 0.3 * torch.randn(shape))
    if len(shape) == 1:
        return 1 + 0.2 * noise
    gain = 2 if "lm_head" in name or "embed_tokens" in name else 1
    return (gain * shape[-1] ** -0.5 * noise).half().float()


def randomise(model: torch.nn.Module) -> None:
    """No norm, bias or scale is left where ignoring it would do no harm. Matrices are exact in fp16."""
    torch.manual_seed(0)
    for name, values in model.state_dict().items():
        values.copy_(draw(name, values.shape))
    for module in filter(stores_offsets, model.modules()):
        module.weight -= 1


def exceed_fp16(model: torch.nn.Module) -> None:
    """As in real Gemma 3 models, the residual stream and both sides of the down projections pass 65504."""
    gain = 2**15
    model.model.embed_tokens.weight *= gain
    for layer in model.model.layers:
        for projection in (layer.mlp.gate_proj, layer.mlp.up_proj):
            projection.weight[::32] *= OUTLIER_GAIN
        for norm in (layer.post_attention_layernorm, layer.post_feedforward_layernorm):
            norm.weight.copy_((1 + norm.weight) * gain)


def round_to_mxfp4(experts: torch.Tensor) -> None:
    rows = experts.transpose(1, 2)
    kind = GGMLQuantizationType.MXFP4
    rows.copy_(torch.from_numpy(dequantize(quantize(rows.contiguous().numpy(), kind), kind)))


def adjust(name: str, model: torch.nn.Module) -> None:
    if name == "gemma3-outliers":
        exceed_fp16(model)
    if name.startswith("qwen35") or name == "gemma3-62-layers":  # on a weak stream, these magnify rounding errors
        model.model.embed_tokens.weight *= 8
    for layer in model.model.layers:
        if name.startswith("gemma4"):  # it does not scale its scores
            layer.self_attn.q_norm.weight *= layer.self_attn.head_dim**-0.5
        if name.startswith("gpt-oss"):  # some inputs of the activation reach its limit of 7
            layer.mlp.experts.gate_up_proj *= 4
            layer.mlp.experts.down_proj /= 8
        if name == "gpt-oss-mxfp4":
            round_to_mxfp4(layer.mlp.experts.gate_up_proj)
            round_to_mxfp4(layer.mlp.experts.down_proj)


def build(name: str) -> torch.nn.Module:
    config = AutoConfig.for_model(**copy.deepcopy(COMMON | FAMILIES[name]))
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager", experts_implementation="eager")
    randomise(model.eval().requires_grad_(False))
    adjust(name, model)
    return model
