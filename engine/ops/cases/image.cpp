// Cases for Im2Col, Conv2d and Pool2d. Their sizes are all push constants, so a GPU builds only seven kernels.

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <utility>

#include "engine/base/half.h"
#include "engine/base/integers.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/floats.h"

namespace vkserve::ops {
namespace {

enum class Pixels : uint8_t {
    kOrdinary,
    kWholeNumbers,  // never 0, and so small that halves and sums are exact
    kNegative,      // so that padding would win a maximum
    kExtreme,       // some are beyond the largest half, or not finite
};

std::string describe(const Patches& patches, Pixels pixels) {
    static constexpr std::array kPixels{"", ", whole numbers", ", negative", ", extreme"};
    const auto axes = [&](uint32_t Slide::* field) {
        const std::string plane = fmt::format("{}x{}", patches.height.*field, patches.width.*field);
        return patches.has_depth() ? fmt::format("{}x{}", patches.depth.*field, plane) : plane;
    };
    return fmt::format("{} images of {}, {} channels, kernel {}, stride {}, padding {}, dilation {}{}", patches.count,
                       axes(&Slide::inputs), patches.channels, axes(&Slide::taps), axes(&Slide::stride),
                       axes(&Slide::padding), axes(&Slide::dilation), kPixels.at(static_cast<size_t>(pixels)));
}

std::vector<float> numbers(size_t count, Pixels pixels, Random& random) {
    static constexpr std::array kExtremes{1e9F, -1e9F, kInfinity, -kInfinity, kNan};
    std::vector<float> values = random.normals(count, 1, pixels == Pixels::kNegative ? -4 : 0.5F);
    for (float& value : values) {
        if (pixels == Pixels::kWholeNumbers) value = random.sign() * static_cast<float>(1 + random.below(9));
        if (pixels == Pixels::kExtreme && random.below(6) == 0) value = kExtremes.at(random.below(kExtremes.size()));
    }
    return values;
}

Patches with_images(Patches patches, Pixels pixels, Trial& trial, Random& random) {
    const size_t planes = size_t{patches.count} * patches.channels * patches.depth.inputs;
    patches.images = trial.input(numbers(planes * patches.height.inputs * patches.width.inputs, pixels, random));
    return patches;
}

/// For results that are copies: the share of them that differ. Any two NaNs are equal.
double share_changed(const std::vector<float>& actual, const std::vector<float>& expected) {
    double changed = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
        if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i]))) ++changed;
    }
    return changed / static_cast<double>(expected.size());
}

double copy_error(const Trial& actual, const Trial& expected) {
    return share_changed(actual.result(), expected.result());
}

std::vector<float> halves_of(const Trial& trial) {
    std::vector<float> values;
    for (const uint16_t bits : trial.result<uint16_t>()) values.push_back(half_to_float(bits));
    return values;
}

Case im2col_case(const Patches& patches, bool halves, Pixels pixels) {
    const Setup setup = [=](Trial& trial, Random& random) {
        const size_t words = ceil_div(size_t{patches.total()} * patches.values(), halves ? 2 : 1);
        return Im2Col{with_images(patches, pixels, trial, random), halves, trial.output(words)};
    };
    // A device may round halves either way.
    const bool rounds = halves && pixels != Pixels::kWholeNumbers;
    const Measure of_halves = [](const Trial& actual, const Trial& expected) {
        return worst_row_error(halves_of(actual), halves_of(expected), 2);
    };
    return make_case(patches.has_depth() ? "IM2COL_3D" : "IM2COL",
                     fmt::format("{}, to {}", describe(patches, pixels), halves ? "f16" : "f32"),
                     rounds ? kNarrowedTolerance : 0, setup, halves ? of_halves : copy_error);
}

Case convolution_case(const Patches& patches, uint32_t filters, bool halves, bool bias, Pixels pixels) {
    const Setup setup = [=](Trial& trial, Random& random) {
        const std::vector<float> weights = numbers(size_t{filters} * patches.values(), pixels, random);
        std::vector<uint16_t> narrowed(round_up(weights.size(), 2), float_to_half(kInfinity));
        std::ranges::transform(weights, narrowed.begin(), float_to_half);
        return Conv2d{.patches = with_images(patches, pixels, trial, random),
                      .filters = filters,
                      .half_weights = halves,
                      .weights = halves ? trial.input(narrowed) : trial.input(weights),
                      .bias = trial.input(numbers(bias ? filters : 0, pixels, random)),
                      .out = trial.output(size_t{patches.total()} * filters)};
    };
    const std::string name = fmt::format("{}, {} {} filters{}", describe(patches, pixels), filters,
                                         halves ? "f16" : "f32", bias ? ", bias" : "");
    return make_case("CONV_2D", name, pixels == Pixels::kWholeNumbers ? 0 : kSingleTolerance, setup,
                     by_rows(size_t{filters} * patches.per_image()));
}

