#include <algorithm>

#include "engine/base/integers.h"
#include "engine/gpu/attention_kernels.h"
#include "engine/gpu/lowering.h"

namespace vkserve::gpu {
namespace {

using kernels::kBaselineThreads;

// If a thread of decode attention would rotate more pairs than this, a dispatch of their own is quicker.
constexpr uint32_t kMostFusedPairs = 5;
constexpr uint32_t kMaxSplits = 64;
constexpr uint32_t kBaselineWorkgroups = 512;
constexpr uint32_t kFirstSegment = 128;                      // positions at least, but for a software device
constexpr uint64_t kScoreMatrixBytes = uint64_t{128} << 20;  // unfused attention takes as many rows at once as fit

kernels::HeadConstants constants_of(const ops::Attention& op) {
    return {op.heads.size, op.heads.kv, op.heads.query / op.heads.kv, static_cast<uint32_t>(op.cache.types.keys),
            static_cast<uint32_t>(op.cache.types.values)};
}

kernels::ScoringConstants scoring_of(const ops::Attention& op) {
    return {op.causal, op.window, op.soft_cap, !op.sinks.empty()};
}

/// The most positions that so many consecutive rows see between them.
uint32_t most_seen(const ops::Attention& op, uint32_t rows) {
    if (op.window == 0) return op.max_context;
    return std::min(op.max_context, (op.causal ? 1 : 2) * (op.window - 1) + rows);
}

/// Halves lack BF16's range, and the scale of a quantized block can be a subnormal one.
bool fits_halves(ops::CacheTypes types, const Ladder& ladder) {
    const auto fits = [&](ops::CacheType type) {
        return quantized(type) ? ladder.subnormal_halves : type == ops::CacheType::kF16;
    };
    return fits(types.keys) && fits(types.values);
}

std::vector<ops::Region> reads_of(const ops::Attention& op) {
    return {op.queries, op.cache.keys, op.cache.values, op.cache.places, op.cache.page_lists, op.runs, op.sinks};
}

/// Of the scores and the mix of `rows` rows.
Work work_of(const ops::Attention& op, uint32_t rows) {
    const double each = 2.0 * rows * op.heads.query * op.heads.size;
    return op.causal ? Work{each, most_seen(op, 1), op.max_run == 1} : Work{each * most_seen(op, 1)};
}

/// Every load from the cache waits for its row's place, which nothing has read since the layer before. This stage needs
/// no barrier, so it runs beside the projection. On an H100 that saves from 0.5 us at depth 32 to 2 us at 16,384.
Stage touch(ops::Region places) {
    return {.launches = {launch<kernels::Touch>({}, {places.address}, {1, 1, 1})}, .reads = {places}};
}

ops::RmsNorm or_absent(const std::optional<ops::RmsNorm>& norm) { return norm.value_or(ops::RmsNorm{}); }

std::vector<ops::Region> reads_of(const ops::RotateAndCache& op) {
    return {op.qkv,
            op.frequencies,
            or_absent(op.query_norm).weight,
            or_absent(op.key_norm).weight,
            op.cache.places,
            op.cache.page_lists,
            op.coordinates};
}

/// Fills in what shaders/attention/rotation.glsl needs, for any kernel that includes it.
void take_rotation(const ops::RotateAndCache& op, auto& constants, auto& args) {
    const ops::RmsNorm key_norm = or_absent(op.heads.kv > 0 ? op.key_norm : op.query_norm);  // loaded even without keys
    constants.rotation = {.pairs = op.pairs(),
                          .axes = op.coordinates.empty() ? 0 : op.axes,
                          .adjacent = op.pairing == ops::RopePairs::kAdjacent,
                          .norm = op.query_norm.has_value(),
                          .query_epsilon = or_absent(op.query_norm).epsilon,
                          .key_epsilon = key_norm.epsilon};
    args.qkv = op.qkv.address;
    args.frequencies = op.frequencies.address;
    args.coordinates = op.coordinates.address;
    args.query_norm = or_absent(op.query_norm).weight.address;
    args.key_norm = key_norm.weight.address;
    args.magnitude = op.magnitude;
}

}  // namespace

/// How many workgroups share each query's positions, and where they leave their results.
struct Lowering::Splits {
    uint32_t count;
    ops::Region results;  // the op's own, if there is one split
    ops::Region weights;
    kernels::SegmentConstants segments{};  // if there are any, and several splits, each split is one

