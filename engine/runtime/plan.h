#pragma once

// What runs where, and the memory that it takes there. Plain data, settled before any device is opened.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/runtime/placement.h"
#include "engine/schedule/runner.h"

namespace vkserve::runtime {

/// A site that is not kHome serves the nearest one before it that is, and has the same part. kDrafts and
/// kImages serve none, and come last, in this order. The first has a part of the draft model, and the second none.
enum class Role : uint8_t {
    kHome,     // runs its part, and holds the cache
    kRows,     // holds and multiplies some rows of the part's matrices
    kStreams,  // multiplies long prompts by the part's matrices, which pass through it one by one
    kExperts,  // the CPU, which holds and runs the experts of some of the part's layers
    kDrafts,   // runs all of the draft model
    kImages,   // runs the image encoder
};

/// One opening of a device, and what is to run on it.
struct Site {
    std::string device;
    bool gpu = false;
    uint64_t free_bytes = 0;
    Part part;
    uint64_t largest_region = UINT64_MAX;
    Role role = Role::kHome;
    std::optional<RowShare> rows;  // of each matrix, if those are split
    std::string card;              // GPUs with the same one draw on the same `free_bytes`
    uint64_t free_host_bytes = 0;  // if its memory is the host's; otherwise 0
    std::string profile;
    std::vector<uint32_t> host_experts;  // the layers of the part whose experts a site of kExperts has
};

/// Bytes on one site.
struct Footprint {
    uint64_t weights = 0;
    uint64_t cache = 0;  // with any recurrent states
    uint64_t step = 0;   // inputs, activations, and an allowance for the executor's own scratch memory

    [[nodiscard]] uint64_t total() const { return weights + cache + step; }
};

struct Plan {
    std::vector<Site> sites;            // in the order in which a step passes them
    std::vector<Footprint> footprints;  // one for each site
    Runner::Limits limits;
    bool cut_to_regions = false;       // a default was lowered to keep a buffer within Site::largest_region
    uint32_t least_streamed_rows = 0;  // of a step, if a site streams

    /// As -ngl counts them.
    [[nodiscard]] uint32_t gpu_layers() const;
    /// The first with a role, or null.
    [[nodiscard]] const Site* find(Role role) const;
};

std::string format_bytes(uint64_t bytes);

/// Such as "4.3 GiB of weights, 512 MiB of KV cache and 96 MiB for a step".
std::string to_string(const Footprint& footprint);

/// A line for each site, and then the limits. The model has this many `layers`.
std::vector<std::string> describe(const Plan& plan, uint32_t layers);

}  // namespace vkserve::runtime
