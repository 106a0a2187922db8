#pragma once

#include <vector>

#include "server/promote/report.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

/// The first check is always that the request succeeded. A criterion that cannot be checked has failed. Other answers,
/// as served or in a batch, are checked too.
std::vector<Check> check_criteria(const Criteria& criteria, const RequestResult& result);

/// Fails unless a stream gave what the whole reply did. Of a server that is not deterministic, it asks only for
/// something.
void require_same_stream(const Output& whole, const Output& streamed, bool is_deterministic);

}  // namespace vkserve::promote
