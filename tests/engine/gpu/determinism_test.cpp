// The deterministic kernels, on the first Vulkan device and on the CPU. tests/oracle has whole models.

#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "engine/cpu/executor.h"
#include "engine/gpu/known_answers.h"
#include "engine/ops/cases/trial.h"

namespace vkserve::gpu {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class DeterministicKernels : public testing::Test {
protected:
    void expect_twins(const ops::Case& test, const Tuning& one, const Tuning& other) {
        expect_known_answer(*executor, {.test = test, .ladder = ladder, .tuning = one, .twin = other});
    }

    std::unique_ptr<Executor> executor = open_executor("Vulkan0", "", true);
    Ladder ladder = executor->ladder();
};

TEST_F(DeterministicKernels, GiveTheSameProductForAnyTurnsOfTheSameParts) {
    // Lavapipe takes these columns in 12 steps, so the parts are uneven.
    const ops::Case test = ops::matmul_case({.segments = {{&formats::q8_0, 43}}, .columns = 2848, .rows = 19});
    const Tuning in_turn{.matrix = MatrixTiling{.subgroups = 2, .split = 1, .a_tiles = 2, .b_tiles = 2, .turns = 8}};
    MatrixTiling side_by_side{.subgroups = 8, .split = 8, .a_tiles = 1, .b_tiles = 1};
    expect_twins(test, in_turn, {.matrix = side_by_side});

    side_by_side.split = 4;
    EXPECT_THAT([&] { expect_twins(test, in_turn, {.matrix = side_by_side}); },
                ThrowsMessage<Error>(HasSubstr("depend on how its work is shared out")));
}

TEST_F(DeterministicKernels, GiveTheSameExpertProductForAnyTeamsAndTurnsOfTheSameParts) {
    const ops::Case test =
        ops::expert_case(formats::q8_0, {.rows = 40, .outputs = 40, .narrows = true, .columns = 2848}, false);
    const Tuning in_turn{.experts = MatrixTiling{.subgroups = 2, .split = 1, .a_tiles = 2, .b_tiles = 3, .turns = 8}};
    MatrixTiling side_by_side{.subgroups = 8, .split = 8, .a_tiles = 2, .b_tiles = 1};
    expect_twins(test, in_turn, {.experts = side_by_side});

    side_by_side.split = 4;
    EXPECT_THAT([&] { expect_twins(test, in_turn, {.experts = side_by_side}); },
                ThrowsMessage<Error>(HasSubstr("depend on how its work is shared out")));
}

// Windows start inside a tile and a segment, and the rows of one workgroup see different segments.
TEST_F(DeterministicKernels, GiveTheSameAttentionWithSegmentsSpreadOrInTurn) {
    const ops::Case test = ops::attention_case({.heads = {2, 1, 24},
                                                .runs = {{0, 1}, {230, 60}, {700, 2}},
                                                .scoring = {.window = 150, .soft_cap = 20, .sinks = true}});
    const AttentionTiling tiling{.subgroups = 4, .keys = 48, .workgroups = 256};
    const Tuning spread{.attention = tiling, .spreads_segments = true};
    const Tuning in_turn{.attention = tiling, .spreads_segments = false};
    expect_twins(test, spread, in_turn);
    ladder = {.deterministic = true};
    expect_twins(test, spread, in_turn);
}

/// Rows `first` to `first + count` of a dense array of words, `width` to a row.
ops::Region rows_of(ops::Region all, uint64_t first, uint64_t count, uint64_t width) {
    return all.empty() ? all : all.slice(4 * first * width, std::min(4 * count * width, all.bytes - 4 * first * width));
}

/// The parameter is "CPU", or a profile of the first Vulkan device.
class BatchInvariance : public testing::TestWithParam<std::string> {
protected:
    /// `keep` cuts the op down to some of its rows, whose first result, `width` to a row, must keep its bits.
    template <typename Kind>
    void expect_same_alone(const ops::Case& test, size_t width, const std::vector<ops::RowRun>& parts,
                           const std::function<void(Kind&, ops::RowRun, ops::Trial&)>& keep) {
        ops::Trial trial(*executor);
        const Kind whole = std::get<Kind>(test.stage(trial));
        ASSERT_EQ(trial.run(whole), "");
        const std::vector<uint32_t> together = trial.result<uint32_t>();
        for (const ops::RowRun part : parts) {
            Kind op = whole;
            op.rows = part.rows;
            keep(op, part, trial);
            ASSERT_EQ(trial.run(op), "");
            const std::vector<uint32_t> alone = trial.result<uint32_t>();
            EXPECT_TRUE(std::ranges::equal(std::span(alone).subspan(part.first_row * width, part.rows * width),
                                           std::span(together).subspan(part.first_row * width, part.rows * width)))
                << test.op << " " << test.name << ": " << part.rows << " rows from " << part.first_row;
        }
    }

