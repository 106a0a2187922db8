// Which shapes the self-test tries. A GPU compiles a kernel for each format, width, epilogue and norm of a Matmul
// and for each shape of heads and type of cache, so those are few, and everything else varies freely.

#include "engine/ops/cases.h"

#include <array>

namespace vkserve::ops {
namespace {

using Cases = std::vector<Case>;
using enum Epilogue;
using namespace formats;

void add_matmuls(Cases& cases, MatmulShape shape, MatmulData data, std::initializer_list<uint32_t> row_counts) {
    shape.data = data;
    for (const uint32_t rows : row_counts) {
        shape.rows = rows;
        cases.push_back(matmul_case(shape));
    }
}

/// An odd number of blocks, which ends inside a GPU's 128 columns wherever the format allows that.
uint32_t awkward_columns(const Format& format) {
    if (&format == &f32) return 129;
    if (&format == &f16) return 100;
    if (&format == &bf16) return 576;
    return format.block_values * ((384 / format.block_values + 1) | 1);
}

/// One format alone, at every row count and with every kind of data.
void add_plain_matmuls(Cases& cases, const Format& format) {
    MatmulShape shape{.segments = {{&format, 131}}, .columns = awkward_columns(format)};
    add_matmuls(cases, shape, MatmulData::kOrdinary, {1, 2, 3, 4, 5, 6, 7, 8, 9, 17});

    shape.segments = {{&format, 31}};  // a narrow projection: fewer outputs than a tile, for more rows than one
    shape.epilogue = kResidual;
    add_matmuls(cases, shape, MatmulData::kOrdinary, {33, 130});
    for (const MatmulData data : {MatmulData::kOutlierRows, MatmulData::kTinyRows, MatmulData::kZeroRows}) {
        add_matmuls(cases, shape, data, {1, 5});
    }
    if (format.quantized()) {  // a GPU decodes these two in different ways
        add_matmuls(cases, shape, MatmulData::kOneLargeRow, {5});
        add_matmuls(cases, shape, MatmulData::kOneHugeRow, {5});
    }
    if (&format == &f32 || &format == &bf16) {
        add_matmuls(cases, shape, MatmulData::kHugeWeights, {1, 5, 33, 130});
        add_matmuls(cases, shape, MatmulData::kTinyWeights, {1, 5, 33, 130});
    }

    shape.bias = true;
    for (const uint32_t weight_rows : {1, 7, 131}) {
        shape.segments = {{&format, weight_rows}};
        shape.epilogue = weight_rows > 1 ? kResidual : kStore;  // a lone sum may be 0, and adding that shows nothing
        add_matmuls(cases, shape, MatmulData::kWholeNumbers, {1, 2, 6, weight_rows > 7 ? 33U : 70U});
    }

    const SegmentShape half{&format, 36};
    add_matmuls(cases, {.segments = {half, half}, .columns = shape.columns, .norm = true, .epilogue = kSiluGate},
                MatmulData::kOrdinary, {1, 17});
}

/// The shapes for which llama.cpp is reported to lose half of each sum on the Adreno 702.
void add_adreno_matmuls(Cases& cases) {
    for (const Format* format : {&f32, &f16, &bf16}) {
        for (const MatmulData data : {MatmulData::kOrdinary, MatmulData::kWholeNumbers}) {
            add_matmuls(cases, {.segments = {{format, 16}}, .columns = 256}, data, {1, 2, 3, 4, 5, 6, 7, 8, 9, 33});
            for (const auto& [outputs, columns] : {std::pair(1056U, 128U), {128, 1056}, {1057, 129}}) {
                add_matmuls(cases, {.segments = {{format, outputs}}, .columns = columns}, data, {1});
            }
        }
    }
}

/// The forms that a model uses.
void add_fused_matmuls(Cases& cases) {
    const std::vector<MatmulShape> shapes{
        {.segments = {{&q4_k, 64}, {&q4_k, 16}, {&q4_k, 16}}, .columns = 512, .norm = true},
        {.segments = {{&q4_k, 50}, {&q4_k, 7}, {&q4_k, 1}}, .columns = 512, .norm = true, .bias = true},
        {.segments = {{&q4_k, 128}, {&q4_k, 32}, {&q6_k, 32}}, .columns = 512, .norm = true, .bias = true},
        {.segments = {{&q5_0, 7}, {&q8_0, 131}, {&q5_0, 1}}, .columns = 576, .norm = true, .bias = true},
        {.segments = {{&f16, 24}, {&f16, 7}}, .columns = 129, .norm = true},
        {.segments = {{&f32, 7}, {&q4_0, 50}}, .columns = 32, .bias = true, .epilogue = kResidual},
        {.segments = {{&q4_k, 192}, {&q4_k, 192}}, .columns = 512, .norm = true, .epilogue = kSiluGate},
        {.segments = {{&q4_k, 131}, {&q4_k, 131}}, .columns = 512, .norm = true, .epilogue = kSiluGate},
        {.segments = {{&q5_k, 131}, {&q5_k, 131}}, .columns = 4096, .norm = true, .epilogue = kSiluGate},
        {.segments = {{&bf16, 100}, {&bf16, 100}}, .columns = 576, .norm = true, .epilogue = kSiluGate},
        {.segments = {{&f32, 131}, {&f32, 131}}, .columns = 100, .norm = true, .epilogue = kSiluGate},
        {.segments = {{&q8_0, 131}, {&q8_0, 131}}, .columns = 32, .epilogue = kSiluGate},
    };
    for (const MatmulShape& shape : shapes) {
        add_matmuls(cases, shape, MatmulData::kOrdinary, {1, 2, 8, 17, 33, 130});
        for (const MatmulData data : {MatmulData::kOutlierRows, MatmulData::kTinyRows, MatmulData::kZeroRows}) {
            add_matmuls(cases, shape, data, {1, 33});
        }
        add_matmuls(cases, shape, MatmulData::kUnevenWeights, {33});
    }
}

/// The down projection of an 8B model.
void add_wide_matmuls(Cases& cases) {
    for (const Format* format : {&q4_k, &q6_k}) {
        const MatmulShape shape{.segments = {{format, 50}}, .columns = 14336, .epilogue = kResidual};
        for (const MatmulData data : {MatmulData::kOrdinary, MatmulData::kOutlierRows, MatmulData::kWholeNumbers}) {
            add_matmuls(cases, shape, data, {1, 4, 33});
        }
    }
}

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
}

/// The last has more queries to a KV head than a narrow matrix has columns.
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

std::vector<Case> all_cases() {
    Cases cases;
    for (const Format* format : all_formats()) {
        cases.push_back(embed_case(*format, format->quantized() ? awkward_columns(*format) : 129));
    }
    for (const uint32_t width : {1, 129, 576, 4096}) {
        cases.push_back(norm_case(1, width, false));
        cases.push_back(norm_case(33, width, false));
        cases.push_back(norm_case(5, width, true));
        cases.push_back(norm_case(5, width, true, false));
    }
    for (const Format* format : all_formats()) add_plain_matmuls(cases, *format);
    add_adreno_matmuls(cases);
    add_fused_matmuls(cases);
    add_wide_matmuls(cases);
    add_product_cases(cases);
    add_row_cases(cases);
    cases.push_back(hadamard_case(1, 96, 32));
    cases.push_back(hadamard_case(33, 576, 64));
    cases.push_back(hadamard_case(2, 768, 256));
    add_rotations(cases);
    for (const Heads& heads : kHeadShapes) {
        add_attention(cases, heads, true);
        add_attention(cases, heads, false);
    }
    cases.push_back(attention_case({.heads = kHeadShapes[0], .runs = {{0, 130}, {77, 200}}}));
    add_rotated_attention(cases);
    add_cache_types(cases);
    cases.push_back(sample_case(5, 8));
    cases.push_back(sample_case(1000, 16));
    cases.push_back(sample_case(49153, 2));
    cases.push_back(sample_case(151936, 1));
    for (const uint32_t vocabulary : {5, 1000, 49153, 151936}) cases.push_back(score_case(vocabulary));
    return cases;
}

}  // namespace vkserve::ops
