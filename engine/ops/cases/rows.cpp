// Cases for the ops that work on one row at a time: Embed, Norm, Hadamard and those of ops/rows.h.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "engine/base/half.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/cases/weights.h"
#include "engine/ops/floats.h"

namespace vkserve::ops {
namespace {

/// A result that starts far from anything expected, for an op that must write NaN in places.
Region marked_output(Trial& trial, size_t count) { return trial.updated(std::vector<float>(count, 1e20F)); }

/// The input and the output of an op that may work in place.
std::pair<Region, Region> in_and_out(Trial& trial, const std::vector<float>& in, bool in_place) {
    const Region source = in_place ? trial.updated(in) : trial.input(in);
    return {source, in_place ? source : marked_output(trial, in.size())};
}

std::string describe(const Table& table) {
    static constexpr std::array kTypes{"F16", "BF16", "Q8_0", "Q4_0"};
    return fmt::format("{} table x{}", table.type ? kTypes.at(static_cast<size_t>(*table.type)) : "F32", table.width);
}

/// Values that need rounding, but whose encoding is the same on every device: Vulkan lets halves round towards zero.
/// The second row saturates.
std::vector<float> table_values(const Table& table, size_t rows, Random& random) {
    const auto just_past_a_half = [](float x) { return half_to_float(float_to_half(x)) * (1 + 0x1p-13F); };
    std::vector<float> values = random.normals(rows * table.width);
    for (float& x : values) x = table.type == CacheType::kF16 ? just_past_a_half(x + std::copysign(0.01F, x)) : x;
    for (size_t first = 0; table.type && quantized(*table.type) && first < values.size(); first += kCacheBlock) {
        const int extreme = table.type == CacheType::kQ8 ? 127 : 8;
        const float scale = just_past_a_half(random.sign() * random.uniform(0.01F, 0.1F));
        for (float& x : std::span(values).subspan(first, kCacheBlock)) {
            const int code = static_cast<int>(random.below(2 * extreme - 1)) - (extreme - 1);
            x = scale * (static_cast<float>(code) + random.uniform(-0.4F, 0.4F));
        }
        values[first + random.below(kCacheBlock)] = scale * static_cast<float>(extreme);
    }
    for (size_t i = 0; i < table.width && table.type != CacheType::kQ8; ++i) values[table.width + i] = 1e6F;
    return values;
}

/// The bytes of a table whose rows are all valid.
std::vector<std::byte> table_bytes(const Table& table, Random& random) {
    const uint32_t width = table.type ? table.layout().head_size : table.width;
    const std::vector<float> values = random.normals(size_t{table.rows} * width);
    std::vector<std::byte> bytes(table.bytes(), std::byte{0xFF});
    if (!table.type) std::ranges::copy(std::as_bytes(std::span(values)), bytes.begin());
    for (size_t r = 0; r < table.rows && table.type; ++r) {
        table.layout().encode(std::span(values).subspan(r * width, width), bytes, r);
    }
    return bytes;
}

/// With those that pad the last slab.
std::vector<float> decoded_rows(const Table& table, const Trial& trial) {
    if (!table.type) return trial.result();
    const CacheLayout layout = table.layout();
    const std::vector<std::byte> bytes = trial.result<std::byte>();
    std::vector<float> values(size_t{round_up(table.rows, kPageTokens)} * layout.head_size);
    for (size_t r = 0; r < values.size() / layout.head_size; ++r) {
        layout.decode(bytes, r, std::span(values).subspan(r * layout.head_size, layout.head_size));
    }
    return values;
}

/// Of the queries, the first is fully masked, and NaN lies under the mask. Of the rows, the second has scores of
/// +-1e4, the third only minus infinity and the last a NaN.
Case soft_max_case(uint32_t width, bool masked, bool sinks, bool in_place = false) {
    const Setup setup = [=](Trial& trial, Random& random) {
        SoftMax op{.scale = 0.25F, .rows = 2 * 3 * 4, .width = width, .heads = 3, .queries = 4};
        std::vector<float> mask(masked ? size_t{op.queries} * width : 0);
        for (size_t i = 0; i < mask.size(); ++i) {
            const bool hidden = i < width || (i % width > 0 && random.below(3) == 0);
            mask[i] = hidden ? -kInfinity : -static_cast<float>(random.below(3));
        }
        std::vector<float> in = random.normals(size_t{op.rows} * width, 8);
        for (size_t i = 0; i < in.size(); ++i) {
            if (i / width == 1) in[i] = 4e4F * random.sign() + std::round(in[i]);
            if (i / width == 2) in[i] = -kInfinity;
            if (masked && std::isinf(mask[i % mask.size()])) in[i] = kNan;
        }
        in[in.size() - width] = kNan;
        op.mask = trial.input(mask);
        op.sinks = trial.input(sinks ? std::vector<float>{2, 1e4F, -1e4F} : std::vector<float>{});
        std::tie(op.in, op.out) = in_and_out(trial, in, in_place);
        return op;
    };
    const std::string name = fmt::format("x{}{}{}{}", width, sinks ? " sinks" : "", in_place ? " in place" : "",
                                         masked ? ", fully masked rows" : "");
    return make_case("SOFT_MAX", name, kSingleTolerance, setup, by_rows(width));
}

/// The worst squared error of one value, relative to it if it is over 1, so that huge values hide no others.
double worst_value_error(const Trial& actual, const Trial& expected) {
    const std::vector<float> found = actual.result();
    const std::vector<float> wanted = expected.result();
    double worst = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
        if (std::isfinite(found[i]) != std::isfinite(wanted[i])) return kInfinity;
        const double error = (double{found[i]} - wanted[i]) / std::max(1.0F, std::abs(wanted[i]));
        if (std::isfinite(wanted[i])) worst = std::max(worst, error * error);
    }
    return worst;
}

/// `settings` has the activation, the limit and the offset. A gated case has its two inputs side by side,
/// and any other works in place.
Case glu_case(std::string op, std::string_view name, const Glu& settings, bool gated, uint32_t rows, uint32_t width) {
    const Setup setup = [=](Trial& trial, Random& random) {
        static constexpr std::array kExtremes{1e4F, -1e4F, 90.0F, -90.0F, 1e15F, -1e15F, 0.0F, kNan, -kInfinity};
        Glu glu = settings;
        glu.rows = rows;
        glu.width = width;
        glu.stride = gated ? 2 * width : width;
        std::vector<float> in = random.normals(size_t{rows} * glu.stride, 4);
        std::ranges::copy(kExtremes, in.begin());
        in.back() = kNan;
        glu.gate = gated ? trial.input(in) : trial.updated(in);
        if (gated) glu.up = glu.gate.slice(width * sizeof(float), glu.gate.bytes - width * sizeof(float));
        glu.out = gated ? marked_output(trial, size_t{rows} * width) : glu.gate;
        return glu;
    };
    return make_case(std::move(op), fmt::format("{}{} rows of {}, huge inputs", name, rows, width), kSingleTolerance,
                     setup, worst_value_error);
}

/// The gate's rows lie apart in a buffer of their own, and the result replaces `up`.
Case glu_over_up_case(std::string_view name, Activation activation) {
    constexpr uint32_t kRows = 9;
    constexpr uint32_t kWidth = 129;
    constexpr uint32_t kStride = 300;
    const Setup setup = [=](Trial& trial, Random& random) {
        const Region up = trial.updated(random.normals(size_t{kRows} * kWidth, 4));
        return Glu{.activation = activation,
                   .gate = trial.input(random.normals(size_t{kRows - 1} * kStride + kWidth, 4)),
                   .up = up,
                   .out = up,
                   .rows = kRows,
                   .width = kWidth,
                   .stride = kStride,
                   .up_stride = kWidth};
    };
    return make_case("GLU", fmt::format("{}, two strides, over up", name), kSingleTolerance, setup, worst_value_error);
}

/// The first row is ordinary, the second is mostly ties, the third ascends and the fourth is all minus infinity.
Case top_k_case(uint32_t rows, uint32_t width, uint32_t k, bool values) {
    const Setup setup = [=](Trial& trial, Random& random) {
        static constexpr std::array kFew{0.0F, -0.0F, -1.0F, -kInfinity};
        static constexpr std::array kRare{kNan, -kNan, kInfinity, 1e-40F};
        std::vector<float> in = random.normals(size_t{rows} * width);
        for (size_t i = width; i < in.size(); ++i) {
            const float tie = (random.below(width) < k / 2 ? kRare : kFew)[random.below(4)];
            in[i] = std::array{tie, static_cast<float>(i), -kInfinity}.at(i / width - 1);
        }
        const size_t count = size_t{rows} * k;
        return TopK{trial.input(in), trial.output(count), values ? trial.output(count) : Region{}, rows, width, k};
    };
    const Measure differs = [=](const Trial& actual, const Trial& expected) {
        const auto same = [&](size_t i) { return actual.result<uint32_t>(i) == expected.result<uint32_t>(i); };
        return same(0) && (!values || same(1)) ? 0 : kInfinity;
    };
    return make_case("TOP_K", fmt::format("{} of {}, {} rows{}", k, width, rows, values ? ", values" : ""), 0, setup,
                     differs);
}

}  // namespace

