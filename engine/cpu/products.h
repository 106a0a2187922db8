#pragma once

#include <hwy/aligned_allocator.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/cpu/thread_pool.h"
#include "engine/ops/products.h"

namespace vkserve::cpu {

/// Runs BatchedMatmul ops, whose operands must be gathered before multiply() can take them.
class GatheredProducts {
public:
    GatheredProducts(ThreadPool& pool, bool deterministic)
        : pool_(pool), deterministic_(deterministic), strips_(pool.threads()) {}

    void compute(const ops::BatchedMatmul& op);

private:
    /// Makes room for `rows` inputs, whose padding is zero, and returns the distance between them.
    size_t clear_inputs(size_t rows, uint32_t columns);

    ThreadPool& pool_;
    bool deterministic_;
    hwy::AlignedVector<float> inputs_;
    std::vector<std::vector<std::byte>> strips_;  // for each thread, rows of a strided operand
};

}  // namespace vkserve::cpu
