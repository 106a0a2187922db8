"""A transformers model's tensors, under the names and in the layouts of published GGUF files."""

import functools
import re

import gguf
import torch

from convert_settings import GLOBAL, architecture, head_size
from tiny_families import stores_offsets

Tensors = dict[str, torch.Tensor]

# Within a layer, for the parameters that are not a module's weight or bias. The gguf package knows the others.
BARE_NAMES = {
    "experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "experts.gate_up_proj_bias": "ffn_gate_up_exps.bias",
    "experts.down_proj": "ffn_down_exps.weight",
    "experts.down_proj_bias": "ffn_down_exps.bias",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "layer_scalar": "layer_output_scale.weight",
    "self_attn.sinks": "attn_sinks.weight",
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt.bias",
}
NEVER_TURNS = 1e30  # as the divisor of a pair's frequency


@functools.cache
def name_map(architecture_name: str, layers: int) -> gguf.TensorNameMap:
    (arch,) = (arch for arch, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture_name)
    return gguf.get_tensor_name_map(arch, layers)


def gguf_name(config, name: str) -> str:
    layer = re.fullmatch(r"model\.layers\.(\d+)\.(?:mlp\.)?(.*)", name)
    if layer and layer[2] in BARE_NAMES:
        return f"blk.{layer[1]}.{BARE_NAMES[layer[2]]}"
    found = name_map(architecture(config), config.num_hidden_layers).get_name(name, (".weight", ".bias"))
    assert found, name
    return found


def ending(tensors: Tensors, *suffixes: str) -> list[str]:
    return [name for name in tensors if name.endswith(suffixes)]


def pair_neighbours(rows: torch.Tensor, head: int) -> torch.Tensor:
    """transformers turns row i of a head with row i + head / 2. Llama's files have each such pair side by side."""
    order = torch.arange(len(rows)).view(-1, 2, head // 2).mT.flatten()
    return rows[order]


def split_experts(tensors: Tensors, interleaved: bool = False) -> None:
    for name in ending(tensors, "gate_up_exps.weight", "gate_up_exps.bias"):
        both = tensors.pop(name)
        gate, up = (both[:, 0::2], both[:, 1::2]) if interleaved else both.chunk(2, dim=1)
        tensors[name.replace("gate_up", "gate")], tensors[name.replace("gate_up", "up")] = gate, up


def llama(config, tensors: Tensors) -> None:
    split_experts(tensors)
    for name in ending(tensors, "attn_q.weight", "attn_k.weight"):
        tensors[name] = pair_neighbours(tensors[name], head_size(config))


def qwen3moe(_config, tensors: Tensors) -> None:
    split_experts(tensors)


def qwen35(config, tensors: Tensors) -> None:
    """In transformers, neighbouring value heads share a key head. In the file, value head v has key head v % keys."""
    split_experts(tensors)
    keys, size = config.linear_num_key_heads, config.linear_value_head_dim
    heads = torch.arange(config.linear_num_value_heads).view(keys, -1).T.flatten()
    values = (heads[:, None] * size + torch.arange(size)).flatten()
    first_value = 2 * keys * config.linear_key_head_dim
    channels = torch.cat([torch.arange(first_value), first_value + values])
    changes = {
        "ssm_a": lambda t: -t[heads].exp(),
        "ssm_dt.bias": lambda t: t[heads],
        "ssm_alpha.weight": lambda t: t[heads],
        "ssm_beta.weight": lambda t: t[heads],
        "attn_gate.weight": lambda t: t[values],
        "attn_qkv.weight": lambda t: t[channels],
        "ssm_conv1d.weight": lambda t: t[channels, 0],
        "ssm_out.weight": lambda t: t[:, values],
        "ffn_gate_inp_shexp.weight": lambda t: t[0],
    }
    for suffix, change in changes.items():
        for name in ending(tensors, suffix):
            tensors[name] = change(tensors[name])


def gpt_oss(_config, tensors: Tensors) -> None:
    for name in ending(tensors, "_exps.weight"):
        tensors[name] = tensors[name].mT
    split_experts(tensors, interleaved=True)


def phi3(config, tensors: Tensors) -> None:
    for kind in ("long", "short"):
        tensors[f"rope_factors_{kind}.weight"] = torch.tensor(config.rope_parameters[f"{kind}_factor"])


def gemma4(config, tensors: Tensors) -> None:
    pairs = config.per_layer_config[GLOBAL].head_dim // 2
    turning = pairs * config.rope_parameters[GLOBAL]["partial_rotary_factor"]
    tensors["rope_freqs.weight"] = torch.where(torch.arange(pairs) < turning, 1.0, NEVER_TURNS)


LAYOUTS = {
    "llama": llama,
    "smollm3": llama,
    "mistral3": llama,
    "qwen3moe": qwen3moe,
    "qwen3vlmoe": qwen3moe,
    "qwen35": qwen35,
    "qwen35moe": qwen35,
    "gpt-oss": gpt_oss,
    "phi3": phi3,
    "gemma4": gemma4,
}


def tensors(model: torch.nn.Module) -> Tensors:
    config, state = model.config, model.state_dict()
    if config.tie_word_embeddings:
        del state["lm_head.weight"]
    for name, module in model.named_modules():
        if stores_offsets(module):
            state[f"{name}.weight"] = module.weight + 1
    named = {gguf_name(config, name): values for name, values in state.items()}
    assert len(named) == len(state)
    if architecture(config) in LAYOUTS:
        LAYOUTS[architecture(config)](config, named)
    return named
