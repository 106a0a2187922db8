"""The GGUF metadata that published files carry for a transformers configuration, without the architecture's prefix."""

import math

LOCAL, GLOBAL = "sliding_attention", "full_attention"
ROPE_KEYS = {
    "rope_type": "rope.scaling.type",
    "factor": "rope.scaling.factor",
    "original_max_position_embeddings": "rope.scaling.original_context_length",
    "beta_fast": "rope.scaling.yarn_beta_fast",
    "beta_slow": "rope.scaling.yarn_beta_slow",
    "mscale_all_dim": "rope.scaling.yarn_log_multiplier",
    "llama_4_scaling_beta": "attention.temperature_scale",
}
PLAIN_KEYS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "layer_norm_eps": "attention.layer_norm_epsilon",
    "sliding_window": "attention.sliding_window",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_experts": "expert_count",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "top_k_experts": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
    "num_kv_shared_layers": "attention.shared_kv_layers",
    "hidden_size_per_layer_input": "embedding_length_per_layer_input",
}


def renamed(values: dict, keys: dict[str, str]) -> dict:
    return {key: values[name] for name, key in keys.items() if values.get(name) is not None}


def head_size(config) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def head_lengths(size: int, suffix: str = "") -> dict:
    return {f"attention.key_length{suffix}": size, f"attention.value_length{suffix}": size}


def rope(parameters: dict) -> dict:
    scaling = renamed(parameters, ROPE_KEYS) if parameters["rope_type"] in ("linear", "yarn") else {}
    return {"rope.freq_base": float(parameters["rope_theta"]), **scaling}


def rotated(config) -> dict:
    return {"rope.dimension_count": int(head_size(config) * config.rope_parameters.get("partial_rotary_factor", 1))}


def qwen3(config) -> dict:
    return rope(config.rope_parameters) | head_lengths(head_size(config))


def llama(config) -> dict:
    return rope(config.rope_parameters) | rotated(config) | {"vocab_size": config.vocab_size}


def mistral3(config) -> dict:
    return llama(config) | head_lengths(config.head_dim)


def sections(config) -> dict:
    return {"rope.dimension_sections": [*config.rope_parameters["mrope_section"], 0]}


def qwen2vl(config) -> dict:
    return rope(config.rope_parameters) | sections(config)


def qwen3vl(config) -> dict:
    return qwen3(config) | sections(config)


def qwen35(config) -> dict:
    return {
        **qwen3vl(config),
        **rotated(config),
        "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
        "full_attention_interval": config.layer_types.index(GLOBAL) + 1,
    }


def gpt_oss(config) -> dict:
    return qwen3(config) | {"expert_feed_forward_length": config.intermediate_size}


def phi3(config) -> dict:
    original = config.original_max_position_embeddings
    return {
        **rope(config.rope_parameters),
        **rotated(config),
        "rope.scaling.original_context_length": original,
        "rope.scaling.attn_factor": math.sqrt(math.log(config.max_position_embeddings, original)),
    }


def gemma3(config) -> dict:
    """As in the first published files, nothing tells of the window's pattern or of its layers' rope base."""
    return rope(config.rope_parameters[GLOBAL]) | head_lengths(config.head_dim)


def gemma4(config) -> dict:
    layers = [config.per_layer_config[index] for index in range(config.num_hidden_layers)]
    local, whole = (config.per_layer_config[kind].head_dim for kind in (LOCAL, GLOBAL))
    kv_heads = [layer.num_key_value_heads for layer in layers]
    shared = config.num_kv_shared_layers
    widths = [config.intermediate_size] * (len(layers) - shared) + [2 * config.intermediate_size] * shared
    return {
        **rope(config.rope_parameters[GLOBAL]),
        **head_lengths(whole),
        **head_lengths(local, "_swa"),
        "rope.freq_base_swa": config.rope_parameters[LOCAL]["rope_theta"],
        "rope.dimension_count": whole,
        "rope.dimension_count_swa": local,
        "attention.sliding_window_pattern": [kind == LOCAL for kind in config.layer_types],
        "attention.head_count_kv": kv_heads if config.attention_k_eq_v else kv_heads[0],
        "feed_forward_length": widths if config.use_double_wide_mlp else config.intermediate_size,
    }


def bert(_config) -> dict:
    return {"attention.causal": False}


# By transformers' model type: the GGUF architecture, and what it adds to PLAIN_KEYS.
ARCHITECTURES = {
    "llama": ("llama", llama),
    "mixtral": ("llama", llama),
    "smollm3": ("smollm3", llama),
    "ministral3": ("mistral3", mistral3),
    "qwen3_moe": ("qwen3moe", qwen3),
    "qwen2_vl_text": ("qwen2vl", qwen2vl),
    "qwen2_5_vl_text": ("qwen2vl", qwen2vl),
    "qwen3_vl_text": ("qwen3vl", qwen3vl),
    "qwen3_vl_moe_text": ("qwen3vlmoe", qwen3vl),
    "qwen3_5_text": ("qwen35", qwen35),
    "qwen3_5_moe_text": ("qwen35moe", qwen35),
    "gpt_oss": ("gpt-oss", gpt_oss),
    "phi3": ("phi3", phi3),
    "gemma3_text": ("gemma3", gemma3),
    "gemma4_text": ("gemma4", gemma4),
    "bert": ("bert", bert),
}


def architecture(config) -> str:
    return ARCHITECTURES[config.model_type][0]


def settings(config) -> dict:
    plain = renamed(config.to_dict(), PLAIN_KEYS)
    if architecture(config) == "qwen35moe":
        plain.pop("feed_forward_length", None)
    return plain | ARCHITECTURES[config.model_type][1](config)
