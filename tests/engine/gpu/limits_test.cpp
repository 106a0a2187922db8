// Kernels against the limits and the subgroup sizes of devices that nobody here has.

#include <gmock/gmock.h>

#include <cstdlib>
#include <set>

#include "engine/gpu/attention_kernels.h"
#include "engine/gpu/devices.h"
#include "engine/gpu/executor.h"
#include "engine/gpu/profiles.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/cases/weights.h"
#include "engine/quant/tiles.h"
#include "shaders/modules.h"
#include "vk/spirv.h"

namespace vkserve::gpu {
namespace {

constexpr std::array kLanes{4U, 8U, 16U, 32U, 64U, 128U};

vk::Snapshot card_with(uint32_t lanes, uint32_t threads = 1024, uint32_t shared_bytes = 65536) {
    const vk::MatrixShape shape = lanes < 16 ? vk::MatrixShape{8, 8, 8} : vk::MatrixShape{16, 16, 16};
    return {.product = std::to_string(lanes) + " lanes, " + std::to_string(threads) + " threads",
            .api_minor = 4,
            .kind = vk::DeviceKind::kDiscrete,
            .cores = 40,
            .features = {true, lanes, false, true, {shape}, {shape}},
            .limits = {threads, shared_bytes, {1U << 31, 65535, 65535}, uint64_t{8} << 30}};
}

/// Every rung that the features nominate. Lanes take the lines of a matrix in turn, and share out their elements.
Ladder ladder_of(const vk::Snapshot& device) {
    Ladder ladder{.one_row = why_no_subgroups(device).empty(), .fast_delta = true};
    ladder.tiled_product = ladder.subgroup_attention = ladder.one_row;
    if (!why_no_matrices(device).empty()) return ladder;
    const vk::MatrixShape shape = usable_shapes(device).front();
    const uint32_t elements = shape.m * shape.k / device.features.subgroup_size;
    ElementMap map(device.features.subgroup_size);
    for (uint32_t lane = 0; lane < map.size(); ++lane) {
        for (uint32_t i = 0; i < elements; ++i)
            map[lane].push_back(lane % shape.m * shape.k + lane / shape.m * elements + i);
    }
    ladder.matrix_products = {fit_fragments(shape, map, map).value()};
    ladder.subnormal_halves = ladder.matrix_experts = true;
    ladder.matrix_attention = ladder.decode_attention = shape;
    return ladder;
}

std::vector<vk::Snapshot> invented_devices() {
    std::vector<vk::Snapshot> devices;
    for (const uint32_t lanes : kLanes) {
        devices.insert(devices.end(), {card_with(lanes), card_with(lanes, 128, 16384), card_with(lanes, 1024, 16384)});
        for (const std::string& profile : profile_names()) {
            vk::Snapshot lowered = apply_profile(card_with(lanes), profile);
            lowered.product += ", " + profile;
            if (lanes == kLanes.front() || lowered.features.subgroup_size != 0) devices.push_back(lowered);
        }
    }
    return devices;
}

std::vector<Launch> launches_of(const vk::Snapshot& device, const std::vector<ops::Op>& ops,
                                bool deterministic = false) {
    Ladder ladder = ladder_of(device);
    ladder.deterministic = deterministic;
    const Tuning tuning;
    Lowering lowering(device, ladder, tuning, 0);
    for (const ops::Op& op : ops) lowering.add(op);
    std::vector<Launch> launches;
    for (Stage& stage : std::move(lowering).stages()) std::ranges::move(stage.launches, std::back_inserter(launches));
    return launches;
}

ops::Matmul product_of(const Format& format, uint32_t outputs, uint32_t columns, uint32_t rows, bool gated) {
    return {.segments = std::vector(gated ? 2 : 1, ops::Matrix{&format, outputs, columns, {0, 1}, true}),
            .norm = ops::RmsNorm{},
            .epilogue = gated ? ops::Epilogue::kSiluGate : ops::Epilogue::kStore,
            .rows = rows};
}

/// Of 32 experts, 4 are used. Only the sizes of its regions mean anything.
ops::ExpertMatmul experts_of(const Format& format, uint32_t outputs, uint32_t columns, uint32_t rows) {
    const ops::Region ample{0, 1 << 30};
    return {{&format, 32 * outputs, columns, {0, 1}, true}, {}, ample, true, ample, ample, rows, 32, 4, {}, true};
}

/// Likewise.
ops::ExpertBlock block_of(const Format& format, uint32_t hidden, uint32_t width, uint32_t rows) {
    const ops::Region ample{0, 1 << 30};
    const ops::ExpertWeights gate{experts_of(format, hidden, width, rows).weights};
    const ops::ExpertWeights down{experts_of(format, width, hidden, rows).weights};
    return {gate, gate, down, {}, 1, 0, true, ample, ample, ample, ample, ample, ample, ample, rows, 32, 4};
}

std::vector<ops::Op> attention_ops() {
    std::vector<ops::Op> ops;
    for (const ops::Heads heads : {ops::Heads{9, 3, 64}, {32, 32, 80}, {64, 2, 128}, {8, 4, 256}, {16, 1, 512}}) {
        for (const uint32_t run : {1, 77}) {
            ops::Attention op{.heads = heads, .rows = 3 * run, .run_count = 3, .max_run = run, .max_context = 9000};
            op.rotation = ops::RotateAndCache{.heads = heads, .rows = op.rows};
            ops.emplace_back(op);
            op.fused = run == 1;
            op.cache.types = op.rotation->cache.types = {ops::CacheType::kQ8, ops::CacheType::kQ4};
            if (heads.size % ops::kCacheBlock == 0) ops.emplace_back(op);
        }
    }
    return ops;
}

std::string why_unfit(const PipelineKey& key, const vk::Snapshot& device) {
    static std::map<PipelineKey, vk::Interface> known;
    if (!known.contains(key)) {
        std::string name = std::string(key.shader) + (key.format.empty() ? "" : ".") + std::string(key.format);
        for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
        known[key] =
            vk::reflect(std::ranges::find(shaders::modules(), name, &shaders::Module::name)->spirv, key.constants);
    }
    return vk::why_unfit(known[key], device);
}

TEST(Pipelines, OfAModelFitEveryProfileAndSubgroupSize) {
    std::vector<ops::Op> ops = attention_ops();
    ops.emplace_back(ops::Sample{.draws = {0, 1}, .rows = 1, .vocabulary = 262144});
    ops.emplace_back(ops::Score{.rows = 1, .vocabulary = 262144});
    for (const uint32_t head_size : {64, 128, 256}) {
        const ops::Region any{0, uint64_t{1} << 30};
        ops.emplace_back(
            ops::DeltaNet{{16, 48, head_size, 4}, any, any, any, {any, 1}, any, any, any, any, any, 512, 1});
        ops.emplace_back(
            ops::DeltaNet{{16, 48, head_size, 4}, any, any, any, {any, 1}, any, any, any, any, any, 1, 1, true});
        ops.emplace_back(ops::Blend{.norm = ops::RmsNorm{},
                                    .in = any,
                                    .out = any,
                                    .rows = 1,
                                    .width = 40 * head_size,
                                    .stride = 40 * head_size});
    }
    for (const Format* format : all_formats()) {
        for (const uint32_t rows : {1, 2, 8, 300}) {
            ops.emplace_back(product_of(*format, 248320, 1024, rows, false));
            ops.emplace_back(product_of(*format, 512, 14336, rows, false));
            ops.emplace_back(product_of(*format, 14336, 4096, rows, true));
            ops.emplace_back(experts_of(*format, 768, 2048, rows));
            ops.emplace_back(block_of(*format, 2048, 4096, rows));
        }
    }
    for (const vk::Snapshot& device : invented_devices()) {
        for (const bool deterministic : {false, true}) {
            for (const Launch& launch : launches_of(device, ops, deterministic)) {
                const PipelineKey& key = launch.pipeline;
                ASSERT_EQ(why_unfit(key, device), "") << key.shader << " " << key.format << " on " << device.product;
            }
        }
    }
}

TEST(Lowering, WithoutMatricesGoesByTheRowsUnlessDeterministic) {
    const vk::Snapshot device = apply_profile(card_with(32), "no-matrix");
    const auto shader = [&](const ops::Op& op, bool deterministic) {
        return launches_of(device, {op}, deterministic).back().pipeline.shader;
    };
    EXPECT_EQ(shader(product_of(formats::q4_k, 4096, 4096, 2, false), false), "matmul/one_row");
    EXPECT_EQ(shader(product_of(formats::q4_k, 4096, 4096, 3, false), false), "matmul/tiled");
    EXPECT_EQ(shader(product_of(formats::q4_k, 4096, 4096, 300, false), true), "matmul/one_row");
    const ops::Attention prompt{.heads = {32, 8, 128}, .rows = 512, .run_count = 1, .max_run = 512, .max_context = 512};
    EXPECT_EQ(shader(prompt, false), "attention/subgroups");
    EXPECT_EQ(shader(prompt, true), "attention/baseline");
}

TEST(DeterministicProducts, OfExpertsHaveTheSamePartsForAnyTokens) {
    for (const vk::Snapshot& device : {card_with(32), card_with(64), card_with(32, 128, 16384)}) {
        Ladder ladder = ladder_of(device);
        ladder.deterministic = true;
        for (ExpertsSize size : {ExpertsSize{768, 2048, 1, 128, 8}, {2048, 768, 1, 128, 8}, {2880, 2880, 1, 32, 4}}) {
            const uint32_t parts = expert_matrix_tiling(device, ladder, size).parts();
            for (; size.tokens < 3000; ++size.tokens) {
                ASSERT_EQ(expert_matrix_tiling(device, ladder, size).parts(), parts) << size.tokens;
            }
        }
    }
}

TEST(DeterministicProducts, HaveTheSamePartsForAnyTokens) {
    for (const uint32_t lanes : {8, 32, 64}) {
        for (const vk::Snapshot& device : {card_with(lanes), card_with(lanes, 128, 16384)}) {
            Ladder ladder = ladder_of(device);
            const auto parts_of = [&](uint32_t outputs, uint32_t columns, bool gated) {
                std::set<uint32_t> parts;
                for (uint32_t tokens = 1; tokens < 3000; tokens += 1 + tokens / 16) {
                    parts.insert(
                        matrix_tiling(device, ladder, {&formats::q4_k, outputs, columns, tokens, gated}).parts());
                }
                return parts.size();
            };
            EXPECT_GT(parts_of(1024, 4096, false), 1) << device.product;
            ladder.deterministic = true;
            for (const uint32_t outputs : {40, 1024, 14336, 151936}) {
                for (const uint32_t columns : {32, 576, 4096, 28672}) {
                    EXPECT_EQ(parts_of(outputs, columns, false) * parts_of(outputs, columns, true), 1)
                        << outputs << "x" << columns << " on " << device.product;
                }
            }
        }
    }
}

TEST(Pipelines, ThatNeedNoFeatureFitTheLeastThatVulkanPromises) {
    const vk::Snapshot least = apply_profile(card_with(32), "baseline");
    for (const shaders::Module& module : shaders::modules()) {
        const vk::Interface interface = vk::reflect(module.spirv, std::array{kernels::kBaselineThreads});
        EXPECT_EQ(vk::why_unfit(interface, least).empty(), !interface.subgroups) << module.name;
    }
}

TEST(Profiles, OnlyLower) {
    const vk::Snapshot adreno = apply_profile(card_with(32), "adreno702");
    EXPECT_EQ(adreno.api_minor, 0);
    EXPECT_EQ(adreno.limits.shared_bytes, 16384);
    EXPECT_EQ(adreno.limits.groups[0], 65535);
    EXPECT_EQ(adreno.features.subgroup_size, 0);
    vk::Snapshot weak = card_with(8, 128, 16384);
    weak.api_minor = 3;
    weak.features.integer_dot = false;
    weak.limits.allocation_bytes = 1 << 28;
    for (const std::string& profile : profile_names()) {
        const vk::Snapshot lowered = apply_profile(weak, profile);
        EXPECT_TRUE(lowered.api_minor <= 3 && !lowered.features.integer_dot && lowered.limits.threads == 128 &&
                    lowered.limits.shared_bytes == 16384 && lowered.limits.allocation_bytes == 1 << 28)
            << profile;
    }
}

template <typename Kernel>
std::optional<typename Kernel::Constants> constants_if(const Launch& launch) {
    if (launch.pipeline.shader != Kernel::kShader) return std::nullopt;
    std::array<uint32_t, sizeof(typename Kernel::Constants) / 4> words{};
    std::ranges::copy(launch.pipeline.constants, words.begin());
    return std::bit_cast<typename Kernel::Constants>(words);
}

uint32_t count_of(kernels::Subgroups subgroups) { return subgroups.threads / subgroups.lanes; }

/// How often one workgroup multiplies each block of each row of a tile. Follows shaders/matmul/one_row.comp.
std::vector<int> visits_of(const kernels::OneRowProduct::Constants& c) {
    const uint32_t slots = c.subgroups.lanes / kTileRows;
    const uint32_t blocks = ceil_div(c.columns, kBlockColumns);
    const uint32_t rounds = ceil_div(blocks, count_of(c.subgroups) * slots);
    std::vector<int> visits(size_t{blocks} * kTileRows);
    for (uint32_t turn = 0; turn < rounds * count_of(c.subgroups); ++turn) {
        for (uint32_t lane = 0; lane < c.subgroups.lanes; ++lane) {
            const uint32_t block = turn * slots + lane % slots;
            if (block < blocks) ++visits.at(lane / slots * blocks + block);
        }
    }
    return visits;
}

/// The same for the rows of a matrix, and one team of subgroups. Follows shaders/matmul/matrix.comp.
std::vector<int> visits_of(const kernels::MatrixProduct::Constants& c) {
    const OperandRule& rule = c.fragments.a;
    const uint32_t blocks = ceil_div(c.columns, kBlockColumns);
    const uint32_t own_lines = c.fragments.shape.m / rule.line_step;
    std::vector<int> visits(size_t{blocks} * c.fragments.shape.m);
    for (uint32_t part = 0; part < c.split; ++part) {
        for (uint32_t step = part; step < ceil_div(blocks, c.fragments.slots()); step += c.split) {
            for (uint32_t i = 0; i < c.subgroups.lanes * rule.units; ++i) {
                const auto [lane, unit] = std::pair(i / rule.units, i % rule.units);
                const uint32_t line = lane / rule.line_lanes % rule.line_step + unit % own_lines * rule.line_step;
                const uint32_t slot = lane / rule.slot_lanes % rule.slot_step + unit / own_lines * rule.slot_step;
                const uint32_t block = step * c.fragments.slots() + slot;
                if (block < blocks) ++visits.at(line * blocks + block);
            }
        }
    }
    return visits;
}

void expect_exact_cover(const ops::Matmul& op, const Launch& launch) {
    const uint32_t halves = op.segments.size();
    const auto expect_cover = [&](const auto& c, uint32_t tiles, uint32_t tokens, uint32_t outputs) {
        EXPECT_EQ(tiles % halves, 0);
        EXPECT_EQ(launch.grid, (vk::Grid{ceil_div(op.rows, tokens), ceil_div(op.out_width(), outputs / halves), 1}));
        EXPECT_TRUE(std::ranges::all_of(visits_of(c), [](int visits) { return visits == 1; }));
    };
    if (const auto c = constants_if<kernels::OneRowProduct>(launch)) {
        expect_cover(*c, c->tiles, c->tokens, c->passes * c->tiles * kTileRows);
    }
    if (const auto c = constants_if<kernels::MatrixProduct>(launch)) {
        ASSERT_EQ(count_of(c->subgroups) % c->split, 0);
        const vk::MatrixShape shape = c->fragments.shape;
        expect_cover(*c, c->a_tiles, c->b_tiles * shape.n, count_of(c->subgroups) / c->split * c->a_tiles * shape.m);
    }
}

void expect_exact_cover(const ops::Attention& op, const Launch& launch) {
    const uint32_t group = op.heads.query / op.heads.kv;
    if (const auto c = constants_if<kernels::MatrixAttention>(launch)) {
        const uint32_t queries = count_of(c->subgroups) * c->shape.m;
        EXPECT_EQ(launch.grid[0], ceil_div(op.max_run * group, queries));
        EXPECT_EQ(c->subgroups.lanes % c->shape.m + c->keys % c->shape.n + c->keys % c->shape.k, 0);
        EXPECT_LE(queries, 2 * c->keys);  // they pass through the memory of the keys and the values
    }
    if (const auto c = constants_if<kernels::DecodeAttention>(launch)) {
        EXPECT_EQ(launch.grid[1], op.heads.kv * ceil_div(group, c->shape.n));
        ASSERT_EQ(c->subgroups.lanes % c->shape.n, 0);
        EXPECT_EQ(kPageTokens / 2 % (c->subgroups.lanes / c->shape.n), 0);  // lanes share out a query's pairs of scores
    }
}

std::vector<ops::Op> ops_of_awkward_sizes() {
    std::vector<ops::Op> ops = attention_ops();
    for (const uint32_t rows : {1, 2, 9, 33, 300}) {
        for (const auto& [outputs, columns] : {std::pair(16U, 256U), {31, 32}, {1057, 1056}, {50001, 4128}}) {
            ops.emplace_back(product_of(formats::q4_0, outputs, columns, rows, rows % 2 == 0));
            ops.emplace_back(
                product_of(rows == 1 ? formats::f16 : formats::q4_0, outputs, columns, rows, rows % 2 == 1));
        }
    }
    return ops;
}

TEST(Tilings, CoverEveryOutputAndColumnOnceAtAnySubgroupSize) {
    for (const uint32_t lanes : kLanes) {
        std::set<std::string_view> fast;
        for (const vk::Snapshot& device : {card_with(lanes), card_with(lanes, 128, 16384)}) {
            SCOPED_TRACE(device.product);
            for (const ops::Op& op : ops_of_awkward_sizes()) {
                for (const Launch& launch : launches_of(device, {op})) {
                    if (const auto* product = std::get_if<ops::Matmul>(&op)) expect_exact_cover(*product, launch);
                    if (const auto* attention = std::get_if<ops::Attention>(&op))
                        expect_exact_cover(*attention, launch);
                    if (!why_unfit(launch.pipeline, apply_profile(device, "baseline")).empty()) {
                        fast.insert(launch.pipeline.shader);
                    }
                }
            }
        }
        const auto all =
            testing::IsSupersetOf({"matmul/one_row", "matmul/matrix", "attention/matrix", "attention/decode"});
        EXPECT_TRUE(lanes == 4 ? fast.empty() : testing::Value(fast, all)) << lanes;
    }
}

void expect_passes(const std::string& limits, const std::vector<ops::Case>& cases,
                   const std::string& profile = "baseline") {
    setenv("VKSERVE_DEVICE_LIMITS", limits.c_str(), 1);
    const auto executor = open_executor("Vulkan0", profile);
    unsetenv("VKSERVE_DEVICE_LIMITS");
    for (const ops::Case& test : cases) EXPECT_TRUE(test.run(*executor).passed()) << test.op << " " << test.name;
}

// Cases are small, so it takes a limit this low to cut their grids.
TEST(Grids, PastTheLimitRunInSlicesForEveryOp) {
    std::vector<ops::Case> cases = ops::all_cases();
    std::erase_if(cases, [seen = std::set<std::string>()](const ops::Case& test) mutable {
        return !seen.insert(test.op).second;
    });
    expect_passes("groups=2", cases);
}

TEST(Grids, HoldOver65535RowsAndAVocabularyOf248Thousand) {
    expect_passes("",
                  {ops::norm_case(65600, 4, false, false),
                   ops::matmul_case({.segments = {{&formats::q4_0, 248320}}, .columns = 32}), ops::score_case(248320)});
}

// A MiB holds 680 of these rows, so a shard ends within the fourth expert.
TEST(Shards, MayEndWithinAnExpert) {
    constexpr uint32_t kOutputs = 203;
    constexpr uint32_t kColumns = 289;
    const ops::Setup setup = [](ops::Trial& trial, ops::Random& random) {
        const auto weights = ops::random_weights(formats::f32, 5 * kOutputs * kColumns, 1, random);
        return ops::ExpertMatmul{.weights = trial.load(formats::f32, 5 * kOutputs, kColumns, weights),
                                 .bias = trial.input(random.normals(5 * kOutputs)),
                                 .ids = trial.input(std::vector<uint32_t>{3, 0, 4, 3}),
                                 .in = trial.input(random.normals(2 * kColumns)),
                                 .out = trial.output(4 * kOutputs),
                                 .rows = 2,
                                 .experts = 5,
                                 .used = 2};
    };
    expect_passes("allocation=1048576",
                  {ops::make_case("MUL_MAT_ID", "sharded", ops::kSingleTolerance, setup, ops::by_rows(kOutputs))});
    const ops::ExpertShape each_once{
        .rows = 1, .used = 5, .outputs = kOutputs, .bias = true, .narrows = true, .columns = kColumns};
    expect_passes("allocation=1048576", {ops::expert_case(formats::f32, each_once, false)}, "no-matrix");
    const ops::ExpertShape tiled{.rows = 9, .outputs = 200, .bias = true, .narrows = true, .columns = kColumns};
    expect_passes("allocation=1048576", {ops::expert_case(formats::f32, tiled, false)}, "");
}

}  // namespace
}  // namespace vkserve::gpu
