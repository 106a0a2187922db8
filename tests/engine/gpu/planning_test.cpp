// Which launches and barriers ops become, on an invented device.

#include <gmock/gmock.h>

#include <set>

#include "engine/base/error.h"
#include "engine/gpu/hazards.h"
#include "engine/gpu/known_answers.h"
#include "engine/gpu/lowering.h"
#include "engine/gpu/profiles.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/reference.h"
#include "engine/quant/tiles.h"
#include "tests/engine/gpu/invented_gpu.h"

namespace vkserve::gpu {
namespace {

using ops::Region;
using testing::ElementsAre;

std::vector<bool> barriers_before(const std::vector<Stage>& stages) {
    HazardTracker tracker;
    std::vector<bool> barriers(stages.size());
    for (size_t i = 0; i < stages.size(); ++i) barriers[i] = tracker.needs_barrier(stages[i]);
    return barriers;
}

Stage reading(Region region) { return {.reads = {region}}; }
Stage writing(Region region) { return {.writes = {region}}; }

TEST(Hazards, EachKindNeedsABarrierDownToOneByte) {
    const Region some{100, 50};
    const Region last_byte{149, 1};
    EXPECT_THAT(barriers_before({writing(some), reading(last_byte)}), ElementsAre(false, true));
    EXPECT_THAT(barriers_before({reading(some), writing(last_byte)}), ElementsAre(false, true));
    EXPECT_THAT(barriers_before({writing(last_byte), writing(some)}), ElementsAre(false, true));
}

TEST(Hazards, ReadsNeighboursAndEmptyRangesNeedNone) {
    EXPECT_THAT(
        barriers_before({reading({0, 8}), reading({0, 8}), writing({8, 8}), writing({16, 8}), writing({20, 0})}),
        testing::Each(false));
}

TEST(Hazards, ReachBackToTheLastBarrierAndNoFurther) {
    EXPECT_THAT(barriers_before({writing({0, 4}), writing({4, 4}), reading({0, 4}), reading({4, 4}), writing({0, 4})}),
                ElementsAre(false, false, true, false, true));
}

/// The highest and the lowest, in both modes, and that of a device without matrices.
std::vector<Ladder> ladders() {
    std::vector<Ladder> all{
        kFullLadder,
        kFullLadder,
        {},
        {},
        Ladder{.one_row = true, .tiled_product = true, .subgroup_attention = true, .fast_delta = true}};
    all[1].deterministic = all[3].deterministic = true;
    return all;
}

/// Hands out regions that are far apart.
struct Addresses {
    Region region() { return {next += uint64_t{1} << 32, 1 << 30}; }
    ops::Matrix matrix(const Format& format, uint32_t rows, uint32_t columns) {
        const Region data{weights, ceil_div(rows, kTileRows) * tile_bytes(format, columns)};
        weights += data.bytes;
        return {&format, rows, columns, data, true};
    }

