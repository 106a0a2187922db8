"""Pictures that all differ, so that no server finds one in its cache."""

import base64
import io
import struct
import zlib

import numpy as np

from racing.host import RaceError

JPEG_START, JPEG_TABLES = b"\xff\xd8", b"\xff\xdb"


def scene(width: int, height: int) -> np.ndarray:
    """Blotches of every size, under a little grain: it compresses about as well as a photograph."""
    random = np.random.default_rng(0)
    pixels = np.full((height, width, 3), 128, np.float32)
    for side in (1, 3, 9, 27, 81, 243):
        blotches = random.standard_normal((-(-height // side), -(-width // side), 3), np.float32) * 2.5 * side**0.45
        pixels += blotches.repeat(side, 0).repeat(side, 1)[:height, :width]
    return pixels.clip(0, 255).astype(np.uint8)


def png(pixels: np.ndarray) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = pixels.shape
    differences = np.diff(pixels, axis=1, prepend=np.uint8(0)).reshape(height, -1)
    rows = np.insert(differences, 0, 1, axis=1)  # each starts with its filter: less the pixel to the left
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(rows.tobytes(), 1)) + chunk(b"IEND")


def compress(pixels: np.ndarray) -> bytes:
    """As JPEG where Pillow is installed."""
    try:
        from PIL import Image
    except ImportError:
        return png(pixels)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return file.getvalue()


def generated(width: int, height: int, count: int) -> list[bytes]:
    pixels = scene(width, height)
    return [compress(np.roll(pixels, index, axis=1)) for index in range(count)]


def altered(jpeg: bytes, count: int) -> list[bytes]:
    """Each has another first step in its first quantization table, which changes its contrast."""
    at = len(JPEG_START)
    while at < len(jpeg) and not jpeg.startswith(JPEG_TABLES, at):
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
    step = at + 5
    if not jpeg.startswith(JPEG_START) or step >= len(jpeg):
        raise RaceError("the picture is no JPEG file")
    return [jpeg[:step] + bytes([(jpeg[step] + index) % 255 + 1]) + jpeg[step + 1 :] for index in range(count)]


def format_of(file: bytes) -> str:
    return "jpeg" if file.startswith(JPEG_START) else "png"


def data_url(file: bytes) -> str:
    return f"data:image/{format_of(file)};base64,{base64.b64encode(file).decode()}"
