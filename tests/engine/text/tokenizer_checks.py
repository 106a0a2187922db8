"""What the tests of every kind of tokenizer share."""

import functools
import json
import subprocess
from pathlib import Path

from tokenizers import Tokenizer


def assert_same_ids(results: list[dict], oracle: Tokenizer, texts: list[str]):
    for field, as_text in (("as_text", True), ("ids", False)):
        oracle.encode_special_tokens = as_text
        for text, result in zip(texts, results, strict=True):
            assert result[field] == oracle.encode(text, add_special_tokens=False).ids, ascii(text)


def assert_refused(result: subprocess.CompletedProcess, *clues: str):
    assert (result.returncode, result.stdout) == (1, b"")
    assert all(clue in result.stderr.decode() for clue in clues), result.stderr


def published_vectors(model: Path) -> tuple[list[str], list[list[int]]]:
    texts = Path(f"{model}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    assert len(texts) > 40
    return texts, [list(map(int, line.split())) for line in Path(f"{model}.out").read_text().splitlines()]


def llama_cpp_ids(llama_cpp: Path, model: Path, text: str) -> list[int]:
    command = [llama_cpp / "llama-tokenize", "-m", model, "--stdin", "--ids", "--no-escape", "--log-disable"]
    return json.loads(subprocess.check_output(command, input=text.encode()))


def save_folder(tokenizer: Tokenizer, folder: Path) -> Path:
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def save_changed(tokenizer: Tokenizer, folder: Path, place: str, value) -> Path:
    """`place` is the dotted path of a value in tokenizer.json."""
    description = json.loads(tokenizer.to_str())
    *path, key = place.split(".")
    functools.reduce(dict.get, path, description)[key] = value
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return folder
