"""Writes a transformers model that takes images as a pair of GGUF files: the language model and the projector."""

import math
import re

import torch
from gguf import GGMLQuantizationType as Type

from convert import Converted, convert
from convert_tensors import Tensors

# By transformers' model type.
PROJECTOR_TYPES = {
    "idefics3": "idefics3",
    "gemma3": "gemma3",
    "qwen2_vl": "qwen2vl_merger",
    "qwen2_5_vl": "qwen2.5vl_merger",
    "qwen3_vl": "qwen3vl_merger",
    "qwen3_vl_moe": "qwen3vl_merger",
    "qwen3_5": "qwen3vl_merger",
}
# By the end of a module's name. The first that fits counts.
MODULES = {
    "patch_embedding|patch_embed.proj": "v.patch_embd",
    "position_embedding|pos_embed": "v.position_embd",
    "post_layernorm|merger.ln_q|merger.norm": "v.post_ln",
    "modality_projection.proj": "mm.model.fc",
    "mm_input_projection": "mm.input_projection",
    "mm_soft_emb_norm": "mm.soft_emb_norm",
    "merger.mlp.0|merger.linear_fc1": "mm.0",
    "merger.mlp.2|merger.linear_fc2": "mm.2",
    "norm1": "v.blk.{}.ln1",
    "norm2": "v.blk.{}.ln2",
    "q_proj": "v.blk.{}.attn_q",
    "k_proj": "v.blk.{}.attn_k",
    "v_proj": "v.blk.{}.attn_v",
    "qkv": "v.blk.{}.attn_qkv",
    "out_proj|attn.proj": "v.blk.{}.attn_out",
    "gate_proj": "v.blk.{}.ffn_gate",
    "fc1|up_proj": "v.blk.{}.ffn_up",
    "fc2|down_proj": "v.blk.{}.ffn_down",
}


def text_part(model: torch.nn.Module) -> torch.nn.Module:
    """The language model's modules, under the names that they have in a model of text alone."""
    text = torch.nn.Module()
    text.model = model.model.text_model if model.config.model_type == "idefics3" else model.model.language_model
    text.lm_head, text.config = model.lm_head, model.config.text_config
    text.config.tie_word_embeddings = model.lm_head.weight is text.model.embed_tokens.weight
    return text


def image_tensors(model: torch.nn.Module) -> Tensors:
    state = model.model.state_dict()
    return {name: values for name, values in state.items() if not name.startswith(("text_model", "language_model"))}


def deepstack_layers(vision) -> list[int]:
    return list(getattr(vision, "deepstack_visual_indexes", []))


def gguf_name(vision, name: str) -> str:
    module, kind = re.fullmatch(r"(.*)[._](weight|bias)", name).groups()
    numbers = [int(part) for part in module.split(".") if part.isdigit()]
    if "deepstack" in module:  # named for the layer that it reads
        return f"v.deepstack.{deepstack_layers(vision)[numbers[0]]}.{re.split('[._]', module)[-1]}.{kind}"
    found = next(ours for theirs, ours in MODULES.items() if module.endswith(tuple(theirs.split("|"))))
    return f"{found.format(*numbers)}.{kind}"


def tensors(model: torch.nn.Module) -> Tensors:
    config = model.config
    named = {gguf_name(config.vision_config, name): values for name, values in image_tensors(model).items()}
    assert len(named) == len(image_tensors(model))
    if config.model_type == "gemma3":
        named["mm.soft_emb_norm.weight"] = named["mm.soft_emb_norm.weight"] + 1
    if config.model_type.startswith("qwen"):  # a kernel for each of two frames
        named["v.patch_embd.weight"], named["v.patch_embd.weight.1"] = named["v.patch_embd.weight"].unbind(2)
    if config.model_type.startswith("qwen2"):
        for name in [name for name in named if "attn_qkv" in name]:
            named |= {name.replace("qkv", x): rows for x, rows in zip("qkv", named.pop(name).chunk(3), strict=True)}
    return named


def siglip_settings(config, images) -> dict:
    vision = config.vision_config
    settings = {
        "use_gelu": True,
        "vision.image_size": vision.image_size,
        "vision.block_count": vision.num_hidden_layers,
        "vision.attention.head_count": vision.num_attention_heads,
    }
    if config.model_type == "idefics3":
        settings["vision.projector.scale_factor"] = config.scale_factor
        settings["vision.preproc_image_size"] = images.size["longest_edge"]
    return settings


def qwen_settings(config, _images) -> dict:
    vision = config.vision_config
    settings = {
        "vision.image_size": 560,
        "vision.block_count": vision.depth,
        "vision.attention.head_count": vision.num_heads,
    }
    if config.model_type == "qwen2_vl":  # published files have the text's width for the feed-forward length
        return settings | {"vision.feed_forward_length": vision.hidden_size}
    if config.model_type == "qwen2_5_vl":
        return settings | {"use_silu": True, "vision.n_wa_pattern": vision.fullatt_block_indexes[0] + 1}
    return settings | {
        "use_gelu": True,
        "vision.image_size": math.isqrt(vision.num_position_embeddings) * vision.patch_size,
        "vision.spatial_merge_size": vision.spatial_merge_size,
        "vision.is_deepstack_layers": [layer in deepstack_layers(vision) for layer in range(vision.depth)],
    }


def convert_projector(model: torch.nn.Module, images) -> Converted:
    """`images` is the model's image processor."""
    config, named = model.config, tensors(model)
    ffn, width = named["v.blk.0.ffn_up.weight"].shape
    settings = {
        "projector_type": PROJECTOR_TYPES[config.model_type],
        "has_vision_encoder": True,
        "vision.projection_dim": config.text_config.hidden_size,
        "vision.patch_size": config.vision_config.patch_size,
        "vision.embedding_length": width,
        "vision.feed_forward_length": ffn,
        "vision.attention.layer_norm_epsilon": 1e-6,
        "vision.image_mean": list(images.image_mean),
        "vision.image_std": list(images.image_std),
        **(qwen_settings if config.model_type.startswith("qwen") else siglip_settings)(config, images),
    }
    types = {"mm.input_projection.weight": Type.F16}
    if not config.model_type.startswith("qwen"):
        types["v.patch_embd.weight"] = Type.F32
    return Converted("clip", settings, {"general.type": "mmproj", "general.name": "tiny"}, named, types)


def convert_text(model: torch.nn.Module, tokenizer_keys: dict[str, object]) -> Converted:
    file = convert(text_part(model))
    file.metadata |= tokenizer_keys
    if file.architecture.startswith("qwen3vl"):
        file.settings["n_deepstack_layers"] = len(deepstack_layers(model.config.vision_config))
    return file
