// What makes an op on the cache valid, and the reference's attention.

#include "engine/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "engine/ops/checks.h"
#include "engine/ops/host_executor.h"

namespace vkserve::ops {
namespace {

void check_heads(std::string_view op, const Heads& heads, CacheTypes types, bool needs_keys) {
    if (heads.query == 0 || (heads.kv == 0 ? needs_keys : heads.query % heads.kv != 0)) {
        fail("{}: {} query heads cannot share {} KV heads evenly", op, heads.query, heads.kv);
    }
    const uint32_t unit = quantized(types.keys) || quantized(types.values) ? kCacheBlock : 2;
    if (heads.size == 0 || heads.size % unit != 0 || heads.size > kMaxHeadSize) {
        fail("{}: the head size must be a multiple of {} up to {}, not {}", op, unit, kMaxHeadSize, heads.size);
    }
}

uint32_t last_row_of_run(const Attention& op, uint32_t row) {
    for (const RowRun& run : elements<RowRun>(op.runs, 0, op.run_count)) {
        if (row >= run.first_row && row < run.first_row + run.rows) return run.first_row + run.rows - 1;
    }
    fail("Attention: row {} is in no run", row);
}

using Cell = std::vector<float>;

/// The keys, or the values, at the positions that a row sees.
std::vector<Cell> seen_cells(const Attention& op, uint32_t row, uint32_t kv_head, CacheType type, Region cache) {
    const PositionRange seen = seen_by(op, row);
    std::vector<Cell> cells;
    for (uint32_t position = seen.first; position < seen.end; ++position) {
        const uint64_t cell = cache_cell(op.cache, op.heads, row, kv_head, position);
        CacheLayout{type, op.heads.size}.decode(bytes_of(cache), cell, cells.emplace_back(op.heads.size));
    }
    return cells;
}

std::vector<double> scores_of(const Attention& op, std::span<const float> query, const std::vector<Cell>& keys) {
    std::vector<double> scores;
    for (const Cell& key : keys) {
        double score = 0;
        for (size_t i = 0; i < key.size(); ++i) score += double{query[i]} * key[i];
        score *= op.scale;
        scores.push_back(op.soft_cap == 0 ? score : op.soft_cap * std::tanh(score / op.soft_cap));
    }
    return scores;
}

std::vector<double> soft_max(std::vector<double> scores) {
    const double best = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) {
        score = std::exp(score - best);
        total += score;
    }
    for (double& score : scores) score /= total;
    return scores;
}

}  // namespace

void check(const RotateAndCache& op) {
    check_heads("RotateAndCache", op.heads, op.cache.types, false);
    if (op.heads.kv > 0 && op.query_norm.has_value() != op.key_norm.has_value()) {
        fail("RotateAndCache: queries and keys must both have a norm, or neither");
    }
    expect_range("RotateAndCache::axes", op.axes, 1, kMaxRopeAxes);
    if (op.frequencies.bytes != uint64_t{op.axes} * op.pairs() * sizeof(uint32_t) || op.pairs() > op.heads.size / 2) {
        fail("RotateAndCache: {} bytes are not the frequencies of {} axes for a head of {}", op.frequencies.bytes,
             op.axes, op.heads.size);
    }
    if (op.axes > 1 || !op.coordinates.empty()) {
        expect_array("RotateAndCache::coordinates", op.coordinates, {op.rows, op.axes});
    }
}

void check(const Attention& op) {
    check_heads("Attention", op.heads, op.cache.types, true);
    if (op.rotation && op.rotation->heads.kv == 0) fail("Attention: a rotation of queries alone must be its own op");
    if (op.rotation) check(*op.rotation);
    expect_range("Attention::window", op.window, 0, kMaxWindow);
    expect_soft_cap("Attention", op.soft_cap);
    expect_array_or_none("Attention::sinks", op.sinks, {op.heads.query});
}

PositionRange seen_by(const Attention& op, uint32_t row) {
    const auto position_of = [&](uint32_t of_row) { return element<RowPlace>(op.cache.places, of_row).position; };
    const uint32_t position = position_of(row);
    const uint32_t end = position_of(op.causal ? row : last_row_of_run(op, row)) + 1;
    if (op.window == 0) return {0, end};
    return {position - std::min(position, op.window - 1), std::min(end, position + op.window)};
}

uint32_t angle_of(const RotateAndCache& op, uint32_t row, uint32_t pair) {
    uint32_t angle = 0;
    for (uint32_t axis = 0; axis < op.axes; ++axis) {
        const uint32_t coordinate = op.coordinates.empty() ? element<RowPlace>(op.cache.places, row).position
                                                           : row_of<uint32_t>(op.coordinates, row, op.axes)[axis];
        angle += coordinate * row_of<uint32_t>(op.frequencies, axis, op.pairs())[pair];
    }
    return angle;
}

void reference_attend(const Attention& op, uint32_t row, uint32_t kv_head) {
    const std::vector<Cell> keys = seen_cells(op, row, kv_head, op.cache.types.keys, op.cache.keys);
    const std::vector<Cell> values = seen_cells(op, row, kv_head, op.cache.types.values, op.cache.values);
    const uint32_t group = op.heads.query / op.heads.kv;
    for (uint32_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
        const uint64_t index = uint64_t{row} * op.heads.query + head;
        std::vector<double> scores = scores_of(op, row_of(op.queries, index, op.heads.size), keys);
        if (!op.sinks.empty()) scores.push_back(element<float>(op.sinks, head));
        const std::vector<double> shares = soft_max(scores);

        std::vector<double> mix(op.heads.size);
        for (size_t p = 0; p < values.size(); ++p) {
            for (size_t i = 0; i < mix.size(); ++i) mix[i] += shares[p] * values[p][i];
        }
        std::ranges::transform(mix, row_of(op.out, index, op.heads.size).begin(),
                               [](double value) { return static_cast<float>(value); });
    }
}

}  // namespace vkserve::ops
