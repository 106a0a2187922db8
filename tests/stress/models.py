"""The model that the scenarios run on, and damaged copies of it."""

import dataclasses
import struct
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tools"))
import make_model

SHAPE = make_model.Shape("llama", 2, 256, 256, 4, 2, 64, 2048)  # small enough for one CPU core
CONTEXT = 131072
QUANTS = list(make_model.FILE_TYPES)
SPECIAL_TOKENS = make_model.SPECIAL_TOKENS
VICTIM = "blk.1.attn_q.weight"
HTML = b"<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head><body><h1>Not Found</h1></body></html>\n"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d7a" * 16 + b"\nsize 4920734976\n"


def write(path: Path, quant: str, arch: str = SHAPE.arch, victim_dims: tuple[int, ...] | None = (256, 256)) -> bytes:
    """Write the model and return its bytes. `victim_dims` reshapes the tensor VICTIM; None leaves it out."""
    meta = make_model.metadata("stress", dataclasses.replace(SHAPE, arch=arch), quant, make_model.CHATML)
    meta[f"{arch}.context_length"] = CONTEXT
    table = [
        dataclasses.replace(t, dims=victim_dims) if t.name == VICTIM else t
        for t in make_model.tensors(SHAPE, quant)
        if t.name != VICTIM or victim_dims
    ]
    make_model.write(str(path), meta, table, seed=0)
    return path.read_bytes()


def after(data: bytes, name: str) -> int:
    """Return the offset just past a metadata key or a tensor name."""
    encoded = make_model.encode(name)[1]
    return data.index(encoded) + len(encoded)


def truncated(data: bytes) -> dict[str, bytes]:
    sizes = {
        "in the header": 10,
        "in the vocabulary": after(data, "tokenizer.ggml.tokens") + 1000,
        "in the tensor table": after(data, VICTIM) + 6,
        "half way": len(data) // 2,
        "one byte short": len(data) - 1,
    }
    return {name: data[:size] for name, size in sizes.items()}


def absurd(data: bytes) -> dict[str, bytes]:
    """Overwrite one count at a time, with a value that no allocator grants and with one that it might."""
    counts = {
        "tensor count": 8,
        "key count": 16,
        "key length": 24,
        "vocabulary size": after(data, "tokenizer.ggml.tokens") + 8,
        "tensor width": after(data, VICTIM) + 4,
    }
    patches = {f"{name} 2^{n}": (at, struct.pack("<Q", 2**n)) for name, at in counts.items() for n in (29, 62)}
    patches["tensor rank 2^31"] = after(data, VICTIM), struct.pack("<I", 2**31)
    patches["layer count 2^30"] = after(data, "llama.block_count") + 4, struct.pack("<I", 2**30)
    return {name: data[:at] + new + data[at + len(new) :] for name, (at, new) in patches.items()}
