#pragma once

// Times a runner the way that the engine drives it: two steps in flight, and the default sampling.

#include <cstdint>
#include <vector>

#include "engine/models/model.h"
#include "engine/runtime/load.h"

namespace vkserve::runtime {

struct BenchCase {
    enum class Work : uint8_t { kPrefill, kDecode };

    Work work = Work::kPrefill;
    uint32_t tokens = 0;  // in each sequence
    uint32_t depth = 0;   // positions that each sequence holds before them
    uint32_t sequences = 1;

    /// The -c that it needs.
    [[nodiscard]] uint64_t cache_tokens() const;
};

struct Measurement {
    std::vector<double> seconds;           // of each timed run
    uint64_t bytes = 0;                    // of the weights and the KV cache that the steps of one run must read
    std::vector<ops::KernelTime> kernels;  // of one more run, if asked for
};

/// Fills the cache to the depth, warms up, and then times each repetition. Fails if logits are not finite.
/// `previous` is the case that this runner measured last: what it left in the cache is not computed again.
Measurement measure(ModelRunner& runner, const models::Model& model, ops::CacheTypes cache_types,
                    const BenchCase& bench_case, uint32_t repetitions, bool profile, const BenchCase& previous = {});

}  // namespace vkserve::runtime
