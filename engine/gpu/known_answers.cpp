#include "engine/gpu/known_answers.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/base/error.h"
#include "engine/gpu/attention_kernels.h"
#include "engine/gpu/delta_kernels.h"
#include "engine/gpu/expert_kernels.h"
#include "engine/gpu/image_kernels.h"
#include "engine/ops/cases/trial.h"
#include "engine/quant/tiles.h"

namespace vkserve::gpu {
namespace {

using namespace kernels;

// The reference takes about a nanosecond for each term of a product.
constexpr uint32_t kMostTerms = 1 << 24;
constexpr uint32_t kFewestOutputs = 40;
constexpr uint64_t kMostWindowValues = 1 << 22;  // of the keys that a case fills a window with

/// Nothing if the key is another kernel's.
template <typename Kernel>
std::optional<typename Kernel::Constants> constants_of(const PipelineKey& key) {
    typename Kernel::Constants constants;
    if (key.shader != Kernel::kShader || key.constants.size() * 4 != sizeof constants) return std::nullopt;
    std::memcpy(static_cast<void*>(&constants), key.constants.data(), sizeof constants);
    return constants;
}

const Format& format_of(const PipelineKey& key) {
    return **std::ranges::find(all_formats(), key.format, &Format::name);
}

uint32_t count_of(Subgroups subgroups) { return subgroups.threads / subgroups.lanes; }

/// It has a few more outputs than one workgroup's `weight_rows` give, if the reference can afford them.
ops::Case product_case(const PipelineKey& key, const auto& constants, bool norm, uint32_t tokens, uint32_t weight_rows,
                       bool whole_quads = false) {
    const uint32_t segments = constants.gate == kNoGate ? 1 : 2;
    static constexpr std::array kByGate{ops::Epilogue::kResidual, ops::Epilogue::kSiluGate, ops::Epilogue::kGeluGate};
    const uint32_t affordable = kMostTerms / constants.columns / tokens;
    const uint32_t outputs = std::max(std::min(weight_rows, affordable) / segments + 1, kFewestOutputs);
    const ops::SegmentShape segment{&format_of(key), round_up(outputs, 4U) + (whole_quads ? 0 : 1)};
    return ops::matmul_case({.segments = std::vector(segments, segment),
                             .columns = constants.columns,
                             .rows = tokens,
                             .norm = norm,
                             .bias = constants.gate == kNoGate,
                             .epilogue = kByGate.at(constants.gate)});
}

/// Whether the kernel that prepares the op's activations applies a norm.
template <typename Kernel>
bool normalises(std::span<const PipelineKey> op) {
    return std::ranges::any_of(op, [](const PipelineKey& key) {
        const auto constants = constants_of<Kernel>(key);
        return constants && constants->norm;
    });
}

uint32_t index_of(vk::MatrixShape shape, const std::vector<Fragments>& shapes) {
    return static_cast<uint32_t>(std::ranges::find(shapes, shape, &Fragments::shape) - shapes.begin());
}

KnownAnswer matrix_product(const PipelineKey& key, const MatrixProduct::Constants& c, std::span<const PipelineKey> op,
                           const Ladder& ladder) {
    const vk::MatrixShape shape = c.fragments.shape;
    const auto& shapes = ladder.matrix_products;
    const uint32_t subgroups = count_of(c.subgroups);
    const MatrixTiling tiling{index_of(shape, shapes), subgroups, c.split, c.a_tiles, c.b_tiles, c.turns,
                              c.narrows != 0};
    const bool norm = c.norm || normalises<Narrow>(op);
    KnownAnswer known{product_case(key, c, norm, c.narrows ? 1 : c.b_tiles * shape.n - 1,
                                   subgroups / c.split * c.a_tiles * shape.m, c.aligned),
                      {.matrix_products = shapes, .subnormal_halves = c.subnormal != 0},
                      {.matrix = tiling}};
    const MatrixTiling plain = plain_tiling(tiling.parts(), c.gate != kNoGate);
    if (ladder.deterministic && tiling != plain) known.twin = Tuning{.matrix = plain};
    return known;
}

std::optional<KnownAnswer> for_product(const PipelineKey& key, std::span<const PipelineKey> op, const Ladder& ladder) {
    if (const auto c = constants_of<MatrixProduct>(key)) return matrix_product(key, *c, op, ladder);
    if (const auto c = constants_of<OneRowProduct>(key)) {
        return KnownAnswer{product_case(key, *c, c->norm, c->tokens, c->passes * c->tiles * kTileRows),
                           {.one_row = true},
                           {.one_row = OneRowTiling{count_of(c->subgroups), c->tiles, c->passes}}};
    }
    if (const auto c = constants_of<TiledProduct>(key)) {
        const BatchTiling tiling{count_of(c->subgroups), c->split, c->tiles, c->tokens};
        const uint32_t weight_rows = tiling.subgroups / c->split * c->tiles * kTileRows;
        return KnownAnswer{product_case(key, *c, normalises<TiledInput>(op), c->tokens + 1, weight_rows),
                           {.tiled_product = true},
                           {.batch = tiling}};
    }
    if (const auto c = constants_of<BaselineProduct>(key)) {
        return KnownAnswer{product_case(key, *c, false, c->tokens, 2 * kTileRows), {.deterministic = c->precise != 0}};
    }
    return std::nullopt;
}

ops::CacheTypes types_of(const auto& constants) {
    return {static_cast<ops::CacheType>(constants.key_type), static_cast<ops::CacheType>(constants.value_type)};
}

ops::Heads heads_of(const HeadConstants& heads) {
    return {.query = heads.kv_heads * heads.group, .kv = heads.kv_heads, .size = heads.head_size};
}

ops::Scoring scoring_of(const ScoringConstants& scoring) {
    return {scoring.causal != 0, scoring.window, scoring.soft_cap, scoring.sinks != 0};
}

ops::Case attention_case(const auto& constants, const std::vector<ops::RunShape>& runs, bool fused = true) {
    return ops::attention_case({.heads = heads_of(constants.heads),
                                .runs = runs,
                                .fused = fused,
                                .types = types_of(constants.heads),
                                .scoring = scoring_of(constants.scoring)});
}

/// Where a window hides the first pages. Nothing if there is none, or if the reference cannot afford it.
std::optional<uint32_t> position_past_window(const auto& constants) {
    const uint32_t window = constants.scoring.window;
    const uint64_t values = uint64_t{window} * constants.heads.kv_heads * constants.heads.head_size;
    return window > 0 && values <= kMostWindowValues ? std::optional(window + window / 4 + 21) : std::nullopt;
}

KnownAnswer with_window(KnownAnswer known, const auto& constants, bool fused = true) {
    if (const auto position = position_past_window(constants)) {
        known.further.push_back(attention_case(constants, {{*position, 2}}, fused));
    }
    return known;
}

/// With segments, the rows see three or more, which are spread over workgroups and, in the twin, taken in turn.
KnownAnswer fused_attention(const auto& constants, ops::RunShape run, const Ladder& ladder) {
    const auto [tile, first_tiles] = constants.segments;
    if (tile == 0) return {attention_case(constants, {run}), ladder};
    run.first_position = std::max(run.first_position, 2 * first_tiles * tile - run.rows / 2);
    return {.test = attention_case(constants, {run}),
            .ladder = ladder,
            .tuning = {.spreads_segments = true},
            .twin = Tuning{.spreads_segments = false}};
}

ops::RotationShape rotation_shape(const RotationConstants& rotation, ops::Heads heads, ops::CacheTypes types) {
    using enum ops::RopeAxes;
    static constexpr std::array kByCount{kCachePosition, kOne, kVision, kInterleaved};
    return {.heads = heads,
            .runs = {{300, 1}, {17, 1}},
            .pairing = rotation.adjacent ? ops::RopePairs::kAdjacent : ops::RopePairs::kHalves,
            .head_norms = rotation.norm != 0,
            .pairs = rotation.pairs,
            .types = types,
            .axes = kByCount.at(std::min<size_t>(rotation.axes, kByCount.size() - 1)),
            .epsilon = rotation.query_epsilon};
}

std::optional<KnownAnswer> for_attention(const PipelineKey& key, const Ladder& ladder) {
    if (const auto c = constants_of<Rotate>(key)) {
        const ops::Heads heads{.query = c->query_heads, .kv = c->kv_heads, .size = c->head_size};
        return KnownAnswer{ops::rotation_case(rotation_shape(c->rotation, heads, types_of(*c)))};
    }
    if (const auto c = constants_of<DecodeAttention>(key)) {
        ops::RotationShape shape = rotation_shape(c->rotation, heads_of(c->heads), {});
        const auto test = [&] {
            return c->rotate ? ops::rotated_attention_case(shape, scoring_of(c->scoring))
                             : attention_case(*c, shape.runs);
        };
        KnownAnswer known{test(), ladder, {.decode = DecodeTiling{count_of(c->subgroups), 8 * c->heads.kv_heads}}};
        if (const auto position = position_past_window(*c)) {
            shape.runs = {{*position, 1}};
            known.further.push_back(test());
        }
        return known;
    }
    if (const auto c = constants_of<MatrixAttention>(key))
        return with_window(fused_attention(*c, {140, 19}, ladder), *c);
    if (const auto c = constants_of<SubgroupAttention>(key)) {
        const uint32_t subgroups = count_of(c->subgroups);
        const uint32_t workgroups = 16 * c->heads.kv_heads * c->heads.group;  // enough to split the positions
        const SubgroupAttentionTiling tiling{subgroups,  c->split,     c->heads_at_once,
                                             c->sharers, c->positions, workgroups};
        return with_window({attention_case(*c, {{150, subgroups / c->split + 1}}),
                            {.subgroup_attention = true},
                            {.subgroup_attention = tiling}},
                           *c);
    }
    if (const auto c = constants_of<BaselineAttention>(key)) {
        return with_window(fused_attention(*c, {150, 3}, {.deterministic = ladder.deterministic}), *c);
    }
    if (const auto c = constants_of<AttentionMix>(key))
        return with_window({attention_case(*c, {{150, 3}}, false)}, *c, false);
    if (key.shader == MergeSplits::kShader) {
        return KnownAnswer{ops::attention_case({.heads = {4, 2, 64}, .runs = {{150, 3}}})};
    }
    return std::nullopt;
}

/// For a kernel whose variants are all arguments of one pipeline.
KnownAnswer all_of(void (*add_cases)(std::vector<ops::Case>&)) {
    std::vector<ops::Case> cases;
    add_cases(cases);
    return {.test = cases.front(), .further = {cases.begin() + 1, cases.end()}};
}

/// Each expert has a full team and one of a single slot. The further case has bad ids, and experts without slots.
KnownAnswer expert_matrix_product(const PipelineKey& key, const MatrixExpertProduct::Constants& c,
                                  const Ladder& ladder) {
    const vk::MatrixShape shape = c.fragments.shape;
    const auto& shapes = ladder.matrix_products;
    const MatrixTiling tiling{index_of(shape, shapes), count_of(c.subgroups), c.split, c.a_tiles, c.b_tiles, c.turns};
    const uint32_t outputs = tiling.subgroups / c.split * c.a_tiles * shape.m + kTileRows;
    const ops::ExpertShape full{.rows = c.b_tiles * shape.n + 1,
                                .experts = 2,
                                .outputs = outputs,
                                .bias = true,
                                .scales = true,
                                .narrows = true,
                                .columns = c.columns};
    const ops::ExpertShape sparse{.rows = 2,
                                  .outputs = kFewestOutputs,
                                  .shared_input = false,
                                  .ids = ops::ExpertIds::kSomeBad,
                                  .narrows = true,
                                  .columns = c.columns};
    KnownAnswer known{
        .test = ops::expert_case(format_of(key), full, false),
        .ladder = {.matrix_products = shapes, .subnormal_halves = c.subnormal != 0, .matrix_experts = true},
        .tuning = {.experts = tiling},
        .further = {ops::expert_case(format_of(key), sparse, false)}};
    const MatrixTiling plain = plain_tiling(tiling.parts(), false);
    if (ladder.deterministic && tiling != plain) known.twin = Tuning{.experts = plain};
    return known;
}

/// Each of the two kernels has a case in which the other is small. The further case lacks what is optional, and has
/// a bad id.
KnownAnswer expert_block(ops::BlockShape shape, const Tuning& tuning) {
    shape.experts = shape.rows * shape.used + 1;
    const ops::Case full = ops::expert_block_case(shape);
    shape.joined = true;
    shape.bias = shape.scales = shape.residual = false;
    shape.bad_id = true;
    return {.test = full, .ladder = {.one_row = true}, .tuning = tuning, .further = {ops::expert_block_case(shape)}};
}

std::optional<KnownAnswer> for_experts(const PipelineKey& key, const Ladder& ladder) {
    if (const auto c = constants_of<MatrixExpertProduct>(key)) return expert_matrix_product(key, *c, ladder);
    if (const auto c = constants_of<ExpertProduct>(key)) {
        const ops::ExpertShape teams{.rows = 9, .bias = true, .scales = true, .columns = c->columns};
        const ops::ExpertShape alone{.rows = 1, .shared_input = false, .columns = c->columns};
        return KnownAnswer{.test = ops::expert_case(format_of(key), teams, false),
                           .further = {ops::expert_case(format_of(key), alone, false)}};
    }
    if (const auto c = constants_of<OneRowExpertProduct>(key)) {
        const ops::ExpertShape shape{
            .rows = 2, .outputs = 43, .bias = true, .scales = true, .narrows = true, .columns = c->columns};
        return KnownAnswer{ops::expert_case(format_of(key), shape, false), {.one_row = true}};
    }
    if (const auto c = constants_of<ExpertGateUp>(key)) {
        return expert_block({.gate = &format_of(key),
                             .width = c->crew.columns,
                             .activation = static_cast<ops::Activation>(c->activation)},
                            {.expert_gate = CrewTiling{count_of(c->crew.subgroups), c->crew.tiles}});
    }
    if (const auto c = constants_of<ExpertDown>(key)) {
        return expert_block({.down = &format_of(key), .hidden_width = c->crew.columns, .used = c->used},
                            {.expert_down = CrewTiling{count_of(c->crew.subgroups) / c->used, c->crew.tiles}});
    }
    if (key.shader == RouteExperts::kShader) return all_of(ops::add_route_cases);
    if (key.shader == SumExperts::kShader) {
        return KnownAnswer{.test = ops::sum_experts_case(3, 8, 257, true),
                           .further = {ops::sum_experts_case(2, 2, 129, false)}};
    }
    return std::nullopt;
}

std::optional<KnownAnswer> for_rows(const PipelineKey& key) {
    if (const auto c = constants_of<Embed>(key)) return KnownAnswer{ops::embed_case(format_of(key), c->columns)};
    if (const auto c = constants_of<Norm>(key)) return KnownAnswer{ops::norm_case(5, 576, c->picks, c->normalises)};
    if (const auto c = constants_of<Hadamard>(key)) return KnownAnswer{ops::hadamard_case(3, 3 * c->block, c->block)};
    if (key.shader == "rows/glu") return all_of(ops::add_glu_cases);
    if (const auto c = constants_of<Blend>(key)) {
        KnownAnswer known = all_of(ops::add_blend_cases);
        known.tuning.blend_threads = c->threads;
        return known;
    }
    if (key.shader == "rows/layer_norm") return KnownAnswer{ops::layer_norm_case(257, true, true)};
    if (const auto c = constants_of<DeltaCarry>(key)) {
        return KnownAnswer{ops::delta_case({2, 4, c->layer.head_size, c->layer.taps}, {3 * c->chunk_rows + 5, 9, 1}),
                           {.fast_delta = true},
                           {.delta = DeltaTiling{c->chunk_rows, c->columns, c->layer.workgroup.threads}}};
    }
    if (const auto c = constants_of<DeltaStep>(key)) {
        return KnownAnswer{ops::delta_case({2, 4, c->head_size, c->taps}, {1, 1, 1, 1}), {.fast_delta = true}};
    }
    if (const auto c = constants_of<DeltaGate>(key)) {  // the last of the scan's four
        return KnownAnswer{ops::delta_case({2, 4, c->head_size, c->taps}, {9, 1, 2})};
    }
    // At a vocabulary that nobody has tried, rounding may decide one row's draw, which counts twice.
    if (const auto c = constants_of<Draw>(key)) return KnownAnswer{ops::sample_case(c->vocabulary, 1), {}, {}, 2};
    if (const auto c = constants_of<Score>(key)) return KnownAnswer{ops::score_case(c->vocabulary)};
    return std::nullopt;
}

std::vector<ops::Case> table_cases(const TableKernel::Constants& table, std::string_view op) {
    std::vector<ops::Case> cases;
    if (table.type == TableKernel::kF32) {
        ops::add_table_cases(cases, std::nullopt, 129);
    } else {
        ops::add_table_cases(cases, static_cast<ops::CacheType>(table.type), table.head_size);
    }
    std::erase_if(cases, [op](const ops::Case& test) { return test.op != op; });
    return cases;
}

std::optional<KnownAnswer> for_images(const PipelineKey& key) {
    std::vector<ops::Case> cases;
    if (const auto c = constants_of<Im2Col>(key)) ops::add_patch_cases(cases, c->halves);
    if (key.shader == Pool::kShader) cases = {ops::pooling_case()};
    if (const auto c = constants_of<GetRows>(key)) cases = table_cases(*c, "GET_ROWS");
    if (const auto c = constants_of<SetRows>(key)) cases = table_cases(*c, "SET_ROWS");
    if (cases.empty()) return std::nullopt;
    return KnownAnswer{.test = cases.front(), .further = {cases.begin() + 1, cases.end()}};
}

void expect_pass(Executor& executor, const ops::Case& test, double slack) {
    ops::CaseResult result = test.run(executor);
    result.tolerance += slack;
    if (result.passed()) return;
    fail("wrong result for {} {}: error {:.3g}, tolerance {:.3g}{}{}", test.op, test.name, result.error,
         result.tolerance, result.problem.empty() ? "" : "; it ", result.problem);
}

std::vector<uint32_t> bits_of(Executor& executor, const ops::Case& test, const Tuning& tuning) {
    executor.set_tuning(tuning);
    ops::Trial trial(executor);
    trial.run(test.stage(trial));
    return trial.result<uint32_t>();
}

}  // namespace

std::optional<KnownAnswer> known_answer_for(const PipelineKey& key, std::span<const PipelineKey> op,
                                            const Ladder& ladder) {
    if (auto found = for_product(key, op, ladder)) return found;
    if (auto found = for_attention(key, ladder)) return found;
    if (auto found = for_experts(key, ladder)) return found;
    if (auto found = for_images(key)) return found;
    return for_rows(key);
}

void expect_known_answer(Executor& executor, const ops::Case& test) { expect_pass(executor, test, 0); }

void expect_known_answer(Executor& executor, const KnownAnswer& known) {
    executor.set_ladder(known.ladder);
    executor.set_tuning(known.tuning);
    expect_pass(executor, known.test, known.slack);
    for (const ops::Case& test : known.further) expect_pass(executor, test, known.slack);
    if (known.twin && bits_of(executor, known.test, known.tuning) != bits_of(executor, known.test, *known.twin)) {
        fail("the bits of {} {} depend on how its work is shared out", known.test.op, known.test.name);
    }
}

const char* rung_of(const PipelineKey& key) {
    const auto is_wide = [](const std::optional<Workgroup>& group) {
        return group && group->threads > kBaselineThreads;
    };
    if (key.shader == OneRowProduct::kShader || key.shader == OneRowExpertProduct::kShader ||
        key.shader == ExpertGateUp::kShader || key.shader == ExpertDown::kShader || is_wide(constants_of<Blend>(key)))
        return rungs::kOneRowProduct;
    if (key.shader == TiledProduct::kShader || key.shader == TiledInput::kShader) return rungs::kTiledProduct;
    if (key.shader == SubgroupAttention::kShader) return rungs::kSubgroupAttention;
    if (key.shader == MatrixProduct::kShader || key.shader == Narrow::kShader) return rungs::kMatrixProduct;
    if (key.shader == DeltaSolve::kShader || key.shader == DeltaCarry::kShader || key.shader == DeltaStep::kShader)
        return rungs::kFastDelta;
    if (key.shader == MatrixExpertProduct::kShader || is_wide(constants_of<FormTeams>(key)))
        return rungs::kMatrixExperts;
    if (key.shader == MatrixAttention::kShader) return rungs::kMatrixAttention;
    if (key.shader == DecodeAttention::kShader || key.shader == Touch::kShader) return rungs::kDecodeAttention;
    return rungs::kBaseline;
}

}  // namespace vkserve::gpu
