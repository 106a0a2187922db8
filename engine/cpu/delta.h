#pragma once

#include "engine/cpu/thread_pool.h"
#include "engine/ops/delta.h"

namespace vkserve::cpu {

void compute_delta_net(const ops::DeltaNet& op, ThreadPool& pool);

}  // namespace vkserve::cpu
