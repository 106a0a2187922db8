"""Writes small GGUF files into a folder: one with tensors, and one for each kind of tokenizer."""

import struct
import sys
from pathlib import Path

TYPES = {bool: (7, "?"), int: (5, "i"), float: (6, "f"), str: (8, "")}
TENSORS = {"f32": (0, 8, 32), "q8_0": (8, 32, 34), "q4_k": (12, 256, 144)}  # type id, values, bytes


def contents(value) -> bytes:
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    return struct.pack("<" + TYPES[type(value)][1], value)


def typed(value) -> bytes:
    if isinstance(value, list):
        return struct.pack("<IIQ", 9, TYPES[type(value[0])][0], len(value)) + b"".join(map(contents, value))
    return struct.pack("<I", TYPES[type(value)][0]) + contents(value)


def gguf(metadata: dict, tensors: dict) -> bytes:
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)), b""
    head += b"".join(contents(key) + typed(value) for key, value in metadata.items())
    for name, (kind, values, size) in tensors.items():
        head += contents(name) + struct.pack("<IQQIQ", 2, values, 1, kind, len(data))
        data += bytes(range(size)) + bytes(-size % 32)
    return head + bytes(-len(head) % 32) + data


def vocabulary(**keys) -> bytes:
    return gguf({f"tokenizer.ggml.{key}": value for key, value in keys.items()}, {})


def byte_level() -> bytes:
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = ["<s>", "<t>", "ab", *map(chr, shown), *map(chr, range(256, 512 - len(shown)))]
    types = [3, 4] + [1] * 257
    return vocabulary(model="gpt2", pre="qwen2", merges=["a b"], bos_token_id=0, token_type=types, tokens=tokens)


def sentence_piece() -> bytes:
    types = {"<unk>": 2, "<s>": 3, "</s>": 3, "<t>": 4, "<0x0A>": 6, "▁": 1, "a": 1, "b": 1, "ab": 1, "▁a": 1}
    scores = [-float(rank) for rank in range(len(types))]
    return vocabulary(
        model="llama", tokens=[*types], token_type=[*types.values()], scores=scores, eot_token_id=3, add_eos_token=True
    )


if __name__ == "__main__":
    weights = gguf({"general.alignment": 32, "split.count": 1, "split.no": 0}, TENSORS)
    for name, data in {"weights": weights, "byte-level": byte_level(), "sentence-piece": sentence_piece()}.items():
        Path(sys.argv[1], name).write_bytes(data)
