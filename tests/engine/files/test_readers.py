"""The tensor readers, on files that the `gguf` and `safetensors` packages and llama-gguf-split wrote."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "matrix": RANDOM.standard_normal((3, 5)).astype(np.float16),
    "vector": RANDOM.standard_normal(7).astype(np.float32),
    "stack": RANDOM.standard_normal((2, 3, 64)).astype(np.float32),
}


def line(name, type_name, shape, data):
    return f"{name} {type_name} {'x'.join(map(str, reversed(shape)))} {data.tobytes().hex()}"


LINES = {line(name, f"F{8 * array.itemsize}", array.shape, array) for name, array in ARRAYS.items()}


@pytest.fixture
def read(build_dir):
    def run(path: Path) -> set[str]:
        return set(subprocess.check_output([build_dir / "drive_tensors", path], text=True).splitlines())

    return run


def write_gguf(path: Path, alignment=None, **options) -> set[str]:
    """Return the lines that the file should give."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, array in ARRAYS.items():
        writer.add_tensor(name, array)
    blocks = gguf.quantize(ARRAYS["stack"], gguf.GGMLQuantizationType.Q5_0)
    writer.add_tensor("blocks", blocks, raw_dtype=gguf.GGMLQuantizationType.Q5_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return LINES | {line("blocks", "Q5_0", ARRAYS["stack"].shape, blocks)}


@pytest.mark.parametrize(("version", "alignment"), [(2, None), (3, None), (3, 8), (3, 4096)])
def test_gguf(read, tmp_path, monkeypatch, version, alignment):
    monkeypatch.setattr(gguf.gguf_writer, "GGUF_VERSION", version)
    expected = write_gguf(tmp_path / "m.gguf", alignment)
    assert (tmp_path / "m.gguf").read_bytes()[4] == version
    assert read(tmp_path / "m.gguf") == expected


def test_gguf_split_with_no_tensor_in_the_first_file(read, tmp_path):
    expected = write_gguf(tmp_path / "m.gguf", split_max_tensors=3, small_first_shard=True)
    assert read(tmp_path / "m-00001-of-00003.gguf") == expected


def test_gguf_split_by_llama_cpp(read, tmp_path, llama_cpp):
    expected = write_gguf(tmp_path / "m.gguf")
    command = [llama_cpp / "llama-gguf-split", "--split-max-tensors", "1", tmp_path / "m.gguf", tmp_path / "part"]
    subprocess.run(command, check=True, capture_output=True)
    assert read(tmp_path / "part-00001-of-00004.gguf") == expected


def test_safetensors(read, tmp_path):
    save_file(ARRAYS, tmp_path / "model.safetensors", metadata={"format": "pt"})
    assert read(tmp_path) == read(tmp_path / "model.safetensors") == LINES


def test_sharded_safetensors(read, tmp_path):
    shards = {"matrix": "b.safetensors", "vector": "a.safetensors", "stack": "b.safetensors"}
    for shard in set(shards.values()):
        save_file({name: array for name, array in ARRAYS.items() if shards[name] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert read(tmp_path) == LINES
