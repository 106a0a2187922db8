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

TEST(MemoryChoice, IgnoresTheSmallWindowOfACardWithoutResizableBar) {
    const Snapshot card{.heaps = {{24 * kGiB}, {32 * kGiB}, {kGiB / 4}},
                        .memory_types = {{.heap = 2, .device_local = true, .mappable = true},
                                         {.heap = 0, .device_local = true},
                                         {.heap = 1, .mappable = true}}};
    EXPECT_EQ(choose_memory_type(card, MemoryUse::kDevice), 1);
    EXPECT_EQ(choose_memory_type(card, MemoryUse::kStaging), 2);
}

TEST(MemoryChoice, LooksPastTheCarveOutOfAnIntegratedGpu) {
    Snapshot apu{.kind = DeviceKind::kIntegrated,
                 .heaps = {{kGiB / 2}, {15 * kGiB}},
                 .memory_types = {{.heap = 0, .device_local = true},
                                  {.heap = 1, .mappable = true, .host_cached = true},
                                  {.heap = 1, .mappable = true}}};
    EXPECT_EQ(choose_memory_type(apu, MemoryUse::kDevice), 2);
    EXPECT_EQ(choose_memory_type(apu, MemoryUse::kStaging), 1);
    apu.heaps[0].bytes = 96 * kGiB;
    EXPECT_EQ(choose_memory_type(apu, MemoryUse::kDevice), 0);
}

TEST(MemoryChoice, UsesTheOnlyTypeOfABoard) {
    const Snapshot board{.heaps = {{4 * kGiB}}, .memory_types = {{.device_local = true, .mappable = true}}};
    EXPECT_EQ(choose_memory_type(board, MemoryUse::kDevice), 0);
    EXPECT_EQ(choose_memory_type(board, MemoryUse::kStaging), 0);
}

/// How often the slices run each workgroup of the grid.
std::vector<int> visits(Grid grid, const std::vector<GridSlice>& slices) {
    std::vector<int> counts(workgroups_in(grid));
    for (const auto& [first, size] : slices) {
        for (uint32_t i = 0; i < workgroups_in(size); ++i) {
            const Grid at{first[0] + i % size[0], first[1] + i / size[0] % size[1], first[2] + i / size[0] / size[1]};
            EXPECT_TRUE(at[0] < grid[0] && at[1] < grid[1]);
            ++counts.at(at[0] + grid[0] * (at[1] + grid[1] * at[2]));
        }
    }
    return counts;
}

TEST(GridSlices, HoldEachWorkgroupOfARangeOnceAndStayUnderTheLimit) {
    constexpr Grid kLimit{3, 2, 2};
    for (const Grid grid : {Grid{7, 3, 5}, Grid{1, 9, 1}, Grid{1, 1, 8}, Grid{4, 1, 3}}) {
        const uint64_t all = workgroups_in(grid);
        for (uint64_t first = 0; first < all; ++first) {
            for (uint64_t count = 0; first + count <= all; ++count) {
                const std::vector<GridSlice> slices = slices_of(grid, {first, count}, kLimit);
                std::vector<int> expected(all);
                std::ranges::fill(std::span(expected).subspan(first, count), 1);
                ASSERT_EQ(visits(grid, slices), expected);
                for (const GridSlice& slice : slices)
                    ASSERT_THAT(slice.size, testing::Pointwise(testing::Le(), kLimit));
            }
        }
    }
}

TEST(GridSlices, LeaveAGridThatFitsWhole) {
    const Grid grid{65535, 7, 65535};
    EXPECT_EQ(slices_of(grid, {0, workgroups_in(grid)}, {65535, 65535, 65535}).size(), 1);
}

std::span<const uint32_t> spirv_of(std::string_view name) {
    return std::ranges::find(shaders::modules(), name, &shaders::Module::name)->spirv;
}

TEST(Reflection, ReadsAModulesInterface) {
    const Interface copy = reflect(spirv_of("rows/copy"));
    EXPECT_EQ(copy.constants, 1);
    EXPECT_EQ(copy.argument_bytes, 20);
    EXPECT_EQ(copy.push_bytes, kPushBytes);
    EXPECT_EQ(copy.shared_bytes, 0);
}

// The kernel shares a word and a float for each subgroup.
TEST(Reflection, SizesTheWorkgroupAndItsMemoryByTheConstants) {
    const Interface narrow = reflect(spirv_of("matmul/narrow"), std::array{384U, 16U});
    EXPECT_EQ(narrow.threads, 384);
    EXPECT_EQ(narrow.shared_bytes, 384 / 16 * 4);  // a word for each subgroup
    const Interface normed = reflect(spirv_of("matmul/narrow"), std::array{384U, 16U, 640U, 1U, 1U, 5U, 4U});
    EXPECT_EQ(normed.shared_bytes, (384 / 16 + 640 / 8 / 16) * 4);  // and for each stretch of 16 groups
}

