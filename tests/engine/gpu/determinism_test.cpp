// The deterministic kernels with a GPU's tilings, on the first Vulkan device. tests/oracle has whole models.

#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "engine/gpu/known_answers.h"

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

}  // namespace
}  // namespace vkserve::gpu
