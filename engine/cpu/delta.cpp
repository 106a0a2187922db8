// A task takes one value head through all the rows of a run, so its memory stays in that core's cache. It convolves the
// query and the key for itself, which costs little beside the memory.

#include "engine/cpu/delta.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/cpu/kernels.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {
namespace {

using namespace ops;

struct DeltaRun {
    DeltaRun(const DeltaNet& of_op, uint32_t index)
        : op(of_op), rows(element<RowRun>(op.runs, index)), states(element<RunStates>(op.run_states, index)) {}

    [[nodiscard]] std::span<float> state(uint32_t index) const {
        return row_of(op.states, index, op.shape.state_values());
    }

    /// The channels of a row, counted from the oldest in the starting state. Null if they are all zero.
    [[nodiscard]] const float* channels_at(uint32_t place) const {
        const DeltaShape& shape = op.shape;
        const uint32_t kept = shape.taps - 1;
        if (place >= kept) return row_of(op.in, rows.first_row + place - kept, shape.input_width()).data();
        if (states.from == RunStates::kNone) return nullptr;
        return &state(states.from)[shape.memory_values() + size_t{place} * shape.channels()];
    }

    const DeltaNet& op;
    RowRun rows;
    RunStates states;
};

/// The convolution of one head, which counts the queries, then the keys, then the values.
class HeadFilter {
public:
    HeadFilter(const DeltaRun& run, uint32_t head) : run_(run), size_(run.op.shape.head_size), first_(head * size_) {
        const size_t taps = run.op.shape.taps;
        const std::span<const float> given = row_of(run.op.taps, head, size_ * taps);
        for (size_t t = 0; t < taps; ++t) {
            for (size_t c = 0; c < size_; ++c) taps_[t * size_ + c] = given[c * taps + t];
        }
    }

    /// `row` counts within the run. The result lasts until the next call.
    const float* convolve(uint32_t row) {
        static constexpr std::array<float, kMaxDeltaHeadSize> kZeros{};
        std::array<const float*, kMaxDeltaTaps> rows{};
        const uint32_t taps = run_.op.shape.taps;
        for (uint32_t t = 0; t < taps; ++t) {
            const float* channels = run_.channels_at(row + t);
            rows[t] = channels != nullptr ? channels + first_ : kZeros.data();
        }
        convolve_channels(taps_.data(), {rows.data(), taps}, {out_.data(), size_});
        return out_.data();
    }

    const float* convolve_to_length(uint32_t row, double length) {
        const std::span<float> out(out_.data(), size_);
        convolve(row);
        const auto factor = static_cast<float>(length / std::sqrt(sum_of_squares(out) + kDeltaEpsilon));
        scale_and_add(factor, out.data(), nullptr, nullptr, out);
        return out.data();
    }

private:
    const DeltaRun& run_;
    size_t size_;
    size_t first_;                                                       // channel
    std::array<float, size_t{kMaxDeltaTaps} * kMaxDeltaHeadSize> taps_;  // [taps][size]
    std::array<float, kMaxDeltaHeadSize> out_;
};

void scan_head(const DeltaRun& run, uint32_t head) {
    const DeltaNet& op = run.op;
    const DeltaShape& shape = op.shape;
    const size_t size = shape.head_size;
    const auto memory_in = [&](uint32_t state) { return run.state(state).subspan(head * size * size, size * size); };
    const std::span<float> memory = memory_in(run.states.to);
    if (run.states.from == RunStates::kNone) {
        std::ranges::fill(memory, 0.0F);
    } else if (run.states.from != run.states.to) {
        std::ranges::copy(memory_in(run.states.from), memory.begin());
    }

    HeadFilter queries(run, head % shape.key_heads);
    HeadFilter keys(run, shape.key_heads + head % shape.key_heads);
    HeadFilter values(run, 2 * shape.key_heads + head);
    for (uint32_t r = 0; r < run.rows.rows; ++r) {
        const uint32_t row = run.rows.first_row + r;
        const auto [fade, rate] = factors_of(op, row, head);
        const std::span<float> out = row_of(op.out, row, shape.value_width()).subspan(head * size, size);
        update_memory({queries.convolve_to_length(r, 1 / std::sqrt(shape.head_size)), keys.convolve_to_length(r, 1),
                       values.convolve(r), static_cast<float>(fade), static_cast<float>(rate), shape.head_size,
                       memory.data(), out.data()});
        normalise(out, op.norm, out.data());
        silu_gate(&row_of(op.in, row, shape.input_width())[shape.channels() + head * size], out.data(), out);
        if (run.states.snapshot != RunStates::kNone && r + 1 == run.states.snapshot_rows) {
            std::ranges::copy(memory, memory_in(run.states.snapshot).begin());
        }
    }
}

/// Oldest first, so that the starting state can be the target.
void keep_latest_rows(const DeltaRun& run, uint32_t state, uint32_t after_rows) {
    const DeltaShape& shape = run.op.shape;
    for (uint32_t t = 0; t + 1 < shape.taps; ++t) {
        float* to = &run.state(state)[shape.memory_values() + size_t{t} * shape.channels()];
        if (const float* from = run.channels_at(after_rows + t)) {
            std::copy_n(from, shape.channels(), to);
        } else {
            std::fill_n(to, shape.channels(), 0.0F);
        }
    }
}

}  // namespace

void compute_delta_net(const DeltaNet& op, ThreadPool& pool) {
    if (op.rows == 0) return;
    check(op);
    // By head first, so that each thread's range of tasks has its share of a long run.
    pool.run(op.shape.value_heads * op.run_count, [&](uint32_t task, uint32_t) {
        const DeltaRun run(op, task % op.run_count);
        if (run.rows.rows > 0) scan_head(run, task / op.run_count);
    });
    pool.run(op.run_count, [&](uint32_t index, uint32_t) {
        const DeltaRun run(op, index);
        if (run.rows.rows == 0) return;
        if (run.states.snapshot != RunStates::kNone)
            keep_latest_rows(run, run.states.snapshot, run.states.snapshot_rows);
        keep_latest_rows(run, run.states.to, run.rows.rows);
    });
}

}  // namespace vkserve::cpu
