// Which shapes the self-test tries. A GPU compiles a kernel for each format, width, epilogue and norm of a Matmul
// and for each shape of heads and type of cache, so those are few, and everything else varies freely.

#include "engine/ops/cases.h"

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
    if (format.quantized()) add_matmuls(cases, shape, MatmulData::kSubnormalScales, {1, 5});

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
        {.segments = {{&q4_k, 131}, {&q4_k, 131}}, .columns = 512, .norm = true, .epilogue = kGeluGate},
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
        add_matmuls(cases, shape, MatmulData::kScaledWeights, {1, 33});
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
    add_expert_block_cases(cases);
    add_row_cases(cases);
    cases.push_back(hadamard_case(1, 96, 32));
    cases.push_back(hadamard_case(33, 576, 64));
    cases.push_back(hadamard_case(2, 768, 256));
    add_attention_cases(cases);
    add_delta_cases(cases);
    add_image_cases(cases);
    cases.push_back(sample_case(5, 8));
    cases.push_back(sample_case(1000, 16));
    cases.push_back(sample_case(49153, 2));
    cases.push_back(sample_case(151936, 1));
    for (const uint32_t vocabulary : {5, 1000, 49153, 151936}) cases.push_back(score_case(vocabulary));
    return cases;
}

}  // namespace vkserve::ops