Case pooling_case(Patches patches, Pooling pooling, Pixels pixels) {
    patches.count *= std::exchange(patches.channels, 1);
    const Setup setup = [=](Trial& trial, Random& random) {
        return Pool2d{with_images(patches, pixels, trial, random), pooling, trial.output(patches.total())};
    };
    const bool copies = pooling == Pooling::kMax;
    return make_case("POOL_2D", fmt::format("{}, {}", describe(patches, pixels), copies ? "max" : "average"),
                     copies ? 0 : kSingleTolerance, setup, copies ? copy_error : by_rows(patches.total()));
}

// A Slide is {inputs, taps, stride, padding, dilation}.
constexpr auto kPlanes = std::to_array<Patches>({
    {.count = 1, .channels = 3, .height = {7, 3}, .width = {9, 3}},              // odd counts throughout
    {.count = 2, .channels = 5, .width = {301, 3, 2, 1}},                        // one dimension, as for audio
    {.count = 1, .channels = 3, .height = {28, 14, 14}, .width = {45, 14, 14}},  // a vision encoder's patches
    {.count = 3, .channels = 2, .height = {13, 3, 2, 1}, .width = {17, 4, 1, 3}},
    {.count = 2, .channels = 29, .height = {2, 5, 1, 2}, .width = {1, 1}},  // the kernel is larger than the image
    {.count = 1, .channels = 1, .height = {1, 1}, .width = {1, 1}},
    {.count = 2, .channels = 3, .height = {11, 2, 3, 5, 3}, .width = {12, 3, 2, 1, 2}},  // some are only padding
    {.count = 1, .channels = 1, .width = {40, 5, 3, 4, 4}},
});

constexpr auto kVolumes = std::to_array<Patches>({
    {.count = 1, .channels = 3, .depth = {4, 2, 2}, .height = {28, 14, 14}, .width = {42, 14, 14}},  // as in Qwen-VL
    {.count = 3, .channels = 3, .depth = {1, 2, 1, 0, 0}, .height = {6, 3, 3}, .width = {6, 3, 3}},  // a still picture
    {.count = 1, .channels = 1, .depth = {5, 3}, .height = {3, 1}, .width = {7, 3, 2}},
    {.count = 2, .channels = 2, .depth = {5, 2, 2, 1, 3}, .height = {6, 3, 1, 2, 2}, .width = {9, 4, 3, 3}},
});

void add_im2col(std::vector<Case>& cases, const Patches& patches) {
    cases.push_back(im2col_case(patches, false, Pixels::kOrdinary));
    cases.push_back(im2col_case(patches, true, Pixels::kWholeNumbers));
    cases.push_back(im2col_case(patches, true, Pixels::kOrdinary));
}

}  // namespace

void add_patch_cases(std::vector<Case>& cases, bool halves) {
    for (const Patches& patches : {kVolumes[1], kPlanes[2]}) {
        cases.push_back(im2col_case(patches, halves, Pixels::kWholeNumbers));
    }
}

Case pooling_case() { return pooling_case(kPlanes[3], Pooling::kAverage, Pixels::kOrdinary); }

void add_image_cases(std::vector<Case>& cases) {
    for (const Patches& patches : kVolumes) add_im2col(cases, patches);
    for (const Patches& patches : kPlanes) {
        add_im2col(cases, patches);
        for (const bool halves : {false, true}) {
            cases.push_back(convolution_case(patches, 35, halves, halves, Pixels::kOrdinary));
            cases.push_back(convolution_case(patches, 1, halves, true, Pixels::kWholeNumbers));
            cases.push_back(convolution_case(patches, 17, halves, false, Pixels::kWholeNumbers));
        }
        if (patches.width.dilation > 1) continue;
        cases.push_back(pooling_case(patches, Pooling::kAverage, Pixels::kOrdinary));
        cases.push_back(pooling_case(patches, Pooling::kMax, Pixels::kOrdinary));
        cases.push_back(pooling_case(patches, Pooling::kMax, Pixels::kNegative));
    }
    for (const bool halves : {false, true}) cases.push_back(im2col_case(kPlanes[0], halves, Pixels::kExtreme));
    cases.push_back(pooling_case(kPlanes[3], Pooling::kMax, Pixels::kExtreme));
}

}  // namespace vkserve::ops
