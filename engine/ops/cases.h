#pragma once

// Self-test cases for any executor. Each runs one op on seeded inputs, there and on the reference.
//
// Every buffer lies between guards, outputs start as NaN, and so do the cells of a cache that no row owns: a stray
// read shows in the error, and a stray write as a problem. What a case allocates stays with the executor, and the
// matrices that it loads are dead once it returns.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/ops/executor.h"

namespace vkserve::ops {

struct CaseResult {
    double error = 0;  // infinite where a value is missing
    double tolerance = 0;
    std::string problem;  // memory that the op should have left alone; empty if there is none

    [[nodiscard]] bool passed() const { return problem.empty() && error <= tolerance; }
};

class Random;
class Trial;

/// Makes the buffers and the op. It is called once for each executor, with the same random numbers.
using Setup = std::function<Op(Trial&, Random&)>;
using Measure = std::function<double(const Trial& actual, const Trial& expected)>;

struct Case {
    std::string op;    // the customary name: "MUL_MAT"
    std::string name;  // unique within the op; spells out the shape, and each Format::name as a word
    double tolerance = 0;
    Setup setup;
    Measure measure;

    /// Calls `setup` with this case's random numbers.
    Op stage(Trial& trial) const;
    /// The whole case, on the reference and on `executor`, whose exceptions it passes on.
    CaseResult run(Executor& executor) const;
};

std::vector<Case> all_cases();

struct SegmentShape {
    const Format* format;
    uint32_t rows;
};

/// The three kinds of unusual rows alternate with ordinary ones, and come first.
enum class MatmulData : uint8_t {
    kOrdinary,
    kOutlierRows,  // a few inputs are 1e5
    kTinyRows,     // inputs near 1e-7
    kZeroRows,
    kHugeWeights,      // near 1e6; for F32 and BF16
    kTinyWeights,      // near 1e-12; for F32 and BF16
    kUnevenWeights,    // each segment is 16 times smaller than the one before
    kScaledWeights,    // each segment has a Matrix::scale of its own
    kOneLargeRow,      // the last row of weights is 40 times the others, and its output is not compared
    kOneHugeRow,       // the same with 1e5
    kSubnormalScales,  // of the blocks of a quantized format; without bias or residual
    kWholeNumbers,     // every sum is exact, so one missing term shows; without norm or gate
};

/// The error is relative to each row of output. Unless the data are whole numbers, keep that at least 24 wide:
/// a narrower row can be close to zero by chance.
struct MatmulShape {
    std::vector<SegmentShape> segments;
    uint32_t columns = 0;
    uint32_t rows = 1;
    bool norm = false;
    bool bias = false;
    Epilogue epilogue = Epilogue::kStore;
    MatmulData data = MatmulData::kOrdinary;
};
Case matmul_case(const MatmulShape& shape);

/// Consecutive positions of a sequence of its own.
struct RunShape {
    uint32_t first_position;
    uint32_t rows;
};

enum class AttentionData : uint8_t {
    kOrdinary,
    kLargeValues,  // values near the largest half under flat scores: their sum does not fit a half
    kHugeScores,   // in the hundreds, so that each head picks out a single position
    kExtreme,      // queries, keys, values and sinks are all about 1e4, of either sign
};

/// As in Attention.
struct Scoring {
    bool causal = true;
    uint32_t window = 0;
    float soft_cap = 0;
    bool sinks = false;
};

struct AttentionShape {
    Heads heads;
    std::vector<RunShape> runs;
    bool fused = true;
    uint32_t max_run = 0;  // raised to what the runs need
    uint32_t max_context = 0;
    AttentionData data = AttentionData::kOrdinary;
    CacheTypes types;
    Scoring scoring;
    std::optional<uint16_t> leftovers;  // what the cells that no row sees are full of, in place of NaN
};
Case attention_case(const AttentionShape& shape);

/// All but the first have coordinates of their own.
enum class RopeAxes : uint8_t { kCachePosition, kOne, kSections, kInterleaved, kVision };

struct RotationShape {
    Heads heads;
    std::vector<RunShape> runs;
    RopePairs pairing = RopePairs::kAdjacent;
    bool head_norms = false;
    std::optional<uint32_t> pairs;  // none: the whole head
    float magnitude = 1;
    bool saturating = false;  // some inputs are beyond the largest half, and three are not finite
    CacheTypes types;
    RopeAxes axes = RopeAxes::kCachePosition;
    float epsilon = 0.5F;  // of the norms; large enough to show
    bool zero_frequencies = false;
};
Case rotation_case(const RotationShape& shape);
/// Attention that rotates its rows first, and appends them to an F16 cache.
Case rotated_attention_case(const RotationShape& shape, const Scoring& scoring = {});

void add_attention_cases(std::vector<Case>& cases);
void add_image_cases(std::vector<Case>& cases);
/// Those of them that are like an image encoder's.
void add_patch_cases(std::vector<Case>& cases, bool halves);
Case pooling_case();
/// For GetRows and SetRows.
void add_table_cases(std::vector<Case>& cases, std::optional<CacheType> type, uint32_t width);

Case embed_case(const Format& format, uint32_t columns);
Case norm_case(uint32_t rows, uint32_t width, bool picks, bool normalises = true);
Case silu_gate_case(uint32_t rows, uint32_t width);
Case layer_norm_case(uint32_t width, bool weight, bool bias, bool in_place = false);
Case hadamard_case(uint32_t rows, uint32_t width, uint32_t block);

/// The parts of a Blend that are present.
struct BlendShape {
    enum class Result : uint8_t { kApart, kOverInput, kOverAddend };

