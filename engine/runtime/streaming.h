#pragma once

#include <cstdint>
#include <memory>

#include "engine/runtime/relay.h"

namespace vkserve::runtime {

/// The members are a CPU, which keeps all the weights, and a GPU. A product of at least `least_rows` runs on the GPU,
/// and its weights are sent there each time, into one buffer of `weight_bytes`.
std::unique_ptr<Relay> make_streaming(Relay::Members members, uint64_t weight_bytes, uint32_t least_rows);

}  // namespace vkserve::runtime
