#pragma once

// The ways in which a workload's requests are sent.

#include <span>

#include "server/promote/report.h"
#include "server/promote/validate/connection.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

using Requests = std::span<const WorkloadRequest* const>;

/// The whole answer, with log probabilities. A failure is the output's `error`.
Output ask(const Target& target, const WorkloadRequest& request);

/// Streams the answer. Fails if the request does.
Latency time_request(Connection& connection, const Target& target, const WorkloadRequest& request);

/// Each of so many clients streams every request, and each starts at another. Returns the tokens a second of them all.
double run_together(const Target& target, Requests requests, uint32_t clients);

/// Whether each token is the one with the greatest log probability, or the greatest that a grammar allows.
bool takes_likeliest(const WorkloadRequest& request);

}  // namespace vkserve::promote
