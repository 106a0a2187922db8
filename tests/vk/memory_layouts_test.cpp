// The choice of memory on the layouts that drivers report.

#include <gtest/gtest.h>

#include "vk/memory_choice.h"

namespace vkserve::vk {
namespace {

struct Layout {
    struct Type {
        uint32_t heap;
        uint32_t flags;  // VkMemoryPropertyFlags: 1 local, 2 visible, 4 coherent, 8 cached; the rest are special
    };

    const char* name;
    DeviceKind kind;
    std::vector<uint64_t> heap_mebibytes;
    std::vector<Type> types;
    uint32_t for_weights;
    uint32_t for_staging;

    [[nodiscard]] Snapshot snapshot() const {
        Snapshot device{.kind = kind};
        for (const uint64_t size : heap_mebibytes) device.heaps.push_back({size << 20, size << 20});
        for (const auto [heap, flags] : types) {
            device.memory_types.push_back({heap, (flags & 1) != 0, (flags & 6) == 6, (flags & 8) != 0, flags > 15});
        }
        return device;
    }
};

// Each says where it is from. "Recorded" is a whole listing from a public bug report on GitHub.
// clang-format off
std::vector<Layout> discrete_layouts() {
    constexpr DeviceKind kKind = DeviceKind::kDiscrete;
    // RADV's order, as far as the listings below show it, and from memory after that.
    const std::vector<Layout::Type> radv{{1, 1}, {1, 1}, {0, 6}, {1, 7}, {1, 7}, {0, 0xe}, {0, 0xe},
                                         {1, 0xc1}, {0, 0xc6}, {1, 0xc7}, {0, 0xce}};
    return {
        // Recorded: doitsujin/dxvk, report 1971.
        {"NVIDIA, small BAR", kKind, {6144, 11887, 246},
         {{1, 0}, {1, 0}, {1, 0}, {1, 0}, {1, 0}, {1, 0}, {1, 0}, {0, 1}, {1, 6}, {1, 0xe}, {2, 7}}, 7, 9},
        // Recorded: doitsujin/dxvk, report 2822.
        {"AMD Polaris, small BAR", kKind, {3840, 4096, 256}, {{0, 1}, {1, 6}, {2, 7}, {1, 0xe}}, 0, 3},
        // The heaps, the number of types and the first three are from colinmarc/magic-mirror, report 5.
        {"AMD, resizable BAR", kKind, {64274, 16368}, radv, 0, 5},
        // Invented.
        {"NVIDIA, resizable BAR", kKind, {24564, 48000}, {{1, 0}, {0, 1}, {1, 6}, {1, 0xe}, {0, 7}}, 1, 3},
        {"a window larger than the rest", kKind, {4096, 2048, 16000}, {{0, 7}, {1, 0xb}, {1, 1}, {2, 6}}, 2, 3},
    };
}

std::vector<Layout> shared_layouts() {
    constexpr DeviceKind kKind = DeviceKind::kIntegrated;
    return {
        // Recorded: doitsujin/dxvk, report 1971.
        {"Intel UHD 630", kKind, {11887}, {{0, 0xf}}, 0, 0},
        // Recorded: brunodev85/winlator, report 1117, through that program's wrapper.
        {"Mali-G52", kKind, {4096}, {{0, 7}, {0, 0xb}, {0, 0x11}}, 0, 0},
        // The heaps, the number of types and the first two are from ggml-org/llama.cpp, report 5198.
        {"Adreno", kKind, {3649, 256}, {{0, 1}, {0, 0xb}, {0, 0xf}, {0, 1}, {0, 7}, {1, 0x21}}, 4, 2},
        // Invented.
        {"Raspberry Pi 5", kKind, {4096}, {{0, 7}}, 0, 0},
        {"APU, small carve-out", kKind, {256, 7695, 256}, {{0, 1}, {1, 6}, {2, 7}, {1, 0xe}, {1, 0xc6}}, 1, 3},
        {"APU, large carve-out", kKind, {16000, 98304}, {{1, 1}, {0, 6}, {1, 7}, {0, 0xe}, {1, 0xc7}}, 2, 3},
        {"software", DeviceKind::kSoftware, {24000}, {{0, 0xf}}, 0, 0},
    };
}
// clang-format on

void expect_choices(const Layout& layout, bool maps_weights) {
    SCOPED_TRACE(layout.name);
    const Snapshot device = layout.snapshot();
    EXPECT_EQ(choose_memory_type(device, MemoryUse::kDevice), layout.for_weights);
    EXPECT_EQ(is_mapped(device, MemoryUse::kDevice, layout.for_weights), maps_weights);
    EXPECT_EQ(choose_memory_type(device, MemoryUse::kStaging), layout.for_staging);
    EXPECT_TRUE(is_mapped(device, MemoryUse::kStaging, layout.for_staging));
}

TEST(MemoryLayouts, DiscreteCardsStageTheirWeights) {
    for (const Layout& layout : discrete_layouts()) expect_choices(layout, false);
}

TEST(MemoryLayouts, SharedMemoryMapsItsWeights) {
    for (const Layout& layout : shared_layouts()) expect_choices(layout, true);
}

TEST(MemoryLayouts, NoTypeBitsPutADiscreteCardsWeightsWhereTheHostSeesThem) {
    for (const Layout& layout : discrete_layouts()) {
        const Snapshot card = layout.snapshot();
        uint32_t plain = 0;
        for (size_t i = 0; i < layout.types.size(); ++i) plain |= layout.types[i].flags == 1 ? 1U << i : 0;
        for (uint32_t allowed = 0; allowed < 1U << layout.types.size(); ++allowed) {
            const std::optional<uint32_t> type = choose_memory_type(card, MemoryUse::kDevice, allowed);
            ASSERT_EQ(type.has_value(), (allowed & plain) != 0) << layout.name << " " << allowed;
            ASSERT_TRUE(!type || ((allowed & plain) >> *type & 1) != 0) << layout.name << " " << allowed;
        }
    }
}

TEST(MemoryLayouts, SharedMemoryThatCannotBeMappedIsStaged) {
    const Layout hidden{"", DeviceKind::kIntegrated, {98304, 16000, 256}, {{0, 1}, {1, 6}, {2, 7}}};
    EXPECT_EQ(choose_memory_type(hidden.snapshot(), MemoryUse::kDevice), 0);
    EXPECT_FALSE(is_mapped(hidden.snapshot(), MemoryUse::kDevice, 0));
    EXPECT_EQ(choose_memory_type(hidden.snapshot(), MemoryUse::kDevice, 0b110), 1);
}

}  // namespace
}  // namespace vkserve::vk
