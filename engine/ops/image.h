#pragma once

// The ops that slide a kernel over images. Sizes that disagree with each other or with a region are refused, and
// so is an array of over 2 GiB, since shaders count in 32 bits.

#include <cstdint>
#include <span>

#include "engine/ops/operands.h"

namespace vkserve::ops {

inline constexpr uint32_t kMaxSlide = 1U << 29;  // for each field of a Slide
inline constexpr uint32_t kMaxPoolTaps = 4096;   // along each axis

/// How a kernel moves along one axis. The defaults describe an axis that an image lacks.
/// At output o, tap t of the kernel lies on input o * stride + t * dilation - padding, or on the padding.
/// With a dilation of 0 all taps lie on one input, as on a picture that stands for every frame of a video.
struct Slide {
    uint32_t inputs = 1;
    uint32_t taps = 1;
    uint32_t stride = 1;
    uint32_t padding = 0;  // at each end
    uint32_t dilation = 1;

    [[nodiscard]] uint32_t outputs() const { return (inputs + 2 * padding - (taps - 1) * dilation - 1) / stride + 1; }
};

/// Images [count][channels][depth.inputs][height.inputs][width.inputs], and the patches that a kernel cuts from them.
/// Patches are numbered by [image][depth output][height output][width output], and the values of one by
/// [channel][depth tap][height tap][width tap].
struct Patches {
    Region images;
    uint32_t count = 0;  // of images
    uint32_t channels = 0;
    Slide depth;
    Slide height;
    Slide width;

    [[nodiscard]] bool has_depth() const { return depth.inputs > 1 || depth.taps > 1; }
    [[nodiscard]] uint32_t per_image() const { return depth.outputs() * height.outputs() * width.outputs(); }
    [[nodiscard]] uint32_t total() const { return count * per_image(); }
    [[nodiscard]] uint32_t values() const { return channels * depth.taps * height.taps * width.taps; }
};

/// A row for each patch, in one, two or three dimensions, with 0 for padding. A Matmul of these rows is a convolution.
struct Im2Col {
    Patches patches;
    // The output is f16. It saturates, what is not finite becomes NaN, and a zero fills up the last word.
    bool halves = false;
    Region out;  // [patches.total()][patches.values()]
};

/// The product of each patch with each filter, plus bias, with 0 for padding. The images have no depth.
struct Conv2d {
    Patches patches;
    uint32_t filters = 0;
    bool half_weights = false;  // the weights are f16, filled up to a whole word
    Region weights;             // [filters][patches.values()]
    Region bias;                // [filters], or empty
    Region out;                 // [patches.count][filters][patches.per_image()]
};

enum class Pooling : uint8_t {
    kMax,      // leaves padding out; NaN wins
    kAverage,  // counts padding as 0
};

/// Reduces each patch to one value. Each channel counts as an image of its own, so `patches.channels` is 1.
/// There is no depth and no dilation, and the padding is narrower than the kernel.
struct Pool2d {
    Patches patches;
    Pooling pooling = Pooling::kMax;
    Region out;  // [patches.total()]
};

/// These fail, with the cause, unless the op is as described above. Every executor calls them.
void check(const Im2Col& op);
void check(const Conv2d& op);
void check(const Pool2d& op);

/// The reference, a patch at a time, on regions of the host.
void compute_patch(const Im2Col& op, uint32_t patch);
void compute_patch(const Conv2d& op, uint32_t patch);
void compute_patch(const Pool2d& op, uint32_t patch);

/// Fills `values`, which has patches.values() places.
void cut_patch(const Patches& patches, uint32_t patch, float padding, std::span<float> values);

}  // namespace vkserve::ops
