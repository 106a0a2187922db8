#pragma once

// The inner loops. Each is compiled for several instruction sets, and the best that the processor has is taken.

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/ops/cache.h"
#include "engine/quant/format.h"

namespace vkserve::cpu {

inline constexpr uint32_t kTaskOutputs = 32;  // weight rows in one ProductTask, at most
inline constexpr uint32_t kTaskRows = 96;     // of input: what a task reads again stays in the second-level cache
inline constexpr uint32_t kInputPadding = 32;

struct ProductTask {
    const Format* format;
    const std::byte* weights;  // [outputs][columns], in file order
    uint32_t outputs;
    uint32_t columns;
    const float* inputs;  // [rows][columns, padded with zeros to a multiple of kInputPadding]
    uint32_t rows;
    float* products;     // out: [rows][kTaskOutputs]
    bool deterministic;  // one row is summed in the same order as several, which is slower
};
void multiply(const ProductTask& task);

inline constexpr uint32_t kTaskQueries = 4;  // heads in one AttentionTask, at most

/// The keys, or the values, of one KV head.
struct CachedHead {
    ops::CacheType type;
    const std::byte* slab;  // in page 0
    size_t page_stride;     // bytes
};

/// Query heads of one row that read the same KV head.
struct AttentionTask {
    const float* queries;  // [count][head_size]
    uint32_t count;
    uint32_t head_size;
    float scale;
    float soft_cap;      // 0: none
    const float* sinks;  // [count], or null
    CachedHead keys;
    CachedHead values;
    const uint32_t* pages;
    uint32_t first;    // position
    uint32_t context;  // positions, from the first on
    float* scores;     // scratch: [count][context]
    float* out;        // [count][head_size]
};
void attend(const AttentionTask& task);

/// out = silu(gate) * up
void silu_gate(const float* gate, const float* up, std::span<float> out);

/// NaN if any value is not finite.
float largest(std::span<const float> values);

/// The sum of exp(value - offset).
float sum_of_exponentials(std::span<const float> values, float offset);

}  // namespace vkserve::cpu
