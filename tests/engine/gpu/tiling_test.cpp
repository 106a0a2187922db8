#include "engine/gpu/tiling.h"

#include <gmock/gmock.h>

#include <array>

#include "tests/engine/gpu/invented_gpu.h"

namespace vkserve::gpu {
namespace {

TEST(Tilings, WidenTeamsWithTheSlotsOfAnExpert) {
    Ladder ladder = kFullLadder;
    ladder.matrix_products.push_back(ladder.matrix_products.front());
    ladder.matrix_products.back().shape.n = 8;
    const auto team_size = [&](uint32_t tokens) {
        const MatrixTiling tiling = expert_matrix_tiling(invented_gpu(32), ladder, {768, 2048, tokens, 128, 8});
        return tiling.b_tiles * ladder.matrix_products[tiling.shape].shape.n;
    };
    EXPECT_THAT((std::array{team_size(32), team_size(64), team_size(256), team_size(512), team_size(4096)}),
                testing::ElementsAre(8, 16, 32, 48, 48));
}

void expect_tilings_fit(const vk::Snapshot& device, const ProductSize& size) {
    const uint32_t most = device.limits.threads / device.features.subgroup_size;
    const OneRowTiling one_row = one_row_tiling(device, size);
    EXPECT_THAT(one_row.subgroups, testing::AllOf(testing::Gt(0), testing::Le(most)));
    EXPECT_LE(shared_bytes(std::min(size.tokens, kOneRowTokens), one_row), device.limits.shared_bytes);
    EXPECT_TRUE(one_row.passes == 1 || one_row.subgroups * device.features.subgroup_size * 4 >= size.columns);
    EXPECT_TRUE(!size.gated || one_row.tiles % 2 == 0);
    const MatrixTiling tiling = matrix_tiling(device, kFullLadder, size);
    ASSERT_GT(tiling.split, 0);
    EXPECT_LE(tiling.subgroups, most);
    EXPECT_EQ(tiling.subgroups % tiling.split, 0);
    EXPECT_TRUE(!size.gated || tiling.a_tiles % 2 == 0);
    EXPECT_LE(shared_bytes(kSixteens, tiling), device.limits.shared_bytes);
}

TEST(Tilings, StayWithinTheLimitsOfAnyDevice) {
    for (const uint32_t lanes : {16, 32, 64, 128}) {
        for (const vk::Snapshot& device : {invented_gpu(lanes), invented_gpu(lanes, 128, 16384)}) {
            for (uint32_t tokens = 1; tokens <= 4096; tokens += 1 + tokens / 2) {
                for (const uint32_t side : {32, 576, 14336, 128256}) {
                    expect_tilings_fit(device, {&formats::q4_0, side, 4096, tokens, true});
                    expect_tilings_fit(device, {&formats::q6_k, side, 512, tokens, false});
                    expect_tilings_fit(device, {&formats::f16, 4096, side, tokens, false});
                }
            }
        }
    }
}

TEST(Tilings, SplitTheColumnsFurtherOnMoreCores) {
    vk::Snapshot small = invented_gpu(32);
    small.cores = 16;
    for (const uint32_t tokens : {8, 32, 128}) {
        const ProductSize size{&formats::q4_k, 4096, 14336, tokens, false};
        EXPECT_LT(matrix_tiling(small, kFullLadder, size).split,
                  matrix_tiling(invented_gpu(32), kFullLadder, size).split);
    }
}

// An H100's core holds half as many subgroups with 16 tokens as with 8. A second round of them costs a quarter more.
TEST(Tilings, TakeALayersLastProductInOneRoundOfSubgroups) {
    const vk::Snapshot device = invented_gpu(32);
    for (const auto& [tokens, each_core] : {std::pair(8U, 32U), {9, 16}, {16, 16}}) {
        for (const uint32_t outputs : {2048, 2560, 3584, 4096, 5120}) {
            const MatrixTiling tiling = matrix_tiling(device, kFullLadder, {&formats::q4_k, outputs, 14336, tokens});
            const uint32_t subgroups = outputs / (tiling.a_tiles * kSixteens.m) * tiling.split;
            EXPECT_LE(subgroups, each_core * device.cores) << outputs << " by " << tokens;
            EXPECT_GE(tiling.split, 8) << outputs << " by " << tokens;
        }
    }
}

}  // namespace
}  // namespace vkserve::gpu
