#include "engine/gpu/fragments.h"

#include <gtest/gtest.h>

#include "tests/engine/gpu/invented_gpu.h"

namespace vkserve::gpu {
namespace {

TEST(Fragments, FitLanesThatShareTwoLines) {
    const auto fragments = fit_fragments(kSixteens, kQuarters, kQuarters);
    ASSERT_TRUE(fragments);
    EXPECT_EQ(fragments->run, 4);
    EXPECT_EQ(fragments->a,
              (OperandRule{.units = 2, .line_lanes = 4, .line_step = 8, .slot_lanes = 1, .slot_step = 4}));
}

TEST(Fragments, FitLanesThatRepeatWholeLines) {
    const ElementMap map = map_of(32, 16, [](uint32_t lane, uint32_t e) { return lane % 16 * 16 + e; });
    const auto fragments = fit_fragments(kSixteens, map, map);
    ASSERT_TRUE(fragments);
    EXPECT_EQ(fragments->run, 8);
    EXPECT_EQ(fragments->b,
              (OperandRule{.units = 2, .line_lanes = 1, .line_step = 16, .slot_lanes = 1, .slot_step = 1}));
}

TEST(Fragments, RefuseOperandsThatDisagreeOrRepeatAnElement) {
    ElementMap swapped = kQuarters;
    for (auto& lane : swapped) {
        std::swap(lane[0], lane[2]);
        std::swap(lane[4], lane[6]);
    }
    EXPECT_TRUE(fit_fragments(kSixteens, swapped, swapped));
    EXPECT_FALSE(fit_fragments(kSixteens, kQuarters, swapped));
    ElementMap repeated = kQuarters;
    repeated[17][3] = repeated[17][2];
    EXPECT_FALSE(fit_fragments(kSixteens, repeated, repeated));
}

}  // namespace
}  // namespace vkserve::gpu
