// Runs the kernels on the first Vulkan device, which scripts/test makes lavapipe with validation on.

#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <numeric>

#include "engine/base/half.h"
#include "engine/base/integers.h"
#include "engine/gpu/executor.h"
#include "engine/gpu/known_answers.h"
#include "engine/ops/cases/trial.h"

namespace vkserve::gpu {
namespace {

using testing::ElementsAre;
using testing::IsNan;
using testing::ResultOf;

void expect_pass(Executor& executor, const ops::Case& test) {
    const ops::CaseResult result = test.run(executor);
    EXPECT_TRUE(result.passed()) << test.op << " " << test.name << ": error " << result.error << ", tolerance "
                                 << result.tolerance << " " << result.problem;
}

ops::Region upload(Executor& executor, const std::vector<float>& values) {
    const ops::Region region = executor.allocate(values.size() * sizeof(float));
    executor.write(region, std::as_bytes(std::span(values)));
    return region;
}

template <typename T>
std::vector<T> download(Executor& executor, ops::Region region, size_t count) {
    std::vector<T> values(count);
    executor.read(region, std::as_writable_bytes(std::span(values)));
    executor.finish();
    return values;
}

// A software device gets one small tiling, so these stand in for the larger ones that GPUs get.
TEST(Tilings, ChangeNoResult) {
    const auto executor = open_executor("Vulkan0", "");
    const ops::SegmentShape segment{&formats::q4_k, 131};
    const std::vector<ops::MatmulShape> shapes{
        {.segments = {segment}, .columns = 1280, .bias = true, .epilogue = ops::Epilogue::kResidual},
        {.segments = {segment, segment}, .columns = 1280, .norm = true, .epilogue = ops::Epilogue::kSiluGate}};
    for (ops::MatmulShape shape : shapes) {
        executor->set_tuning({.one_row = OneRowTiling{.subgroups = 7, .tiles = 4, .passes = 1}});
        expect_pass(*executor, ops::matmul_case(shape));
        executor->set_tuning({.one_row = OneRowTiling{.subgroups = 15, .tiles = 6, .passes = 2}});  // in several rounds
        expect_pass(*executor, ops::matmul_case(shape));
        shape.rows = 2;
        const uint32_t whole_row = ceil_div(shape.columns / 4, executor->snapshot().features.subgroup_size);
        const uint32_t fewest = shape.epilogue == ops::Epilogue::kSiluGate ? 2 : 1;  // tiles of weights
        executor->set_tuning({.one_row = OneRowTiling{.subgroups = whole_row, .tiles = fewest, .passes = 3}});
        expect_pass(*executor, ops::matmul_case(shape));
        shape.rows = 70;
        for (const MatrixTiling& tiling :
             {MatrixTiling{.subgroups = 8, .split = 1, .a_tiles = 2, .b_tiles = 4},
              MatrixTiling{.subgroups = 8, .split = 8, .a_tiles = 2, .b_tiles = 2 + fewest},
              MatrixTiling{.subgroups = 16, .split = 16, .a_tiles = fewest, .b_tiles = 1}}) {
            executor->set_tuning({.matrix = tiling});
            expect_pass(*executor, ops::matmul_case(shape));
        }
    }
    executor->set_tuning({.attention = AttentionTiling{.subgroups = 2, .keys = 48, .workgroups = 256}});
    expect_pass(*executor, ops::attention_case({.heads = {8, 2, 32}, .runs = {{0, 1}, {700, 1}, {40, 21}}}));
    executor->set_tuning({.decode = DecodeTiling{.subgroups = 3, .workgroups = 256}});  // over 16 splits
    expect_pass(*executor, ops::rotated_attention_case({.heads = {8, 2, 32}, .runs = {{0, 1}, {1000, 1}}}));
}

TEST(Tilings, ChangeNoResultWithoutMatrices) {
    const auto executor = open_executor("Vulkan0", "no-matrix");
    const ops::SegmentShape segment{&formats::q4_k, 131};
    executor->set_tuning({.batch = BatchTiling{.subgroups = 4, .split = 1, .tiles = 4, .tokens = 16}});
    expect_pass(*executor, ops::matmul_case({.segments = {segment, segment},
                                             .columns = 768,
                                             .rows = 21,
                                             .norm = true,
                                             .epilogue = ops::Epilogue::kSiluGate}));
    executor->set_tuning({.batch = BatchTiling{.subgroups = 16, .split = 16, .tiles = 3, .tokens = 8}});
    expect_pass(*executor, ops::matmul_case({.segments = {segment, {&formats::q6_k, 40}, {&formats::f16, 9}},
                                             .columns = 768,
                                             .rows = 11,
                                             .bias = true}));
    for (const uint32_t split : {1, 8}) {
        executor->set_tuning(
            {.subgroup_attention = SubgroupAttentionTiling{
                 .subgroups = 8, .split = split, .heads = 4, .sharers = 2, .positions = 3, .workgroups = 256}});
        expect_pass(*executor, ops::attention_case({.heads = {14, 2, 24}, .runs = {{0, 1}, {700, 1}, {40, 11}}}));
    }
}

TEST(Tilings, OfALargeGpuWithoutMatricesChangeNoResult) {
    const auto executor = open_executor("Vulkan0", "no-matrix");
    vk::Snapshot card = executor->snapshot();
    card.kind = vk::DeviceKind::kDiscrete;
    card.cores = 132;
    for (const Format* format : {&formats::q4_k, &formats::q6_k}) {
        for (const uint32_t rows : {7, 19}) {
            executor->set_tuning({.batch = batch_tiling(card, {format, 4096, 4096, rows, false})});
            expect_pass(*executor, ops::matmul_case({.segments = {{format, 131}}, .columns = 768, .rows = rows}));
        }
    }
    const ops::Heads heads{8, 2, 64};
    for (const uint32_t rows : {1, 19}) {
        const ops::Attention op{.heads = heads, .rows = rows, .max_run = rows, .max_context = 512};
        const auto tiling = subgroup_attention_tiling(card, op);
        ASSERT_TRUE(tiling);
        executor->set_tuning({.subgroup_attention = tiling});
        expect_pass(*executor, ops::attention_case({.heads = heads, .runs = {{300, rows}}}));
    }
}

TEST(Tilings, ChangeNoResultOfExperts) {
    const auto executor = open_executor("Vulkan0", "");
    ASSERT_TRUE(executor->ladder().matrix_experts);
    const ops::ExpertShape shape{.rows = 70,
                                 .outputs = 136,
                                 .bias = true,
                                 .ids = ops::ExpertIds::kSomeBad,
                                 .scales = true,
                                 .narrows = true,
                                 .columns = 1280};
    for (const MatrixTiling& tiling : {MatrixTiling{.subgroups = 4, .split = 1, .a_tiles = 2, .b_tiles = 3},
                                       MatrixTiling{.subgroups = 8, .split = 8, .a_tiles = 2, .b_tiles = 1},
                                       MatrixTiling{.subgroups = 1, .split = 1, .a_tiles = 1, .b_tiles = 4}}) {
        executor->set_tuning({.experts = tiling});
        expect_pass(*executor, ops::expert_case(formats::q4_k, shape, false));
    }
    executor->set_tuning(
        {.expert_gate = CrewTiling{.split = 3, .tiles = 6}, .expert_down = CrewTiling{.split = 5, .tiles = 3}});
    expect_pass(*executor, ops::expert_block_case({&formats::q4_k, &formats::q6_k, 1280, 512}));
}

// One that a sound kernel failed would keep the device from every model with that op.
void expect_known_answers(Executor& executor, const std::vector<ops::Case>& cases) {
    const Ladder ladder = executor.ladder();
    for (const ops::Case& test : cases) {
        ops::Trial trial(executor);
        const ops::Op op = test.stage(trial);
        executor.set_ladder(ladder);
        executor.set_tuning({});
        std::vector<PipelineKey> keys;
        for (const Stage& stage : executor.lower({&op, 1})) {
            for (const Launch& launch : stage.launches) keys.push_back(launch.pipeline);
        }
        int answers = 0;
        for (const PipelineKey& key : keys) {
            const std::optional<KnownAnswer> known = known_answer_for(key, keys, ladder);
            if (!known) continue;
            EXPECT_NO_THROW(expect_known_answer(executor, *known)) << key.shader;
            ++answers;
        }
        EXPECT_GT(answers, 0) << test.op;
    }
}

TEST(KnownAnswers, PassForTheOpsOfExpertsRowsAndRecurrence) {
    const auto executor = open_executor("Vulkan0", "");
    std::vector<ops::Case> cases;
    ops::add_route_cases(cases);
    cases.resize(1);
    cases.insert(cases.end(),
                 {ops::expert_case(formats::mxfp4, {.rows = 1, .narrows = true, .columns = 2880}, false),
                  ops::expert_case(formats::q4_k, {.rows = 30, .narrows = true, .columns = 768}, false),
                  ops::expert_case(formats::q6_k, {.rows = 30, .outputs = 8, .narrows = true, .columns = 768}, false),
                  ops::sum_experts_case(1, 2, 8, true), ops::layer_norm_case(8, true, true), ops::silu_gate_case(2, 9),
                  ops::blend_case({.width = 8}), ops::blend_case({.width = 3840, .norm = true}),
                  ops::expert_block_case({&formats::mxfp4, &formats::q4_k, 2880, 768}),
                  ops::delta_case({1, 1, 128, 4}, {2}), ops::delta_case({1, 1, 128, 4}, {1}),
                  ops::delta_case({1, 1, 128, 4}, {64}), ops::delta_case({1, 1, 8, 4}, {1}),
                  ops::rotation_case({.heads = {2, 0, 64}, .runs = {{0, 1}}, .head_norms = true, .pairs = 0}),
                  ops::attention_case({.heads = {2, 1, 32}, .runs = {{0, 2}}, .scoring = {.window = 512}})});
    expect_known_answers(*executor, cases);
}

TEST(KnownAnswers, PassForTheKernelsWithoutMatrices) {
    const auto executor = open_executor("Vulkan0", "no-matrix");
    const ops::SegmentShape segment{&formats::q4_0, 8};
    expect_known_answers(*executor,
                         {ops::matmul_case({.segments = {segment, segment},
                                            .columns = 2880,
                                            .rows = 3,
                                            .norm = true,
                                            .epilogue = ops::Epilogue::kGeluGate}),
                          ops::attention_case({.heads = {3, 1, 32}, .runs = {{0, 2}}, .scoring = {.window = 200}})});
}

// The states keep their memory, but are numbered from an address over 8 GiB before it.
TEST(DeltaNet, ReachesStatesPastFourGibibytes) {
    constexpr uint32_t kSkipped = 5'000'011;
    ops::Case test = ops::delta_case({1, 2, 16, 4}, {3, 2});
    test.setup = [near = test.setup](ops::Trial& trial, ops::Random& random) {
        auto op = std::get<ops::DeltaNet>(near(trial, random));
        const uint64_t bytes = kSkipped * op.shape.state_bytes();
        EXPECT_GT(bytes, uint64_t{8} << 30);
        op.states = {op.states.address - bytes, op.states.bytes + bytes};
        constexpr uint32_t kNone = ops::RunStates::kNone;
        op.run_states = trial.input(
            std::vector<ops::RunStates>{{kNone, kSkipped + 4, kSkipped + 1, 2}, {kNone, kSkipped, kNone, 1}});
        return op;
    };
    expect_pass(*open_executor("Vulkan0", "baseline"), test);
}

TEST(NonFiniteValues, ReachTheCacheAsNaN) {
    const auto executor = open_executor("Vulkan0", "baseline");
    const std::vector<float> qkv{1, 1, 1e9F, NAN, NAN, 2};
    const ops::Region zeros = upload(*executor, std::vector<float>(2));
    const ops::RotateAndCache op{.heads = {1, 1, 2},
                                 .frequencies = zeros.first(0),
                                 .qkv = upload(*executor, qkv),
                                 .queries = executor->allocate(8),
                                 .cache = {executor->allocate(64), executor->allocate(64), zeros, zeros},
                                 .rows = 1};
    executor->run(executor->compile({op}));
    EXPECT_THAT(download<uint16_t>(*executor, op.cache.keys, 2), ElementsAre(0x7bff, ResultOf(half_to_float, IsNan())));
    EXPECT_THAT(download<uint16_t>(*executor, op.cache.values, 2),
                ElementsAre(ResultOf(half_to_float, IsNan()), 0x4000));
}

// There is no rotation, and the transform of 64 values scales by a power of two, so both sides round alike.
TEST(CacheTypes, HoldTheSameValuesAsOnTheHostAtTheirExtremes) {
    using enum ops::CacheType;
    const auto executor = open_executor("Vulkan0", "baseline");
    constexpr uint32_t kBlock = 64;
    constexpr uint32_t kSize = 8 * kBlock;
    std::vector<float> head;
    // The last one leaves a transformed block on both sides of where the quantized types saturate.
    for (const float first : {0.0F, 1e-35F, -FLT_MAX, FLT_MAX, INFINITY, NAN, 0x1.01p100F, 5e5F}) {
        head.push_back(first);
        for (uint32_t i = 1; i < kBlock; ++i) {
            head.push_back(std::abs(first) < 1 ? 0 : (static_cast<float>(i * i % 31) - 16) * 1999);
        }
    }
    std::vector<float> qkv;
    for (int i = 0; i < 3; ++i) qkv.insert(qkv.end(), head.begin(), head.end());
    const ops::Region zeros = upload(*executor, std::vector<float>(2));

    const auto expect_as_on_host = [&](ops::CacheType type, ops::Region cache) {
        const ops::CacheLayout layout{type, kSize};
        std::vector<std::byte> on_host(layout.slab_bytes());
        std::vector<float> expected = head;
        std::vector<float> actual(kSize);
        ops::hadamard(expected, hadamard_block(type, kSize));
        layout.encode(expected, on_host, 0);
        layout.decode(on_host, 0, expected);
        layout.decode(download<std::byte>(*executor, cache, on_host.size()), 0, actual);
        EXPECT_THAT(actual, testing::Pointwise(testing::NanSensitiveFloatEq(), expected)) << name_of(type);
    };
    for (const ops::CacheTypes types : {ops::CacheTypes{kQ8, kBf16}, ops::CacheTypes{kF16, kQ4}}) {
        const ops::RotateAndCache op{
            .heads = {1, 1, kSize},
            .frequencies = zeros.first(0),
            .qkv = upload(*executor, qkv),
            .queries = executor->allocate(kSize * sizeof(float)),
            .cache = {executor->allocate(16384), executor->allocate(16384), zeros, zeros, types},
            .rows = 1};
        executor->run(executor->compile({op}));
        expect_as_on_host(types.keys, op.cache.keys);
        expect_as_on_host(types.values, op.cache.values);
    }
}

TEST(NonFiniteValues, SurviveEveryProduct) {
    const auto executor = open_executor("Vulkan0", "");
    constexpr uint32_t kColumns = 160;
    std::vector<uint16_t> blocks(kColumns / 32 * 17, 0x2c01);  // Q8_0, with no weight that is zero
    ops::Matmul op{.segments = {executor->load(formats::q8_0, 1, kColumns, std::as_bytes(std::span(blocks)))},
                   .norm = ops::RmsNorm{upload(*executor, std::vector<float>(kColumns, 1)), 1e-5F},
                   .out = executor->allocate(8)};
    for (const Ladder& ladder : {executor->ladder(), Ladder{}}) {
        executor->set_ladder(ladder);
        for (const float bad : {NAN, INFINITY, 1e25F}) {  // the last one's square overflows
            std::vector<float> in(2 * kColumns, 1);
            in[77] = bad;
            op.in = upload(*executor, in);
            for (op.rows = 1; op.rows <= 2; ++op.rows) {
                executor->run(executor->compile({op}));
                const auto out = download<float>(*executor, op.out, op.rows);
                EXPECT_FALSE(std::isfinite(out[0])) << bad << " in " << op.rows << " rows";
                EXPECT_TRUE(op.rows == 1 || std::isfinite(out[1]));
            }
        }
    }
}

// The first input also stands in for the slots that fill a team up.
TEST(NonFiniteValues, StayInTheirOwnSlotOfATeam) {
    const auto executor = open_executor("Vulkan0", "");
    constexpr uint32_t kColumns = 160;
    const std::vector<float> weights(8 * kColumns, 0.5F);
    for (const float bad : {NAN, INFINITY}) {
        std::vector<float> in(3 * kColumns, 1);
        in[77] = bad;
        const ops::ExpertMatmul op{
            .weights = executor->load(formats::f32, 8, kColumns, std::as_bytes(std::span(weights))),
            .in = upload(*executor, in),
            .out = executor->allocate(3 * 8 * sizeof(float)),
            .rows = 3,
            .experts = 1,
            .used = 1,
            .narrows = true};
        ASSERT_EQ(executor->lower(std::vector<ops::Op>{op}).back().launches.at(0).pipeline.shader, "experts/matrix");
        executor->run(executor->compile({op}));
        const auto out = download<float>(*executor, op.out, 3 * 8);
        for (size_t i = 0; i < out.size(); ++i) EXPECT_TRUE(i < 8 ? !std::isfinite(out[i]) : out[i] == 80) << i;
    }
}

TEST(Preparing, BuildsForSmallerSizesEvenIfTheLargestIsBuilt) {
    const auto executor = open_executor("Vulkan0", "baseline");
    const std::vector<float> weights(32);
    ops::Matmul op{.segments = {executor->load(formats::f32, 1, 32, std::as_bytes(std::span(weights)))}, .rows = 20};
    executor->compile({op});
    const size_t for_largest = executor->pipeline_count();
    executor->prepare({op});
    const size_t for_all = executor->pipeline_count();
    for (op.rows = 1; op.rows < 20; ++op.rows) executor->compile({op});
    EXPECT_GT(for_all, for_largest);
    EXPECT_EQ(executor->pipeline_count(), for_all);
}

TEST(Transfers, KeepTheirOrderAcrossManyBatches) {
    const auto executor = open_executor("Vulkan0", "baseline");
    std::vector<uint32_t> words(Stream::kStagingBytes * 7 / 2 / 4 + 1);  // more than all three batches hold
    std::iota(words.begin(), words.end(), 0);
    const ops::Region region = executor->allocate(words.size() * 4);
    const uint32_t patch = 0xfeed;
    uint32_t before_patch = 0;
    std::vector<uint32_t> after(words.size());

    executor->write(region, std::as_bytes(std::span(words)));
    executor->read(region.slice(12, 4), std::as_writable_bytes(std::span(&before_patch, 1)));
    executor->write(region.slice(12, 4), std::as_bytes(std::span(&patch, 1)));
    executor->read(region, std::as_writable_bytes(std::span(after)));
    executor->finish();

    EXPECT_EQ(before_patch, 3);
    words[3] = patch;
    EXPECT_TRUE(after == words);
}

TEST(Memory, TooLargeARegionIsAnError) {
    const auto executor = open_executor("Vulkan0", "baseline");
    EXPECT_THAT([&] { executor->allocate(uint64_t{5} << 30); },
                testing::ThrowsMessage<std::exception>(testing::HasSubstr("5120 MiB")));
}

}  // namespace
}  // namespace vkserve::gpu
