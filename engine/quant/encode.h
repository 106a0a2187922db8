#pragma once

#include <cstddef>
#include <span>

#include "engine/quant/format.h"

namespace vkserve::quant {

/// Rounds whole blocks of values to Q8_0 or Q4_0, each with the scale that its largest magnitude just fits.
/// A block with a value that is not finite gets such a scale too, so that the fault stays visible.
void encode(const Format& format, std::span<const float> values, std::byte* blocks);

}  // namespace vkserve::quant
