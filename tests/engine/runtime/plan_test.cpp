#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "engine/base/error.h"
#include "engine/runtime/memory_plan.h"
#include "engine/runtime/placement.h"

namespace vkserve::runtime {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr uint64_t kGiB = uint64_t{1} << 30;
constexpr Part kWhole{.embeddings = true, .layers = 32, .head = true};
constexpr uint64_t kKvBytesPerToken = 128 << 10;  // of llama3_8b()

TEST(Place, CountsTheOutputLayerFirstAndThenLayersFromTheEnd) {
    EXPECT_EQ(place(32, 1).gpu, (Part{.first_layer = 32, .head = true}));
    EXPECT_EQ(place(32, 1).cpu, (Part{.embeddings = true, .layers = 32}));
    EXPECT_EQ(place(32, 32).gpu, (Part{.first_layer = 1, .layers = 31, .head = true}));
    EXPECT_EQ(place(32, 32).cpu, (Part{.embeddings = true, .layers = 1}));
}

TEST(Place, LeavesOneSideEmptyAtTheExtremes) {
    EXPECT_EQ(place(32, 0).cpu, kWhole);
    EXPECT_TRUE(place(32, 0).gpu.empty());
    for (const int32_t all : {-1, -2, 33, 999}) {
        EXPECT_EQ(place(32, all).gpu, kWhole);
        EXPECT_TRUE(place(32, all).cpu.empty());
    }
}

gpu::Survey first_devices(size_t count) {
    gpu::Survey survey{.devices = {{.name = "Vulkan0", .software = true},
                                   {.name = "Vulkan1", .discrete = true, .refusal = "no buffer device address"},
                                   {.name = "Vulkan2"},
                                   {.name = "Vulkan3", .discrete = true}},
                       .problem = "no driver"};
    survey.devices.resize(count);
    return survey;
}

TEST(ChooseGpu, PrefersDiscreteHardwareAndNeverTakesSoftware) {
    EXPECT_EQ(choose_gpu(first_devices(4), "")->name, "Vulkan3");
    EXPECT_EQ(choose_gpu(first_devices(3), "")->name, "Vulkan2");
    EXPECT_EQ(choose_gpu(first_devices(2), ""), nullptr);
    EXPECT_THAT(explain_no_gpu(first_devices(2)), AllOf(HasSubstr("--device Vulkan0"), HasSubstr("device address")));
    EXPECT_EQ(explain_no_gpu(first_devices(0)), "no driver");
}

TEST(ChooseGpu, TakesAnyUsableDeviceByName) {
    EXPECT_EQ(choose_gpu(first_devices(4), "Vulkan0")->name, "Vulkan0");
    EXPECT_THAT([] { choose_gpu(first_devices(4), "Vulkan1"); }, ThrowsMessage<Error>(HasSubstr("device address")));
    EXPECT_THAT([] { choose_gpu(first_devices(2), "CUDA0"); }, ThrowsMessage<Error>(HasSubstr("Vulkan1, none")));
    EXPECT_THAT([] { choose_gpu(first_devices(0), "Vulkan0"); }, ThrowsMessage<Error>(HasSubstr("no driver")));
}

/// Shapes without data: 4.2 GiB at 4.5 bits a weight.
models::Model llama3_8b(uint32_t context = 131072) {
    const auto matrix = [](uint32_t rows, uint32_t columns) {
        return models::StoredMatrix{&formats::q4_k, rows, columns};
    };
    models::Model model;
    model.hyper = {.layers = 32,
                   .width = 4096,
                   .ffn_width = 14336,
                   .heads = {32, 8, 128},
                   .vocabulary = 128256,
                   .context = context};
    model.weights.embeddings = matrix(128256, 4096);
    model.weights.output = model.weights.embeddings;
    model.weights.layers.assign(32, {.query = matrix(4096, 4096),
                                     .key = matrix(1024, 4096),
                                     .value = matrix(1024, 4096),
                                     .attention_output = matrix(4096, 4096),
                                     .gate = matrix(14336, 4096),
                                     .up = matrix(14336, 4096),
                                     .down = matrix(4096, 14336)});
    return model;
}

MemoryPlan plan_on(bool gpu, uint64_t free_bytes, const LoadOptions& options,
                   const models::Model& model = llama3_8b()) {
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
    const MemoryPlan tight = plan_on(true, 8 * kGiB, {});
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

TEST(PlanMemory, RefusesWhatCannotFitWithTheSizes) {
    EXPECT_THAT([] { plan_on(true, 8 * kGiB, {.context = 65536}); },
                ThrowsMessage<Error>(AllOf(HasSubstr("Vulkan0 has 8.00 GiB free"), HasSubstr("4.21 GiB of weights"),
                                           HasSubstr("8.00 GiB of KV cache"), HasSubstr("Lower -c"))));
    EXPECT_THAT([] { plan_on(true, 2 * kGiB, {}); }, ThrowsMessage<Error>(HasSubstr("Lower -ngl")));
    EXPECT_THAT([] { plan_on(false, 80 * kGiB, {.context = ~0U}); }, ThrowsMessage<Error>(HasSubstr("-c is")));
    EXPECT_THAT([] { plan_on(false, 80 * kGiB, {.sequences = ~0U}); }, ThrowsMessage<Error>(HasSubstr("-np is")));
}

MemoryPlan plan_with_buffers_of(uint64_t bytes, const LoadOptions& options) {
    const Site site{"Vulkan0", true, 80 * kGiB, kWhole, bytes};
    return plan_memory(llama3_8b(), {&site, 1}, options);
}

// A token takes 2 KiB of a layer's keys, 56 KiB of the widest activations and 501 KiB of logits.
TEST(PlanMemory, LowersItsDefaultsUntilNoBufferIsPastTheLargestAllocation) {
    EXPECT_FALSE(plan_with_buffers_of(kGiB, {}).cut_to_regions);
    const MemoryPlan plan = plan_with_buffers_of(16 << 20, {});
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
    for (int32_t gpu_layers = 1; gpu_layers <= 32; ++gpu_layers) {
        const Placement placement = place(32, gpu_layers);
        const std::vector<Site> sites{{"CPU", false, (5 * kGiB) + (random() % (8 * kGiB)), placement.cpu},
                                      {"Vulkan0", true, (5 * kGiB) + (random() % (8 * kGiB)), placement.gpu}};
        const MemoryPlan plan = plan_memory(model, sites, {});
        EXPECT_LE(plan.footprints[0].total(), sites[0].free_bytes);
        EXPECT_LE(plan.footprints[1].total(), sites[1].free_bytes);
        EXPECT_EQ(plan.footprints[0].cache + plan.footprints[1].cache,
                  plan.limits.pages * kPageTokens * kKvBytesPerToken);
        EXPECT_GE(plan.limits.context, 4096);
    }
}

}  // namespace
}  // namespace vkserve::runtime
