#!/usr/bin/env python3
"""Write a model that takes images, and its projector, with a real pair's shapes and random weights.

As with make_model.py, the work is the real pair's and the answers are noise. The projector is in F16.

    make_pair.py qwen3-vl-8b q4_k_m model.gguf mmproj.gguf
    make_pair.py gemma3-4b q4_k_m model.gguf mmproj.gguf --layers 2

Needs numpy only. The output is a function of the arguments.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace

import make_model
from dialects import GEMMA, QWEN, SMOLVLM
from make_model import Shape, Tensor, bias, matrix, norm

IDEFICS, GEMMA3, QWEN25, QWEN3 = "idefics3", "gemma3", "qwen2.5vl_merger", "qwen3vl_merger"
DIALECTS = {IDEFICS: SMOLVLM, GEMMA3: GEMMA, QWEN25: QWEN, QWEN3: QWEN}
TILES_ALONG = 4  # the longer side of a picture, for SmolVLM
WINDOW_PATTERN = 8  # of Qwen2.5-VL's layers, one in so many sees the whole picture


@dataclass(frozen=True)
class Encoder:
    type: str
    layers: int
    width: int
    ffn: int
    heads: int
    patch: int
    side: int  # in pixels: of a tile, or of the table of positions
    merge: int  # so many patches along each side make a token
    deepstack: tuple[int, ...] = ()  # the layers whose output also goes to the language model


QWEN3_ENCODER = Encoder(QWEN3, 27, 1152, 4304, 16, 16, 768, 2)
PAIRS = {
    "smolvlm-256m": (Shape("llama", 30, 576, 1536, 9, 3, 64, 49280), Encoder(IDEFICS, 12, 768, 3072, 12, 16, 512, 4)),
    "smolvlm-2.2b": (
        Shape("llama", 24, 2048, 8192, 32, 32, 64, 49280),
        Encoder(IDEFICS, 27, 1152, 4304, 16, 14, 384, 3),
    ),
    "gemma3-4b": (
        Shape("gemma3", 34, 2560, 10240, 8, 4, 256, 262208, tied=True, window=1024),
        Encoder(GEMMA3, 27, 1152, 4304, 16, 14, 896, 4),
    ),
    "qwen2.5-vl-7b": (
        replace(make_model.SHAPES["qwen2.5-7b"], arch="qwen2vl"),
        Encoder(QWEN25, 32, 1280, 3420, 16, 14, 560, 2),
    ),
    "qwen3-vl-8b": (
        Shape("qwen3vl", 36, 4096, 12288, 32, 8, 128, 151936),
        replace(QWEN3_ENCODER, deepstack=(8, 16, 24)),
    ),
    "qwen3.5-9b": (Shape("qwen35", 32, 4096, 12288, 16, 4, 256, 248320, key_heads=16, value_heads=32), QWEN3_ENCODER),
}


def linear(name: str, inputs: int, outputs: int, gain: float = 1.0) -> list[Tensor]:
    return [matrix(name, (inputs, outputs), "f16", gain), bias(name, outputs)]


def layer_norm(e: Encoder, name: str, size: int) -> list[Tensor]:
    return [norm(name, size)] if e.type == QWEN25 else [norm(name, size), bias(name, size)]


def embedding(e: Encoder) -> Iterator[Tensor]:
    kernel = Tensor("v.patch_embd.weight", (e.patch, e.patch, 3, e.width), "f32", 1 / e.patch)
    if DIALECTS[e.type] is QWEN:  # one for each of two frames
        yield from (replace(kernel, name=kernel.name + frame, type="f16") for frame in ("", ".1"))
    else:
        yield kernel
    if e.type != QWEN25:
        yield bias("v.patch_embd", e.width)
        yield Tensor("v.position_embd.weight", (e.width, (e.side // e.patch) ** 2), "f32", 0.5)


def layer(e: Encoder) -> Iterator[Tensor]:
    yield from layer_norm(e, "ln1", e.width)
    for name in ["qkv"] if e.type == QWEN3 else ["q", "k", "v"]:
        yield from linear(f"attn_{name}", e.width, len(name) * e.width)
    yield from linear("attn_out", e.width, e.width, 0.5)
    yield from layer_norm(e, "ln2", e.width)
    for name in ["gate", "up"] if e.type == QWEN25 else ["up"]:
        yield from linear(f"ffn_{name}", e.width, e.ffn)
    yield from linear("ffn_down", e.ffn, e.width, 0.5)


def projection(e: Encoder, text_width: int) -> Iterator[Tensor]:
    merged = e.width * e.merge**2
    yield from layer_norm(e, "v.post_ln", e.width)
    if e.type == IDEFICS:
        yield matrix("mm.model.fc", (merged, text_width), "f16")
    elif e.type == GEMMA3:
        yield norm("mm.soft_emb_norm", e.width)
        yield matrix("mm.input_projection", (text_width, e.width), "f16")
    else:
        yield from linear("mm.0", merged, merged) + linear("mm.2", merged, text_width)
    for index in e.deepstack:
        name = f"v.deepstack.{index}"
        yield from layer_norm(e, f"{name}.norm", merged)
        yield from linear(f"{name}.fc1", merged, merged) + linear(f"{name}.fc2", merged, text_width)


def tensors(e: Encoder, text_width: int) -> list[Tensor]:
    layers = [replace(t, name=f"v.blk.{index}.{t.name}") for index in range(e.layers) for t in layer(e)]
    return [*embedding(e), *layers, *projection(e, text_width)]


def metadata(name: str, e: Encoder, text_width: int) -> dict[str, object]:
    vision: dict[str, object] = {
        "projection_dim": text_width,
        "image_size": e.side,
        "patch_size": e.patch,
        "embedding_length": e.width,
        "feed_forward_length": e.ffn,
        "block_count": e.layers,
        "attention.head_count": e.heads,
        "attention.layer_norm_epsilon": 1e-6,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    if e.type == IDEFICS:
        vision |= {"projector.scale_factor": e.merge, "preproc_image_size": TILES_ALONG * e.side}
    if e.type == QWEN25:
        vision |= {"n_wa_pattern": WINDOW_PATTERN}
    if e.type == QWEN3:
        vision |= {"spatial_merge_size": e.merge, "is_deepstack_layers": [i in e.deepstack for i in range(e.layers)]}
    return {
        "general.architecture": "clip",
        "general.type": "mmproj",
        "general.name": f"{name} (random weights)",
        "general.file_type": make_model.FILE_TYPES["f16"],
        "clip.has_vision_encoder": True,
        "clip.projector_type": e.type,
        "clip.use_silu" if e.type == QWEN25 else "clip.use_gelu": True,
        **{f"clip.vision.{key}": value for key, value in vision.items()},
    }


def shortened(text: Shape, e: Encoder, layers: int) -> tuple[Shape, Encoder]:
    """The language model keeps a layer of each kind, without which llama.cpp does not start."""
    least = {"qwen35": make_model.ATTENTION_INTERVAL, "gemma3": 6}.get(text.arch, 1)
    deepstack = tuple(range(min(layers - 1, len(e.deepstack))))
    return replace(text, layers=max(least, layers)), replace(e, layers=layers, deepstack=deepstack)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shape", choices=PAIRS)
    parser.add_argument("quant", choices=make_model.FILE_TYPES, help="of the language model")
    parser.add_argument("model")
    parser.add_argument("projector")
    parser.add_argument("--layers", type=int, help="give both only this many layers")
    args = parser.parse_args()
    text, encoder = PAIRS[args.shape]
    if args.layers is not None:
        if not 0 < args.layers <= encoder.layers:
            parser.error(f"--layers is {args.layers}, but must be from 1 to {encoder.layers} for {args.shape}")
        text, encoder = shortened(text, encoder, args.layers)
    dialect = DIALECTS[encoder.type]
    meta = make_model.metadata(args.shape, text, args.quant, dialect.template) | dialect.metadata(text.vocab)
    if encoder.deepstack:
        meta[f"{text.arch}.n_deepstack_layers"] = len(encoder.deepstack)
    make_model.write(args.model, meta, list(make_model.tensors(text, args.quant)), seed=0, same_layers=True)
    meta = metadata(args.shape, encoder, text.width)
    make_model.write(args.projector, meta, tensors(encoder, text.width), seed=0, same_layers=True)


if __name__ == "__main__":
    main()
