#pragma once

#include <span>
#include <vector>

#include "server/promote/report.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

/// The first check is always that the request succeeded. A criterion that cannot be checked has failed.
std::vector<Check> check_criteria(const Criteria& criteria, const Output& output, std::span<const Latency> latencies);

}  // namespace vkserve::promote
