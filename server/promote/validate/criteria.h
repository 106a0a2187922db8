#pragma once

#include <vector>

#include "server/promote/report.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

/// The first check is always that the request succeeded. A criterion that cannot be checked has failed. If the served
/// output is another, it is checked too.
std::vector<Check> check_criteria(const Criteria& criteria, const RequestResult& result);

}  // namespace vkserve::promote
