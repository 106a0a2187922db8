"""JPEG and PNG files against Pillow, and against the PNG specification where Pillow cannot write the case."""

import io
import struct
import zlib

import numpy as np
import pytest
from image_driver import Driver, chunk, noise, png, saved
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

SIZES = [(1, 1), (3, 2), (67, 131)]
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
DEPTHS = {GREY: [1, 2, 4, 8, 16], RGB: [8, 16], PALETTE: [1, 2, 4, 8], GREY_ALPHA: [8, 16], RGBA: [8, 16]}


def over_white(image: Image.Image) -> np.ndarray:
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def by_pillow(file: bytes) -> np.ndarray:
    return over_white(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


def exif(orientation: int, order: str) -> bytes:
    entries = struct.pack(order + "HHII", 0x0100, 4, 1, 7) + struct.pack(order + "HHIHH", 0x0112, 3, 1, orientation, 0)
    return (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2) + entries + bytes(4)


def with_segment(jpeg: bytes, marker: int, data: bytes) -> bytes:
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data + jpeg[2:]


def pixel_data(samples: np.ndarray, depth: int, interlaced: bool) -> bytes:
    passes = [samples[y::dy, x::dx] for x, y, dx, dy in ADAM7] if interlaced else [samples]
    bits = np.arange(depth)[::-1]
    rows = [np.packbits(row.reshape(-1, 1) >> bits & 1) for part in passes if part.size for row in part]
    return zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"progressive": True},
        {"subsampling": 0},
        {"subsampling": 1},
        {"restart_marker_blocks": 2},
        {"keep_rgb": True},
    ],
    ids=str,
)
def test_jpeg(images: Driver, mode: str, options: dict) -> None:
    for size in SIZES:
        file = saved(noise(*size, mode), "JPEG", **options)
        assert_array_equal(images.decode(file), by_pillow(file))


def test_ycck(images: Driver) -> None:
    cmyk = saved(noise(33, 17, "CMYK"), "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    ycck = cmyk[:transform] + b"\2" + cmyk[transform + 1 :]
    assert (by_pillow(ycck) != by_pillow(cmyk)).any()
    assert_array_equal(images.decode(ycck), by_pillow(ycck))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("colour", "depth", "keyed"),
    [(c, d, keyed) for c in DEPTHS for d in DEPTHS[c] for keyed in (False, True) if not keyed or c < GREY_ALPHA],
)
def test_png(images: Driver, colour: int, depth: int, keyed: bool, interlaced: bool) -> None:
    random = np.random.default_rng(depth)
    for width, height in SIZES:
        samples = random.integers(1 << depth, size=(height, width, CHANNELS[colour]))
        rgba = np.full((height, width, 4), 255, np.uint8)
        if colour == PALETTE:
            palette = random.integers(256, size=(1 << depth, 4), dtype=np.uint8)
            chunks = [chunk(b"PLTE", palette[:, :3].tobytes()), chunk(b"tRNS", palette[:, 3].tobytes())]
            rgba[..., : 3 + keyed] = palette[samples[..., 0], : 3 + keyed]
        else:
            chunks = [b"", chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())]
            levels = samples >> 8 if depth == 16 else samples * 255 // ((1 << depth) - 1)
            rgba[..., :3] = levels[..., : 3 if colour in (RGB, RGBA) else 1]
            if colour >= GREY_ALPHA:
                rgba[..., 3] = levels[..., -1]
            if keyed:
                rgba[(samples == samples[0, 0]).all(-1), 3] = 0
        data = chunk(b"IDAT", pixel_data(samples, depth, interlaced))
        file = png(width, height, *chunks[: 1 + keyed], data, depth=depth, colour=colour, interlaced=interlaced)
        assert_array_equal(images.decode(file), over_white(Image.fromarray(rgba)))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(images: Driver, orientation: int, order: str) -> None:
    picture, data = noise(67, 131), exif(orientation, order)
    jpeg = with_segment(saved(picture, "JPEG"), 0xE1, b"Exif\0\0" + data)
    plain = saved(picture, "PNG")
    for file in (
        with_segment(jpeg, 0xE1, b"http://ns.adobe.com/xap/1.0/\0"),
        saved(picture, "PNG", exif=data),
        plain[:-12] + chunk(b"eXIf", data) + plain[-12:],
    ):
        assert images.decode(file).shape[0] == (67 if 5 <= orientation <= 8 else 131)
        assert_array_equal(images.decode(file), by_pillow(file))


def test_flaws_that_spare_the_pixels_of_a_jpeg(images: Driver) -> None:
    good = saved(noise(40, 24), "JPEG")
    scan_end = good.index(b"\xff\xda") + 14
    for file in (
        good + b"trailing \xff\xd8 garbage",
        good[:-2],
        good.replace(b"\xff\xdb", b"extraneous\xff\xdb", 1),
        good.replace(b"JFIF\0\1", b"JFIF\0\3"),
        good[: scan_end - 3] + bytes(3) + good[scan_end:],  # as some phones write the scan's header
        with_segment(good, 0xE1, b"Exif\0\0MM\0*\xff\xff\xff\xff"),
        with_segment(good, 0xE1, b"Exif\0\0" + exif(6, ">")[:29]),
        good[:2] + b"\xff\xe1\0\2" * 1_000_000 + good[2:],
    ):
        assert_array_equal(images.decode(file), by_pillow(good))


def test_flaws_that_spare_the_pixels_of_a_png(images: Driver) -> None:
    picture = np.asarray(noise(40, 24))
    data = pixel_data(picture, 8, False)
    pixels = chunk(b"IDAT", data)
    text_bomb = chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(7_000_000)))
    for file in (
        png(40, 24, pixels) + b"trailing garbage",
        png(40, 24, pixels)[:-12],
        png(40, 24, chunk(b"iCCP", b"name\0\0not a profile"), pixels),
        png(40, 24, chunk(b"tEXt", b"a\0b")[:-4] + bytes(4), pixels),
        png(40, 24, text_bomb * 900, pixels),
        png(40, 24, *(chunk(b"IDAT", bytes([byte])) for byte in data)),
    ):
        assert_array_equal(images.decode(file), picture)
