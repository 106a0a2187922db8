"""The reference's image ops against torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

MAX, AVERAGE = 0, 1

# The images' shape, the kernel's, and torch's keywords.
LINES = [((2, 5, 41), (3,), {"stride": (2,), "padding": (1,)}), ((1, 1, 19), (4,), {"dilation": (3,), "padding": (5,)})]
PLANES = [
    ((1, 3, 7, 9), (3, 3), {}),
    ((1, 3, 28, 45), (14, 14), {"stride": (14, 14)}),
    ((2, 2, 11, 12), (2, 3), {"stride": (3, 2), "padding": (5, 1), "dilation": (3, 2)}),
]
VOLUMES = [
    ((1, 3, 4, 28, 42), (2, 14, 14), {"stride": (2, 14, 14)}),
    ((2, 2, 5, 6, 9), (2, 3, 4), {"stride": (2, 1, 3), "padding": (1, 2, 3), "dilation": (3, 2, 1)}),
]


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def patches(images, kernel, settings):
    fields = {"images": images.numpy(), "count": images.shape[0], "channels": images.shape[1]}
    for name, sizes in ({"inputs": images.shape[2:], "taps": kernel} | settings).items():
        axes = ("depth", "height", "width")[-len(sizes) :]
        fields |= {f"{axis}_{name}": size for axis, size in zip(axes, sizes, strict=True)}
    return fields


def output(run_op, op, like, **fields):
    return torch.from_numpy(run_op(op, **fields, out=np.full(like.shape, np.nan, np.float32)).out)


@pytest.mark.parametrize(("shape", "kernel", "settings"), PLANES)
def test_im2col_matches_unfold(run_op, shape, kernel, settings):
    images = normal(*shape)
    expected = functional.unfold(images, kernel, **settings).transpose(1, 2)
    assert torch.equal(output(run_op, "Im2Col", expected, **patches(images, kernel, settings)), expected)

    halves = np.pad(expected.half().numpy().ravel(), (0, expected.numel() % 2))
    after = run_op("Im2Col", **patches(images, kernel, settings), halves=True, out=np.full_like(halves, np.nan))
    np.testing.assert_array_equal(after.out, halves)


@pytest.mark.parametrize(("shape", "kernel", "settings"), LINES + PLANES + VOLUMES)
def test_a_product_with_im2col_is_a_convolution(run_op, shape, kernel, settings):
    images, weights = normal(*shape), normal(7, shape[1], *kernel).double()
    convolve = getattr(functional, f"conv{len(kernel)}d")
    expected = convolve(images.double(), weights, **settings).movedim(1, -1).reshape(-1, 7)
    rows = output(run_op, "Im2Col", torch.empty(len(expected), weights[0].numel()), **patches(images, kernel, settings))
    torch.testing.assert_close(rows.double() @ weights.flatten(1).T, expected)


@pytest.mark.parametrize("halves", [False, True])
@pytest.mark.parametrize(("shape", "kernel", "settings"), PLANES)
def test_convolution_matches_conv2d(run_op, shape, kernel, settings, halves):
    images, weights, bias = normal(*shape), normal(6, shape[1], *kernel), normal(6) if halves else None
    weights = weights.half() if halves else weights
    expected = functional.conv2d(images.double(), weights.double(), bias.double() if halves else None, **settings)
    fields = patches(images, kernel, settings) | {
        "filters": 6,
        "half_weights": halves,
        "weights": weights,
        "bias": bias,
    }
    torch.testing.assert_close(output(run_op, "Conv2d", expected, **fields), expected.float())


@pytest.mark.parametrize(("pooling", "pool"), [(MAX, functional.max_pool2d), (AVERAGE, functional.avg_pool2d)])
@pytest.mark.parametrize(
    ("kernel", "settings"), [((4, 4), {"stride": (4, 4)}), ((3, 5), {"stride": (2, 1), "padding": (1, 2)})]
)
def test_pooling_matches_torch(run_op, pooling, pool, kernel, settings):
    images = normal(6, 1, 13, 17) - 2
    images[1, 0, 5, 5] = torch.nan
    expected = pool(images, kernel, **settings)
    actual = output(run_op, "Pool2d", expected, **patches(images, kernel, settings), pooling=pooling)
    torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize(
    ("op", "change", "cause"),
    [
        ("Im2Col", {"width_stride": 0}, "width.stride is 0"),
        ("Im2Col", {"height_taps": 8}, "spans 8 does not fit a padded height of 7"),
        ("Im2Col", {"width_dilation": 2**29}, "does not fit"),
        ("Im2Col", {"width_padding": 2**31}, "padding"),
        ("Im2Col", {"count": 3}, "images has 504 bytes, but needs 756"),
        ("Im2Col", {"count": 0}, "size of 0"),
        ("Im2Col", {"width_padding": 1}, "out has 2520 bytes"),
        ("Im2Col", {"height_padding": 2**15, "width_padding": 2**15}, "limit is 2 GiB"),
        ("Conv2d", {"filters": 2, "weights": np.zeros(17, np.float32)}, "weights has 68 bytes, but needs 72"),
        ("Conv2d", {"filters": 1, "half_weights": True, "weights": np.zeros(9, np.float16)}, "needs 20"),
        ("Conv2d", {"filters": 2, "weights": np.zeros(18, np.float32), "bias": np.zeros(1, np.float32)}, "bias"),
        ("Conv2d", {"count": 1, "depth_inputs": 2}, "no depth"),
        ("Pool2d", {"width_padding": 3}, "padding is 3"),
        ("Pool2d", {"height_dilation": 2}, "dilation is 2"),
        ("Pool2d", {"count": 1, "channels": 2}, "channels is 2"),
    ],
)
def test_sizes_that_disagree_are_refused(run_op, op, change, cause):
    with pytest.raises(ValueError, match=cause):
        output(run_op, op, torch.empty(70, 9), **patches(normal(2, 1, 7, 9), (3, 3), {}) | change)
