#include <gmock/gmock.h>

#include "shaders/modules.h"
#include "vk/buffer.h"
#include "vk/commands.h"
#include "vk/error.h"
#include "vk/spirv.h"

namespace vkserve::vk {
namespace {

auto fails_with(const std::string& words) { return testing::ThrowsMessage<Error>(testing::HasSubstr(words)); }

constexpr uint64_t kGiB = uint64_t{1} << 30;

TEST(MemoryChoice, KeepsWeightsOutOfADiscreteCardsMappableWindow) {
    const Snapshot card{.heaps = {{12 * kGiB}, {64 * kGiB}},
                        .memory_types = {{.heap = 1},
                                         {.heap = 0, .device_local = true, .mappable = true},
                                         {.heap = 0, .device_local = true, .special = true},
                                         {.heap = 0, .device_local = true},
                                         {.heap = 1, .mappable = true},
                                         {.heap = 1, .mappable = true, .host_cached = true}}};
    EXPECT_EQ(choose_memory_type(card, MemoryUse::kDevice), 3);
    EXPECT_EQ(choose_memory_type(card, MemoryUse::kStaging), 5);
    EXPECT_EQ(choose_memory_type(card, MemoryUse::kStaging, 0b011111), 4);
    EXPECT_EQ(choose_memory_type(card, MemoryUse::kStaging, 0b001101), std::nullopt);
}

TEST(MemoryChoice, UsesTheOnlyTypeOfABoard) {
    const Snapshot board{.heaps = {{4 * kGiB}}, .memory_types = {{.device_local = true, .mappable = true}}};
    EXPECT_EQ(choose_memory_type(board, MemoryUse::kDevice), 0);
    EXPECT_EQ(choose_memory_type(board, MemoryUse::kStaging), 0);
}

std::span<const uint32_t> spirv_of(std::string_view name) {
    return std::ranges::find(shaders::modules(), name, &shaders::Module::name)->spirv;
}

TEST(Reflection, ReadsAModulesInterface) {
    const Interface copy = reflect(spirv_of("rows/copy"));
    EXPECT_EQ(copy.constants, 1);
    EXPECT_EQ(copy.argument_bytes, 20);
    EXPECT_TRUE(copy.runs_on({}));
    const Interface one_row = reflect(spirv_of("matmul/one_row.q4_k"));
    EXPECT_FALSE(one_row.runs_on({.subgroup_size = 32}));
    EXPECT_TRUE(one_row.runs_on({.subgroup_size = 32, .integer_dot = true}));
}

/// The first device, with validation on and no optional feature.
class OnDevice : public testing::Test {
protected:
    Snapshot plain() const {
        Snapshot snapshot = instance->snapshots().at(0);
        snapshot.features = {.buffer_addresses = true};
        return snapshot;
    }

    std::shared_ptr<Instance> instance = std::make_shared<Instance>(true);
    Device device{instance, plain()};
    std::vector<uint32_t> threads{128};
};

TEST_F(OnDevice, APipelineMustMatchItsModuleAndTheFeatures) {
    const auto copy = spirv_of("rows/copy");
    EXPECT_THAT([&] { Pipeline(device, "copy", copy, threads, 32); }, fails_with("20 bytes of arguments"));
    EXPECT_THAT([&] { Pipeline(device, "copy", copy, {}, 24); }, fails_with("takes 1 constants"));
    EXPECT_THAT([&] { Pipeline(device, "probe", spirv_of("matmul/probe"), {}, 16); }, fails_with("not enabled"));
}

TEST_F(OnDevice, AGridPastTheLimitIsAnError) {
    const Pipeline pipeline(device, "copy", spirv_of("rows/copy"), threads, 24);
    Commands commands(device);
    commands.begin();
    EXPECT_THAT([&] { commands.dispatch(pipeline, {}, {1, device.snapshot().limits.groups[1] + 1, 1}); },
                fails_with("workgroups along one axis"));
}

// The control for every test that relies on the layer being silent.
TEST_F(OnDevice, AValidationMessageStopsTheNextSubmission) {
    Fence fence(device);
    fence.submit({});
    fence.wait(std::chrono::minutes(1));
    threads[0] = device.snapshot().limits.threads * 2;
    try {
        const Pipeline too_wide(device, "copy", spirv_of("rows/copy"), threads, 24);
    } catch (const Error& refused) {  // the driver may or may not object too
        GTEST_LOG_(INFO) << refused.what();
    }
    EXPECT_THAT([&] { fence.submit({}); }, fails_with("Vulkan validation"));
}

}  // namespace
}  // namespace vkserve::vk
