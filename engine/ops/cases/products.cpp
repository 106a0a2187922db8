// Cases for the ops of ops/products.h and ops/experts.h.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "engine/ops/cases/trial.h"
#include "engine/ops/cases/weights.h"

namespace vkserve::ops {
namespace {

using Cases = std::vector<Case>;

/// With whole numbers every sum is exact, so one missing term shows.
Case product_case(std::string op, const std::string& name, bool whole, size_t width, Setup setup) {
    return make_case(std::move(op), whole ? name + ", whole numbers" : name, whole ? 0 : kSingleTolerance,
                     std::move(setup), by_rows(width));
}

std::vector<std::byte> make_weights(const Format& format, size_t count, bool whole, Random& random) {
    return whole ? whole_weights(format, count, random) : random_weights(format, count, 0.05F, random);
}

/// The order of an operand's axes in memory, the outermost first: o and i are the batches, r the rows, c the columns.
/// With a dot, the operand starts at an odd element, and a gap follows each run along every axis.
using AxisOrder = std::string_view;

/// Whatever is not part of the view is NaN.
View make_view(Trial& trial, const Format& format, AxisOrder order, Batches batches, std::array<uint32_t, 2> matrix,
               std::span<const std::byte> values) {
    const std::array sizes{batches.outer, batches.inner, matrix[0], matrix[1]};
    const uint32_t gap = order.ends_with('.') ? 1 : 0;
    std::array<uint32_t, 4> strides{};
    uint32_t extent = 1;
    for (const char name : order.substr(0, 4) | std::views::reverse) {
        const size_t axis = AxisOrder("oirc").find(name);
        strides[axis] = extent;
        extent = extent * sizes[axis] + gap;
    }
    const uint32_t halves = format.block_bytes / 2;  // in an element
    std::vector<uint16_t> memory(round_up((gap + extent) * halves, 2), kPoison);
    for (size_t i = 0; i < values.size() / format.block_bytes; ++i) {
        size_t place = gap;
        for (size_t axis = 4, rest = i; axis-- > 0; rest /= sizes[axis]) place += rest % sizes[axis] * strides[axis];
        std::memcpy(&memory[place * halves], &values[i * format.block_bytes], format.block_bytes);
    }
    return {trial.input(memory), gap, {strides[0], strides[1], strides[2], strides[3]}, batches};
}

struct BatchedShape {
    uint32_t m, n, k;
    Batches a, b;
    AxisOrder a_order = "oirc";
    AxisOrder b_order = "oirc";
};

Case batched_case(const Format& format, const BatchedShape& shape, bool whole) {
    const Setup setup = [&format, shape, whole](Trial& trial, Random& random) {
        const auto view = [&](const Format& type, AxisOrder order, Batches batches, uint32_t rows) {
            return make_view(trial, type, order, batches, {rows, shape.k},
                             make_weights(type, size_t{batches.count()} * rows * shape.k, whole, random));
        };
        const Batches batches{std::max(shape.a.outer, shape.b.outer), std::max(shape.a.inner, shape.b.inner)};
        return BatchedMatmul{
            .format = &format,
            .a = view(format, shape.a_order, shape.a, shape.m),
            .b = view(formats::f32, shape.b_order, shape.b, shape.n),
            .out = trial.output(size_t{batches.count()} * shape.n * shape.m),
            .batches = batches,
            .rows = shape.n,
            .outputs = shape.m,
            .columns = shape.k,
        };
    };
    const std::string name =
        fmt::format("{} m={} n={} k={}, batched {}x{} as {} by {}x{} as {}", format.name, shape.m, shape.n, shape.k,
                    shape.a.inner, shape.a.outer, shape.a_order, shape.b.inner, shape.b.outer, shape.b_order);
    return product_case("MUL_MAT", name, whole, shape.m, setup);
}

void add_batched(Cases& cases) {
    std::vector<BatchedShape> shapes{
        {16, 1, 1024, {2, 3}, {2, 3}},  // other programs get this wrong on an Adreno 702
        {16, 1, 1024, {1, 1}, {2, 3}},
        {33, 17, 65, {2, 2}, {4, 6}, "oric", "oric"},  // keys by grouped queries
        {35, 99, 31, {1, 2}, {1, 2}, "oicr.", "ciro."},
        {65, 3, 1, {2, 4}, {1, 2}, "rcio", "iocr"},
    };
    for (uint32_t n = 1; n <= 9; ++n) shapes.push_back({33, n, 129, {1, 2}, {2, 2}, n % 2 == 0 ? "oirc" : "oirc."});
    for (const Format* format : {&formats::f32, &formats::f16, &formats::bf16}) {
        for (const BatchedShape& shape : shapes) {
            for (const bool whole : {false, true}) cases.push_back(batched_case(*format, shape, whole));
        }
    }
}

std::vector<uint32_t> make_ids(const ExpertShape& shape, Random& random) {
    std::vector<uint32_t> ids;
    for (uint32_t r = 0; r < shape.rows && shape.ids != ExpertIds::kNone; ++r) {
        std::ranges::copy_n(random.permutation(shape.experts).begin(), shape.used, std::back_inserter(ids));
    }
    if (shape.ids == ExpertIds::kAllEqual) std::ranges::fill(ids, shape.experts - 1);
    const std::array bad{shape.experts, 0xFFFFFFFFU, 0x80000000U, 1000000U};
    for (size_t i = 0; i < ids.size() && shape.ids == ExpertIds::kSomeBad; i += 3) ids[i] = bad[i % bad.size()];
    return ids;
}

/// Powers of two keep whole numbers exact.
std::vector<float> make_scales(const ExpertShape& shape, bool whole, Random& random) {
    std::vector<float> scales(shape.scales ? shape.experts : 0);
    for (float& scale : scales) scale = whole ? static_cast<float>(2U << random.below(3)) : random.uniform(0.5F, 3);
    return scales;
}

std::vector<float> extreme_rows(size_t rows, uint32_t columns, Random& random) {
    constexpr std::array kSizes{1e6F, 1.0F, 1e-9F};
    std::vector<float> values = random.normals(rows * columns);
    for (size_t i = 0; i < values.size(); ++i) values[i] *= kSizes[i / columns % kSizes.size()];
    return values;
}

/// Experts with whole tiles of rows, which a GPU multiplies on cooperative matrices.
void add_tiled_experts(Cases& cases) {
    const auto add = [&](const Format& format, ExpertShape shape, uint32_t outputs = 40) {
        shape.outputs = outputs;
        shape.narrows = true;
        cases.push_back(expert_case(format, shape, false));
    };
    for (const Format* format : all_formats()) add(*format, {.rows = 23, .bias = true, .scales = true});
    for (const Format* format : {&formats::f16, &formats::q4_0}) {
        for (uint32_t rows = 1; rows <= 9; ++rows) add(*format, {.rows = rows, .ids = ExpertIds::kAllEqual}, 8);
        add(*format, {.rows = 67, .shared_input = false, .ids = ExpertIds::kAllEqual}, 136);
        add(*format, {.rows = 19, .bias = true, .ids = ExpertIds::kSomeBad, .scales = true});
        add(*format, {.rows = 9, .experts = 3, .used = 6, .shared_input = false, .ids = ExpertIds::kNone});
        for (const bool shared : {true, false})
            add(*format, {.rows = 13, .shared_input = shared, .extreme_inputs = true});
    }
    add(formats::q4_0, {.rows = 33, .experts = 128, .used = 4, .bias = true}, 16);  // a third of them have no slot
    add(formats::f32, {.rows = 7, .bias = true, .ids = ExpertIds::kSomeBad}, 296);  // shards end within experts
}

/// With two experts, a CPU takes 70 slots of one as tiles, and has a few left over from 100.
void add_narrowed_experts(Cases& cases) {
    const auto add = [&](const Format& format, ExpertShape shape) {
        shape.narrows = true;
        cases.push_back(expert_case(format, shape, false));
    };
    for (const Format* format : all_formats()) {
        add(*format, {.rows = 1, .bias = true, .scales = true});
        add(*format, {.rows = 35, .experts = 2, .shared_input = false, .ids = ExpertIds::kAllEqual});
    }
    for (const Format* format : {&formats::f16, &formats::q4_0}) {
        add(*format, {.rows = 2,
                      .outputs = 131,
                      .shared_input = false,
                      .bias = true,
                      .ids = ExpertIds::kSomeBad,
                      .scales = true});
        add(*format, {.rows = 1, .experts = 3, .used = 3, .ids = ExpertIds::kNone});
        add(*format, {.rows = 100, .experts = 2, .outputs = 131, .bias = true, .scales = true});
    }
    add(formats::f32, {.rows = 2, .outputs = 299, .bias = true, .ids = ExpertIds::kSomeBad});  // in shards, as below
    add(formats::q4_k, {.rows = 3, .experts = 8, .columns = 2816});
}

/// A format's cases all have one width, and so need one kernel.
void add_experts(Cases& cases) {
    const auto add = [&](const Format& format, const ExpertShape& shape) {
        for (const bool whole : {false, true}) cases.push_back(expert_case(format, shape, whole));
    };
    for (const Format* format : all_formats()) {
        add(*format, {.rows = 1, .bias = true});
        add(*format, {.rows = 19, .shared_input = false});
    }
    for (const Format* format : {&formats::f16, &formats::q4_0}) {
        for (uint32_t rows = 1; rows <= 9; ++rows) {
            add(*format, {.rows = rows, .ids = ExpertIds::kAllEqual});
            add(*format, {.rows = rows, .experts = 3, .used = 6, .shared_input = false, .ids = ExpertIds::kNone});
        }
        for (const uint32_t rows : {2, 9}) {
            add(*format, {.rows = rows, .bias = true, .ids = ExpertIds::kSomeBad});
            add(*format, {.rows = rows, .bias = true, .ids = ExpertIds::kSomeBad, .scales = true});
        }
    }
    add(formats::q4_0, {.rows = 100, .experts = 2, .outputs = 33, .bias = true});
    add(formats::f32, {.rows = 7, .outputs = 299, .bias = true, .ids = ExpertIds::kSomeBad});  // three shards of 1 MiB
    cases.push_back(expert_case(formats::q4_0, {.rows = 257, .experts = kMaxExperts, .used = 8, .outputs = 1}, true));
}

/// `settings` lacks only its regions and rows. The first rows have ties, huge logits, a NaN and an infinity.
Case route_case(Route settings, bool biased) {
    settings.rows = 7;
    const Setup setup = [=](Trial& trial, Random& random) {
        Route op = settings;
        std::vector<float> logits = random.normals(size_t{op.rows} * op.experts, 2);
        for (size_t e = 0; e < op.experts; ++e) {
            logits[e] = static_cast<float>(random.below(3));
            logits[op.experts + e] = 1e4F * random.sign() + static_cast<float>(random.below(8));
        }
        logits[3 * op.experts - 1] = std::numeric_limits<float>::quiet_NaN();
        logits[3 * op.experts] = -std::numeric_limits<float>::infinity();
        op.selection_bias = trial.input(random.normals(biased ? op.experts : 0, 0.1F));
        op.logits = trial.input(logits);
        op.weights = trial.updated(std::vector<float>(size_t{op.rows} * op.used, 1e9F));
        op.ids = trial.output(size_t{op.rows} * op.used);
        return op;
    };
    const Measure measure = [used = settings.used](const Trial& actual, const Trial& expected) {
        const bool same = actual.result<uint32_t>(1) == expected.result<uint32_t>(1);
        return same ? by_rows(used)(actual, expected) : std::numeric_limits<double>::infinity();
    };
    const std::string name = fmt::format("{} of {} experts, {} {} the choice{}{}", settings.used, settings.experts,
                                         settings.gating == Gating::kSigmoid ? "sigmoid" : "soft-max",
                                         settings.gates_chosen ? "after" : "before", biased ? ", bias" : "",
                                         settings.renormalises ? ", renormalised" : "");
    return make_case("MOE_ROUTE", name, kSingleTolerance, setup, measure);
}

}  // namespace

Case expert_case(const Format& format, const ExpertShape& shape, bool whole) {
    const uint32_t usual_columns = format.quantized() ? round_up(288U, format.block_values) : 289;
    const uint32_t columns = shape.columns > 0 ? shape.columns : usual_columns;
    const Setup setup = [=, &format](Trial& trial, Random& random) {
        const auto floats = [&](size_t count) { return trial.input(make_weights(formats::f32, count, whole, random)); };
        const uint32_t weight_rows = shape.experts * shape.outputs;
        const size_t slots = size_t{shape.rows} * shape.used;
        const size_t inputs = shape.shared_input ? shape.rows : slots;
        return ExpertMatmul{
            .weights = trial.load(format, weight_rows, columns,
                                  make_weights(format, size_t{weight_rows} * columns, whole, random)),
            .bias = floats(shape.bias ? weight_rows : 0),
            .ids = trial.input(make_ids(shape, random)),
            .shared_input = shape.shared_input,
            .in = shape.extreme_inputs ? trial.input(extreme_rows(inputs, columns, random)) : floats(inputs * columns),
            .out =
                trial.updated(std::vector<float>(slots * shape.outputs, 1e9F)),  // not NaN, which a bad id must write
            .rows = shape.rows,
            .experts = shape.experts,
            .used = shape.used,
            .scales = trial.input(make_scales(shape, whole, random)),
            .narrows = shape.narrows,
        };
    };
    static constexpr std::array kIds{"", ", one expert for all", ", bad ids", ", no ids"};
    const std::string name =
        fmt::format("{} m={} n={} k={}, {} of {} experts{}{}{}{}{}{}", format.name, shape.outputs, shape.rows, columns,
                    shape.used, shape.experts, shape.shared_input ? "" : ", an input each", shape.bias ? ", bias" : "",
                    shape.scales ? ", scales" : "", shape.narrows ? ", narrowed" : "",
                    shape.extreme_inputs ? ", extreme inputs" : "", kIds.at(static_cast<size_t>(shape.ids)));
    Case test =
        product_case(shape.ids == ExpertIds::kNone ? "MUL_MAT" : "MUL_MAT_ID", name, whole, shape.outputs, setup);
    if (shape.narrows) test.tolerance = kNarrowedTolerance;
    return test;
}

Case sum_experts_case(uint32_t rows, uint32_t used, uint32_t width, bool residual) {
    const Setup setup = [=](Trial& trial, Random& random) {
        const size_t count = size_t{rows} * width;
        return SumExperts{
            .residual = residual,
            .weights = trial.input(random.normals(size_t{rows} * used)),
            .in = trial.input(random.normals(count * used)),
            .out = residual ? trial.updated(random.normals(count)) : trial.output(count),
            .rows = rows,
            .used = used,
            .width = width,
        };
    };
    const std::string name =
        fmt::format("{} rows of {}, {} experts{}", rows, width, used, residual ? ", residual" : "");
    return make_case("MOE_SUM", name, kSingleTolerance, setup, by_rows(width));
}

void add_route_cases(Cases& cases) {
    using enum Gating;
    cases.push_back(route_case({.renormalises = true, .experts = 8, .used = 2}, false));
    cases.push_back(route_case({.renormalises = true, .experts = 128, .used = 8}, false));
    cases.push_back(route_case({.experts = 1, .used = 1}, false));
    cases.push_back(route_case({.experts = 131, .used = 131}, false));
    cases.push_back(route_case({.experts = 61, .used = 4}, true));
    cases.push_back(route_case({.gates_chosen = true, .experts = 32, .used = 4}, false));
    cases.push_back(route_case({.gates_chosen = true, .experts = 33, .used = 4}, true));
    cases.push_back(route_case({.gating = kSigmoid, .gates_chosen = true, .experts = 16, .used = 1}, false));
    cases.push_back(
        route_case({.gating = kSigmoid, .renormalises = true, .scale = 2.5F, .experts = kMaxExperts, .used = 9}, true));
}

void add_product_cases(Cases& cases) {
    add_batched(cases);
    add_experts(cases);
    add_narrowed_experts(cases);
    add_tiled_experts(cases);
    add_route_cases(cases);
    cases.push_back(sum_experts_case(1, 1, 129, false));
    cases.push_back(sum_experts_case(7, 8, 257, true));
}

}  // namespace vkserve::ops