    static constexpr uint64_t kScratch = uint64_t{1} << 44;
    static constexpr uint64_t kWeights = uint64_t{1} << 45;
    uint64_t next = 0;
    uint64_t weights = kWeights;
};

std::vector<Stage> lowered(const std::vector<ops::Op>& ops, const Ladder& ladder = kFullLadder) {
    const vk::Snapshot device = invented_gpu(32);
    const Tuning tuning;
    Lowering lowering(device, ladder, tuning, Addresses::kScratch);
    for (const ops::Op& op : ops) lowering.add(op);
    return std::move(lowering).stages();
}

/// Of each stage's first launch.
std::vector<std::string_view> shaders(const std::vector<ops::Op>& ops) {
    std::vector<std::string_view> names;
    for (const Stage& stage : lowered(ops)) names.push_back(stage.launches.at(0).pipeline.shader);
    return names;
}

/// No number is 0 or a multiple of 4096, with which two of them could look like an address.
std::vector<ops::Op> row_by_row_ops(uint32_t rows) {
    Addresses at;
    const ops::Table table{ops::CacheType::kQ8, at.region(), 999, 96};
    const auto view = [&] { return ops::View{at.region(), 1, {1, 1, 99, 1}}; };
    return {
        ops::GetRows{table, at.region(), at.region(), rows},
        ops::SetRows{table, at.region(), at.region(), rows},
        ops::LayerNorm{at.region(), at.region(), 1, at.region(), at.region(), rows, 999},
        ops::Blend{ops::RmsNorm{at.region(), 0.1F}, at.region(), 0.1F, 0.1F, 0.1F, at.region(), at.region(),
                   at.region(), rows, 3, 99, 999},
        ops::SoftMax{1, at.region(), at.region(), at.region(), at.region(), rows, 999},
        ops::Glu{ops::Activation::kGelu, 7, 1, at.region(), at.region(), at.region(), rows, 999, 999},
        ops::TopK{at.region(), at.region(), at.region(), rows, 9999, 99},
        ops::BatchedMatmul{&formats::f16, view(), view(), at.region(), {}, rows, 99, 99},
        ops::Route{ops::Gating::kSigmoid, true, true, 1, at.region(), at.region(), at.region(), at.region(), rows, 9,
                   2},
        ops::ExpertMatmul{at.matrix(formats::q4_k, 9 * 99, 256), at.region(), at.region(), true, at.region(),
                          at.region(), rows, 9, 2, at.region(), true},
        ops::ExpertMatmul{at.matrix(formats::q4_k, 33 * 104, 768), at.region(), at.region(), false, at.region(),
                          at.region(), rows, 33, 2, at.region(), true},
        ops::SumExperts{true, at.region(), at.region(), at.region(), rows, 2, 999},
    };
}

ops::ExpertBlock expert_block(Addresses& at, uint32_t rows) {
    const auto weights = [&](const Format& format, uint32_t outputs, uint32_t columns) {
        return ops::ExpertWeights{at.matrix(format, 33 * outputs, columns), at.region(), at.region()};
    };
    return {weights(formats::q4_k, 256, 768),
            weights(formats::q4_k, 256, 768),
            weights(formats::q6_k, 768, 256),
            ops::Activation::kGeluQuick,
            7,
            1,
            true,
            at.region(),
            at.region(),
            at.region(),
            at.region(),
            at.region(),
            at.region(),
            at.region(),
            rows,
            33,
            3};
}

std::vector<ops::Op> one_of_each_op(uint32_t rows) {
    Addresses at;
    const auto norm = [&] { return ops::RmsNorm{at.region(), 0}; };
    const ops::Heads heads{32, 8, 128};
    const ops::PagedKv cache{at.region(), at.region(), at.region(), at.region()};
    const auto attention = [&](bool fused) {
        ops::Attention op{heads, 0.1F, fused, at.region(), cache, at.region(), at.region(), rows, 1, rows, 4096};
        op.sinks = at.region();
        return op;
    };
    const ops::RotateAndCache rotation{
        heads, norm(), norm(), {}, at.region().first(768), 0, at.region(), at.region(), cache, rows, 3, at.region()};
    ops::Attention decode = attention(true);
    decode.run_count = rows;
    decode.max_run = 1;
    decode.rotation = rotation;
    const auto delta_net = [&](uint32_t runs, bool single_rows) {
        return ops::DeltaNet{{16, 48, 128, 4}, at.region(), at.region(), at.region(), norm(), at.region(), at.region(),
                             at.region(),      at.region(), at.region(), rows,        runs,   single_rows};
    };
    const ops::Patches patches{at.region(), rows, 1, {}, {9, 3, 1, 1}, {9, 3, 1, 1}};
    std::vector<ops::Op> all{
        ops::Embed{at.matrix(formats::q4_k, 1000, 4096), at.region(), at.region(), at.region(), rows},
        ops::Norm{norm(), at.region(), at.region(), at.region(), rows, 4096},
        ops::Matmul{{at.matrix(formats::q4_k, 4096, 4096), at.matrix(formats::q6_k, 1024, 4096)},
                    norm(),
                    at.region(),
                    ops::Epilogue::kResidual,
                    at.region(),
                    at.region(),
                    rows},
        ops::Hadamard{at.region(), rows, 4096, 64},
        rotation,
        decode,
        attention(true),
        attention(false),
        ops::Sample{at.region(), at.region(), at.region(), at.region(), at.region(), at.region(), rows, 1000},
        ops::Score{at.region(), at.region(), at.region(), rows, 1000},
        ops::RotateAndCache{{32, 0, 128}, norm(), {}, {}, {}, 1, at.region(), at.region(), cache, rows},
        delta_net(ceil_div(rows, 100U), false),
        delta_net(rows, true),
        expert_block(at, rows),
        ops::Blend{.norm = norm(), .in = at.region(), .out = at.region(), .rows = rows, .width = 3839, .stride = 3839},
        ops::Im2Col{patches, true, at.region()},
        ops::Conv2d{patches, 5, true, at.region(), at.region(), at.region()},
        ops::Pool2d{patches, ops::Pooling::kAverage, at.region()},
    };
    std::ranges::move(row_by_row_ops(rows), std::back_inserter(all));
    return all;
}

bool declares(const Stage& stage, uint64_t address) {
    const auto holds = [&](Region region) { return address - region.address < region.bytes; };
    return std::ranges::any_of(stage.reads, holds) || std::ranges::any_of(stage.writes, holds);
}

// No driver or layer would show a barrier that is missing because a stage left a range out.
TEST(Lowering, DeclaresEveryAddressThatItPasses) {
    int checked = 0;
    for (const Ladder& ladder : ladders()) {
        for (const uint32_t rows : {1, 3, 200}) {
            for (const Stage& stage : lowered(one_of_each_op(rows), ladder)) {
                for (const Launch& launch : stage.launches) {
                    const auto words =
                        std::bit_cast<std::array<uint64_t, vk::kArgumentBytes / 8>>(launch.argument_storage);
                    for (const uint64_t word : words) {
                        // Two 32-bit arguments can look like an address, but not like an aligned one.
                        if (word < uint64_t{1} << 32 || word >= Addresses::kWeights || word % 4096 != 0) continue;
                        if (word < Addresses::kScratch && word >> 32 > 120) continue;
                        EXPECT_TRUE(declares(stage, word)) << launch.pipeline.shader << " " << std::hex << word;
                        ++checked;
                    }
                }
            }
        }
    }
    EXPECT_GT(checked, 300);
}

std::set<PipelineKey> pipelines_of(const std::vector<ops::Op>& ops, const Ladder& ladder = kFullLadder) {
    std::set<PipelineKey> keys;
    for (const Stage& stage : lowered(ops, ladder)) {
        for (const Launch& launch : stage.launches) keys.insert(launch.pipeline);
    }
    return keys;
}

TEST(Lowering, NeedsNoNewPipelineForASmallerStep) {
    std::vector<ops::Op> largest = one_of_each_op(600);
    for (const ops::Op& op : one_of_each_op(600)) std::ranges::move(smaller_variants(op), std::back_inserter(largest));
    for (const Ladder& ladder : ladders()) {
        const std::set<PipelineKey> built = pipelines_of(largest, ladder);
        for (uint32_t rows = 1; rows < 600; ++rows) {
            EXPECT_TRUE(std::ranges::includes(built, pipelines_of(one_of_each_op(rows), ladder))) << rows << " rows";
        }
    }
}

std::vector<PipelineKey> keys_of(const ops::Op& op, const Ladder& ladder, const Tuning& tuning = {}) {
    const vk::Snapshot device = invented_gpu(32);
    Lowering lowering(device, ladder, tuning, Addresses::kScratch);
    lowering.add(op);
    std::vector<PipelineKey> keys;
    for (const Stage& stage : std::move(lowering).stages()) {
        for (const Launch& launch : stage.launches) keys.push_back(launch.pipeline);
    }
    return keys;
}

/// Those that the case would run on a GPU, which finds random weights fit for halves.
std::vector<PipelineKey> keys_of(const KnownAnswer& known) {
    const auto host = ops::make_reference_executor();
    ops::Trial trial(*host);
    ops::Op op = known.test.stage(trial);
    if (auto* product = std::get_if<ops::Matmul>(&op)) {
        for (ops::Matrix& matrix : product->segments) matrix.typical = matrix.fits_half = true;
    }
    if (auto* product = std::get_if<ops::ExpertMatmul>(&op))
        product->weights.typical = product->weights.fits_half = true;
    return keys_of(op, known.ladder, known.tuning);
}

template <typename... Kinds>
bool is_any_of(const ops::Op& op) {
    return (std::holds_alternative<Kinds>(op) || ...);
}

// Lavapipe gets one small tiling, so no run there would show a case that misses a GPU's.
TEST(KnownAnswers, RunTheVeryPipelinesOfAModel) {
    std::vector<ops::Op> largest = one_of_each_op(200);
    std::erase_if(largest, [](const ops::Op& op) {  // no model uses these
        return is_any_of<ops::SoftMax, ops::TopK, ops::BatchedMatmul, ops::Conv2d>(op);
    });
    Addresses at;
    ops::Matrix gate = at.matrix(formats::q4_k, 14336, 1024);
    gate.typical = 1;
    const ops::Matrix odd_head = at.matrix(formats::q6_k, 49153, 512);
    largest.emplace_back(ops::Matmul{{gate, gate}, {}, {}, ops::Epilogue::kSiluGate, at.region(), at.region(), 200});
    largest.emplace_back(ops::Matmul{{gate, gate}, {}, {}, ops::Epilogue::kGeluGate, at.region(), at.region(), 3});
    largest.emplace_back(ops::Matmul{{odd_head}, {}, {}, ops::Epilogue::kStore, at.region(), at.region(), 20});
    for (const Ladder& ladder : ladders()) {
        std::set<PipelineKey> wanted;
        std::set<PipelineKey> run;
        for (const ops::Op& whole : largest) {
            std::vector<ops::Op> sizes = smaller_variants(whole);
            sizes.push_back(whole);
            for (const ops::Op& op : sizes) {
                const std::vector<PipelineKey> keys = keys_of(op, ladder);
                for (const PipelineKey& key : keys) {
                    const auto known = wanted.insert(key).second ? known_answer_for(key, keys, ladder) : std::nullopt;
                    if (known) std::ranges::move(keys_of(*known), std::inserter(run, run.end()));
                }
            }
        }
        EXPECT_GT(wanted.size(), 15);
        for (const PipelineKey& key : wanted) {
            EXPECT_TRUE(run.contains(key)) << key.shader << " " << testing::PrintToString(key.constants);
        }
    }
}

TEST(Lowering, PreparesAFusedRotationToRunAloneToo) {
    const auto ops = one_of_each_op(1);
    const auto fused = std::ranges::find_if(ops, [](const ops::Op& op) {
        return std::holds_alternative<ops::Attention>(op) && std::get<ops::Attention>(op).rotation;
    });
    ASSERT_NE(fused, ops.end());
    EXPECT_THAT(pipelines_of(smaller_variants(*fused)),
                testing::Contains(testing::Field(&PipelineKey::shader, "attention/rotate")));
}

TEST(Lowering, PreparesAttentionForShortContextsToo) {
    ops::Attention op{.heads = {32, 8, 128}, .rows = 1, .run_count = 1, .max_run = 1, .max_context = 16384};
    const Ladder ladder{.subgroup_attention = true};
    std::vector<PipelineKey> prepared;
    for (const ops::Op& size : smaller_variants(op)) prepared.push_back(keys_of(size, ladder).front());
    const PipelineKey deep = keys_of(op, ladder).front();
    op.max_context = 512;
    const PipelineKey shallow = keys_of(op, ladder).front();
    EXPECT_NE(shallow, deep);
    EXPECT_THAT(prepared, testing::Contains(shallow));
}

TEST(Lowering, RotatesManyLargeHeadsApartFromTheirAttention) {
    const auto shaders_for = [](ops::Heads heads) {
        ops::Attention op{.heads = heads, .rows = 1, .run_count = 1, .max_run = 1, .max_context = 100};
        op.rotation = ops::RotateAndCache{.heads = heads, .rows = 1};
        return shaders({op});
    };
    EXPECT_THAT(shaders_for({32, 8, 128}), ElementsAre("rows/touch", "attention/decode"));
    EXPECT_THAT(shaders_for({24, 4, 256}), ElementsAre("attention/rotate", "attention/decode"));
}

TEST(Lowering, JoinsAdjacentSegmentsOfOneFormat) {
    Addresses at;
    const ops::Matmul qkv{.segments = {at.matrix(formats::q4_k, 64, 256), at.matrix(formats::q4_k, 16, 256),
                                       at.matrix(formats::q6_k, 16, 256)},
                          .rows = 1};
    EXPECT_THAT(lowered({qkv}).at(0).launches,
                ElementsAre(testing::Field(&Launch::weight_rows, 80), testing::Field(&Launch::weight_rows, 16)));
}

TEST(Lowering, GivesFewSlotsTheOneRowKernelIfTheyMayBeNarrowed) {
    Addresses at;
    ops::ExpertMatmul op{
        at.matrix(formats::q4_k, 16 * 64, 256), {}, at.region(), true, at.region(), at.region(), 1, 16, 4};
    const auto shader = [&](const Ladder& ladder) {
        return lowered({op}, ladder).back().launches.at(0).pipeline.shader;
    };
    EXPECT_EQ(shader(kFullLadder), "experts/product");
    op.narrows = true;
    EXPECT_EQ(shader(kFullLadder), "experts/one_row");
    EXPECT_EQ(shader({.one_row = true, .deterministic = true}), "experts/product");
    op.rows = 8;
    EXPECT_EQ(shader({.one_row = true}), "experts/product");
}

/// Qwen3-30B-A3B's gate.
ops::ExpertMatmul expert_gate(Addresses& at, uint32_t rows) {
    return {.weights = at.matrix(formats::q4_k, 128 * 768, 2048),
            .ids = at.region(),
            .in = at.region(),
            .out = at.region(),
            .rows = rows,
            .experts = 128,
            .used = 8,
            .narrows = true};
}

TEST(Lowering, GivesExpertsMatricesOnlyWhereTheySuit) {
    Addresses at;
    const auto shader = [&](const std::function<void(ops::ExpertMatmul&, Ladder&)>& change) {
        ops::ExpertMatmul op = expert_gate(at, 32);
        Ladder ladder = kFullLadder;
        change(op, ladder);
        return lowered({op}, ladder).back().launches.at(0).pipeline.shader;
    };
    EXPECT_EQ(shader([](auto&, auto&) {}), "experts/matrix");
    EXPECT_EQ(shader([](auto& op, auto&) { op.rows = 15; }), "experts/one_row");
    EXPECT_EQ(shader([](auto& op, auto& ladder) { op.rows = ladder.deterministic = true; }), "experts/matrix");
    EXPECT_EQ(shader([](auto& op, auto&) { op.narrows = false; }), "experts/product");
    EXPECT_EQ(shader([](auto& op, auto&) { op.weights.fits_half = false; }), "experts/product");
    EXPECT_EQ(shader([](auto& op, auto&) { op.weights.rows = 128 * 764; }), "experts/product");
    EXPECT_EQ(shader([](auto& op, auto&) { op.out.address += 4; }), "experts/product");
    EXPECT_EQ(shader([](auto&, auto& ladder) { ladder.matrix_experts = false; }), "experts/product");
    EXPECT_EQ(shader([](auto&, auto& ladder) { ladder.matrix_products.clear(); }), "experts/product");
}

TEST(Lowering, RunsABlockOfExpertsInTwoDispatchesOnlyWhereThoseSuit) {
    Addresses at;
    const auto is_fused = [&](const std::function<void(ops::ExpertBlock&, Ladder&)>& change) {
        ops::ExpertBlock op = expert_block(at, 10);
        Ladder ladder = kFullLadder;
        change(op, ladder);
        return lowered({op}, ladder).size() == 2;
    };
    EXPECT_TRUE(is_fused([](auto&, auto&) {}));
    EXPECT_FALSE(is_fused([](auto& op, auto&) { op.rows = 11; }));
    EXPECT_FALSE(is_fused([](auto&, auto& ladder) { ladder.deterministic = true; }));
    EXPECT_FALSE(is_fused([](auto&, auto& ladder) { ladder.one_row = false; }));
    EXPECT_FALSE(is_fused([](auto& op, auto&) { op.up->matrix.format = &formats::q5_k; }));
    EXPECT_FALSE(is_fused([](auto& op, auto&) { op.up->scales = {}; }));
}

TEST(Lowering, RefusesABlockOfExpertsWhoseMatricesDisagree) {
    Addresses at;
    ops::ExpertBlock op = expert_block(at, 1);
    op.up.reset();
    EXPECT_THAT(
        [&] { lowered({op}); },
        testing::ThrowsMessage<Error>(testing::HasSubstr("ExpertBlock::gate is 8448 x 768, but must be 16896 x 768")));
}

TEST(Lowering, SortsSlotsAndNarrowsInputsAgainOnlyIfTheyMayHaveChanged) {
    Addresses at;
    const ops::ExpertMatmul gate = expert_gate(at, 512);
    ops::ExpertMatmul up = gate;
    up.weights = at.matrix(formats::q4_k, 128 * 768, 2048);
    up.out = at.region();
    ops::ExpertMatmul down = up;
    down.weights = at.matrix(formats::q6_k, 128 * 2048, 768);
    down.shared_input = false;
    down.in = std::exchange(down.out, at.region());
    const auto writing = [&](Region out) { return ops::Norm{.in = at.region(), .out = out, .rows = 1, .width = 8}; };
    constexpr std::string_view kSort = "experts/teams";
    constexpr std::string_view kNarrow = "matmul/narrow";
    constexpr std::string_view kProduct = "experts/matrix";
    constexpr std::string_view kWrite = "rows/norm";
    EXPECT_THAT(shaders({gate, up, writing(down.in), down}),
                ElementsAre(kSort, kNarrow, kProduct, kProduct, kWrite, kNarrow, kProduct));
    EXPECT_THAT(shaders({gate, writing(gate.ids), up}), ElementsAre(kSort, kNarrow, kProduct, kWrite, kSort, kProduct));
    EXPECT_THAT(shaders({gate, writing(gate.in), up}),
                ElementsAre(kSort, kNarrow, kProduct, kWrite, kNarrow, kProduct));
    const ops::Matmul uses_scratch{.segments = {gate.weights}, .in = at.region(), .out = at.region(), .rows = 512};
    EXPECT_THAT(shaders({gate, uses_scratch, up}),
                ElementsAre(kSort, kNarrow, kProduct, kNarrow, "matmul/matrix", kSort, kNarrow, kProduct));
}

TEST(Lowering, TouchesThePlacesBesideTheProjectionThatDecodeAttentionWaitsFor) {
    Addresses at;
    const ops::Heads heads{32, 8, 128};
    const ops::PagedKv cache{at.region(), at.region(), at.region(), at.region()};
    const ops::Matmul projection{
        .segments = {at.matrix(formats::q4_k, 6144, 4096)}, .in = at.region(), .out = at.region(), .rows = 1};
    ops::Attention attention{heads, 0.1F, true, at.region(), cache, at.region(), at.region(), 1, 1, 1, 4096};
    attention.rotation = {
        .heads = heads, .qkv = projection.out, .queries = attention.queries, .cache = cache, .rows = 1};

    const std::vector<Stage> stages = lowered({projection, attention});
    ASSERT_THAT(barriers_before(stages), ElementsAre(false, false, true));
    EXPECT_EQ(stages[1].launches.at(0).pipeline.shader, "rows/touch");
    EXPECT_TRUE(declares(stages[1], cache.places.address));
    EXPECT_STREQ(rung_of(stages[1].launches.at(0).pipeline), rungs::kDecodeAttention) << "its failure costs no more";
}

TEST(Lowering, KeepsWeightsThatHalvesCannotHoldOffTheMatrixKernel) {
    ops::Matmul product{.segments = {Addresses().matrix(formats::bf16, 64, 256)}, .rows = 50};
    EXPECT_EQ(lowered({product}).back().launches.at(0).pipeline.shader, "matmul/matrix");
    product.segments[0].fits_half = false;
    EXPECT_EQ(lowered({product}).back().launches.at(0).pipeline.shader, "matmul/baseline");
}

TEST(Ladder, NamesWhatADeviceLacks) {
    const vk::Snapshot full = invented_gpu(32);
    EXPECT_EQ(why_unusable(full) + why_no_subgroups(full) + why_no_matrices(full), "");
    EXPECT_THAT(why_no_matrices(apply_profile(full, "no-matrix")), testing::HasSubstr("cooperative_matrix"));
    EXPECT_THAT(why_no_subgroups(apply_profile(full, "baseline")), testing::HasSubstr("Vulkan 1.3"));
    EXPECT_THAT(why_no_subgroups(invented_gpu(4)), testing::HasSubstr("not 4"));
    vk::Snapshot old = full;
    old.features.buffer_addresses = false;
    EXPECT_THAT(why_unusable(old), testing::HasSubstr("buffer_device_address"));
}

}  // namespace
}  // namespace vkserve::gpu
