// Cases for DeltaNet. A GPU compiles kernels for each head size and number of taps.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/ops/cases/trial.h"
#include "engine/ops/floats.h"

namespace vkserve::ops {
namespace {

/// The first two rows have the extremes: a step that wipes the memory and one that keeps it, and a rate of 0 and of 1.
std::vector<float> delta_inputs(const DeltaShape& shape, uint32_t rows, Random& random) {
    const size_t width = shape.input_width();
    std::vector<float> in = random.normals(rows * width, 1.5F, 1);
    for (size_t row = 0; row < std::min(rows, 2U); ++row) {
        const float extreme = row == 0 ? 1e4F : -1e4F;
        in[(row + 1) * width - 1] = extreme;
        in[(row + 1) * width - 1 - shape.value_heads] = extreme;
        in[row * width + shape.channels()] = -1e4F;  // a gate
    }
    return in;
}

/// States that no run starts from are NaN. Inputs and taps have positive means: from an empty memory the output is in
/// proportion to q . k, which must not be all rounding.
DeltaNet make_delta_net(const DeltaShape& shape, const std::vector<uint32_t>& lengths, Trial& trial, Random& random) {
    const std::vector<uint32_t> order = random.permutation(3 * lengths.size());
    std::vector<float> states(order.size() * shape.state_values(), kNan);
    std::vector<RowRun> runs;
    std::vector<RunStates> run_states;
    uint32_t rows = 0;
    for (const uint32_t length : lengths) {
        const size_t i = runs.size();
        RunStates own{order[3 * i], order[3 * i + (i % 3 == 0 ? 0 : 1)], RunStates::kNone,
                      1 + random.below(std::max(length, 1U))};
        if (length > 1 || (length == 1 && i % 4 == 3)) own.snapshot = order[3 * i + 2];
        if (i % 3 == 1) {
            own.from = RunStates::kNone;
        } else {
            std::ranges::copy(random.normals(shape.state_values(), 0.5F), &states[own.from * shape.state_values()]);
        }
        run_states.push_back(own);
        runs.push_back({rows, length});
        rows += length;
    }
    std::vector<float> decays(shape.value_heads);
    for (float& decay : decays) decay = -std::exp(random.uniform(-5, 1));
    const Region out = trial.output(size_t{rows} * shape.value_width());
    return {.shape = shape,
            .taps = trial.input(random.normals(size_t{shape.channels()} * shape.taps, 0.4F, 0.3F)),
            .decays = trial.input(decays),
            .step_bias = trial.input(random.normals(shape.value_heads, 2, -1)),
            .norm = {trial.input(random.normals(shape.head_size, 0.25F, 1)), 1e-3F},  // large enough to show
            .in = trial.input(delta_inputs(shape, rows, random)),
            .runs = trial.input(runs),
            .run_states = trial.input(run_states),
            .states = trial.updated(states),
            .out = out,
            .rows = rows,
            .run_count = static_cast<uint32_t>(runs.size()),
            .single_rows = std::ranges::all_of(lengths, [](uint32_t length) { return length == 1; })};
}

double state_error(const DeltaShape& shape, std::span<const float> found, std::span<const float> wanted) {
    double worst = 0;
    for (size_t first = 0; first < wanted.size(); first += shape.state_values()) {
        const auto part_error = [&](size_t start, size_t count, size_t width) {
            return worst_row_error(found.subspan(start, count), wanted.subspan(start, count), width);
        };
        const size_t memory = shape.memory_values();
        worst = std::max(worst, part_error(first, memory, size_t{shape.head_size} * shape.head_size));
        if (part_error(first + memory, shape.state_values() - memory, 1) > 0) return kInfinity;  // only copied
    }
    return worst;
}

}  // namespace

Case delta_case(const DeltaShape& shape, const std::vector<uint32_t>& runs) {
    const Setup setup = [=](Trial& trial, Random& random) { return make_delta_net(shape, runs, trial, random); };
    const Measure measure = [shape](const Trial& actual, const Trial& expected) {
        return std::max(by_rows(shape.value_width())(actual, expected),
                        state_error(shape, actual.result(1), expected.result(1)));
    };
    const std::string name =
        fmt::format("{}/{} heads of {}, {} taps, {} rows in {} runs", shape.value_heads, shape.key_heads,
                    shape.head_size, shape.taps, std::reduce(runs.begin(), runs.end()), runs.size());
    return make_case("DELTA_NET", name, kSingleTolerance, setup, measure);
}

void add_delta_cases(std::vector<Case>& cases) {
    for (const DeltaShape& shape :
         {DeltaShape{2, 6, 8, 4}, {3, 3, 36, 2}, {1, 2, 128, 4}, {1, 1, 132, kMaxDeltaTaps}}) {
        cases.push_back(delta_case(shape, {1}));
        cases.push_back(delta_case(shape, {1, 1, 1, 1, 1}));
        cases.push_back(delta_case(shape, {2, 1, 1, 19, 2, 3, 0}));
    }
    cases.push_back(delta_case({2, 6, 8, 4}, {700, 3}));
    cases.push_back(delta_case({2, 6, 8, 4}, std::vector<uint32_t>(131, 1)));
    cases.push_back(delta_case({2, 4, 128, 4}, {9, 1, 2}));
    cases.push_back(delta_case({1, 1, kMaxDeltaHeadSize, 3}, {5}));
    cases.push_back(delta_case({1, 2, kMaxDeltaHeadSize, 3}, {1, 1}));
    // Runs that are long enough for chunks.
    cases.push_back(delta_case({1, 2, 128, 4}, {150, 1, 0, 32, 33, 31, 64}));
    cases.push_back(delta_case({16, 48, 128, 4}, {70}));
    cases.push_back(delta_case({2, 10, 64, 2}, {520, 7}));
    cases.push_back(delta_case({1, 1, kMaxDeltaHeadSize, 3}, {67}));
}

}  // namespace vkserve::ops
