"""The generated models: their files, and what their shapes imply."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor

import make_model
from racing import ROOT
from racing.host import Host
from racing.table import Model, Row

FORMATS = list(make_model.TYPES)


def generate(host: Host, models: list[Model]) -> None:
    """Write those that are missing, all at once."""

    def write(model: Model) -> None:
        path = host.path_of(model)
        draft = path.with_suffix(".part")
        flags = ["--pure", "--same-layers"] if model.pure else []
        flags += ["--layers", str(model.layers)] if model.layers else []
        flags += ["--context", str(model.context)] if model.context else []
        flags += ["--predictor", "--same-layers"] if model.predictor else []
        host.run([sys.executable, ROOT / "tools/make_model.py", model.shape, model.quant, draft, *flags])
        draft.replace(path)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, [model for model in models if not host.path_of(model).exists()]))


def has_experts(model: Model) -> bool:
    return make_model.SHAPES[model.shape].experts > 0


def tensors(model: Model) -> list[make_model.Tensor]:
    return list(make_model.tensors(make_model.SHAPES[model.shape], model.quant, model.pure))


def weight_bytes(model: Model) -> int:
    return sum(tensor.size for tensor in tensors(model))


def cache_bytes(model: Model, tokens: int) -> int:
    """Of keys and values in fp16."""
    shape = make_model.SHAPES[model.shape]
    return tokens * shape.layers * 2 * shape.kv_heads * shape.head_dim * 2


def flops_per_token(row: Row) -> float:
    """Of the layers' matrices, the head where it runs, and causal attention at the row's mean position."""
    shape = make_model.SHAPES[row.model.shape]
    layers = sum(math.prod(t.dims) for t in tensors(row.model) if t.name.startswith("blk.") and len(t.dims) == 2)
    head = shape.width * shape.vocab / (row.prompt or 1)
    attention = 2 * shape.layers * shape.heads * shape.head_dim * (row.depth + (row.prompt + row.output) / 2)
    return 2 * (layers + head + attention)
