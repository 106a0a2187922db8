#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/models/model.h"
#include "engine/runtime/load.h"

namespace vkserve::cli {

/// Each prefill and decode length is measured at each depth and each number of sequences. A length of 0 is skipped.
struct BenchOptions {
    std::vector<uint32_t> prefill{512};  // -p: prompt tokens in each sequence
    std::vector<uint32_t> decode{128};   // -n: tokens drawn for each sequence
    std::vector<uint32_t> depths{0};     // -d: tokens that each sequence already has in the cache
    std::vector<uint32_t> sequences{1};  // --sequences
    uint32_t repetitions = 5;            // -r: timed runs, after one that warms up
    bool json = false;                   // --json
    bool profile = false;                // --profile: one more run of each case, for the time per kernel
};

/// `vkserve bench`: prints to standard output. It sets `load.context` and `load.sequences` to what the cases need.
void run_bench(const std::shared_ptr<const models::Model>& model, runtime::LoadOptions load,
               const BenchOptions& options);

}  // namespace vkserve::cli
