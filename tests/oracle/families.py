"""For each tiny family: its GGUF file, sequences to run, and transformers' logits for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from gguf import GGMLQuantizationType as Type

import tiny_families
from convert import Converted, convert
from logits import Sequence

# Prompt and decoded tokens. The first is decoded across the window's end, and the second ends four windows on.
LENGTHS = [(21, 6), (94, 4), (5, 2)]
PRINTABLE = (33, 127)  # tokens that a server can give as a whole reply
FORMATS = {"gemma3-outliers": {"matrices": Type.F32}, "gpt-oss-mxfp4": {"experts": Type.MXFP4}}
# The least gap between the router's logits, which have a spread of about one, for a chosen and a rejected expert.
FLOAT_MARGIN = 0.01
QUANTIZED_MARGIN = 0.05


@dataclass(frozen=True)
class Family:
    model: torch.nn.Module
    path: Path
    sequences: list[Sequence]
    every_row: list[np.ndarray]  # the logits of each sequence, at all of its positions

    @property
    def logits(self) -> np.ndarray:
        return np.concatenate([rows[s.positions] for s, rows in zip(self.sequences, self.every_row, strict=True)])


def forward(model: torch.nn.Module, tokens: list[int]) -> np.ndarray:
    """transformers picks LongRoPE's factors by the input's length, and a server by its context's, so this pads."""
    padding = [0] * max(0, 64 - len(tokens)) if model.config.model_type == "phi3" else []
    return model(torch.tensor([tokens + padding]), use_cache=False).logits[0, : len(tokens)].numpy()


def routers(model: torch.nn.Module) -> list[torch.nn.Module]:
    return [module for module in model.modules() if type(module).__name__.endswith("Router")]


def routing_margins(model: torch.nn.Module, tokens: list[int]) -> np.ndarray:
    """For each token, the narrowest choice of experts in any layer."""
    margins = [torch.full((len(tokens),), torch.inf)]

    def note(router, _inputs, outputs):
        scores, _, chosen = outputs
        logits = scores.log() if type(router).__name__ == "Gemma4TextRouter" else scores
        best = logits.topk(chosen.shape[-1] + 1).values
        margins.append(best[:, -2] - best[:, -1])

    hooks = [router.register_forward_hook(note) for router in routers(model)]
    if hooks:
        forward(model, tokens)
    for hook in hooks:
        hook.remove()
    return torch.stack(margins).amin(dim=0).numpy()


def draw_sequence(model: torch.nn.Module, prompt: int, decoded: int, margin: float) -> Sequence:
    """Tokens whose choice of experts a rounding error could change are drawn again."""
    random = np.random.default_rng(prompt)
    tokens = random.integers(*PRINTABLE, prompt + decoded)
    while (narrow := routing_margins(model, tokens.tolist()) < margin).any():
        tokens[narrow] = random.integers(*PRINTABLE, narrow.sum())
    return Sequence(tokens[:prompt].tolist(), tokens[prompt:].tolist())


def layer(file: Converted, index: int) -> dict[str, torch.Tensor]:
    prefix = f"blk.{index}."
    return {name.removeprefix(prefix): values for name, values in file.tensors.items() if name.startswith(prefix)}


def add_draft_layer(file: Converted) -> None:
    """Newer Qwen3.5 files count a layer for multi-token prediction among their blocks. Plain decoding skips it."""
    count, width = file.settings["block_count"], file.settings["embedding_length"]
    draft = layer(file, count - 1) | {"nextn.eh_proj.weight": torch.ones(width, 2 * width)}
    draft |= {f"nextn.{norm}.weight": torch.ones(width) for norm in ("enorm", "hnorm", "shared_head_norm")}
    file.tensors |= {f"blk.{count}.{name}": values for name, values in draft.items()}
    file.settings |= {"block_count": count + 1, "nextn_predict_layers": 1}


def add_unused_projections(file: Converted) -> None:
    """Some Gemma 4 files keep key and value projections in layers that read another layer's cache."""
    first_sharing = file.settings["block_count"] - file.settings["attention.shared_kv_layers"]
    for name in ("attn_k.weight", "attn_v.weight", "attn_k_norm.weight"):
        file.tensors[f"blk.{first_sharing}.{name}"] = layer(file, 0)[name]


EXTRAS = {"qwen35moe": add_draft_layer, "gemma4-e2b": add_unused_projections}


def make(name: str, folder: Path) -> Family:
    model = tiny_families.build(name)
    file = convert(model)
    if name in EXTRAS:
        EXTRAS[name](file)
    path = file.write(folder / f"{name}.gguf", **FORMATS.get(name, {}))
    margin = QUANTIZED_MARGIN if name.endswith("mxfp4") else FLOAT_MARGIN
    sequences = [draw_sequence(model, *lengths, margin) for lengths in LENGTHS]
    return Family(model, path, sequences, [forward(model, sequence.tokens) for sequence in sequences])
