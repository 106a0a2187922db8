#pragma once

#include <string>
#include <vector>

#include "server/promote/report.h"
#include "server/promote/validate/connection.h"
#include "server/promote/workload/workload.h"

namespace vkserve::promote {

/// Sends a workload's requests in each of the ways, and gathers the report. A request's failure is recorded, not
/// thrown.
class Recorder {
public:
    explicit Recorder(const Workload& workload);

    /// Each request alone and whole.
    void record_outputs(const Target& target);
    /// Each alone and streamed, after that. A deterministic server must stream what it gave whole.
    void check_streams(const Target& target, bool is_deterministic);
    /// All from several clients at once, which reaches the kernels for batches.
    void record_batches(const Target& target);
    /// The rounds of latency and throughput. The three above have warmed the server up.
    void record_times(const Target& target);

    /// Runs again all that has worked so far, and records nothing. Returns the first error, if there is one.
    [[nodiscard]] std::string repeat(const Target& target) const;

    /// Checks the criteria.
    Report finish() &&;

    Report report;

private:
    [[nodiscard]] std::vector<size_t> working() const;
    [[nodiscard]] std::vector<const WorkloadRequest*> requests_at(const std::vector<size_t>& indices) const;
    void time_round(const Target& target);

    const Workload& workload_;
    std::vector<std::string> stream_errors_;  // for each request
};

}  // namespace vkserve::promote
