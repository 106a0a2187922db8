"""Writes small JPEG and PNG files into a folder. It needs no library, so the JPEG files are of one flat colour."""

import struct
import sys
import zlib
from pathlib import Path

WIDTH, HEIGHT = 13, 9
EXIF = b"MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, 0x0112, 3, 1, 6, 0, 0)  # a quarter turn


def segment(marker: int, data: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def jpeg(channels: int, progressive: bool) -> bytes:
    ids = range(1, channels + 1)
    frame = struct.pack(">BHHB", 8, HEIGHT, WIDTH, channels) + b"".join(bytes([i, 0x11, 0]) for i in ids)
    tables = b"".join(bytes([kind, 1]) + bytes(16) for kind in (0x00, 0x10))  # a bit of 0 is the symbol 0
    scan = bytes([channels]) + b"".join(bytes([i, 0]) for i in ids) + bytes([0, 0 if progressive else 63, 0])
    segments = [
        segment(0xE1, b"Exif\0\0" + EXIF),
        segment(0xDB, b"\0" + b"\1" * 64),
        segment(0xC2 if progressive else 0xC0, frame),
        segment(0xC4, tables),
        segment(0xDA, scan),
    ]
    return b"\xff\xd8" + b"".join(segments) + bytes(64) + b"\xff\xd9"


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(colour: int, depth: int, interlaced: bool) -> bytes:
    chunks = [chunk(b"IHDR", struct.pack(">IIBBBBB", WIDTH, HEIGHT, depth, colour, 0, 0, interlaced))]
    if colour == 3:
        chunks += [chunk(b"PLTE", bytes(range(6))), chunk(b"tRNS", b"\x80")]
    data = zlib.compress(b"\1" * 1000)  # more than any needs; a row of ones has a valid filter
    chunks += [chunk(b"IDAT", data), chunk(b"eXIf", EXIF), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


folder = Path(sys.argv[1])
for gradual in (False, True):
    for count in (1, 3, 4):
        (folder / f"{count}-{gradual}.jpg").write_bytes(jpeg(count, gradual))
    for kind, bits in [(0, 1), (2, 8), (3, 2), (4, 8), (6, 16)]:
        (folder / f"{kind}-{gradual}.png").write_bytes(png(kind, bits, gradual))
