"""The generated models that take images, each with its projector."""

import sys
from pathlib import Path

import make_pair
from dialects import QWEN
from racing import ROOT
from racing.host import Host
from racing.table import Model

SHAPES = list(make_pair.PAIRS)


def projector_of(host: Host, model: Model) -> Path:
    return host.path_of(model).with_suffix(".mmproj.gguf")


def generate(host: Host, model: Model) -> None:
    if not host.path_of(model).exists():
        draft, flags = host.path_of(model).with_suffix(".part"), ["--layers", model.layers] if model.layers else []
        tool = ROOT / "tools/make_pair.py"
        host.run([sys.executable, tool, model.shape, model.quant, draft, projector_of(host, model), *flags])
        draft.replace(host.path_of(model))


def has_token_limits(model: Model) -> bool:
    """Whether --image-min-tokens and --image-max-tokens apply."""
    _, encoder = make_pair.PAIRS[model.shape]
    return make_pair.DIALECTS[encoder.type] is QWEN
