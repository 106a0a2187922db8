"""Files that must end in an error that says why. The driver also checks that nothing is printed."""

import random
import struct
import zlib

import pytest
from image_driver import Driver, RefusedError, chunk, noise, png, saved
from numpy.testing import assert_array_equal

SAMPLES = {
    "baseline": saved(noise(24, 17), "JPEG"),
    "progressive": saved(noise(24, 17), "JPEG", progressive=True),
    "png": saved(noise(13, 9, "RGBA"), "PNG"),
}


def refusal(images: Driver, file: bytes) -> str:
    with pytest.raises(RefusedError) as caught:
        images.decode(file)
    return str(caught.value)


def with_frame(marker: int = 0xC0, bits: int = 8, width: int = 24, height: int = 17) -> bytes:
    file = SAMPLES["baseline"]
    at = file.index(b"\xff\xc0")
    return file[:at] + struct.pack(">BBHBHH", 0xFF, marker, 17, bits, height, width) + file[at + 9 :]


@pytest.mark.parametrize("name", ["GIF", "WebP", "BMP", "TIFF", "JPEG 2000", "PDF", "ICO", "QOI"])
def test_other_formats_are_named(images: Driver, name: str) -> None:
    assert f"in {name} format" in refusal(images, saved(noise(16, 16), name.replace(" ", "")))


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x1cftypavif\0\0\0\0avifmif1miaf", "AVIF"),
        (b"\0\0\0\x0cJXL \r\n\x87\n", "JPEG XL"),
        (b"\xff\x0a\xfa\x7f", "JPEG XL"),
        (b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG"),
        (b"<!DOCTYPE html><html><svg/>", "HTML"),
        (b"P6\n1 1\n255\nabc", "Netpbm"),
        (b"hello", "neither JPEG nor PNG"),
        (b"", "empty"),
        (with_frame(bits=12), "data precision 12"),
        (with_frame(marker=0xC9), "arithmetic coding"),
        (with_frame(width=8193, height=8192), "8193x8192, and the limit is 67108864 pixels"),
        (with_frame(width=8192, height=8192), "premature end"),
        (png(8193, 8192), "8193x8192, and the limit is 67108864 pixels"),
        (png(2**32 - 1, 2**32 - 1), "the limit is 67108864 pixels"),
        (png(1, 65501), "the limit for a side is 65500"),
        (png(0, 5), "no pixels"),
        (png(2, 2, chunk(b"IDAT", zlib.compress(bytes(7)))), "Not enough image data"),
        (png(1, 1, chunk(b"IDAT", zlib.compress(bytes(4)))[:-4] + bytes(4)), "CRC error"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(images: Driver, file: bytes, words: str) -> None:
    assert words in refusal(images, file)


def test_the_limit_on_bytes(images: Driver) -> None:
    largest = SAMPLES["png"].ljust(32 << 20)
    assert images.decode(largest).shape == (9, 13, 3)
    assert "the limit is 33554432" in refusal(images, largest + b" ")


@pytest.mark.parametrize(("name", "dispensable"), [("baseline", 2), ("progressive", 0), ("png", 12)])
def test_a_file_that_is_cut_anywhere(images: Driver, name: str, dispensable: int) -> None:
    file = SAMPLES[name]
    for size in range(8, len(file) - dispensable):
        assert "cut short" in refusal(images, file[:size]), size


@pytest.mark.parametrize("name", ["baseline", "progressive"])
def test_a_scan_that_ends_early(images: Driver, name: str) -> None:
    assert "premature end" in refusal(images, SAMPLES[name][:-30] + b"\xff\xd9")


def test_a_channel_without_a_scan(images: Driver) -> None:
    grey = saved(noise(24, 17, "L"), "JPEG")
    at = grey.index(b"\xff\xc0")
    frame = b"\xff\xc0\0\x11" + grey[at + 4 : at + 9] + b"\3\1\x11\0\2\x11\0\3\x11\0"
    assert "scan of a channel" in refusal(images, grey[:at] + frame + grey[at + 13 :])


def test_too_many_scans(images: Driver) -> None:
    grey = saved(noise(8, 8, "L"), "JPEG")
    head, scan = grey[:-2].split(b"\xff\xda")
    head = head.replace(b"\xff\xc0", b"\xff\xc2")
    first_coefficient = b"\xff\xda" + scan[:5] + bytes(3) + b"\x3f"  # a difference of 0, in the usual table
    assert images.decode(head + first_coefficient * 64 + b"\xff\xd9").shape == (8, 8, 3)
    assert "more than 64 scans" in refusal(images, head + first_coefficient * 65 + b"\xff\xd9")


def test_data_past_the_last_row_are_not_all_inflated(images: Driver) -> None:
    file = png(1, 1, chunk(b"IDAT", zlib.compress(bytes(40_000_000), 1)))
    assert "far more data than its pixels need" in refusal(images, file)


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_ends_in_a_picture_or_an_error(images: Driver, name: str) -> None:
    chance, whole, refused = random.Random(0), images.decode(SAMPLES[name]), 0
    for _ in range(400):
        file = bytearray(SAMPLES[name])
        for _ in range(chance.randint(1, 3)):
            file[chance.randrange(len(file))] = chance.choice([0, 1, 0xFF, chance.randrange(256)])
        try:
            pixels = images.decode(file)
        except RefusedError:
            refused += 1
        else:
            if name == "png":  # it has checksums
                assert_array_equal(pixels, whole)
    assert refused > 40
