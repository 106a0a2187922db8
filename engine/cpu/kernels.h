#pragma once

// The inner loops. Each is compiled for several instruction sets, and the best that the processor has is taken.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "engine/ops/cache.h"
#include "engine/ops/operands.h"
#include "engine/ops/rows.h"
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

/// Decodes whole blocks of weights.
using Unpacker = void (*)(const Format& format, const std::byte* weights, size_t columns, float* values);
Unpacker unpacker_of(const Format& format);

/// Copies, through the norm if there is one. Fails if the norm's weights are too few.
void normalise(std::span<const float> in, const std::optional<ops::RmsNorm>& norm, float* out);

/// out = scale * products + bias + residual. The last two may be null, and any of them may be `out`.
void scale_and_add(float scale, const float* products, const float* bias, const float* residual, std::span<float> out);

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

inline constexpr uint32_t kPromptQueries = 32;  // in one PromptTask, at most

/// One head of one row.
struct PromptQuery {
    const float* query;  // [head_size]
    float* out;          // [head_size]
    const float* sink;   // or null
    uint32_t first;      // it sees the positions from `first` up to `end`
    uint32_t end;
};

/// Queries from neighbouring rows of one sequence that read the same KV head.
struct PromptTask {
    std::span<const PromptQuery> queries;
    uint32_t head_size;
    float scale;
    float soft_cap;  // 0: none
    CachedHead keys;
    CachedHead values;
    const uint32_t* pages;
};
/// False, with the results unspecified, if it met a value that is not finite. That could spoil queries that do not
/// see it, so attend() must then take them.
[[nodiscard]] bool attend_prompt(const PromptTask& task);

/// out = silu(gate) * up
void silu_gate(const float* gate, const float* up, std::span<float> out);

/// One row of an ops::Glu with the settings of `op`, whose activation is not kGeluErf. `up` may be null.
void activate_and_gate(const ops::Glu& op, const float* gate, const float* up, std::span<float> out);

/// Values of one head of an ops::Blend: out = cap((in * factor * weight + addend) * scale).
struct BlendTask {
    const float* in;
    const float* weight;  // or null
    const float* addend;  // or null
    float factor;
    float scale;
    float soft_cap;  // 0: none
    std::span<float> out;
};
void blend_values(const BlendTask& task);

/// In double precision, where the square of any float is finite.
double sum_of_squares(std::span<const float> values);

/// out[c] = silu(the sum over t of taps[t][c] * rows[t][c]), where `taps` is dense.
void convolve_channels(const float* taps, std::span<const float* const> rows, std::span<float> out);

/// One row for one value head of an ops::DeltaNet, up to its norm. The vectors have `size` values.
struct DeltaTask {
    const float* query;
    const float* key;
    const float* value;
    float fade;
    float rate;
    uint32_t size;
    float* memory;  // in and out: [size][size]
    float* out;
};
void update_memory(const DeltaTask& task);

/// NaN if any value is not finite.
float largest(std::span<const float> values);

/// The sum of exp(value - offset).
float sum_of_exponentials(std::span<const float> values, float offset);

}  // namespace vkserve::cpu
