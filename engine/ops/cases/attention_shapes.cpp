// Which shapes of RotateAndCache and Attention the self-test tries. A GPU compiles kernels for each shape of heads,
// type of cache and Scoring, so those are few, and runs and data vary freely.

#include <array>

#include "engine/ops/cases.h"

namespace vkserve::ops {
namespace {

using Cases = std::vector<Case>;

constexpr auto kHeadShapes = std::to_array<Heads>({
    {9, 3, 64},
    {8, 2, 128},
    {2, 2, 64},
    {7, 1, 128},
    {4, 1, 80},
    {3, 3, 100},
    {4, 1, 256},
    {14, 2, 64},
});

void add_rotations(Cases& cases) {
    const std::vector<RunShape> runs{{0, 1}, {13, 37}, {100000, 2}, {31, 1}};
    for (const Heads& heads : kHeadShapes) {
        cases.push_back(rotation_case({.heads = heads, .runs = runs}));
    }
    for (const Heads& heads : {kHeadShapes[1], kHeadShapes[5]}) {
        for (const RopePairs pairing : {RopePairs::kAdjacent, RopePairs::kHalves}) {
            const RotationShape shape{.heads = heads, .runs = runs, .pairing = pairing};
            std::vector<RotationShape> variants(4, shape);
            variants[0].runs = {{100000, 1}};
            variants[1].head_norms = true;
            variants[2].pairs = 19;
            variants[2].magnitude = 1.25F;
            variants[3].saturating = true;
            for (const RotationShape& variant : variants) cases.push_back(rotation_case(variant));
        }
    }
    // As in Qwen2-VL, Qwen3.5, their vision encoders, and text that follows an image.
    using enum RopeAxes;
    constexpr RopePairs kHalves = RopePairs::kHalves;
    for (const RotationShape& shape :
         std::vector<RotationShape>{{.heads = {8, 2, 128}, .runs = runs, .pairing = kHalves, .axes = kSections},
                                    {.heads = {4, 1, 256},
                                     .runs = runs,
                                     .pairing = kHalves,
                                     .head_norms = true,
                                     .pairs = 32,
                                     .axes = kInterleaved},
                                    {.heads = {3, 3, 72}, .runs = runs, .pairing = kHalves, .axes = kVision},
                                    {.heads = {2, 2, 64}, .runs = runs, .axes = kOne}}) {
        cases.push_back(rotation_case(shape));
    }
}

/// Queries alone, and heads that do not turn.
void add_reduced_rotations(Cases& cases) {
    using enum CacheType;
    constexpr RopePairs kHalves = RopePairs::kHalves;
    const std::vector<RunShape> runs{{0, 1}, {13, 5}, {100000, 2}};
    for (const RotationShape& shape : std::vector<RotationShape>{
             {.heads = {3, 0, 100}, .runs = runs},
             {.heads = {2, 0, 512}, .runs = runs, .pairing = kHalves, .head_norms = true, .types = {kQ8, kF16}},
             {.heads = {3, 0, 96}, .runs = runs, .pairs = 19, .types = {kF16, kQ4}},
             {.heads = {4, 2, 64}, .runs = runs, .pairing = kHalves, .head_norms = true, .pairs = 0},
             {.heads = {8, 2, 128}, .runs = runs, .zero_frequencies = true}}) {
        cases.push_back(rotation_case(shape));
    }
    const std::vector<RunShape> single_rows{{0, 1}, {16, 1}, {255, 1}};
    cases.push_back(rotated_attention_case({.heads = {4, 2, 64}, .runs = single_rows, .pairs = 0}));
    cases.push_back(rotated_attention_case({.heads = {8, 2, 128}, .runs = single_rows, .zero_frequencies = true}));
}

void add_attention(Cases& cases, const Heads& heads, bool fused) {
    const auto add = [&](AttentionShape shape) {
        shape.heads = heads;
        shape.fused = fused;
        cases.push_back(attention_case(shape));
    };
    const std::vector<RunShape> single_rows{{0, 1}, {15, 1}, {16, 1}, {700, 1}, {63, 1}, {256, 1}, {1, 1}};
    add({.runs = {{0, 1}}});
    add({.runs = {{1499, 1}}});
    add({.runs = single_rows});
    add({.runs = {{2, 1}, {130, 1}}, .max_context = 4096});
    add({.runs = {{0, 70}}});
    add({.runs = {{0, 2}, {27, 37}, {250, 17}, {5, 3}}, .max_run = 64, .max_context = 1024});
    add({.runs = {{1490, 9}}});
    for (const AttentionData data : {AttentionData::kLargeValues, AttentionData::kHugeScores}) {
        add({.runs = single_rows, .data = data});
        add({.runs = {{0, 19}, {300, 5}}, .data = data});
    }
    add({.runs = {{0, 1}, {17, 1}, {140, 1}}, .data = AttentionData::kExtreme});
    add({.runs = {{0, 19}, {130, 2}}, .data = AttentionData::kExtreme});
}

/// The other head sizes, each with settings of its own. Whole tiles of a long run lie before a short window and, unless
/// it is causal, after it. A large `max_context` leaves splits empty.
void add_scored_attention(Cases& cases) {
    using enum AttentionData;
    const auto add = [&](AttentionShape shape, const std::vector<RunShape>& longer) {
        const uint32_t window = shape.scoring.window > 0 ? shape.scoring.window : 33;
        const std::vector<RunShape> single_rows{{0, 1}, {window - 1, 1}, {window, 1}, {window + 15, 1}, {421, 1}};
        for (const auto& runs : {single_rows, longer}) {
            shape.runs = runs;
            for (const AttentionData data : {kOrdinary, kExtreme}) {
                shape.data = data;
                if (data == kOrdinary || shape.types == CacheTypes{}) cases.push_back(attention_case(shape));
            }
        }
        shape.data = kOrdinary;
        shape.max_context = 4096;
        for (const RunShape& run : {RunShape{650, 1}, {3, 2}, {290, 3}}) {
            shape.runs = {run};
            cases.push_back(attention_case(shape));
        }
    };
    const std::vector<RunShape> long_runs{{0, 150}, {5, 2}, {277, 37}};
    const std::vector<RunShape> short_runs{{0, 19}, {297, 9}};
    add({.heads = {2, 2, 72}, .scoring = {.causal = false}}, long_runs);
    add({.heads = {16, 2, 64}, .scoring = {.window = 37, .sinks = true}}, {{0, 70}, {277, 21}});
    add({.heads = {3, 1, 192}, .scoring = {.window = 300, .soft_cap = 2.5F}}, short_runs);
    add({.heads = {4, 1, 512}, .scoring = {.sinks = true}}, short_runs);
    add({.heads = {4, 2, 96}, .types = {CacheType::kQ8, CacheType::kQ4}, .scoring = {.window = 1, .sinks = true}},
        short_runs);
    for (const bool fused : {true, false}) {
        add({.heads = {2, 2, 112},
             .fused = fused,
             .scoring = {.causal = false, .window = 21, .soft_cap = 2.5F, .sinks = true}},
            long_runs);
    }
}

/// One has more queries to a KV head than a narrow matrix has columns.
void add_rotated_attention(Cases& cases) {
    const std::vector<RunShape> runs{{0, 1}, {15, 1}, {16, 1}, {1400, 1}, {64, 1}, {255, 1}};
    for (const RotationShape& shape : std::vector<RotationShape>{{.heads = {8, 2, 128}, .runs = runs},
                                                                 {.heads = {8, 2, 128}, .runs = {{0, 19}, {40, 1}}},
                                                                 {.heads = {22, 2, 48},
                                                                  .runs = runs,
                                                                  .pairing = RopePairs::kHalves,
                                                                  .head_norms = true,
                                                                  .pairs = 20,
                                                                  .magnitude = 1.1F}}) {
        cases.push_back(rotated_attention_case(shape));
    }
    cases.push_back(rotated_attention_case(  // as in Qwen3.5
        {.heads = {12, 2, 256}, .runs = runs, .pairing = RopePairs::kHalves, .head_norms = true, .pairs = 32}));
    cases.push_back(rotated_attention_case(
        {.heads = {4, 2, 64}, .runs = runs, .pairing = RopePairs::kHalves, .axes = RopeAxes::kInterleaved},
        {.window = 150, .soft_cap = 2.5F, .sinks = true}));
}

/// Each type for keys and for values. A head of 96 has an odd number of scales.
void add_cache_types(Cases& cases) {
    using enum CacheType;
    const std::vector<std::pair<Heads, CacheTypes>> caches{
        {{8, 2, 128}, {kQ8, kQ4}}, {{6, 3, 96}, {kQ4, kQ8}}, {{3, 3, 100}, {kBf16, kBf16}}, {{4, 2, 32}, {kQ8, kBf16}}};
    const std::vector<RunShape> runs{{0, 19}, {300, 1}, {141, 5}};
    for (const auto& [heads, types] : caches) {
        const RopePairs pairing = types.keys == kQ4 ? RopePairs::kHalves : RopePairs::kAdjacent;
        for (const bool saturating : {false, true}) {
            cases.push_back(rotation_case(
                {.heads = heads, .runs = runs, .pairing = pairing, .saturating = saturating, .types = types}));
        }
        cases.push_back(attention_case({.heads = heads, .runs = {{0, 1}, {300, 1}}, .types = types}));
        for (const bool fused : {true, false}) {
            for (const AttentionData data : {AttentionData::kOrdinary, AttentionData::kLargeValues}) {
                cases.push_back(
                    attention_case({.heads = heads, .runs = runs, .fused = fused, .data = data, .types = types}));
            }
        }
    }
}

}  // namespace

void add_attention_cases(Cases& cases) {
    add_rotations(cases);
    add_reduced_rotations(cases);
    for (const Heads& heads : kHeadShapes) {
        add_attention(cases, heads, true);
        add_attention(cases, heads, false);
    }
    cases.push_back(attention_case({.heads = kHeadShapes[0], .runs = {{0, 130}, {77, 200}}}));
    add_rotated_attention(cases);
    add_cache_types(cases);
    add_scored_attention(cases);
}

}  // namespace vkserve::ops
