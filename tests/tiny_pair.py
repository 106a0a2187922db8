"""A model of SmolVLM's kind and its projector, with random weights, small enough to take pictures on lavapipe."""

from pathlib import Path
from typing import NamedTuple

import make_model
import make_pair
from dialects import SMOLVLM

TEXT = make_model.Shape("llama", layers=1, width=128, ffn=256, heads=2, kv_heads=1, head_dim=64, vocab=512)
ENCODER = make_pair.Encoder(make_pair.IDEFICS, layers=1, width=64, ffn=128, heads=1, patch=16, side=64, merge=2)


class Pair(NamedTuple):
    model: Path
    projector: Path


def write_pair(folder: Path) -> Pair:
    pair = Pair(folder / "model.gguf", folder / "mmproj.gguf")
    meta = make_model.metadata("tiny", TEXT, "f32", SMOLVLM.template) | SMOLVLM.metadata(TEXT.vocab)
    make_model.write(str(pair.model), meta, list(make_model.tensors(TEXT, "f32")), seed=0)
    meta = make_pair.metadata("tiny", ENCODER, TEXT.width)
    make_model.write(str(pair.projector), meta, make_pair.tensors(ENCODER, TEXT.width), seed=0)
    return pair
