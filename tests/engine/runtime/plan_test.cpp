#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "engine/base/error.h"
#include "engine/runtime/memory_plan.h"
#include "tests/engine/runtime/llama3_8b.h"

namespace vkserve::runtime {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Part kWhole{.embeddings = true, .layers = 32, .head = true};

Plan plan_on(bool gpu, uint64_t free_bytes, const LoadOptions& options, const models::Model& model = llama3_8b()) {
    const Site site{gpu ? "Vulkan0" : "CPU", gpu, free_bytes, kWhole};
    return plan_memory(model, {&site, 1}, options);
}

TEST(PlanMemory, CountsWeightsAndCacheAndTiedEmbeddingsOnce) {
    models::Model model = llama3_8b();
    const Footprint untied = plan_on(true, 80 * kGiB, {.context = 4096}, model).footprints[0];
    EXPECT_EQ(untied.weights, uint64_t{8'029'995'008} * 9 / 16);
    EXPECT_EQ(untied.cache, 4096 * kKvBytesPerToken);
    model.weights.output.reset();
    EXPECT_EQ(untied.weights - plan_on(true, 80 * kGiB, {}, model).footprints[0].weights,
              uint64_t{128256} * 4096 * 9 / 16);
}

TEST(PlanMemory, GivesLayersWithAWindowPagesForTheirWindowsAlone) {
    models::Model model = llama3_8b();
    for (uint32_t i = 0; i < 24; ++i) model.hyper.layers[i].window = 1024;
    LoadOptions options{.context = 65536, .sequences = 4, .micro_batch = 512};
    const Plan plan = plan_on(true, 80 * kGiB, options, model);
    EXPECT_EQ(plan.limits.window_pages * kPageTokens, 5 * (1024 + 32) + 2 * 512);
    EXPECT_EQ(plan.footprints[0].cache, (65536 + 3 * plan.limits.window_pages * kPageTokens) * kKvBytesPerToken / 4);
    options.full_windows = true;
    EXPECT_EQ(plan_on(true, 80 * kGiB, options, model).footprints[0].cache, 65536 * kKvBytesPerToken);
}

TEST(PlanMemory, TakesFewerSequencesWhereTheirStatesWouldCrowdOutTheCache) {
    models::Model model = llama3_8b();
    constexpr ops::DeltaShape kDelta{.key_heads = 16, .value_heads = 48, .head_size = 128, .taps = 4};
    for (uint32_t i = 0; i < 24; ++i) model.hyper.layers[i].delta = kDelta;
    EXPECT_EQ(plan_on(true, 80 * kGiB, {}, model).limits.sequences, 64);
    const Plan small = plan_on(true, 12 * kGiB, {.context = 4096}, model);
    EXPECT_EQ(small.limits.sequences, 8);
    EXPECT_EQ(small.footprints[0].cache, 4096 * kKvBytesPerToken / 4 + small.limits.states * 24 * kDelta.state_bytes());
    EXPECT_EQ(plan_on(true, 12 * kGiB, {.sequences = 16}, model).limits.sequences, 16);
}

TEST(PlanMemory, CountsEachCacheTypeAtItsOwnSize) {
    const ops::CacheTypes types{ops::CacheType::kQ8, ops::CacheType::kQ4};  // 8.5 + 4.5 bits in place of 32
    EXPECT_EQ(plan_on(true, 80 * kGiB, {.context = 4096, .cache_types = types}).footprints[0].cache,
              4096 * kKvBytesPerToken * 13 / 32);
    EXPECT_NEAR(plan_on(true, 8 * kGiB, {.cache_types = types}).limits.pages,
                plan_on(true, 8 * kGiB, {}).limits.pages * 32.0 / 13, 3);
}

TEST(PlanMemory, GivesOneRequestTheWholePoolUpToTheTrainedContext) {
    const Runner::Limits small = plan_on(true, 80 * kGiB, {.context = 1000, .sequences = 4}).limits;
    EXPECT_EQ(small.pages, 63);
    EXPECT_EQ(small.context, 1000);
    EXPECT_EQ(small.sequences, 4);
    const Runner::Limits large = plan_on(true, 80 * kGiB, {.context = 98304}, llama3_8b(8192)).limits;
    EXPECT_EQ(large.pages * kPageTokens, 98304);
    EXPECT_EQ(large.context, 8192);
}

TEST(PlanMemory, ByDefaultHoldsTheTrainedContextOrAllThatFits) {
    EXPECT_EQ(plan_on(true, 24 * kGiB, {}).limits.context, 131072);
    const Plan tight = plan_on(true, 8 * kGiB, {});
    EXPECT_LT(8 * kGiB - tight.footprints[0].total(), kGiB / 32);
    EXPECT_GE(tight.limits.sequences, 32);
}

TEST(PlanMemory, ByDefaultMakesRoomForManySequencesButLeavesMemoryFree) {
    EXPECT_EQ(plan_on(true, 80 * kGiB, {}, llama3_8b(8192)).limits.pages * kPageTokens, 64 * 2048);
    const Footprint modest = plan_on(true, 16 * kGiB, {}, llama3_8b(8192)).footprints[0];
    EXPECT_GT(modest.cache, 5 * kGiB);
    EXPECT_GE(16 * kGiB - modest.total(), modest.cache);
}

TEST(PlanMemory, AStepTakesTheSmallerBatchSizeButAtLeastTheSequences) {
    const auto step_tokens = [](bool gpu, const LoadOptions& options) {
        return plan_on(gpu, 80 * kGiB, options).limits.step_tokens;
    };
    EXPECT_EQ(step_tokens(false, {}), 512);
    EXPECT_EQ(step_tokens(true, {}), 2048);
    EXPECT_EQ(step_tokens(true, {.batch = 100}), 100);
    EXPECT_EQ(step_tokens(true, {.batch = 4096, .micro_batch = 300}), 300);
    EXPECT_EQ(step_tokens(true, {.sequences = 40, .micro_batch = 8}), 40);
}

TEST(PlanMemory, TellsAShortageWithTheSizes) {
    EXPECT_THAT(find_shortage(plan_on(true, 8 * kGiB, {.context = 65536})),
                AllOf(HasSubstr("Vulkan0 has 8.00 GiB free"), HasSubstr("4.21 GiB of weights"),
                      HasSubstr("8.00 GiB of KV cache")));
    EXPECT_EQ(find_shortage(plan_on(true, 8 * kGiB, {.context = 16384})), "");
}

TEST(PlanMemory, RefusesCountsPastItsLimits) {
    EXPECT_THAT([] { plan_on(false, 80 * kGiB, {.context = ~0U}); }, ThrowsMessage<Error>(HasSubstr("-c is")));
    EXPECT_THAT([] { plan_on(false, 80 * kGiB, {.sequences = ~0U}); }, ThrowsMessage<Error>(HasSubstr("-np is")));
}

Plan plan_with_buffers_of(uint64_t bytes, const LoadOptions& options) {
    const Site site{"Vulkan0", true, 80 * kGiB, kWhole, bytes};
    return plan_memory(llama3_8b(), {&site, 1}, options);
}

// A token takes 2 KiB of a layer's keys, 56 KiB of the widest activations and 501 KiB of logits.
TEST(PlanMemory, LowersItsDefaultsUntilNoBufferIsPastTheLargestAllocation) {
    EXPECT_FALSE(plan_with_buffers_of(kGiB, {}).cut_to_regions);
    const Plan plan = plan_with_buffers_of(16 << 20, {});
    EXPECT_TRUE(plan.cut_to_regions);
    EXPECT_EQ(plan.limits.pages * kPageTokens, 8192);
    EXPECT_EQ(plan.limits.step_tokens, 256);
    EXPECT_EQ(plan.limits.sequences, 16);
}

TEST(PlanMemory, RefusesARequestForABufferPastTheLargestAllocationWithTheSizes) {
    EXPECT_THAT(
        [] { plan_with_buffers_of(16 << 20, {.context = 16384}); },
        ThrowsMessage<Error>(AllOf(HasSubstr("allows 16.0 MiB"), HasSubstr("32.0 MiB"), HasSubstr("-c to 8192"))));
    EXPECT_THAT([] { plan_with_buffers_of(16 << 20, {.micro_batch = 512}); },
                ThrowsMessage<Error>(HasSubstr("a step of 512 tokens")));
    EXPECT_THAT([] { plan_with_buffers_of(16 << 20, {.sequences = 64}); },
                ThrowsMessage<Error>(HasSubstr("and 64 sequences")));
}

TEST(PlanMemory, ADefaultPlanFitsBothSidesOfAnySplit) {
    const models::Model model = llama3_8b();
    std::mt19937_64 random(1);
    for (uint32_t gpu_layers = 1; gpu_layers <= 32; ++gpu_layers) {
        const Placement placement = place(32, {&gpu_layers, 1});
        const std::vector<Site> sites{{"CPU", false, (5 * kGiB) + (random() % (8 * kGiB)), placement.cpu},
                                      {"Vulkan0", true, (5 * kGiB) + (random() % (8 * kGiB)), placement.gpus[0]}};
        const Plan plan = plan_memory(model, sites, {});
        EXPECT_LE(plan.footprints[0].total(), sites[0].free_bytes);
        EXPECT_LE(plan.footprints[1].total(), sites[1].free_bytes);
        EXPECT_EQ(plan.footprints[0].cache + plan.footprints[1].cache,
                  plan.limits.pages * kPageTokens * kKvBytesPerToken);
        EXPECT_GE(plan.limits.context, 4096);
    }
}

}  // namespace
}  // namespace vkserve::runtime
