#pragma once

// The ways in which a workload's requests are sent.

#include <functional>
#include <span>

#include "server/promote/report.h"
#include "server/promote/validate/connection.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

using Requests = std::span<const WorkloadRequest* const>;

/// The whole answer, with log probabilities. A failure is the output's `error`.
Output ask(const Target& target, const WorkloadRequest& request);

struct Streamed {
    Output output;  // its text, reasoning and calls
    Latency latency;
};

/// Fails if the request does, or if its stream is cut short. An embedding comes whole.
Streamed stream(Connection& connection, const Target& target, const WorkloadRequest& request);

/// Each of so many clients asks every request, and each starts at another. They call `receive` from their own threads.
void ask_together(const Target& target, Requests requests, uint32_t clients,
                  const std::function<void(size_t index, Output)>& receive);

/// The same with streams. Returns the tokens a second of them all.
double stream_together(const Target& target, Requests requests, uint32_t clients);

/// Whether each token is the one with the greatest log probability, or the greatest that a grammar allows. The `facts`
/// have the server's own penalties, if they are known.
bool takes_likeliest(const WorkloadRequest& request, const Facts& facts);

}  // namespace vkserve::promote