TEST(Reflection, NamesWhatADeviceLacksForAModule) {
    const Interface module = reflect(spirv_of("matmul/one_row.q4_k"), std::array{256U, 32U});
    const Snapshot enough{.api_minor = 3,
                          .features = {.subgroup_size = 32, .integer_dot = true},
                          .limits = {.threads = 256, .shared_bytes = static_cast<uint32_t>(module.shared_bytes)}};
    const auto lack_after = [&](auto change) {
        Snapshot device = enough;
        change(device);
        return why_unfit(module, device);
    };
    using testing::HasSubstr;
    EXPECT_EQ(why_unfit(module, enough), "");
    EXPECT_THAT(lack_after([](Snapshot& device) { device.features.integer_dot = false; }), HasSubstr("not enabled"));
    EXPECT_THAT(lack_after([](Snapshot& device) { device.features.subgroup_size = 0; }), HasSubstr("not enabled"));
    EXPECT_THAT(lack_after([](Snapshot& device) { device.api_minor = 1; }), HasSubstr("SPIR-V 1.5"));
    EXPECT_THAT(lack_after([](Snapshot& device) { --device.limits.threads; }), HasSubstr("256 threads"));
    EXPECT_THAT(lack_after([](Snapshot& device) { --device.limits.shared_bytes; }), HasSubstr("shared memory"));
}

// So no limit on the range or the number of bindings applies. Reflection throws on 8-bit and 16-bit storage.
TEST(Modules, BindNoDescriptorAndNeedNoNarrowStorage) {
    for (const shaders::Module& module : shaders::modules()) {
        const Interface interface = reflect(module.spirv);
        EXPECT_FALSE(interface.descriptors) << module.name;
        EXPECT_EQ(interface.push_bytes, kPushBytes) << module.name;
    }
    const std::vector<uint32_t> header{0x07230203, 0x00010000, 0, 2, 0};
    const auto with = [&](std::initializer_list<uint32_t> instruction) {
        std::vector<uint32_t> spirv = header;
        spirv.insert(spirv.end(), instruction);
        return reflect(spirv);
    };
    EXPECT_THAT(why_unfit(with({4 << 16 | 71, 1, 33, 0}), {}), testing::HasSubstr("descriptor"));  // a binding
    EXPECT_THAT([&] { with({2 << 16 | 17, 4448}); }, fails_with("capability 4448"));               // 8-bit storage
    EXPECT_THAT([&] { with({2 << 16 | 17, 4433}); }, fails_with("capability 4433"));               // 16-bit storage
}

/// The first device, with validation on and no optional feature.
class OnDevice : public testing::Test {
protected:
    Snapshot plain() const {
        Snapshot snapshot = instance->snapshots().at(0);
        snapshot.features = {.buffer_addresses = true};
        return snapshot;
    }

    std::shared_ptr<Instance> instance = std::make_shared<Instance>(Validation::kStrict);
    Device device{instance, plain()};
    std::vector<uint32_t> threads{128};
};

TEST_F(OnDevice, APipelineMustMatchItsModuleAndTheFeatures) {
    const auto copy = spirv_of("rows/copy");
    EXPECT_THAT([&] { Pipeline(device, "copy", copy, threads, 24); }, fails_with("20 bytes of arguments"));
    EXPECT_THAT([&] { Pipeline(device, "copy", copy, {}, 20); }, fails_with("takes 1 constants"));
    EXPECT_THAT([&] { Pipeline(device, "probe", spirv_of("matmul/probe"), {}, 16); }, fails_with("not enabled"));
    threads[0] = device.snapshot().limits.threads + 1;
    EXPECT_THAT([&] { Pipeline(device, "copy", copy, threads, 20); }, fails_with("threads, and the device allows"));
}

// The control for every test that relies on the layer being silent.
TEST_F(OnDevice, AValidationMessageStopsTheNextSubmission) {
    Fence fence(device);
    fence.submit({});
    fence.wait(std::chrono::minutes(1));
    Snapshot boastful = plain();
    threads[0] = boastful.limits.threads *= 2;
    const Device wider(instance, boastful);
    try {
        const Pipeline too_wide(wider, "copy", spirv_of("rows/copy"), threads, 20);
    } catch (const Error& refused) {  // the driver may or may not object too
        GTEST_LOG_(INFO) << refused.what();
    }
    EXPECT_THAT([&] { fence.submit({}); }, fails_with("Vulkan validation"));
}

}  // namespace
}  // namespace vkserve::vk
