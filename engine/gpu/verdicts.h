#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/gpu/executor.h"
#include "engine/gpu/pipeline_file.h"

namespace vkserve::gpu {

/// Which kernels work on one device under one profile, deterministic or not. What earlier runs of this program found
/// out is read from disk, and trials find out the rest. A failure of the baseline is never kept, so a passing fault
/// costs no one their GPU.
class Verdicts {
public:
    Verdicts(const vk::Instance& instance, vk::Snapshot device, std::string name, std::string profile,
             bool deterministic);

    /// The nominated rungs whose sample kernels work. After a failure of the baseline, no other is tried.
    Ladder climb(Climb when);

    /// Takes rungs from the executor until every pipeline passes that the ops need, at their sizes and all smaller
    /// ones, or until the baseline is rejected.
    void prove(Executor& executor, const std::vector<ops::Op>& largest);

private:
    using OpKeys = std::vector<PipelineKey>;

    /// A verdict on a pipeline is empty for a pass, or kOnlyBuilt, or says what went wrong.
    std::optional<std::string> find(std::string_view subject) const;
    void note(std::string_view subject, const std::string& verdict, bool lasting);
    void save();

    std::optional<Rejection> first_failure(std::span<const OpKeys> ops) const;
    void warn_of_untested(std::span<const OpKeys> ops) const;
    std::vector<OpKeys> with_unknown_keys(std::span<const OpKeys> ops) const;
    void try_ops(Executor& executor, std::span<const OpKeys> ops, bool one_at_a_time);

    vk::Snapshot device_;
    std::string name_;
    std::string profile_;
    bool deterministic_;
    PipelineFile file_;
    uint64_t seed_;                            // of the hashes of subjects; all programs and profiles share the file
    std::map<uint64_t, std::string> known_;    // by those hashes
    std::map<uint64_t, std::string> keeping_;  // the lasting ones that were made here
};

}  // namespace vkserve::gpu