Case embed_case(const Format& format, uint32_t columns) {
    const Setup setup = [&format, columns](Trial& trial, Random& random) {
        constexpr uint32_t kVocabulary = 51;
        const std::vector<Token> tokens{kVocabulary - 1, 0, latest_of(2), 7, 8, 7, latest_of(0), latest_of(1), 29};
        const float deviation = &format == &formats::f32 || &format == &formats::bf16 ? 1e6F : 0.02F;
        return Embed{
            .table = trial.load(format, kVocabulary, columns,
                                random_weights(format, size_t{kVocabulary} * columns, deviation, random)),
            .tokens = trial.input(tokens),
            .latest = trial.input(std::vector<Token>{42, kNonFiniteLogits, 13}),
            .out = trial.output(tokens.size() * columns),
            .rows = static_cast<uint32_t>(tokens.size()),
        };
    };
    return make_case("GET_ROWS", fmt::format("{} x{}", format.name, columns), kSingleTolerance, setup,
                     by_rows(columns));
}

Case norm_case(uint32_t rows, uint32_t width, bool picks, bool normalises) {
    const Setup setup = [=](Trial& trial, Random& random) {
        static constexpr std::array kSizes{1.0F, 1e5F, 3e-3F, 1e-7F, 0.0F};  // at 3e-3, epsilon weighs as much
        const uint32_t in_rows = picks ? 3 * rows : rows;
        std::vector<float> in = random.normals(size_t{in_rows} * width);
        for (size_t i = 0; i < in.size(); ++i) in[i] *= kSizes[i / width % kSizes.size()];
        std::vector<uint32_t> picked = random.permutation(in_rows);
        picked.resize(picks ? rows : 0);
        const RmsNorm norm{trial.input(random.normals(width, 0.25F, 1)), 1e-5F};
        return Norm{
            .norm = normalises ? std::optional(norm) : std::nullopt,
            .in = trial.input(in),
            .picks = trial.input(picked),
            .out = trial.output(size_t{rows} * width),
            .rows = rows,
            .width = width,
        };
    };
    const std::string name =
        fmt::format("{} rows of {}{}{}", rows, width, picks ? ", picked" : "", normalises ? "" : ", as they are");
    return make_case(normalises ? "RMS_NORM" : "GET_ROWS", name, kSingleTolerance, setup, by_rows(width));
}

