#include "engine/cpu/attention.h"

#include <algorithm>
#include <array>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/cpu/kernels.h"
#include "engine/ops/host_executor.h"

namespace vkserve::cpu {
namespace {

using namespace ops;

constexpr uint32_t kFewestPromptQueries = 12;  // with fewer, too many of the kernel's lanes are idle

PositionRange checked_range(const Attention& op, uint32_t row) {
    const PositionRange seen = seen_by(op, row);
    if (seen.end > op.max_context) fail("position {} is outside a context of {}", seen.end - 1, op.max_context);
    return seen;
}

CachedHead cached_head(const Attention& op, CacheType type, Region cache, uint32_t kv_head) {
    const uint64_t slab = CacheLayout{type, op.heads.size}.slab_bytes();
    return {type, row_of<std::byte>(cache, kv_head, slab).data(), op.heads.kv * slab};
}

/// Of a row's sequence, up to position `end`.
const uint32_t* page_list(const Attention& op, uint32_t row, uint32_t end) {
    const uint32_t first_page = element<RowPlace>(op.cache.places, row).first_page;
    return elements<uint32_t>(op.cache.page_lists, first_page, ceil_div(end, kPageTokens)).data();
}

/// `count` query heads from `first_head` on, which read one KV head.
void attend_heads(const Attention& op, uint32_t row, uint32_t first_head, uint32_t count, float* scores) {
    const Heads& heads = op.heads;
    const PositionRange seen = checked_range(op, row);
    const uint64_t first = (uint64_t{row} * heads.query + first_head) * heads.size;
    const uint32_t kv_head = first_head / (heads.query / heads.kv);
    attend({
        .queries = elements<float>(op.queries, first, count * heads.size).data(),
        .count = count,
        .head_size = heads.size,
        .scale = op.scale,
        .soft_cap = op.soft_cap,
        .sinks = op.sinks.empty() ? nullptr : elements<float>(op.sinks, first_head, count).data(),
        .keys = cached_head(op, op.cache.types.keys, op.cache.keys, kv_head),
        .values = cached_head(op, op.cache.types.values, op.cache.values, kv_head),
        .pages = page_list(op, row, seen.end),
        .first = seen.first,
        .context = seen.end - seen.first,
        .scores = scores,
        .out = elements<float>(op.out, first, count * heads.size).data(),
    });
}

// These two take `count` queries of one KV head from `first` on, numbered as in a Bunch.

void attend_by_rows(const Attention& op, uint32_t kv_head, uint32_t first, uint32_t count, float* scores) {
    const uint32_t group = op.heads.query / op.heads.kv;
    for (uint32_t query = first, heads = 0; query < first + count; query += heads) {
        heads = std::min({kTaskQueries, group - query % group, first + count - query});
        attend_heads(op, query / group, kv_head * group + query % group, heads, scores);
    }
}

bool attend_together(const Attention& op, uint32_t kv_head, uint32_t first, uint32_t count) {
    const Heads& heads = op.heads;
    const uint32_t group = heads.query / heads.kv;
    std::array<PromptQuery, kPromptQueries> queries;
    for (uint32_t i = 0; i < count; ++i) {
        const uint32_t row = (first + i) / group;
        const uint32_t head = kv_head * group + (first + i) % group;
        const uint64_t index = uint64_t{row} * heads.query + head;
        const PositionRange seen = checked_range(op, row);
        queries[i] = {row_of(op.queries, index, heads.size).data(), row_of(op.out, index, heads.size).data(),
                      op.sinks.empty() ? nullptr : &element<float>(op.sinks, head), seen.first, seen.end};
    }
    return attend_prompt({
        .queries = {queries.data(), count},
        .head_size = heads.size,
        .scale = op.scale,
        .soft_cap = op.soft_cap,
        .keys = cached_head(op, op.cache.types.keys, op.cache.keys, kv_head),
        .values = cached_head(op, op.cache.types.values, op.cache.values, kv_head),
        .pages = page_list(op, first / group, queries[count - 1].end),
    });
}

}  // namespace

void Attender::reserve(const Attention& op) {
    for (std::vector<float>& own : scores_) own.resize(std::max(own.size(), size_t{kTaskQueries} * op.max_context));
}

void Attender::list_bunches(const Attention& op) {
    const uint32_t group = op.heads.query / op.heads.kv;
    const auto add = [&](uint32_t first_row, uint32_t rows, uint32_t size) {
        for (uint32_t i = 0; i < rows * group; i += size) {
            bunches_.push_back({first_row * group + i, std::min(size, rows * group - i)});
        }
    };
    bunches_.clear();
    // A bunch shares the reading of keys and values, unless that would leave threads without work.
    const uint32_t each_thread = std::max(op.rows * op.heads.query / pool_.threads(), 1U);
    if (!deterministic_ && op.max_run > 1 && each_thread >= kFewestPromptQueries) {
        for (const RowRun& run : elements<RowRun>(op.runs, 0, op.run_count))
            add(run.first_row, run.rows, kPromptQueries);
    } else {
        for (uint32_t row = 0; row < op.rows; ++row) add(row, 1, std::min(each_thread, kTaskQueries));
    }
}

void Attender::compute(const Attention& op) {
    check(op);
    list_bunches(op);
    const auto bunches = static_cast<uint32_t>(bunches_.size());
    pool_.run(op.heads.kv * bunches, [&](uint32_t task, uint32_t thread) {
        const uint32_t kv_head = task / bunches;
        const auto [first, count] = bunches_[task % bunches];
        if (count >= kFewestPromptQueries && attend_together(op, kv_head, first, count)) return;
        attend_by_rows(op, kv_head, first, count, scores_[thread].data());
    });
}

}  // namespace vkserve::cpu
