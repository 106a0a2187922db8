#pragma once

// Which lane of a subgroup holds which element of a cooperative matrix.
//
// Vulkan leaves that open, so a kernel reads it off the device (shaders/matmul/probe.comp) and fit_fragments() looks
// for a rule. A *line* is a row of A or a column of B. Each line's k elements fall into *slots* of `run` elements, in
// any order as long as every line of A and B shares it. A lane holds a few *units*, each being one slot of one line,
// as consecutive elements. The product kernel then gives each slot a block of 32 columns of its own.

#include <cstdint>
#include <optional>
#include <vector>

#include "vk/snapshot.h"

namespace vkserve::gpu {

/// With own = lines / line_step, unit u of a lane is
///   line  lane / line_lanes % line_step + u % own * line_step
///   slot  lane / slot_lanes % slot_step + u / own * slot_step
struct OperandRule {
    uint32_t units;
    uint32_t line_lanes;
    uint32_t line_step;
    uint32_t slot_lanes;
    uint32_t slot_step;

    bool operator==(const OperandRule&) const = default;
};

/// In the order of the specialization constants of shaders/matmul/fragments.glsl.
struct Fragments {
    vk::MatrixShape shape;
    uint32_t run;  // at most 8
    OperandRule a;
    OperandRule b;

    [[nodiscard]] uint32_t slots() const { return shape.k / run; }
};

/// [lane][element]: line * k + the element's place along its line.
using ElementMap = std::vector<std::vector<uint32_t>>;

/// Nothing if the maps follow no such rule.
std::optional<Fragments> fit_fragments(vk::MatrixShape shape, const ElementMap& a, const ElementMap& b);

}  // namespace vkserve::gpu
