"""The weight formats against the `gguf` package and llama.cpp, and the shared planes against the layout in tiles.h."""

import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

import make_model

FLOATS = [Type.F32, Type.F16, Type.BF16]
FORMATS = [Type[name.upper()] for name in make_model.TYPES]
KNOWN_TO_GGUF = [kind for kind in FORMATS if kind != Type.Q1_0]
# The self-test's GET_ROWS reads every format's tiles back on a device.
WITH_SHARED_PLANES = [*FLOATS, Type.Q4_0, Type.Q5_0, Type.Q8_0, Type.Q4_K, Type.Q5_K, Type.Q6_K]


def each_of(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name)


pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # random bits make infinities and NaNs


@pytest.fixture
def drive(build_dir):
    def run(*args, data=b""):
        command = [build_dir / "drive_quant", *map(str, args)]
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

    return run


def assert_same_bits(actual, expected):
    """NaNs count as equal, whatever their bits."""
    nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), nan)
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(actual[~nan].view(bits), expected[~nan].view(bits))


def random_blocks(kind, count):
    return np.random.default_rng(kind.value).integers(0, 256, (count, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)


def decode(drive, kind, blocks):
    return np.frombuffer(drive("decode", kind.value, data=blocks.tobytes()), np.float32).reshape(len(blocks), -1)


def finite_rows(drive, kind, rows, columns):
    count = rows * columns // gguf.GGML_QUANT_SIZES[kind][0]
    blocks = random_blocks(kind, 2 * count + 8)
    return blocks[np.isfinite(decode(drive, kind, blocks)).all(axis=1)][:count].reshape(rows, -1)


def repack(drive, kind, rows, columns):
    output = drive("repack", kind.value, columns, data=rows.tobytes())
    return np.frombuffer(output[:4], np.float32)[0], Tile(output[4:], columns)


def test_names_and_block_sizes(drive):
    lines = {int(line.split()[0]): line.split()[1:] for line in drive("types").decode().splitlines()}
    for kind in Type:
        details = [kind.name, *map(str, gguf.GGML_QUANT_SIZES[kind])] if kind in FORMATS else []
        assert lines[kind.value] == [kind.name, *details]


@each_of(KNOWN_TO_GGUF)
def test_decoding(drive, kind):
    every_pattern = np.arange(1 << 16, dtype=np.uint16).view(np.uint8)
    blocks = every_pattern if kind in (Type.F16, Type.BF16) else random_blocks(kind, 2000)
    values = np.frombuffer(drive("decode", kind.value, data=blocks.tobytes()), np.float32)
    assert_same_bits(values, gguf.dequantize(blocks, kind).ravel())


@pytest.fixture(scope="module")
def widened_by_llama_cpp(llama_cpp, tmp_path_factory):
    """For each format, the blocks of a generated matrix, llama-quantize's values for them, and their deviation."""
    folder = tmp_path_factory.mktemp("formats")
    shape = make_model.Shape("llama", layers=4, width=256, ffn=256, heads=4, kv_heads=4, head_dim=64, vocab=300)
    kinds = iter(make_model.TYPES)
    table = [
        replace(t, type=next(kinds, "f16")) if t.name.startswith("blk.") and len(t.dims) == 2 else t
        for t in make_model.tensors(shape, "f16")
    ]
    make_model.write(folder / "all.gguf", make_model.metadata("tiny", shape, "f16", ""), table, seed=0)
    command = [llama_cpp / "llama-quantize", "--allow-requantize", folder / "all.gguf", folder / "f32.gguf", "F32"]
    subprocess.run(command, check=True, capture_output=True)
    before, after = (
        {t.name: t.data for t in gguf.GGUFReader(folder / name).tensors} for name in ("all.gguf", "f32.gguf")
    )
    return {Type[t.type.upper()]: (before[t.name], after[t.name], t.std) for t in table if len(t.dims) == 2}


@each_of(FORMATS)
def test_decoding_as_llama_cpp_does(drive, widened_by_llama_cpp, kind):
    blocks, expected, deviation = widened_by_llama_cpp[kind]
    np.testing.assert_array_equal(decode(drive, kind, blocks), expected)
    assert expected.std() == pytest.approx(deviation, rel=0.4)


def test_narrowing(drive):
    """Every exponent, with the ties of both formats, subnormal ones included, and their neighbours."""
    ties = np.arange(1 << 20, dtype=np.uint32)[::3] << 12
    floats = np.concatenate([ties - 1, ties, ties + 1, np.float32([np.inf, -np.inf, 65519.996, 65520]).view(np.uint32)])
    floats = floats.view(np.float32)
    half, saturated, bfloat = np.frombuffer(drive("narrow", data=floats.tobytes()), np.uint16).reshape(-1, 3).T
    assert_same_bits(half.view(np.float16), floats.astype(np.float16))
    assert_same_bits(saturated.view(np.float16), floats.clip(-65504, 65504).astype(np.float16))
    expected = gguf.dequantize(gguf.quantize(floats, Type.BF16), Type.BF16)
    assert_same_bits((bfloat.astype(np.uint32) << 16).view(np.float32), expected)


class Tile:
    """Reads one plane after another. Each comes as [row][block][column], or broadcasts to that."""

    def __init__(self, data, columns):
        self.rest = np.frombuffer(data, np.uint8)
        self.blocks = -(-columns // 128) * 4

    def plane(self, groups, entry_bytes):
        plane, self.rest = np.split(self.rest, [groups * 8 * entry_bytes])
        run = 4 if groups == self.blocks else 1
        return plane.reshape(-1, 8, run, entry_bytes).transpose(1, 0, 2, 3).reshape(8, groups, entry_bytes).copy()

    def joined_planes(self, count):
        return np.concatenate([self.plane(self.blocks, 16) for _ in range(count)], axis=-1)

    def codes(self, width):
        words = self.plane(self.blocks, 4 * width).reshape(8, self.blocks, width, 1, 4)[..., [0, 2, 1, 3]]
        shifts = np.arange(0, 8, width).reshape(-1, 1)
        return ((words >> shifts) & ((1 << width) - 1)).reshape(8, self.blocks, 32)

    def signed_bytes(self):
        words = self.joined_planes(2).view(np.int8).reshape(8, -1, 4)
        return words[..., [0, 2, 1, 3]].reshape(8, self.blocks, 32)

    def scale(self, blocks_per_group=1):
        halves = self.plane(self.blocks // blocks_per_group, 2).view(np.float16)
        return halves.astype(np.float32).repeat(blocks_per_group, axis=1)

    def with_k_scales(self, codes):
        entries = self.plane(self.blocks // 8, 16)
        d, dmin = np.split(entries[..., :4].copy().view(np.float16).astype(np.float32), 2, axis=-1)
        high = (entries[..., 12:].copy().view(np.uint32) >> np.arange(0, 32, 4)) & 15
        scales, mins = entries[..., 4:12] & 63, entries[..., 4:12] >> 6 | high << 2
        return (d * scales).reshape(8, -1, 1) * codes - (dmin * mins).reshape(8, -1, 1)

    def values(self, kind):
        match kind:
            case Type.Q4_0:
                return (self.codes(4) - 8) * self.scale()
            case Type.Q5_0:
                return (self.codes(4) + 16 * self.codes(1) - 16) * self.scale()
            case Type.Q8_0:
                return self.signed_bytes() * self.scale()
            case Type.Q4_K:
                return self.with_k_scales(self.codes(4))
            case Type.Q5_K:
                return self.with_k_scales(self.codes(4) + 16 * self.codes(1))
            case Type.Q6_K:
                codes = self.codes(4) + 16 * self.codes(2) - 32
                return codes * self.plane(self.blocks, 2).view(np.int8).repeat(16, axis=-1) * self.scale(8)
            case _:
                return gguf.dequantize(self.joined_planes(2 * gguf.GGML_QUANT_SIZES[kind][1]), kind)


@each_of(WITH_SHARED_PLANES)
@pytest.mark.parametrize("row_count", [8, 3])
def test_a_tile_holds_the_same_values(drive, kind, row_count):
    columns = 199 if kind in FLOATS else 5 * gguf.GGML_QUANT_SIZES[kind][0]
    rows = finite_rows(drive, kind, row_count, columns)
    _, tile = repack(drive, kind, rows, columns)

    expected = np.zeros((8, 32 * tile.blocks), np.float32)
    expected[:row_count, :columns] = gguf.dequantize(rows, kind)
    np.testing.assert_array_equal(tile.values(kind).reshape(8, -1).astype(np.float32), expected)
    assert len(tile.rest) < 128
    assert not tile.rest.any()


@each_of(FORMATS)
def test_the_bound_is_close_above_the_values(drive, kind):
    columns = 199 if kind in FLOATS else 5 * gguf.GGML_QUANT_SIZES[kind][0]
    rows = finite_rows(drive, kind, 8, columns)
    largest = np.abs(decode(drive, kind, rows)).max()
    assert largest <= repack(drive, kind, rows, columns)[0] <= (largest if kind in FLOATS else 8 * float(largest))


@each_of([kind for kind in FORMATS if kind != Type.NVFP4])  # whose scales are always finite
def test_the_bound_is_infinite_if_a_value_is_not_finite(drive, kind):
    blocks = random_blocks(kind, 2000)
    spoiled = blocks[~np.isfinite(decode(drive, kind, blocks)).all(axis=1)]
    columns = gguf.GGML_QUANT_SIZES[kind][0]
    assert len(spoiled) > 0
    for block in spoiled[:6]:
        assert repack(drive, kind, np.vstack([block, finite_rows(drive, kind, 2, columns)]), columns)[0] == np.inf
