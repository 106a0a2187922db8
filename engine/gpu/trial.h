#pragma once

// One try at kernels that have no verdict yet. It runs in a child process, since drivers crash and hang.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/gpu/executor.h"

namespace vkserve::gpu {

/// Its *items* are the steps of the climb, from `first_step` on, or else the `keys`. It ends early if any fails.
struct Trial {
    std::string device;
    std::string profile;
    Ladder ladder;
    uint32_t first_step = 0;
    std::vector<PipelineKey> keys;
    std::vector<std::vector<uint32_t>> ops;  // for each op, the keys that it runs, in order
    bool one_at_a_time = false;              // otherwise the keys are built on all cores
};

/// The device crashed or hung outside any step of the climb.
inline constexpr uint32_t kNoItem = ~0U;
/// Stands with a passed key that no case ran: it was only built.
inline constexpr std::string_view kOnlyBuilt = "only built";

struct Outcome {
    std::map<uint32_t, std::string> passed;  // a step comes with the ladder that it left, encoded
    std::map<uint32_t, std::string> failed;  // with the reason
    bool shared_blame = false;               // the process ended while all the failed items were under way
    bool lasting = true;                     // false: the host lacked memory, or the process was killed from outside
};

/// Where no child can be started, or it finds no room for its work, the trial runs in this process: on `own`, or on
/// an executor opened for the purpose if that is null. Throws if that cannot be done either.
Outcome run_trial(const Trial& trial, const vk::Snapshot& device, Executor* own);

}  // namespace vkserve::gpu
