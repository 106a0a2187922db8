// What makes an image op valid, and its reference.

#include "engine/ops/image.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "engine/base/half.h"
#include "engine/ops/checks.h"
#include "engine/ops/host_executor.h"

namespace vkserve::ops {
namespace {

void check_axis(std::string_view op, std::string_view axis, const Slide& slide) {
    const auto expect = [&](std::string_view field, uint32_t value, uint32_t least) {
        expect_range(fmt::format("{}::{}.{}", op, axis, field), value, least, kMaxSlide);
    };
    expect("inputs", slide.inputs, 1);
    expect("taps", slide.taps, 1);
    expect("stride", slide.stride, 1);
    expect("padding", slide.padding, 0);
    expect("dilation", slide.dilation, 0);
    const uint32_t padded = slide.inputs + 2 * slide.padding;
    const uint64_t span = uint64_t{slide.taps - 1} * slide.dilation + 1;
    if (span > padded) fail("{}: a kernel that spans {} does not fit a padded {} of {}", op, span, axis, padded);
}

void check_patches(std::string_view op, const Patches& patches) {
    const auto& [images, count, channels, depth, height, width] = patches;
    check_axis(op, "depth", depth);
    check_axis(op, "height", height);
    check_axis(op, "width", width);
    expect_array(fmt::format("{}::images", op), images, {count, channels, depth.inputs, height.inputs, width.inputs});
}

void check_flat_patches(std::string_view op, const Patches& patches) {
    check_patches(op, patches);
    if (patches.has_depth() || patches.depth.padding != 0) fail("{}: the images must have no depth", op);
}

/// Of an array of f32 or f16, in whole words.
double bytes_for(std::initializer_list<uint32_t> sizes, bool halves) {
    return 4 * std::ceil(std::accumulate(sizes.begin(), sizes.end(), halves ? 0.5 : 1.0, std::multiplies()));
}

/// Negative, or at least `slide.inputs`, on the padding.
int64_t input_of(const Slide& slide, int64_t output, int64_t tap) {
    return output * slide.stride + tap * slide.dilation - slide.padding;
}

bool inside(const Slide& slide, int64_t input) { return input >= 0 && input < slide.inputs; }

std::vector<float> patch_of(const Patches& patches, uint32_t patch, float padding) {
    std::vector<float> values(patches.values());
    cut_patch(patches, patch, padding, values);
    return values;
}

}  // namespace

void check(const Im2Col& op) {
    const auto& [images, count, channels, depth, height, width] = op.patches;
    check_patches("Im2Col", op.patches);
    const auto sizes = {count,    depth.outputs(), height.outputs(), width.outputs(),
                        channels, depth.taps,      height.taps,      width.taps};
    expect_bytes("Im2Col::out", op.out, bytes_for(sizes, op.halves));
}

void check(const Conv2d& op) {
    const auto& [images, count, channels, depth, height, width] = op.patches;
    check_flat_patches("Conv2d", op.patches);
    expect_bytes("Conv2d::weights", op.weights,
                 bytes_for({op.filters, channels, height.taps, width.taps}, op.half_weights));
    expect_array_or_none("Conv2d::bias", op.bias, {op.filters});
    expect_array("Conv2d::out", op.out, {count, op.filters, height.outputs(), width.outputs()});
}

void check(const Pool2d& op) {
    const auto& [images, count, channels, depth, height, width] = op.patches;
    check_flat_patches("Pool2d", op.patches);
    expect_range("Pool2d::channels", channels, 1, 1);
    for (const Slide& slide : {height, width}) {
        expect_range("Pool2d::taps", slide.taps, 1, kMaxPoolTaps);
        expect_range("Pool2d::dilation", slide.dilation, 1, 1);
        expect_range("Pool2d::padding", slide.padding, 0, slide.taps - 1);
    }
    expect_array("Pool2d::out", op.out, {count, height.outputs(), width.outputs()});
}

void cut_patch(const Patches& patches, uint32_t patch, float padding, std::span<float> values) {
    const auto& [images, count, channels, depth, height, width] = patches;
    const uint32_t image = patch / patches.per_image();
    const uint32_t out_z = patch / width.outputs() / height.outputs() % depth.outputs();
    const uint32_t out_y = patch / width.outputs() % height.outputs();
    const uint32_t out_x = patch % width.outputs();
    for (uint32_t line = 0; line < channels * depth.taps * height.taps; ++line) {
        const int64_t channel = image * channels + line / height.taps / depth.taps;
        const int64_t z = input_of(depth, out_z, line / height.taps % depth.taps);
        const int64_t y = input_of(height, out_y, line % height.taps);
        for (uint32_t tap = 0; tap < width.taps; ++tap) {
            const int64_t x = input_of(width, out_x, tap);
            values[line * width.taps + tap] =
                inside(depth, z) && inside(height, y) && inside(width, x)
                    ? element<float>(images, ((channel * depth.inputs + z) * height.inputs + y) * width.inputs + x)
                    : padding;
        }
    }
}

void compute_patch(const Im2Col& op, uint32_t patch) {
    const uint32_t width = op.patches.values();
    if (!op.halves) {
        cut_patch(op.patches, patch, 0, row_of(op.out, patch, width));
        return;
    }
    std::ranges::transform(patch_of(op.patches, patch, 0), row_of<uint16_t>(op.out, patch, width).begin(), [](float x) {
        return float_to_half_saturating(std::isfinite(x) ? x : std::numeric_limits<float>::quiet_NaN());
    });
    const uint32_t end = (patch + 1) * width;
    if (patch + 1 == op.patches.total() && end % 2 == 1) element<uint16_t>(op.out, end) = 0;
}

void compute_patch(const Conv2d& op, uint32_t patch) {
    const std::vector<float> values = patch_of(op.patches, patch, 0);
    const uint32_t per_image = op.patches.per_image();
    for (uint32_t filter = 0; filter < op.filters; ++filter) {
        double sum = op.bias.empty() ? 0 : element<float>(op.bias, filter);
        for (size_t i = 0; i < values.size(); ++i) {
            const size_t index = filter * values.size() + i;
            sum += double{values[i]} * (op.half_weights ? half_to_float(element<uint16_t>(op.weights, index))
                                                        : element<float>(op.weights, index));
        }
        row_of(op.out, patch / per_image * op.filters + filter, per_image)[patch % per_image] = static_cast<float>(sum);
    }
}

void compute_patch(const Pool2d& op, uint32_t patch) {
    float& out = element<float>(op.out, patch);
    if (op.pooling == Pooling::kAverage) {
        const std::vector<float> values = patch_of(op.patches, patch, 0);
        out = static_cast<float>(std::accumulate(values.begin(), values.end(), 0.0) / op.patches.values());
        return;
    }
    out = -std::numeric_limits<float>::infinity();
    for (const float value : patch_of(op.patches, patch, out)) {
        if (value > out || std::isnan(value)) out = value;
    }
}

}  // namespace vkserve::ops
