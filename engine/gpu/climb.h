#pragma once

// Raising a device's ladder rung by rung, on one sample of each kind of kernel. A driver may crash on any of them.

#include <cstdint>
#include <span>

#include "engine/gpu/executor.h"

namespace vkserve::gpu {

/// In the order in which they are tried.
enum class Step : uint8_t {
    kBaseline,
    kOneRowProduct,
    kSubnormalProduct,  // a device may flush subnormal halves, so failing this one is no fault
    kMatrixProduct,
    kMatrixAttention,
    kDecodeAttention,
    kFastDelta,
    kMatrixExperts,
    kTiledProduct,
    kSubgroupAttention,
};
inline constexpr uint32_t kSteps = 10;

const char* rung_of(Step step);

/// Whether the device's features call for this step, and the ladder lacks its rung.
bool nominated(Step step, const vk::Snapshot& device, const Ladder& ladder);

/// Adds the step's rung to the executor's ladder. Throws if it then gives a wrong answer or is much too slow.
void climb(Executor& executor, Step step);

/// Judges a rung by the seconds that the same work took with it and without it, in turns.
bool much_slower(vk::DeviceKind kind, std::span<const double> with, std::span<const double> without);

}  // namespace vkserve::gpu
