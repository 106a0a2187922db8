"""A generated model with a real vocabulary, and a template that has tools."""

import base64
from pathlib import Path

import make_model
from racing import ROOT
from racing.table import Model


def read_vocabulary(path: Path, size: int) -> tuple[list[str], list[str]]:
    """The tokens and merges of a file in tiktoken's format, filled up with the generated vocabulary's last tokens."""
    generated, _ = make_model.vocabulary(size)
    pieces = (base64.b64decode(line.split()[0]) for line in path.read_text().splitlines())
    tokens = ["".join(generated[byte] for byte in piece) for piece in pieces]
    known = set(tokens)
    merges = [f"{t[:i]} {t[i:]}" for t in tokens for i in range(1, len(t)) if t[:i] in known and t[i:] in known]
    spare = [token for token in generated if token not in known]
    return tokens + spare[len(tokens) - size :], merges


def write_model(path: Path, model: Model, vocabulary: Path | None) -> None:
    shape = make_model.SHAPES[model.shape]
    template = (ROOT / "tests/api/chat_template.jinja").read_text()
    meta = make_model.metadata(model.shape, shape, model.quant, template)
    if vocabulary:
        meta["tokenizer.ggml.tokens"], meta["tokenizer.ggml.merges"] = read_vocabulary(vocabulary, shape.vocab)
    make_model.write(str(path), meta, list(make_model.tensors(shape, model.quant)), 0, same_layers=True)
