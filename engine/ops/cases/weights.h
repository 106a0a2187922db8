#pragma once

#include <cstddef>
#include <vector>

#include "engine/ops/cases/random.h"
#include "engine/quant/format.h"

namespace vkserve::ops {

/// `count` values in file order, with a mean near 0 and about this deviation. Codes and sub-scales take their whole
/// range, and scales have either sign.
std::vector<std::byte> random_weights(const Format& format, size_t count, float deviation, Random& random);

/// `count` quantized values in file order, whose scales are subnormal if they are halves.
std::vector<std::byte> subnormal_weights(const Format& format, size_t count, Random& random);

/// `count` whole numbers in file order, each of which a half holds exactly.
std::vector<std::byte> whole_weights(const Format& format, size_t count, Random& random);

}  // namespace vkserve::ops
