#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "vk/snapshot.h"

namespace vkserve::vk {

/// What a SPIR-V module expects of its host.
struct Interface {
    uint32_t constants = 0;       // one more than its highest specialization id
    uint32_t argument_bytes = 0;  // to the end of its last push constant
    bool subgroups = false;
    bool integer_dot = false;
    bool matrices = false;  // and half arithmetic

    [[nodiscard]] bool runs_on(const Features& features) const {
        return (!subgroups || features.subgroup_size != 0) && (!integer_dot || features.integer_dot) &&
               (!matrices || !features.matrix_shapes.empty());
    }
};

/// Reads one of our own modules. Throws if it declares a capability that no Features could enable.
Interface reflect(std::span<const uint32_t> spirv);

/// A copy in which every loop asks not to be unrolled.
std::vector<uint32_t> with_rolled_loops(std::span<const uint32_t> spirv);

}  // namespace vkserve::vk
