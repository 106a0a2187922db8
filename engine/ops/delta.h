#pragma once

// The recurrent layer of Qwen3.5: a gated delta net (arXiv:2412.06464).

#include <cstdint>

#include "engine/ops/attention.h"
#include "engine/ops/operands.h"

namespace vkserve::ops {

inline constexpr uint32_t kMaxDeltaHeadSize = 256;
inline constexpr uint32_t kMaxDeltaTaps = 8;
inline constexpr double kDeltaEpsilon = 1e-6;  // of step 2 below

struct DeltaShape {
    uint32_t key_heads = 0;    // and as many query heads
    uint32_t value_heads = 0;  // a multiple of those; value head h goes with key head h % key_heads
    uint32_t head_size = 0;    // of all three; a multiple of 4, at most kMaxDeltaHeadSize
    uint32_t taps = 0;         // of the convolution, from 2 to kMaxDeltaTaps

    [[nodiscard]] uint32_t value_width() const { return value_heads * head_size; }
    /// The queries, the keys and the values, in this order.
    [[nodiscard]] uint32_t channels() const { return (2 * key_heads * head_size) + value_width(); }
    /// The channels, a gate for each value, and for each value head a rate and then for each a step.
    [[nodiscard]] uint32_t input_width() const { return channels() + value_width() + (2 * value_heads); }
    /// A state has a memory [value_heads][head_size keys][head_size values], and then the channels of the latest rows,
    /// [taps - 1][channels()] with the oldest first.
    [[nodiscard]] uint64_t state_bytes() const { return sizeof(float) * state_values(); }
    [[nodiscard]] uint64_t state_values() const { return memory_values() + (uint64_t{taps - 1} * channels()); }
    [[nodiscard]] uint64_t memory_values() const { return uint64_t{value_width()} * head_size; }
};

/// The states of one run. No state that a run writes is used by another.
struct RunStates {
    static constexpr uint32_t kNone = UINT32_MAX;

    uint32_t from;           // before its first row; kNone: all zeros
    uint32_t to;             // out: after its last row; may be `from`
    uint32_t snapshot;       // out: after `snapshot_rows` rows; a third state, or kNone
    uint32_t snapshot_rows;  // from 1 to all of them
};

/// For each row of a run, in order:
///
/// 1. Each channel becomes silu of the sum of its taps times its inputs in the latest rows. The last tap is the row's.
/// 2. Each query and key head x becomes x / sqrt(sum(x * x) + 1e-6). Queries are also divided by sqrt(head_size).
/// 3. For each value head, with its memory M, and with q, k and v as rows:
///        M *= exp(decays[head] * softplus(step + step_bias[head]))
///        M += transpose(k) * sigmoid(rate) * (v - k * M)
///        out = norm(q * M) * silu(gate)
///
/// A GPU may take long runs in chunks of rows, and a value that is not finite then spoils all the rows of its chunk.
/// On the CPU and on a deterministic GPU, a row's bits do not depend on how its sequence is cut into runs.
struct DeltaNet {
    DeltaShape shape;
    Region taps;        // [channels][taps]
    Region decays;      // [value_heads], none positive
    Region step_bias;   // [value_heads]
    RmsNorm norm;       // over each head
    Region in;          // [rows][input_width]
    Region runs;        // RowRun [run_count], covering the rows in order; one without rows touches no state
    Region run_states;  // RunStates [run_count]
    Region states;      // [any] of state_bytes(), aligned to 16 bytes; may take more than 4 GiB
    Region out;         // [rows][value_width]
    uint32_t rows = 0;
    uint32_t run_count = 0;
    bool single_rows = false;  // promises that every run has one row
};

void check(const DeltaNet& op);

/// The reference, for one run of an op in host memory.
void compute_run(const DeltaNet& op, uint32_t run);

/// What step 3 takes from a row of an op in host memory, for one value head.
struct DeltaFactors {
    double fade;  // exp(decay * softplus(step + step_bias))
    double rate;  // after its sigmoid
};
DeltaFactors factors_of(const DeltaNet& op, uint32_t row, uint32_t head);

}  // namespace vkserve::ops
