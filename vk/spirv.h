#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "vk/snapshot.h"

namespace vkserve::vk {

/// What a specialized SPIR-V module expects of its host and of the device.
struct Interface {
    uint32_t spirv_minor = 0;     // SPIR-V 1.x
    uint32_t constants = 0;       // one more than its highest specialization id
    uint32_t argument_bytes = 0;  // to the end of its last push constant before the grid's slice
    uint32_t push_bytes = 0;      // to the end of them all
    uint32_t threads = 0;
    uint64_t shared_bytes = 0;  // of every variable, used or not, laid out as in a storage buffer
    bool descriptors = false;
    bool subgroups = false;
    bool integer_dot = false;
    bool matrices = false;  // and half arithmetic
};

/// Reads one of our own modules. `constants` are in the order of their ids, and missing ones keep their defaults.
/// Throws if it declares a capability that no Features could enable.
Interface reflect(std::span<const uint32_t> spirv, std::span<const uint32_t> constants = {});

/// What the module needs and the device lacks; empty if it can run there.
std::string why_unfit(const Interface& interface, const Snapshot& device);

/// A copy in which every loop asks not to be unrolled.
std::vector<uint32_t> with_rolled_loops(std::span<const uint32_t> spirv);

}  // namespace vkserve::vk
