#pragma once

// Inline SVG, coloured by page.css.

#include <span>

#include "server/promote/compare/comparison.h"
#include "server/promote/render/markup.h"

namespace vkserve::promote {

/// Each slowdown with its interval, on a logarithmic axis, beside the limit.
Markup slowdown_chart(std::span<const Measurement> measurements, double limit);

/// The drift at each token, under the limit, and where the outputs part.
Markup drift_chart(const OutputPair& pair);

}  // namespace vkserve::promote
