"""Reaches engine/images through build/drive_images, and makes the pictures that its tests share."""

import io
import json
import struct
import subprocess
import zlib
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

GEMMA, SMOLVLM, QWEN = range(3)


@dataclass(frozen=True)
class Recipe:
    family: int
    patch: int
    merge: int
    side: int = 0
    longest_side: int = 0
    least_tokens: int = 0
    most_tokens: int = 0


class RefusedError(Exception):
    pass


class Driver:
    def __init__(self, program: Path, folder: Path) -> None:
        self.file, self.out, self.log = folder / "in", folder / "out", folder / "stderr"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def close(self) -> None:
        self.process.communicate()
        assert self.process.returncode == 0

    def ask(self, *words: object) -> dict:
        print(*words, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert self.log.read_text() == ""
        answer = json.loads(line)
        if "error" in answer:
            raise RefusedError(answer["error"])
        return answer

    def put(self, file: bytes) -> None:
        for path in (self.file, self.out):
            path.unlink(missing_ok=True)  # ext4 would write a truncated file through to the disk
        self.file.write_bytes(file)

    def decode(self, file: bytes) -> np.ndarray:
        """[height][width][3]"""
        self.put(file)
        answer = self.ask("decode", self.file, self.out)
        assert answer["measured"] == answer["size"]
        return np.fromfile(self.out, np.uint8).reshape(*answer["size"][::-1], 3)

    def tiles(self, file: bytes, recipe: Recipe) -> tuple[np.ndarray, list[dict]]:
        """[tiles][height][width][3], and each tile's other fields."""
        self.put(file)
        tiles = self.ask("tiles", self.file, self.out, *astuple(recipe))["tiles"]
        return np.fromfile(self.out, np.uint8).reshape(len(tiles), *tiles[0]["size"][::-1], 3), tiles

    def layout(self, width: int, height: int, recipe: Recipe) -> dict:
        return self.ask("layout", width, height, *astuple(recipe))


def noise(width: int, height: int, mode: str = "RGB", seed: int = 0) -> Image.Image:
    """Noise makes the filters overshoot, and shows any pixel that is out of place."""
    samples = np.random.default_rng(seed).bytes(width * height * Image.getmodebands(mode))
    return Image.frombytes(mode, (width, height), samples)


def saved(image: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width: int, height: int, *chunks: bytes, depth: int = 8, colour: int = 2, interlaced: bool = False) -> bytes:
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + chunk(b"IEND", b"")
