#include "engine/runtime/placement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace vkserve::runtime {
namespace {

using testing::ElementsAre;

Placement place_32(const std::vector<uint32_t>& counts) { return place(32, counts); }

TEST(Place, CountsTheOutputLayerFirstAndThenLayersFromTheEnd) {
    EXPECT_THAT(place_32({1}).gpus, ElementsAre(Part{.first_layer = 32, .head = true}));
    EXPECT_EQ(place_32({1}).cpu, (Part{.embeddings = true, .layers = 32}));
    EXPECT_THAT(place_32({32}).gpus, ElementsAre(Part{.first_layer = 1, .layers = 31, .head = true}));
    EXPECT_EQ(place_32({32}).cpu, (Part{.embeddings = true, .layers = 1}));
}

TEST(Place, LeavesOneSideEmptyAtTheExtremes) {
    const Part whole{.embeddings = true, .layers = 32, .head = true};
    EXPECT_EQ(place_32({0}).cpu, whole);
    EXPECT_TRUE(place_32({0}).gpus[0].empty());
    EXPECT_THAT(place_32({33}).gpus, ElementsAre(whole));
    EXPECT_TRUE(place_32({33}).cpu.empty());
}

TEST(Place, GivesTheEndsToTheFirstAndLastGpusThatHaveAnything) {
    EXPECT_THAT(place_32({0, 20, 13, 0}).gpus,
                ElementsAre(Part{}, Part{.embeddings = true, .layers = 20},
                            Part{.first_layer = 20, .layers = 12, .head = true}, Part{}));
}

TEST(Place, KeepsLayersThatShareCachesWithTheFirstOfThem) {
    const auto place_joined = [](const std::vector<uint32_t>& counts) { return place(32, counts, 20); };
    const Part head{.first_layer = 32, .head = true};
    EXPECT_THAT(place_joined({13}).gpus, ElementsAre(Part{.first_layer = 20, .layers = 12, .head = true}));
    EXPECT_THAT(place_joined({12}).gpus, ElementsAre(head));
    EXPECT_EQ(place_joined({12}).cpu, (Part{.embeddings = true, .layers = 32}));
    EXPECT_THAT(place_joined({25, 4, 4}).gpus, ElementsAre(Part{.embeddings = true, .layers = 32}, Part{}, head));
}

TEST(DealLayers, RoundsInFavourOfTheEarlierGpu) {
    const auto deal = [](uint32_t count, const std::vector<float>& shares) { return deal_layers(count, shares); };
    EXPECT_THAT(deal(33, {3, 1}), ElementsAre(25, 8));
    EXPECT_THAT(deal(33, {1, 1}), ElementsAre(17, 16));
    EXPECT_THAT(deal(10, {0.1F, 0.2F, 0.7F}), ElementsAre(1, 2, 7));
    EXPECT_THAT(deal(5, {0, 1, 0}), ElementsAre(0, 5, 0));
    EXPECT_THAT(deal(1, {1, 100}), ElementsAre(1, 0));
    EXPECT_THAT(deal(4, {3e38F, 3e38F}), ElementsAre(2, 2));
}

TEST(DealRows, GivesEachRowToOneGpuAndAboutInProportion) {
    std::mt19937 random(1);
    for (int round = 0; round < 500; ++round) {
        std::vector<float> proportions(1 + (random() % 5));
        for (float& proportion : proportions) proportion = static_cast<float>(random() % 4) / 7;
        proportions[random() % proportions.size()] += 0.3F;
        const uint32_t rows = 1 + (random() % (round % 2 == 0 ? 100 : 200'000));
        uint32_t next = 0;
        for (const RowShare& share : deal_rows(proportions)) {
            const RowRange range = share.of(rows);
            ASSERT_EQ(range.first, next);
            ASSERT_NEAR(range.count, share.size() * rows, share.size() == 0 ? 0 : (rows < 2048 ? 8 : 64));
            next += range.count;
        }
        ASSERT_EQ(next, rows);
    }
}

}  // namespace
}  // namespace vkserve::runtime
