#pragma once

// From a workload to a report.

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "server/promote/report.h"
#include "server/promote/validate/connection.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

struct OwnServer {
    std::vector<std::string> arguments;  // of this process, which each pass reads again
    std::filesystem::path model;
    bool is_deterministic = false;  // as it is served
    std::chrono::seconds request_timeout{};
};

/// Fails if the model cannot be served. A validation pass that fails is reported as not run.
Report validate_build(const Workload& workload, const OwnServer& server);

/// Only outputs and times. The two files are those that the server is said to have, or empty. Fails if it does not
/// answer.
Report validate_url(const Workload& workload, Target target, const std::filesystem::path& model,
                    const std::filesystem::path& projector);

}  // namespace vkserve::promote
