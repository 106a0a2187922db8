"""A tiny transformers model of each family that takes images, with its processor and seeded random weights."""

import copy
import math

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForImageTextToText, PreTrainedTokenizerFast

import dialects
import tiny_families
from convert_projector import image_tensors, text_part
from tiny_families import COMMON, GEMMA3, QWEN35
from tiny_folder import ROPE

VOCABULARY = COMMON["vocab_size"]
LEAST_TOKENS, MOST_TOKENS = 8, 48  # of a picture, in the Qwen families
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}

# The encoders have the real ones' heads of 64, 72 and 80, and feed-forward widths that are as awkward as 4304 and 3420.
SIGLIP = {"num_hidden_layers": 2, "vision_use_head": False}
WIDE_HEADS = {"num_attention_heads": 2, "num_key_value_heads": 1}
QUICK_ROPE = {"rope_theta": 20.0}  # even the slowest pairs turn far enough across a picture for their axis to show
QWEN2_TEXT = WIDE_HEADS | {"rope_parameters": ROPE | QUICK_ROPE | {"mrope_section": [16, 24, 24]}}
QWEN3_VISION = {
    "depth": 3,
    "hidden_size": 288,
    "num_heads": 4,
    "intermediate_size": 304,
    "out_hidden_size": COMMON["hidden_size"],
    "num_position_embeddings": 12 * 12,  # the pictures have both more and fewer patches along a side
}


def qwen3_text(sections: list[int]) -> dict:
    rope = ROPE | {"mrope_section": sections, "mrope_interleaved": True}
    return WIDE_HEADS | {"num_hidden_layers": 4, "head_dim": 128, "rope_parameters": rope}


