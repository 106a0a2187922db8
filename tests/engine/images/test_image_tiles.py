"""Tiles against transformers' image processors that resize with Pillow, to the bit."""

import hashlib
import io
import random
from dataclasses import replace

import numpy as np
import pytest
from image_driver import GEMMA, QWEN, SMOLVLM, Driver, Recipe, RefusedError, noise, saved
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

BYTES = {"do_rescale": False, "do_normalize": False}
SIZES = [(1, 1), (2, 3), (64, 64), (97, 61), (128, 96), (333, 1001), (640, 480), (900, 5), (5, 900)]
REAL_GEMMA = Recipe(GEMMA, 14, 4, 896, most_tokens=256)
REAL_SMOLVLM = Recipe(SMOLVLM, 16, 4, 512, 2048, most_tokens=64)
REAL_QWEN = Recipe(QWEN, 14, 2, least_tokens=4, most_tokens=1280)


def smolvlm_processor(recipe: Recipe):
    from transformers import Idefics3ImageProcessorPil  # slow to import, so not while tests are collected

    has_grid = recipe.longest_side > 0
    return Idefics3ImageProcessorPil(
        size={"longest_edge": recipe.longest_side or recipe.side},
        max_image_size={"longest_edge": recipe.side},
        do_resize=has_grid,
        do_image_splitting=has_grid,
        **BYTES,
    )


def by_transformers(picture: Image.Image, recipe: Recipe) -> np.ndarray:
    """[tiles][height][width][3]"""
    from transformers import Gemma3ImageProcessorPil, Qwen2VLImageProcessorPil

    if recipe.family == GEMMA:
        processor = Gemma3ImageProcessorPil(size={"height": recipe.side, "width": recipe.side}, resample=2, **BYTES)
        return np.asarray(processor(picture)["pixel_values"]).transpose(0, 2, 3, 1)
    if recipe.family == SMOLVLM:
        return np.asarray(smolvlm_processor(recipe)(picture)["pixel_values"])[0].transpose(0, 2, 3, 1)
    patch, merge, area = recipe.patch, recipe.merge, (recipe.patch * recipe.merge) ** 2
    size = {"shortest_edge": recipe.least_tokens * area, "longest_edge": recipe.most_tokens * area}
    result = Qwen2VLImageProcessorPil(size=size, patch_size=patch, merge_size=merge, **BYTES)(picture)
    _, rows, columns = result["image_grid_thw"][0]
    patches = np.asarray(result["pixel_values"]).reshape(rows // merge, columns // merge, merge, merge, 3, 2, patch, -1)
    return patches[..., 0, :, :].transpose(0, 2, 5, 1, 3, 6, 4).reshape(1, rows * patch, columns * patch, 3)


def check(images: Driver, size: tuple[int, int], recipe: Recipe) -> None:
    picture = noise(*size)
    file = saved(picture, "PNG", compress_level=0)
    pixels, tiles = images.tiles(file, recipe)
    assert_array_equal(pixels, by_transformers(picture, recipe), err_msg=str(size))

    layout = images.layout(*size, recipe)
    assert len(tiles) == layout["grid"][0] * layout["grid"][1] + 1
    for index, tile in enumerate(tiles):
        assert tile["size"] == layout["tile"] == [count * recipe.patch * recipe.merge for count in tile["tokens"]]
        assert tile["key"] == f"{hashlib.sha256(file).hexdigest()}:{index}"


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(GEMMA, 8, 2, 64, most_tokens=16),
        Recipe(SMOLVLM, 8, 2, 32, 128, most_tokens=4),
        Recipe(SMOLVLM, 7, 2, 28, 75, most_tokens=4),
        Recipe(SMOLVLM, 8, 2, 64, 50, most_tokens=16),
        Recipe(SMOLVLM, 8, 2, 64, 0, most_tokens=16),
        Recipe(QWEN, 14, 2, least_tokens=4, most_tokens=200),
        Recipe(QWEN, 16, 2, least_tokens=64, most_tokens=1024),
    ],
    ids=str,
)
def test_small_recipes(images: Driver, recipe: Recipe) -> None:
    for size in SIZES:
        check(images, size, recipe)


@pytest.mark.parametrize("recipe", [REAL_GEMMA, REAL_SMOLVLM, REAL_QWEN], ids=["gemma", "smolvlm", "qwen"])
def test_real_recipes(images: Driver, recipe: Recipe) -> None:
    check(images, (1920, 1080), recipe)


@pytest.mark.parametrize("size", [(1, 65500), (65500, 1)])
def test_the_longest_sides(images: Driver, size: tuple[int, int]) -> None:
    check(images, size, Recipe(GEMMA, 8, 2, 64, most_tokens=16))
    check(images, size, Recipe(SMOLVLM, 8, 2, 32, 128, most_tokens=4))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_picture_is_turned_before_it_is_cut(images: Driver, orientation: int) -> None:
    picture, exif, recipe = noise(97, 31), Image.Exif(), Recipe(SMOLVLM, 8, 2, 32, 128, most_tokens=4)
    exif[0x0112] = orientation
    file = saved(picture, "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    assert_array_equal(images.tiles(file, recipe)[0], by_transformers(upright, recipe))


def test_an_error_leaves_the_threads(images: Driver) -> None:
    with pytest.raises(RefusedError, match="cut short"):
        images.tiles(saved(noise(640, 480), "JPEG")[:-5000], REAL_SMOLVLM)


def random_sizes() -> list[tuple[int, int]]:
    chance = random.Random(0)
    sizes = [(int(2 ** chance.uniform(0, 13)), int(2 ** chance.uniform(0, 13))) for _ in range(1500)]
    return [*sizes, (200, 1), (201, 1), (42, 70), (98, 126)]


@pytest.mark.parametrize(("side", "longest_side"), [(512, 2048), (384, 1536), (364, 1456), (512, 5000)])
def test_grids(images: Driver, side: int, longest_side: int) -> None:
    recipe = replace(REAL_SMOLVLM, side=side, longest_side=longest_side)
    processor = smolvlm_processor(recipe)
    for width, height in random_sizes():
        rows, columns = processor.get_number_of_image_patches(height, width)[1:]
        assert images.layout(width, height, recipe)["grid"] == [columns, rows], (width, height)


@pytest.mark.parametrize(("least", "most"), [(4, 16384), (8, 1024), (4, 16), (64, 64), (1, 1)])
def test_native_sizes(images: Driver, least: int, most: int) -> None:
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

    recipe = replace(REAL_QWEN, least_tokens=least, most_tokens=most)
    for width, height in random_sizes():
        try:
            expected = smart_resize(height, width, 28, least * 28**2, most * 28**2)[::-1]
        except ValueError:
            with pytest.raises(RefusedError, match=f"{width}x{height}.* 200 times"):
                images.layout(width, height, recipe)
            continue
        tile = images.layout(width, height, recipe)["tile"]
        if expected[0] * expected[1] <= most * 28**2:
            assert tuple(tile) == expected, (width, height)
        else:
            assert most / 2 < tile[0] * tile[1] / 28**2 <= most, (width, height)
