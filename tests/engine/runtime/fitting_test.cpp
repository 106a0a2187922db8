#include "engine/runtime/fitting.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "engine/base/error.h"
#include "tests/engine/runtime/llama3_8b.h"

namespace vkserve::runtime {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;

/// Discrete cards with so many GiB free.
Machine cards(const std::vector<double>& free, double host = 64) {
    Machine machine{.free_host_bytes = static_cast<uint64_t>(host * kGiB)};
    for (const double gibibytes : free) {
        const std::string name = fmt::format("Vulkan{}", machine.gpus.size());
        const auto bytes = static_cast<uint64_t>(gibibytes * kGiB);
        machine.gpus.push_back({{.name = name, .discrete = true, .card = name, .free_bytes = bytes}});
    }
    return machine;
}

Machine with_proportions(Machine machine, const std::vector<float>& proportions) {
    for (size_t i = 0; i < proportions.size(); ++i) machine.gpus[i].proportion = proportions[i];
    return machine;
}

Plan fit(const Machine& machine, const LoadOptions& options = {}) { return fit_model(llama3_8b(), machine, options); }

std::string refusal_of(const Machine& machine, const LoadOptions& options) {
    try {
        fit(machine, options);
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

/// Such as "CPU 12, Vulkan0 20".
std::string layers_in(const Plan& plan) {
    std::vector<std::string> entries;
    for (const Site& site : plan.sites) {
        if (site.role == Role::kHome) entries.push_back(fmt::format("{} {}", site.device, site.part.layers));
    }
    return fmt::to_string(fmt::join(entries, ", "));
}

TEST(Fit, SplitsLayersByTheGivenProportionsOrByFreeMemory) {
    EXPECT_EQ(layers_in(fit(with_proportions(cards({24, 24}), {3, 1}))), "Vulkan0 25, Vulkan1 7");
    EXPECT_EQ(layers_in(fit(with_proportions(cards({24, 24}), {0, 1}))), "Vulkan1 32");
    EXPECT_EQ(layers_in(fit(cards({8, 24}))), "Vulkan0 9, Vulkan1 23");
    EXPECT_EQ(layers_in(fit(cards({24, 24}), {.gpu_layers = 10})), "CPU 23, Vulkan0 5, Vulkan1 4");
    for (const int32_t all : {kAllLayers, -7, 33, 999})
        EXPECT_EQ(fit(cards({8}), {.gpu_layers = all}).gpu_layers(), 33);
}

TEST(Fit, ExpertsInMainMemoryLetALargeModelRunOnASmallCard) {
    models::Model model = llama3_8b();
    model.hyper.experts = {.count = 8, .used = 2, .width = 14336};
    for (models::StoredLayer& layer : model.weights.layers) {
        const models::ExpertProjection up{{&formats::q4_k, 8 * 14336, 4096}};
        layer.gate_up = layer.down = {};
        layer.experts = {.gate_up = {up, up}, .down = {{&formats::q4_k, 8 * 4096, 14336}}};
    }
    LoadOptions options{.gpu_layers = kAllLayers, .context = 4096};
    EXPECT_THAT([&] { fit_model(model, cards({8}), options); }, testing::ThrowsMessage<Error>(HasSubstr("--cpu-moe")));
    const uint64_t whole = fit_model(model, cards({80}), options).footprints[0].weights;

    for (uint32_t layer = 0; layer < 28; ++layer) options.host_experts.set(layer);
    const Plan plan = fit_model(model, cards({8}), options);
    ASSERT_THAT(plan.sites, ElementsAre(Field(&Site::device, "Vulkan0"), Field(&Site::role, Role::kExperts)));
    EXPECT_EQ(plan.footprints[1].weights, uint64_t{28} * 3 * 8 * 14336 * 4096 * 9 / 16);
    EXPECT_EQ(plan.footprints[0].weights + plan.footprints[1].weights, whole);
    EXPECT_THAT([&] { fit_model(model, cards({8}, 16), options); },
                testing::ThrowsMessage<Error>(HasSubstr("CPU has")));
}

TEST(Fit, AutoShortensTheContextFirstAndThenTakesAsManyLayersAsFit) {
    const Plan tight = fit(cards({5.2}));
    EXPECT_EQ(layers_in(tight), "Vulkan0 32");
    EXPECT_THAT(tight.limits.context, testing::AllOf(testing::Ge(4096), testing::Lt(8192)));

    const LoadOptions options{.streams_weights = false, .context = 8192};
    LoadOptions one_more = options;
    one_more.gpu_layers = static_cast<int32_t>(fit(cards({3}), options).gpu_layers()) + 1;
    EXPECT_THAT(refusal_of(cards({3}), one_more), HasSubstr(fmt::format("with -ngl {}", one_more.gpu_layers - 1)));
    EXPECT_EQ(layers_in(fit(cards({0.1}))), "CPU 32");
}

TEST(Fit, MovesLayersOffAGpuThatItsProportionWouldOverfill) {
    const LoadOptions options{.gpu_layers = kAllLayers, .context = 4096};
    EXPECT_THAT(refusal_of(with_proportions(cards({4.5, 0.75}), {4.5, 0.75}), options), HasSubstr("with no -ts"));
    EXPECT_EQ(fit(cards({4.5, 0.75}), options).gpu_layers(), 33);
}

TEST(Fit, AGivenCountOfLayersKeepsAUsefulContextIfAnythingElseCanGiveWay) {
    EXPECT_GE(fit(cards({4.5, 0.75}), {.gpu_layers = 99}).limits.context, kUsefulContext);
    const Plan plan = fit(cards({2.7}), {.gpu_layers = 17});
    EXPECT_GE(plan.limits.context, kUsefulContext);
    EXPECT_EQ(plan.least_streamed_rows, 0);
}

TEST(Fit, MovesRowsOffAMainGpuThatItsCacheFillsAndOffOneWithoutRoom) {
    EXPECT_EQ(fit(cards({3.6, 3.6}), {.split_mode = SplitMode::kRow, .context = 16384}).gpu_layers(), 33);
    EXPECT_THAT(fit(cards({23, 0.05}), {.split_mode = SplitMode::kRow}).sites, ElementsAre(Field(&Site::gpu, true)));
}

TEST(Fit, BlamesMainMemoryIfThatCannotTakeTheRest) {
    EXPECT_THAT(refusal_of(cards({1, 1}, 1), {}), HasSubstr("CPU has 1.00 GiB free"));
}

TEST(Fit, CountsACardThatIsOpenedTwiceAndSharedMemoryOnce) {
    const LoadOptions options{.gpu_layers = kAllLayers, .context = 4096};
    Machine twice = cards({4, 4});
    EXPECT_EQ(refusal_of(twice, options), "");
    twice.gpus[1] = twice.gpus[0];
    EXPECT_THAT(refusal_of(twice, options), HasSubstr("Vulkan0 has 4.00 GiB free"));

    Machine board = cards({4}, 4);
    EXPECT_EQ(refusal_of(board, {.gpu_layers = 16}), "");
    board.gpus[0].device.discrete = false;
    EXPECT_THAT(refusal_of(board, {.gpu_layers = 16}), HasSubstr("main memory, which the devices share, has 4.00 GiB"));
    EXPECT_THAT(refusal_of(board, {}), HasSubstr("Use a smaller model"));
    board.gpus[0].device.carved_out = true;
    EXPECT_EQ(refusal_of(board, {.gpu_layers = 16}), "");
}

TEST(Fit, ASplitByRowsLeavesTheCacheAndTheEmbeddingsToTheMainGpu) {
    Machine machine = with_proportions(cards({24, 24}), {3, 1});
    machine.gpus[1].is_main = true;
    const Plan plan = fit(machine, {.split_mode = SplitMode::kRow, .context = 4096});
    ASSERT_THAT(plan.sites, ElementsAre(Field(&Site::device, "Vulkan1"), Field(&Site::role, Role::kRows)));
    EXPECT_THAT(plan.footprints,
                ElementsAre(Field(&Footprint::cache, 4096 * kKvBytesPerToken), Field(&Footprint::cache, 0)));
    const uint64_t whole = fit(cards({24})).footprints[0].weights;
    const uint64_t embeddings = uint64_t{128256} * 4096 * 9 / 16;
    EXPECT_EQ(plan.footprints[0].weights + plan.footprints[1].weights, whole);
    EXPECT_EQ(plan.footprints[1].weights, (whole - embeddings) / 4 * 3);
}

TEST(Fit, StreamsOnlyWhereThatCanHelpAndNeverAtThePriceOfARefusal) {
    const auto streams = [](const Machine& machine, LoadOptions options) {
        options.gpu_layers = 16;
        return fit(machine, options).least_streamed_rows > 0;
    };
    EXPECT_TRUE(streams(cards({8}), {}));
    EXPECT_FALSE(streams(cards({8}), {.streams_weights = false}));
    EXPECT_FALSE(streams(cards({8}), {.deterministic = true}));
    EXPECT_FALSE(streams(cards({8}), {.micro_batch = 64}));
    EXPECT_FALSE(streams(cards({2.3}), {.context = 512}));
    Machine board = cards({8});
    board.gpus[0].device.discrete = false;
    EXPECT_FALSE(streams(board, {}));
    EXPECT_TRUE(streams(board, {.least_streamed_rows = 32}));
}

TEST(Fit, EveryPlanFitsAndEveryRemedyWorks) {
    std::mt19937 random(1);
    const auto gibibytes = [&] { return static_cast<double>(random() % 60) / 10; };
    int remedies = 0;
    for (int round = 0; round < 60; ++round) {
        const Machine machine =
            cards(round % 3 == 0 ? std::vector{gibibytes()} : std::vector{gibibytes(), gibibytes()});
        const LoadOptions options{.gpu_layers = round % 2 == 0 ? kAutoLayers : static_cast<int32_t>(random() % 40),
                                  .split_mode = round % 5 == 0 ? SplitMode::kRow : SplitMode::kLayer,
                                  .context = static_cast<uint32_t>(random() % 3 * 10'000)};
        const std::string refusal = refusal_of(machine, options);
        if (refusal.empty()) {
            const Plan plan = fit(machine, options);
            std::map<std::string, uint64_t> used;
            for (size_t i = 0; i < plan.sites.size(); ++i) {
                EXPECT_LE(used[plan.sites[i].device] += plan.footprints[i].total(), plan.sites[i].free_bytes);
            }
            continue;
        }
        EXPECT_NE(options.gpu_layers, kAutoLayers) << refusal;
        const auto try_remedy = [&](const std::string& flag, auto option) {
            const size_t at = refusal.find("with " + flag);
            if (at == std::string::npos) return;
            LoadOptions changed = options;
            changed.*option = std::stoi(refusal.substr(at + flag.size() + 5));
            EXPECT_EQ(refusal_of(machine, changed), "") << refusal;
            ++remedies;
        };
        try_remedy("-ngl", &LoadOptions::gpu_layers);
        try_remedy("-c", &LoadOptions::context);
    }
    EXPECT_GT(remedies, 10);
}

}  // namespace
}  // namespace vkserve::runtime