FAMILIES = {
    "smolvlm": {
        "model_type": "idefics3",
        "text_config": {"model_type": "llama"},
        "vision_config": SIGLIP
        | {"hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 256, "patch_size": 16, "image_size": 144},
        "scale_factor": 3,
        "pad_token_id": None,
    },
    # As in the 2.2B model, a tile's side is no multiple of a patch's, and its last six pixels are not seen.
    "smolvlm-odd": {
        "model_type": "idefics3",
        "text_config": {"model_type": "llama"},
        "vision_config": SIGLIP
        | {"hidden_size": 288, "num_attention_heads": 4, "intermediate_size": 304, "patch_size": 14, "image_size": 90},
        "scale_factor": 3,
        "pad_token_id": None,
    },
    "gemma3": {
        "model_type": "gemma3",
        "text_config": GEMMA3,
        "vision_config": SIGLIP
        | {"hidden_size": 288, "num_attention_heads": 4, "intermediate_size": 304, "patch_size": 14, "image_size": 224},
        "mm_tokens_per_image": 16,
    },
    "qwen2vl": {
        "model_type": "qwen2_vl",
        "text_config": QWEN2_TEXT,
        "vision_config": {"depth": 2, "embed_dim": 160, "num_heads": 2, "hidden_size": COMMON["hidden_size"]},
    },
    "qwen25vl": {
        "model_type": "qwen2_5_vl",
        "text_config": QWEN2_TEXT,
        "vision_config": {
            "depth": 4,
            "fullatt_block_indexes": [1, 3],
            "hidden_size": 160,
            "num_heads": 2,
            "intermediate_size": 212,
            "out_hidden_size": COMMON["hidden_size"],
        },
    },
    # llama.cpp does not turn the pairs that are left when an axis has had its share. These sections leave none.
    "qwen3vl": {
        "model_type": "qwen3_vl",
        "text_config": qwen3_text([22, 21, 21]),
        "vision_config": QWEN3_VISION | {"deepstack_visual_indexes": [0, 1]},
    },
    # The published sections. Every expert is used, so that no rounding error in an image changes the choice.
    "qwen3vlmoe": {
        "model_type": "qwen3_vl_moe",
        "text_config": qwen3_text([24, 20, 20])
        | {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 128},
        "vision_config": QWEN3_VISION | {"deepstack_visual_indexes": [1]},
    },
    "qwen35": {
        "model_type": "qwen3_5",
        "text_config": QWEN35 | {"rope_parameters": QWEN35["rope_parameters"] | QUICK_ROPE},
        "vision_config": QWEN3_VISION,
    },
}


def dialect(name: str) -> dialects.Dialect:
    return {"idefics3": dialects.SMOLVLM, "gemma3": dialects.GEMMA}.get(FAMILIES[name]["model_type"], dialects.QWEN)


def token_id(name: str, token: str) -> int:
    return dialect(name).vocabulary(VOCABULARY)[0].index(token)


def tokenizer(name: str, **roles: str) -> PreTrainedTokenizerFast:
    tokens, merges = dialect(name).vocabulary(VOCABULARY)
    inner = Tokenizer(models.BPE({t: index for index, t in enumerate(tokens)}, [tuple(m.split()) for m in merges]))
    steps = [pre_tokenizers.Split(Regex(WORDS), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    inner.add_special_tokens(dialect(name).special)
    return PreTrainedTokenizerFast(tokenizer_object=inner, bos_token=dialect(name).special[0], **roles)


def processor(name: str, config) -> transformers.ProcessorMixin:
    vision, template = config.vision_config, {"chat_template": dialect(name).template}
    if name.startswith("smolvlm"):
        side = vision.image_size
        sizes = {"size": {"longest_edge": 2 * side}, "max_image_size": {"longest_edge": side}}
        images = transformers.Idefics3ImageProcessorPil(**sizes, **HALVES)
        tokens = (side // vision.patch_size // config.scale_factor) ** 2
        return transformers.Idefics3Processor(images, tokenizer(name), image_seq_len=tokens, **template)
    if name == "gemma3":
        images = transformers.Gemma3ImageProcessorPil(size={"height": vision.image_size, "width": vision.image_size})
        roles = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": dialect(name).image}
        words = tokenizer(name, extra_special_tokens=roles)
        return transformers.Gemma3Processor(images, words, image_seq_length=config.mm_tokens_per_image, **template)
    area = (vision.patch_size * vision.spatial_merge_size) ** 2
    size = {"shortest_edge": LEAST_TOKENS * area, "longest_edge": MOST_TOKENS * area}
    third = name.startswith("qwen3")
    images = transformers.Qwen2VLImageProcessorPil(size=size, patch_size=vision.patch_size, **(HALVES if third else {}))
    kind = transformers.Qwen3VLProcessor if third else transformers.Qwen2_5_VLProcessor
    return kind(images, tokenizer(name), transformers.Qwen2VLVideoProcessor(), **template)


def draw(name: str, shape: torch.Size) -> torch.Tensor:
    """Positions weigh as much as pixels. Matrices are exact in fp16."""
    if len(shape) == 1:
        return tiny_families.draw(name, shape)
    spread = 0.5 if "pos" in name else math.prod(shape[1:]) ** -0.5
    return (spread * torch.randn(shape)).half().float()


def token_settings(name: str) -> dict:
    tokens = {"image_token_id": dialect(name).image}
    if dialect(name) is dialects.QWEN:
        tokens |= {f"vision_{end}_token_id": f"<|vision_{end}|>" for end in ("start", "end")}
        tokens |= {"video_token_id": "<|video_pad|>"}
    return {key: token_id(name, token) for key, token in tokens.items()}


def build(name: str) -> torch.nn.Module:
    settings = copy.deepcopy(FAMILIES[name] | {"text_config": COMMON | FAMILIES[name]["text_config"]})
    config = AutoConfig.for_model(**settings, **token_settings(name))
    model = AutoModelForImageTextToText.from_config(config, attn_implementation="eager", experts_implementation="eager")
    text = text_part(model.eval().requires_grad_(False))
    tiny_families.randomise(text)
    tiny_families.adjust(name, text)
    for key, values in image_tensors(model).items():
        values.copy_(draw(key, values.shape))
    return model
