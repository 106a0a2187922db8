// What the self-test's cases cannot show of attention, on the first Vulkan device.

#include <gtest/gtest.h>

#include "engine/gpu/executor.h"
#include "engine/ops/cases/trial.h"

namespace vkserve::gpu {
namespace {

std::vector<uint32_t> output_bits(Executor& executor, const ops::AttentionShape& shape) {
    ops::Trial trial(executor);
    EXPECT_EQ(trial.run(ops::attention_case(shape).stage(trial)), "");
    return trial.result<uint32_t>();
}

// Freed pages, the cells before a window and the tail of the last page hold what another sequence left.
TEST(StaleCacheCells, ChangeNoBitOfAttention) {
    const auto executor = open_executor("Vulkan0", "");
    ops::AttentionShape shape{.heads = {16, 2, 64}, .scoring = {.window = 37, .sinks = true}};
    for (const auto& [ladder, fused] : {std::pair(executor->ladder(), true),
                                        {Ladder{.subgroup_attention = true}, true},
                                        {Ladder{}, true},
                                        {Ladder{}, false}}) {
        executor->set_ladder(ladder);
        shape.fused = fused;
        for (const uint32_t rows : {1, 9}) {
            shape.runs = {{2, rows}, {210, rows}};
            shape.leftovers = 0;
            const std::vector<uint32_t> clean = output_bits(*executor, shape);
            for (const uint16_t half : {0x3C00, 0x7BFF, 0xFC00, 0x7FC0}) {  // 1, the largest, minus infinity, NaN
                shape.leftovers = half;
                EXPECT_TRUE(output_bits(*executor, shape) == clean) << rows << " rows, leftovers " << half;
            }
        }
    }
}

// A GPU's tiles are longer than a software device's, and are not a power of two.
TEST(Tilings, ChangeNoResultWithinAWindow) {
    const auto executor = open_executor("Vulkan0", "");
    executor->set_tuning({.attention = AttentionTiling{.subgroups = 8, .keys = 48, .workgroups = 256},
                          .decode = DecodeTiling{.subgroups = 3, .workgroups = 256}});
    const ops::Scoring scoring{.causal = false, .window = 70, .sinks = true};
    for (const ops::Case& test :
         {ops::attention_case({.heads = {2, 2, 24}, .runs = {{0, 200}, {333, 3}}, .scoring = scoring}),
          ops::attention_case({.heads = {2, 2, 16}, .runs = {{69, 1}, {333, 1}}, .scoring = scoring})}) {
        EXPECT_TRUE(test.run(*executor).passed()) << test.name;
    }
}

}  // namespace
}  // namespace vkserve::gpu
