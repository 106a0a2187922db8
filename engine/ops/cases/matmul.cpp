#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "engine/ops/cases/trial.h"
#include "engine/ops/cases/weights.h"

namespace vkserve::ops {
namespace {

using enum MatmulData;

constexpr float kTinyInput = 1e-7F;
constexpr double kWholeNumberTolerance = 0.25;  // absolute; a term is at least 1

std::string describe(const MatmulShape& shape) {
    static constexpr std::array kEpilogues{"", " residual", " gate", " GELU gate"};
    static constexpr std::array kData{"",
                                      ", outliers",
                                      ", tiny rows",
                                      ", zero rows",
                                      ", huge weights",
                                      ", tiny weights",
                                      ", uneven weights",
                                      ", scaled weights",
                                      ", one large row",
                                      ", one huge row",
                                      ", subnormal scales",
                                      ", whole numbers"};
    std::string name;
    for (const SegmentShape& segment : shape.segments) {
        name += fmt::format("{}{}:{}", name.empty() ? "" : "+", segment.format->name, segment.rows);
    }
    return fmt::format("{} x{}{}{}{}, {} rows{}", name, shape.columns, shape.norm ? " norm" : "",
                       shape.bias ? " bias" : "", kEpilogues.at(static_cast<size_t>(shape.epilogue)), shape.rows,
                       kData.at(static_cast<size_t>(shape.data)));
}

/// The size of an ordinary row's products.
float product_size(MatmulData data) {
    if (data == kHugeWeights) return 2e7F;
    return data == kTinyWeights ? 2e-11F : 1;
}

std::vector<float> make_inputs(const MatmulShape& shape, Random& random) {
    std::vector<float> inputs = random.normals(size_t{shape.rows} * shape.columns);
    if (shape.data == kWholeNumbers) {
        for (float& x : inputs) x = random.sign();
    }
    for (size_t r = 0; r < shape.rows; r += 2) {
        const std::span<float> row(&inputs[r * shape.columns], shape.columns);
        if (shape.data == kOutlierRows) {
            for (const float outlier : {1e5F, -1.1e5F, 0.9e5F}) row[random.below(shape.columns)] = outlier;
        } else if (shape.data == kTinyRows || shape.data == kZeroRows) {
            for (float& x : row) x *= shape.data == kTinyRows ? kTinyInput : 0;
        }
    }
    return inputs;
}

/// Rows to add to the products, of the products' size so that neither hides the other.
std::vector<float> make_addends(const MatmulShape& shape, size_t rows, size_t width, Random& random) {
    std::vector<float> values = random.normals(rows * width, product_size(shape.data));
    for (size_t i = 0; i < values.size(); ++i) {
        if (shape.data == kWholeNumbers) values[i] = std::round(8 * values[i]);
        if (shape.data == kTinyRows && i / width % 2 == 0) values[i] *= kTinyInput;
    }
    return values;
}

bool has_odd_row(const MatmulShape& shape) { return shape.data == kOneLargeRow || shape.data == kOneHugeRow; }

std::vector<std::byte> make_weights(const MatmulShape& shape, SegmentShape segment, float deviation, Random& random) {
    const size_t count = size_t{segment.rows} * shape.columns;
    if (shape.data == kWholeNumbers) return whole_weights(*segment.format, count, random);
    if (shape.data == kSubnormalScales) return subnormal_weights(*segment.format, count, random);
    std::vector<std::byte> weights = random_weights(*segment.format, count, deviation, random);
    if (has_odd_row(shape)) {
        const float factor = shape.data == kOneLargeRow ? 40 : 1e5F;
        const auto last = random_weights(*segment.format, shape.columns, factor * deviation, random);
        std::ranges::copy_backward(last, weights.end());
    }
    return weights;
}

double row_error(const MatmulShape& shape, const Trial& actual, const Trial& expected) {
    std::vector<float> found = actual.result();
    std::vector<float> wanted = expected.result();
    const size_t width = wanted.size() / shape.rows;
    for (size_t end = width; end <= wanted.size() && has_odd_row(shape); end += width) {
        found[end - 1] = wanted[end - 1] = 0;
    }
    return worst_row_error(found, wanted, width);
}

Matmul make_op(const MatmulShape& shape, Trial& trial, Random& random) {
    Matmul op{.epilogue = shape.epilogue, .rows = shape.rows};
    float deviation = product_size(shape.data) / std::sqrt(static_cast<float>(shape.columns));
    for (const auto& [format, rows] : shape.segments) {
        op.segments.push_back(
            trial.load(*format, rows, shape.columns, make_weights(shape, {format, rows}, deviation, random)));
        if (shape.data == kScaledWeights) op.segments.back().scale = random.uniform(0.5F, 2);
        if (shape.data == kUnevenWeights) deviation /= 16;
    }
    if (shape.norm) op.norm = RmsNorm{trial.input(random.normals(shape.columns, 0.25F, 1)), 1e-5F};
    if (shape.bias) op.bias = trial.input(make_addends(shape, 1, op.out_width(), random));
    op.in = trial.input(make_inputs(shape, random));
    op.out = shape.epilogue == Epilogue::kResidual
                 ? trial.updated(make_addends(shape, shape.rows, op.out_width(), random))
                 : trial.output(size_t{shape.rows} * op.out_width());
    return op;
}

double largest_difference(const Trial& actual, const Trial& expected) {
    const std::vector<float> found = actual.result();
    const std::vector<float> wanted = expected.result();
    double largest = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
        if (std::isnan(found[i])) return std::numeric_limits<double>::infinity();
        largest = std::max<double>(largest, std::abs(found[i] - wanted[i]));
    }
    return largest;
}

}  // namespace

Case matmul_case(const MatmulShape& shape) {
    const Setup setup = [shape](Trial& trial, Random& random) { return make_op(shape, trial, random); };
    if (shape.data == kWholeNumbers) {
        return make_case("MUL_MAT", describe(shape), kWholeNumberTolerance, setup, largest_difference);
    }
    return make_case(
        "MUL_MAT", describe(shape), kNarrowedTolerance, setup,
        [shape](const Trial& actual, const Trial& expected) { return row_error(shape, actual, expected); });
}

}  // namespace vkserve::ops
