#pragma once

#include "server/api/field.h"
#include "server/api/settings.h"

namespace vkserve::api {

/// Applies llama-server's `samplers` to the other settings: a sampler that the list leaves out is off. Those that have
/// an effect must come once each and in our order.
void read_samplers(const Field& field, Settings& settings);

}  // namespace vkserve::api