    void expect_same_attention(const ops::AttentionShape& shape, const std::vector<ops::RowRun>& parts) {
        const size_t width = size_t{shape.heads.query} * shape.heads.size;
        const auto keep = [&](ops::Attention& op, ops::RowRun part, ops::Trial& trial) {
            for (ops::Region* rows : {&op.queries, &op.out}) *rows = rows_of(*rows, part.first_row, part.rows, width);
            op.cache.places = rows_of(op.cache.places, part.first_row, part.rows, 2);
            op.runs = trial.input(std::vector<ops::RowRun>{{0, part.rows}});
            op.run_count = 1;
            op.max_run = part.rows;
            op.max_context += 1000;
        };
        expect_same_alone<ops::Attention>(ops::attention_case(shape), width, parts, keep);
    }

    std::unique_ptr<ops::Executor> executor =
        GetParam() == "CPU" ? cpu::make_executor(3, true) : open_executor("Vulkan0", GetParam(), true);
    const std::vector<ops::RowRun> few_rows{{0, 1}, {4, 1}, {1, 3}};
};

TEST_P(BatchInvariance, HoldsForTheOpsOnRows) {
    const auto cut = [](ops::RowRun part, uint32_t width, std::initializer_list<ops::Region*> regions) {
        for (ops::Region* rows : regions) *rows = rows_of(*rows, part.first_row, part.rows, width);
    };
    expect_same_alone<ops::LayerNorm>(ops::layer_norm_case(257, true, true), 257, few_rows,
                                      [&](auto& op, auto part, auto&) { cut(part, 257, {&op.in, &op.out}); });
    const ops::Case blend = ops::blend_case(
        {.heads = 3, .width = 67, .norm = true, .weight = true, .row_scales = true, .addend = true, .soft_cap = 2});
    expect_same_alone<ops::Blend>(blend, 3 * 67, few_rows, [&](auto& op, auto part, auto&) {
        cut(part, op.stride, {&op.in, &op.addend, &op.out});
        cut(part, 1, {&op.row_scales});
    });
    std::vector<ops::Case> cases;
    ops::add_glu_cases(cases);
    for (const ops::Case& test : cases) {
        if (!test.name.ends_with("over up")) continue;
        expect_same_alone<ops::Glu>(test, 129, few_rows, [&](auto& op, auto part, auto&) {
            cut(part, op.stride, {&op.gate});
            cut(part, op.stride_of_up(), {&op.up});
            cut(part, op.width, {&op.out});
        });
    }
    cases.clear();
    ops::add_route_cases(cases);
    expect_same_alone<ops::Route>(cases.back(), 9, few_rows, [&](auto& op, auto part, auto&) {
        cut(part, op.experts, {&op.logits});
        cut(part, op.used, {&op.ids, &op.weights});
    });
    expect_same_alone<ops::SumExperts>(ops::sum_experts_case(7, 8, 257, true), 257, few_rows,
                                       [&](auto& op, auto part, auto&) {
                                           cut(part, op.used, {&op.weights});
                                           cut(part, op.used * op.width, {&op.in});
                                           cut(part, op.width, {&op.out});
                                       });
}

// All 70 rows give each expert teams, and would give it tiles on the CPU.
TEST_P(BatchInvariance, HoldsForExpertProducts) {
    for (const Format* format : {&formats::q4_k, &formats::iq4_nl, &formats::f16}) {
        const auto keep = [](ops::ExpertMatmul& op, ops::RowRun part, ops::Trial&) {
            op.ids = rows_of(op.ids, part.first_row, part.rows, op.used);
            op.in = rows_of(op.in, part.first_row, part.rows, op.weights.columns);
            op.out = rows_of(op.out, part.first_row, part.rows, uint64_t{op.used} * op.outputs());
        };
        for (const uint32_t outputs : {27, 40}) {  // only whole tiles go on cooperative matrices
            const ops::Case test = ops::expert_case(
                *format, {.rows = 70, .outputs = outputs, .bias = true, .scales = true, .narrows = true}, false);
            expect_same_alone<ops::ExpertMatmul>(test, 2 * outputs, {{0, 1}, {69, 1}, {7, 3}, {31, 9}}, keep);
        }
    }
}

TEST_P(BatchInvariance, HoldsForAttentionWithAWindowSinksAndACap) {
    expect_same_attention({.heads = {4, 2, 24},
                           .runs = {{0, 1}, {230, 60}, {700, 2}},
                           .scoring = {.window = 150, .soft_cap = 20, .sinks = true}},
                          {{0, 1}, {1, 1}, {38, 1}, {12, 23}, {62, 1}});
}

TEST_P(BatchInvariance, HoldsForAttentionWithTheLargestHeads) {
    expect_same_attention({.heads = {2, 1, ops::kMaxHeadSize}, .runs = {{140, 9}, {3, 1}}}, {{8, 1}, {2, 5}, {9, 1}});
}

// A row sees to the end of its run, so only a run's beginning can be left out.
TEST_P(BatchInvariance, HoldsForAttentionThatIsNotCausal) {
    for (const uint32_t window : {0, 21}) {
        expect_same_attention(
            {.heads = {2, 2, 24}, .runs = {{0, 150}, {5, 2}, {0, 37}}, .scoring = {.causal = false, .window = window}},
            {{0, 150}, {150, 2}, {152, 37}, {77, 73}, {188, 1}});
    }
}

// The first of two runs is taken again alone, in pieces of one program, which needs barriers for the state.
TEST_P(BatchInvariance, HoldsHoweverADeltaNetIsCutIntoRuns) {
    const ops::DeltaShape shape{2, 4, 36, 4};
    constexpr uint32_t kRows = 13;
    constexpr uint32_t kNone = ops::RunStates::kNone;
    ops::Trial trial(*executor);
    auto whole = std::get<ops::DeltaNet>(ops::delta_case(shape, {kRows, 5}).stage(trial));
    whole.run_states = trial.input(std::vector<ops::RunStates>{{kNone, 0, kNone, 1}, {kNone, 1, kNone, 1}});
    std::vector<ops::Op> pieces;
    for (const auto [first, rows] : {ops::RowRun{0, 1}, {1, 2}, {3, 9}, {12, 1}}) {
        auto& piece = std::get<ops::DeltaNet>(pieces.emplace_back(whole));
        piece.in = rows_of(whole.in, first, rows, shape.input_width());
        piece.out = rows_of(whole.out, first, rows, shape.value_width());
        piece.runs = trial.input(std::vector<ops::RowRun>{{0, rows}});
        piece.run_states = trial.input(std::vector<ops::RunStates>{{first == 0 ? kNone : 2, 2, kNone, 1}});
        piece.rows = rows;
        piece.run_count = 1;
    }
    ASSERT_EQ(trial.run(whole), "");
    std::vector<uint32_t> out = trial.result<uint32_t>(0);
    std::vector<uint32_t> state = trial.result<uint32_t>(1);
    out.resize(size_t{kRows} * shape.value_width());
    state.resize(shape.state_values());

    std::vector<uint32_t> out_in_pieces(out.size());
    std::vector<uint32_t> state_in_pieces(state.size());
    executor->write(whole.out, std::as_bytes(std::span(out_in_pieces)));
    executor->run(executor->compile(pieces));
    executor->read(whole.out, std::as_writable_bytes(std::span(out_in_pieces)));
    executor->read(rows_of(whole.states, 2, 1, state.size()), std::as_writable_bytes(std::span(state_in_pieces)));
    executor->finish();
    EXPECT_TRUE(out_in_pieces == out);
    EXPECT_TRUE(state_in_pieces == state);
}

INSTANTIATE_TEST_SUITE_P(Executors, BatchInvariance, testing::Values("CPU", "", "baseline"),
                         [](const auto& test) { return test.param.empty() ? "best" : test.param; });

}  // namespace
}  // namespace vkserve::gpu
