#pragma once

// How large the KV cache and a step may be. Pure arithmetic, done before anything is allocated.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/models/forward.h"
#include "engine/models/model.h"
#include "engine/runtime/load.h"
#include "engine/runtime/placement.h"
#include "engine/schedule/runner.h"

namespace vkserve::runtime {

/// A device, and what is to run on it.
struct Site {
    std::string device;
    bool gpu = false;
    uint64_t free_bytes = 0;
    Part part;
    uint64_t largest_region = UINT64_MAX;
};

/// Bytes on one device.
struct Footprint {
    uint64_t weights = 0;
    uint64_t cache = 0;
    uint64_t step = 0;  // inputs, activations, and an allowance for the executor's own scratch memory

    [[nodiscard]] uint64_t total() const { return weights + cache + step; }
};

struct MemoryPlan {
    Runner::Limits limits;
    std::vector<Footprint> footprints;  // one for each site
    bool cut_to_regions = false;        // a default was lowered to keep a buffer within Site::largest_region
};

/// Fails, with the sizes, if the plan does not fit.
MemoryPlan plan_memory(const models::Model& model, std::span<const Site> sites, const LoadOptions& options);

/// Calls `allocate` with the size of each buffer that the part needs.
models::Workspace make_workspace(const models::Model& model, const Part& part, const Runner::Limits& limits,
                                 const std::function<ops::Region(uint64_t)>& allocate);

/// Such as "4.3 GiB of weights, 512 MiB of KV cache and 96 MiB for a step".
std::string to_string(const Footprint& footprint);

}  // namespace vkserve::runtime