Case layer_norm_case(uint32_t width, bool weight, bool bias, bool in_place) {
    const Setup setup = [=](Trial& trial, Random& random) {
        // Deviations and means. At 3e-3, epsilon weighs as much as the variance.
        static constexpr std::array<std::array<float, 2>, 6> kRows{
            {{1, 0}, {1, 1e5F}, {1e5F, 0}, {3e-3F, -1}, {0, 12345.678F}, {1, 0}}};
        std::vector<float> in;
        for (const auto& [deviation, mean] : kRows) {
            std::ranges::copy(random.normals(width, deviation, mean), std::back_inserter(in));
        }
        in[in.size() - width] = 1e5F;
        const auto [source, out] = in_and_out(trial, in, in_place);
        return LayerNorm{
            .weight = trial.input(random.normals(weight ? width : 0, 0.25F, 1)),
            .bias = trial.input(random.normals(bias ? width : 0)),
            .epsilon = 1e-5F,
            .in = source,
            .out = out,
            .rows = kRows.size(),
            .width = width,
        };
    };
    const std::string name = fmt::format("x{}{}{}{}, large means", width, weight ? " weight" : "", bias ? " bias" : "",
                                         in_place ? " in place" : "");
    return make_case("NORM", name, kSingleTolerance, setup, by_rows(width));
}

