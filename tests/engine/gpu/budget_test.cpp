#include "engine/gpu/budget.h"

#include <gtest/gtest.h>

#include "engine/base/host.h"

namespace vkserve::gpu {
namespace {

vk::Snapshot device_with(vk::DeviceKind kind, uint64_t heap_bytes) {
    vk::Snapshot device{.kind = kind};
    device.heaps.push_back({heap_bytes, heap_bytes});
    device.memory_types.push_back({.heap = 0, .device_local = true, .mappable = true});
    return device;
}

TEST(Budget, IsBoundedByTheHostsMemoryUnlessTheDeviceHasItsOwn) {
    const uint64_t host = total_memory();
    EXPECT_GT(budget_of(device_with(vk::DeviceKind::kDiscrete, 3 * host)), 2 * host);
    EXPECT_GT(budget_of(device_with(vk::DeviceKind::kIntegrated, 3 * host)), 2 * host);
    EXPECT_LT(budget_of(device_with(vk::DeviceKind::kSoftware, 3 * host)), host);
    EXPECT_FALSE(is_carved_out(device_with(vk::DeviceKind::kIntegrated, host)));
}

}  // namespace
}  // namespace vkserve::gpu