    uint32_t heads = 1;
    uint32_t width = 0;
    uint32_t gap = 0;  // values between two rows
    bool norm = false;
    bool weight = false;
    bool row_scales = false;
    bool addend = false;
    float soft_cap = 0;
    Result result = Result::kApart;
};
Case blend_case(const BlendShape& shape);

enum class ExpertIds : uint8_t { kDistinct, kAllEqual, kSomeBad, kNone };

struct ExpertShape {
    uint32_t rows;
    uint32_t experts = 5;
    uint32_t used = 2;
    uint32_t outputs = 27;  // so that experts start inside a tile
    bool shared_input = true;
    bool bias = false;
    ExpertIds ids = ExpertIds::kDistinct;
    bool scales = false;
    bool narrows = false;
    uint32_t columns = 0;         // 0: a few hundred
    bool extreme_inputs = false;  // in turn past fp16's range, ordinary, and under that range
};
/// With `whole` numbers every sum is exact.
Case expert_case(const Format& format, const ExpertShape& shape, bool whole);
Case sum_experts_case(uint32_t rows, uint32_t used, uint32_t width, bool residual);

struct BlockShape {
    const Format* gate = &formats::f16;  // and up
    const Format* down = &formats::f16;
    uint32_t width = 40;
    uint32_t hidden_width = 40;
    uint32_t rows = 2;
    uint32_t experts = 5;
    uint32_t used = 2;
    Activation activation = Activation::kSilu;
    bool joined = false;  // the gate and the up projection are one matrix
    bool bias = true;
    bool scales = true;
    bool residual = true;  // otherwise the result replaces the input
    bool bad_id = false;   // in the last row
};
Case expert_block_case(const BlockShape& shape);

/// The runs have these numbers of rows. In turn, they work in place, start from zeros, and move to another state. Those
/// of several rows take a snapshot, as does every fourth. The results are the output and the states.
Case delta_case(const DeltaShape& shape, const std::vector<uint32_t>& runs);

void add_blend_cases(std::vector<Case>& cases);
void add_expert_block_cases(std::vector<Case>& cases);
void add_glu_cases(std::vector<Case>& cases);
void add_route_cases(std::vector<Case>& cases);
void add_delta_cases(std::vector<Case>& cases);
void add_row_cases(std::vector<Case>& cases);      // for ops/rows.h
void add_product_cases(std::vector<Case>& cases);  // for ops/products.h and ops/experts.h

/// One op whose rows go through every sampler setting in turn, `rounds` times.
Case sample_case(uint32_t vocabulary, uint32_t rounds);
Case score_case(uint32_t vocabulary);

}  // namespace vkserve::ops