Case silu_gate_case(uint32_t rows, uint32_t width) {
    return glu_case("GLU", "SILU, ", {Activation::kSilu}, true, rows, width);
}

Case hadamard_case(uint32_t rows, uint32_t width, uint32_t block) {
    const Setup setup = [=](Trial& trial, Random& random) {
        return Hadamard{trial.updated(random.normals(size_t{rows} * width)), rows, width, block};
    };
    const std::string name = fmt::format("{} rows of {}, blocks of {}", rows, width, block);
    return make_case("HADAMARD", name, kSingleTolerance, setup, by_rows(width));
}

void add_glu_cases(std::vector<Case>& cases) {
    using enum Activation;
    const std::vector<std::pair<Activation, std::string>> names{{kSilu, "SILU"},        {kGelu, "GELU"},
                                                                {kGeluErf, "GELU_ERF"}, {kGeluQuick, "GELU_QUICK"},
                                                                {kRelu, "RELU"},        {kSigmoid, "SIGMOID"}};
    for (const auto& [activation, name] : names) {
        cases.push_back(glu_case(name, "", {activation}, false, 5, 257));
        cases.push_back(glu_case("GLU", name + ", ", {activation}, true, 9, 129));
        cases.push_back(glu_over_up_case(name, activation));
    }
    cases.push_back(silu_gate_case(1, 1536));
    cases.push_back(glu_case("GLU", "SILU clamped, ", {kSilu, 7}, true, 9, 129));
    cases.push_back(glu_case("GLU", "gpt-oss, ", {kGeluQuick, 7, 1}, true, 9, 129));
}

void add_table_cases(std::vector<Case>& cases, std::optional<CacheType> type, uint32_t width) {
    const Table shape{.type = type, .rows = 37, .width = width};
    const std::vector<uint32_t> indices{36, 5, 0, 37, 15, 16, 0xFFFFFFFF, 6, 0x40000001};
    const auto rows = static_cast<uint32_t>(indices.size());
    const Setup get = [=](Trial& trial, Random& random) {
        const Table table{type, trial.input(table_bytes(shape, random)), shape.rows, width};
        return GetRows{table, trial.input(indices), marked_output(trial, size_t{rows} * width), rows};
    };
    const Setup set = [=](Trial& trial, Random& random) {
        const Table table{type, trial.updated(table_bytes(shape, random)), shape.rows, width};
        return SetRows{table, trial.input(indices), trial.input(table_values(shape, rows, random)), rows};
    };
    cases.push_back(make_case("GET_ROWS", describe(shape), 0, get, by_rows(width)));
    cases.push_back(make_case("SET_ROWS", describe(shape), 0, set, [=](const Trial& actual, const Trial& expected) {
        return worst_row_error(decoded_rows(shape, actual), decoded_rows(shape, expected), 1);
    }));
}

void add_row_cases(std::vector<Case>& cases) {
    add_table_cases(cases, std::nullopt, 129);
    add_table_cases(cases, CacheType::kF16, 259);
    add_table_cases(cases, CacheType::kBf16, 258);
    add_table_cases(cases, CacheType::kQ8, 96);
    add_table_cases(cases, CacheType::kQ4, 129 * kCacheBlock);
    for (const uint32_t width : {1, 129, 4099}) {
        for (const bool first : {false, true}) {
            for (const bool second : {false, true}) {
                cases.push_back(layer_norm_case(width, first, second));
                cases.push_back(soft_max_case(width == 129 ? 128 : width, first, second));
            }
        }
    }
    cases.push_back(layer_norm_case(257, true, true, true));
    cases.push_back(soft_max_case(257, true, true, true));
    add_blend_cases(cases);
    add_glu_cases(cases);
    cases.push_back(top_k_case(4, 1, 1, true));
    cases.push_back(top_k_case(4, 129, 129, true));
    cases.push_back(top_k_case(4, 1024, 1, false));
    cases.push_back(top_k_case(4, 1025, 40, true));
    cases.push_back(top_k_case(4, 4099, kMaxTopK, true));
    cases.push_back(top_k_case(1, 248320, 20, false));
}

}  // namespace vkserve::ops
