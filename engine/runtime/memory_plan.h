#pragma once

// How large the KV cache and a step may be on given sites. Pure arithmetic, done before anything is allocated.

#include <cstdint>
#include <span>
#include <string>

#include "engine/models/model.h"
#include "engine/runtime/options.h"
#include "engine/runtime/plan.h"

namespace vkserve::runtime {

/// The least that is chosen without being asked for.
inline constexpr uint32_t kSmallestContext = 512;

/// Without -c, the cache takes what memory there is, but no fewer tokens than `least_context` or the trained context.
/// So the plan may not fit: see find_shortage(). Fails for options that no amount of memory would allow.
Plan plan_memory(const models::Model& model, std::span<const Site> sites, const LoadOptions& options,
                 uint32_t least_context = kSmallestContext);

/// Which memory is too small, with the sizes. Empty if the plan fits.
std::string find_shortage(const Plan& plan);

/// What is left of the fullest memory that a site draws on. Negative where that is too small.
int64_t spare_bytes(const Plan& plan, size_t site);

}  // namespace vkserve::runtime
