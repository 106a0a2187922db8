"""Tiny GGUF models. Nearly all share their widths, since each new one costs lavapipe more shaders."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import make_model
from make_model import Shape, Tensor

SHAPE = Shape("llama", layers=2, width=256, ffn=256, heads=4, kv_heads=2, head_dim=64, vocab=515)


@dataclass
class Draft:
    """A model that can still be edited."""

    metadata: dict[str, object]
    tensors: list[Tensor]

    def set(self, settings: dict[str, object]) -> "Draft":
        """Set the keys below the architecture's name; None removes one."""
        prefix = self.metadata["general.architecture"]
        merged = self.metadata | {f"{prefix}.{key}": value for key, value in settings.items()}
        return Draft({key: value for key, value in merged.items() if value is not None}, self.tensors)

    def add(self, *tensors: Tensor) -> "Draft":
        return Draft(self.metadata, [*self.tensors, *tensors])

    def drop(self, name: str) -> "Draft":
        return Draft(self.metadata, [tensor for tensor in self.tensors if tensor.name != name])

    def write(self, path: Path) -> Path:
        make_model.write(str(path), self.metadata, self.tensors, seed=0)
        return path


def draft(quant: str = "f16", shape: Shape = SHAPE, **changes: object) -> Draft:
    shape = replace(shape, **changes)
    metadata = make_model.metadata("tiny", shape, quant, make_model.CHATML)
    # With this base, many pairs turn far enough within a short prompt for their scaling to show.
    return Draft(metadata, list(make_model.tensors(shape, quant))).set({"rope.freq_base": 1000.0})


def with_biases(model: Draft) -> Draft:
    projections = [t for t in model.tensors if t.name.startswith("blk.") and len(t.dims) == 2]
    return model.add(*(Tensor(t.name.replace(".weight", ".bias"), t.dims[1:], "f32", 0.3) for t in projections))


def with_scales(model: Draft) -> Draft:
    """As in the NVFP4 files that llama.cpp's converter writes."""
    names = [t.name.removesuffix(".weight") for t in model.tensors if t.name.startswith("blk.") and len(t.dims) == 2]
    return model.add(
        *(Tensor(f"{n}.{kind}", (1,), "f32", 0.3, 1.0) for n in names for kind in ("scale", "input_scale"))
    )


def in_formats(model: Draft, names: list[str]) -> Draft:
    """Neighbouring matrices differ, so Q, K and V do, and so do the gate and the up projection."""
    types = itertools.cycle(names)
    return Draft(model.metadata, [replace(t, type=next(types)) if len(t.dims) == 2 else t for t in model.tensors])