    [[nodiscard]] kernels::FlashArgs args(const ops::Attention& op) const {
        return {.queries = op.queries.address,
                .keys = op.cache.keys.address,
                .values = op.cache.values.address,
                .places = op.cache.places.address,
                .page_lists = op.cache.page_lists.address,
                .runs = op.runs.address,
                .sinks = op.sinks.address,
                .result = (segments.tile > 0 ? op.out : results).address,
                .weights = weights.address,
                .parts = results.address,
                .run_count = op.run_count,
                .splits = count,
                .scale = op.scale};
    }
};

void Lowering::lower(const ops::Hadamard& op) {
    const Launch transform = launch<kernels::Hadamard>({.block = op.block}, {op.data.address, op.width},
                                                       {ceil_div(op.width, 2 * kBaselineThreads), op.rows, 1});
    stages_.push_back({{transform}, {op.data}, {op.data}});
}

void Lowering::lower(const ops::RotateAndCache& op) {
    check(op);
    const ops::Heads& heads = op.heads;
    const ops::CacheTypes types = op.cache.types;
    const bool in_blocks = quantized(types.keys) || quantized(types.values);
    const uint32_t head_threads = round_up(heads.size / 2, in_blocks ? ops::kCacheBlock : 1);
    const uint32_t block = std::max(hadamard_block(types.keys, heads.size), hadamard_block(types.values, heads.size));
    kernels::Rotate::Constants constants{.head_size = heads.size,
                                         .kv_heads = heads.kv,
                                         .query_heads = heads.query,
                                         .key_type = static_cast<uint32_t>(types.keys),
                                         .value_type = static_cast<uint32_t>(types.values),
                                         .head_threads = head_threads,
                                         .hadamard_block = block};
    const ops::Region keys = heads.kv > 0 ? op.cache.keys : ops::Region{};
    const ops::Region values = heads.kv > 0 ? op.cache.values : ops::Region{};
    kernels::Rotate::Args args{.queries = op.queries.address,
                               .keys = keys.address,
                               .values = values.address,
                               .places = op.cache.places.address,
                               .page_lists = op.cache.page_lists.address};
    take_rotation(op, constants, args);
    const vk::Grid grid{ceil_div((heads.query + 2 * heads.kv) * head_threads, kBaselineThreads), op.rows, 1};
    stages_.push_back({{launch<kernels::Rotate>(constants, args, grid)}, reads_of(op), {op.queries, keys, values}});
}

void Lowering::lower(const ops::Attention& op) {
    check(op);
    const bool in_vectors = op.fused && (op.queries.address | op.out.address) % 16 == 0;
    const bool matrices = in_vectors && fits_halves(op.cache.types, ladder_);
    if (matrices && op.max_run == 1 && ladder_.decode_attention && !ladder_.deterministic) {
        if (const auto tiling = decode_tiling(device_, *ladder_.decode_attention, op.heads, op.rows)) {
            decode_attention(op, *ladder_.decode_attention, tuning_.decode.value_or(*tiling));
            return;
        }
    }
    if (op.rotation) lower(*op.rotation);
    if (matrices && ladder_.matrix_attention) {
        if (const auto tiling = attention_tiling(device_, *ladder_.matrix_attention, op.heads)) {
            matrix_attention(op, *ladder_.matrix_attention, tuning_.attention.value_or(*tiling));
            return;
        }
    }
    if (in_vectors && ladder_.subgroup_attention && !ladder_.deterministic) {
        if (const auto tiling = subgroup_attention_tiling(device_, op)) {
            subgroup_attention(op, tuning_.subgroup_attention.value_or(*tiling));
            return;
        }
    }
    if (op.fused) {
        baseline_attention(op);
    } else {
        unfused_attention(op);
    }
}

void Lowering::decode_attention(const ops::Attention& op, vk::MatrixShape shape, const DecodeTiling& tiling) {
    const kernels::HeadConstants heads = constants_of(op);
    const uint32_t columns = heads.kv_heads * ceil_div(heads.group, shape.n);  // of the grid
    const uint32_t workgroups = std::min(tiling.workgroups, kCounters);
    // Rounds start with a page, which can be before the window.
    const uint32_t rounds = ceil_div(most_seen(op, kPageTokens), tiling.subgroups * kPageTokens);
    const uint32_t splits = std::clamp(workgroups / (op.rows * columns), 1U, std::min(kMaxSplits, rounds));
    const ops::Region parts = scratch(uint64_t{workgroups} * shape.n * (heads.head_size + 4) * sizeof(float));
    const ops::Region arrivals{scratch_address_, kCounters * sizeof(uint32_t)};

    kernels::DecodeAttention::Constants constants{
        .subgroups = subgroups(tiling.subgroups), .shape = shape, .heads = heads, .scoring = scoring_of(op)};
    kernels::DecodeAttention::Args args{.qkv = op.queries.address,
                                        .keys = op.cache.keys.address,
                                        .values = op.cache.values.address,
                                        .places = op.cache.places.address,
                                        .page_lists = op.cache.page_lists.address,
                                        .sinks = op.sinks.address,
                                        .result = op.out.address,
                                        .parts = parts.address,
                                        .arrivals = arrivals.address,
                                        .scale = op.scale};
    Stage stage{.reads = reads_of(op), .writes = {op.out, parts, arrivals}};
    const uint32_t rotated_pairs = (std::min(heads.group, shape.n) + 2) * heads.head_size / 2;  // in a workgroup
    const bool rotates_apart =
        device_.kind != vk::DeviceKind::kSoftware && rotated_pairs > kMostFusedPairs * constants.subgroups.threads;
    if (op.rotation && op.cache.types == ops::CacheTypes{} && !rotates_apart) {
        take_rotation(*op.rotation, constants, args);
        constants.rotate = true;
        std::ranges::copy(reads_of(*op.rotation), std::back_inserter(stage.reads));
        stage.writes.insert(stage.writes.end(), {op.cache.keys, op.cache.values});
        stages_.push_back(touch(op.cache.places));
    } else if (op.rotation) {
        lower(*op.rotation);
    }
    stage.launches = {launch<kernels::DecodeAttention>(constants, args, {splits, columns, op.rows})};
    stage.launches.front().work = work_of(op, op.rows);
    stages_.push_back(std::move(stage));
}

void Lowering::matrix_attention(const ops::Attention& op, vk::MatrixShape shape, const AttentionTiling& tiling) {
    const kernels::HeadConstants heads = constants_of(op);
    const uint32_t queries = tiling.subgroups * shape.m;
    const uint32_t tiles = ceil_div(std::min(op.max_run, op.rows) * heads.group, queries);
    const uint32_t busy_tiles = std::max(op.run_count, ceil_div(op.rows * heads.group, queries));
    const Splits splits = plan_splits(op, busy_tiles * heads.kv_heads, tiling.workgroups, queries, tiling.keys);
    add_attention(op, splits,
                  launch<kernels::MatrixAttention>(
                      {subgroups(tiling.subgroups), shape, heads, tiling.keys, scoring_of(op), splits.segments},
                      splits.args(op), {tiles, heads.kv_heads * splits.count, op.run_count}));
}

void Lowering::subgroup_attention(const ops::Attention& op, const SubgroupAttentionTiling& tiling) {
    const kernels::HeadConstants heads = constants_of(op);
    const uint32_t teams = tiling.subgroups / tiling.split;
    const uint32_t tiles = ceil_div(op.rows, teams);
    const uint32_t head_sets = heads.kv_heads * ceil_div(heads.group, tiling.heads);
    const Splits splits = plan_splits(op, tiles * head_sets, tiling.workgroups, teams * tiling.heads, kShortestSplit);
    add_attention(op, splits,
                  launch<kernels::SubgroupAttention>({subgroups(tiling.subgroups), heads, tiling.split, tiling.heads,
                                                      tiling.sharers, tiling.positions, scoring_of(op)},
                                                     {splits.args(op), op.rows}, {tiles, head_sets, splits.count}));
}

void Lowering::baseline_attention(const ops::Attention& op) {
    const kernels::HeadConstants heads = constants_of(op);
    uint32_t at_once = 4;
    while (heads.group % at_once != 0) --at_once;
    const uint32_t head_sets = op.heads.query / at_once;
    const Splits splits = plan_splits(op, op.rows * head_sets, kBaselineWorkgroups, at_once, kBaselineThreads);
    add_attention(op, splits,
                  launch<kernels::BaselineAttention>({{}, heads, at_once, scoring_of(op), splits.segments},
                                                     splits.args(op), {op.rows, head_sets, splits.count}));
}

// `workgroups` is their number without splits. Each takes `queries_in_one` queries, `tile` positions at a time.
Lowering::Splits Lowering::plan_splits(const ops::Attention& op, uint32_t workgroups, uint32_t wanted,
                                       uint32_t queries_in_one, uint32_t tile) {
    if (ladder_.deterministic) return plan_segments(op, workgroups, wanted, queries_in_one, tile);
    // Room for the most that any size of this op needs.
    const uint64_t results = uint64_t{wanted} * queries_in_one;
    const uint32_t tiles = ceil_div(most_seen(op, std::min(op.max_run, queries_in_one)), tile);
    const Splits split{std::clamp(wanted / workgroups, 1U, std::min(kMaxSplits, tiles)),
                       scratch(results * op.heads.size * sizeof(float)), scratch(results * 2 * sizeof(float))};
    return split.count > 1 ? split : Splits{1, op.out, {}};
}

// Segments are spread over workgroups if the device would otherwise idle, and if their results fit a room that is the
// same for every size of this op.
Lowering::Splits Lowering::plan_segments(const ops::Attention& op, uint32_t workgroups, uint32_t wanted,
                                         uint32_t queries_in_one, uint32_t tile) {
    const bool software = device_.kind == vk::DeviceKind::kSoftware;  // so that short tests meet many segments
    const kernels::SegmentConstants segments{tile, software ? 1 : ceil_div(kFirstSegment, tile)};
    const uint32_t count = segments.count(op.max_context);
    const uint64_t each_row = uint64_t{op.heads.query} * count;
    const uint64_t room = std::max(uint64_t{4} * wanted * queries_in_one, each_row);
    const bool spreads = tuning_.spreads_segments.value_or(2 * workgroups <= wanted && op.rows * each_row <= room);
    const uint64_t results = spreads ? std::max(room, op.rows * each_row) : room;
    const Splits spread{count, scratch(results * op.heads.size * sizeof(float)), scratch(results * 2 * sizeof(float)),
                        segments};
    return spreads && count > 1 ? spread : Splits{1, op.out, {}, segments};
}

void Lowering::add_attention(const ops::Attention& op, const Splits& splits, Launch attend) {
    attend.work = work_of(op, op.rows);
    stages_.push_back({{std::move(attend)}, reads_of(op), {splits.results, splits.weights, op.out}});
    if (splits.count == 1) return;
    if (splits.segments.tile > 0) {
        const Launch fold = launch<kernels::FoldSegments>({{}, constants_of(op), scoring_of(op), splits.segments},
                                                          splits.args(op), {op.heads.query, op.rows, 1});
        stages_.push_back({{fold}, reads_of(op), {splits.results, splits.weights, op.out}});
        return;
    }
    const Launch merge = launch<kernels::MergeSplits>(
        {}, {splits.results.address, splits.weights.address, op.out.address, splits.count, op.heads.size},
        {op.rows * op.heads.query, 1, 1});
    stages_.push_back({{merge}, {splits.results, splits.weights}, {op.out}});
}

void Lowering::unfused_attention(const ops::Attention& op) {
    const kernels::UnfusedPass::Constants constants{.heads = constants_of(op), .scoring = scoring_of(op)};
    const uint64_t score_row = uint64_t{op.heads.query} * op.max_context * sizeof(float);
    const uint64_t query_row = uint64_t{op.heads.query} * op.heads.size * sizeof(float);
    const uint64_t room = std::min(kScoreMatrixBytes, device_.limits.allocation_bytes / 2);
    const ops::Region scores = scratch(std::max(score_row, std::min(score_row * op.rows, room)));
    const auto at_once = static_cast<uint32_t>(scores.bytes / score_row);
    for (uint32_t first = 0; first < op.rows; first += at_once) {
        const kernels::UnfusedPass::Args args{.queries = op.queries.address + first * query_row,
                                              .keys = op.cache.keys.address,
                                              .values = op.cache.values.address,
                                              .places = op.cache.places.address,
                                              .page_lists = op.cache.page_lists.address,
                                              .runs = op.runs.address,
                                              .sinks = op.sinks.address,
                                              .scores = scores.address,
                                              .result = op.out.address + first * query_row,
                                              .first_row = first,
                                              .run_count = op.run_count,
                                              .max_context = op.max_context,
                                              .scale = op.scale};
        const auto grid = [&](uint32_t threads) {
            return vk::Grid{ceil_div(threads, kBaselineThreads), op.heads.query, std::min(at_once, op.rows - first)};
        };
        for (const Launch& pass : {launch<kernels::AttentionScores>(constants, args, grid(op.max_context)),
                                   launch<kernels::AttentionSoftmax>(constants, args, grid(1)),
                                   launch<kernels::AttentionMix>(constants, args, grid(op.heads.size / 2))}) {
            stages_.push_back({{pass}, reads_of(op), {scores, op.out}});
            stages_.back().launches.front().work = work_of(op, pass.grid[2]);
        }
    }
}

}  // namespace vkserve::gpu
