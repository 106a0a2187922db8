#pragma once

// How much of a device's memory a model may take. These need only a snapshot, so a plan can precede opening the device.

#include <cstdint>

#include "vk/snapshot.h"

namespace vkserve::gpu {

/// The heap of the weights; an empty one if there is none.
vk::Heap weight_heap(const vk::Snapshot& device);

/// The most bytes that one region can have.
uint64_t largest_region_on(const vk::Snapshot& device);

/// Whether an integrated GPU's weights lie in memory that the firmware has kept from the kernel. Vulkan does not say,
/// so this is known only of a heap that is larger than all that the kernel has.
bool is_carved_out(const vk::Snapshot& device);

/// What the heap had free when the snapshot was taken, less `taken` and some headroom. A device that draws on the
/// host's memory gets no more than the host has free now.
uint64_t budget_of(const vk::Snapshot& device, uint64_t taken = 0);

}  // namespace vkserve::gpu
