#include "engine/gpu/climb.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "engine/base/error.h"
#include "engine/gpu/known_answers.h"
#include "engine/ops/cases/weights.h"

namespace vkserve::gpu {
namespace {

constexpr size_t kTimings = 5;
constexpr double kSlowdown = 4;
constexpr double kShortestSlowSeconds = 1e-3;  // less than this may be all overhead
constexpr std::string_view kTooSlow = "it is too slow";
constexpr uint32_t kUsualDeltaHeadSize = 128;

std::optional<Fragments> probe_fragments(Executor& executor, vk::MatrixShape shape) {
    const uint32_t lanes = executor.snapshot().features.subgroup_size;
    const uint32_t most_elements = std::max(shape.m, shape.n) * shape.k;
    const uint64_t words = 1 + lanes * most_elements;
    const ops::Region a = executor.allocate(words * 4);
    const ops::Region b = executor.allocate(words * 4);
    const std::vector<Stage> stages{
        {{launch<kernels::Probe>({{lanes, lanes}, shape}, {a.address, b.address}, {1, 1, 1})}, {}, {a, b}}};
    executor.build(stages);
    executor.run(executor.record(stages));

    const auto read_map = [&](ops::Region region) {
        std::vector<uint32_t> found(words);
        executor.read(region, std::as_writable_bytes(std::span(found)));
        executor.finish();
        const size_t elements = found[0];
        if (elements == 0 || elements > most_elements) fail("a lane claims {} elements of a matrix", elements);
        ElementMap map;
        for (size_t lane = 0; lane < lanes; ++lane) {
            const auto own = std::span(found).subspan(1 + lane * elements, elements);
            map.emplace_back(own.begin(), own.end());
        }
        spdlog::debug("elements of a {}x{}x{} operand, by lane: {}", shape.m, shape.n, shape.k, map);
        return map;
    };
    const ElementMap a_map = read_map(a);
    return fit_fragments(shape, a_map, read_map(b));
}

std::vector<Fragments> probe_all_shapes(Executor& executor) {
    std::vector<Fragments> fitted;
    for (const vk::MatrixShape& shape : usable_shapes(executor.snapshot())) {
        // All shapes read the same narrowed activations, whose padding depends on the run.
        const auto fragments = probe_fragments(executor, shape);
        if (fragments && (fitted.empty() || fragments->run == fitted.front().run)) fitted.push_back(*fragments);
    }
    if (fitted.empty()) fail("the elements of its matrices are in an order that the kernel cannot follow");
    return fitted;
}

ops::Case product_case(uint32_t rows, ops::MatmulData data = ops::MatmulData::kOrdinary) {
    return ops::matmul_case(
        {.segments = {{&formats::q4_k, 72}}, .columns = 1280, .rows = rows, .norm = true, .data = data});
}

/// Seconds from submitting to having the result.
double time_of(Executor& executor, const std::shared_ptr<ops::Program>& program) {
    const auto start = std::chrono::steady_clock::now();
    executor.run(program);
    executor.finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Some drivers list a feature that they only emulate. This times a few products of `rows` tokens.
/// A deterministic ladder keeps even a slow rung, since a timing could fall the other way on the next start.
void expect_speed(Executor& executor, const Ladder& below, uint32_t rows) {
    const vk::DeviceKind kind = executor.snapshot().kind;
    if (kind == vk::DeviceKind::kSoftware || below.deterministic) return;
    constexpr uint32_t kOutputs = 2048;
    constexpr uint32_t kColumns = 1280;
    ops::Random random(rows);
    const auto weights = ops::random_weights(formats::q4_k, size_t{kOutputs} * kColumns, 0.03F, random);
    const std::vector<float> inputs = random.normals(size_t{rows} * kColumns);
    const ops::Matmul product{.segments = {executor.load(formats::q4_k, kOutputs, kColumns, weights)},
                              .in = executor.allocate(inputs.size() * sizeof(float)),
                              .out = executor.allocate(uint64_t{rows} * kOutputs * sizeof(float)),
                              .rows = rows};
    executor.write(product.in, std::as_bytes(std::span(inputs)));
    const std::vector<ops::Op> work(4, product);
    const Ladder raised = executor.ladder();
    executor.set_ladder(below);
    const auto plain = executor.compile(work);
    executor.set_ladder(raised);
    const auto fast = executor.compile(work);

    std::vector<double> with;
    std::vector<double> without;
    while (with.size() < kTimings) {
        with.push_back(time_of(executor, fast));
        without.push_back(time_of(executor, plain));
    }
    const double with_ms = 1e3 * std::ranges::min(with);
    const double without_ms = 1e3 * std::ranges::min(without);
    spdlog::debug("products of {} rows take {:.3f} ms, and {:.3f} ms a rung lower", rows, with_ms, without_ms);
    if (much_slower(kind, with, without)) fail("{}: {:.1f} ms against {:.1f} ms", kTooSlow, with_ms, without_ms);
}

/// The shape for either kind of attention, whose speed follows from the product's.
vk::MatrixShape attention_shape(Step step, const vk::Snapshot& device, const Ladder& ladder) {
    for (const auto& [rung, reason] : ladder.rejected) {
        if (rung == rungs::kMatrixProduct && reason.starts_with(kTooSlow)) fail("the device's matrices are too slow");
    }
    if (step == Step::kDecodeAttention) return usable_shapes(device).back();
    const vk::MatrixShape shape = usable_shapes(device).front();
    if (std::ranges::count(device.features.half_sum_shapes, shape) == 0) fail("its sums cannot be converted to fp16");
    return shape;
}

}  // namespace

const char* rung_of(Step step) {
    constexpr std::array<const char*, kSteps> kRungs{
        rungs::kBaseline,        rungs::kOneRowProduct,    rungs::kMatrixProduct, rungs::kMatrixProduct,
        rungs::kMatrixAttention, rungs::kDecodeAttention,  rungs::kFastDelta,     rungs::kMatrixExperts,
        rungs::kTiledProduct,    rungs::kSubgroupAttention};
    return kRungs.at(static_cast<size_t>(step));
}

bool nominated(Step step, const vk::Snapshot& device, const Ladder& ladder) {
    if (step == Step::kBaseline) return true;
    if (step == Step::kOneRowProduct) return why_no_subgroups(device).empty();
    if (step == Step::kFastDelta) return !ladder.deterministic && delta_tiling(device, kUsualDeltaHeadSize);
    if (step == Step::kMatrixProduct && !ladder.matrix_products.empty()) return false;
    if (step == Step::kMatrixExperts) return !ladder.matrix_products.empty();
    if (step == Step::kTiledProduct || step == Step::kSubgroupAttention) return ladder.one_row && !ladder.deterministic;
    return why_no_matrices(device).empty();
}

void climb(Executor& executor, Step step) {
    const Ladder below = executor.ladder();
    Ladder ladder = below;
    const auto expect = [&](const ops::Case& test) {
        executor.set_ladder(ladder);
        expect_known_answer(executor, test);
    };
    switch (step) {
        case Step::kBaseline:
            expect(product_case(1));
            break;
        case Step::kOneRowProduct:
            ladder.one_row = true;
            expect(product_case(1));
            expect(product_case(1, ops::MatmulData::kSubnormalScales));
            expect_speed(executor, below, 1);
            break;
        case Step::kSubnormalProduct:
        case Step::kMatrixProduct:
            ladder.matrix_products = probe_all_shapes(executor);
            ladder.subnormal_halves = step == Step::kSubnormalProduct;
            expect(product_case(3));  // 3 rows take the narrowest shape, and 40 the widest
            expect(product_case(3, ops::MatmulData::kSubnormalScales));
            // These weights are as far under their bound as subnormal halves may be, so flushing those loses them all.
            expect(product_case(40, ops::MatmulData::kOneLargeRow));
            expect_speed(executor, below, 32);
            break;
        case Step::kMatrixAttention:
            ladder.matrix_attention = attention_shape(step, executor.snapshot(), ladder);
            expect(ops::attention_case({.heads = {4, 2, 64}, .runs = {{150, 3}}}));
            break;
        case Step::kDecodeAttention:
            ladder.decode_attention = attention_shape(step, executor.snapshot(), ladder);
            expect(ops::rotated_attention_case({.heads = {4, 2, 64}, .runs = {{300, 1}}}));
            break;
        case Step::kMatrixExperts:
            ladder.matrix_experts = true;
            expect(
                ops::expert_case(formats::q4_k, {.rows = 11, .outputs = 40, .narrows = true, .columns = 1280}, false));
            break;
        // Many devices and models never need the rest, so they have no samples: their pipelines are tried at a load.
        case Step::kFastDelta:
            ladder.fast_delta = true;
            break;
        case Step::kTiledProduct:
            ladder.tiled_product = true;
            break;
        case Step::kSubgroupAttention:
            ladder.subgroup_attention = true;
            break;
    }
    executor.set_ladder(ladder);
}

// Noise only ever adds time, so the rung is judged by its best run, and against the second worst of the others: the
// worst is usually the first, on cold caches. A software device's times say nothing of any GPU's.
bool much_slower(vk::DeviceKind kind, std::span<const double> with, std::span<const double> without) {
    if (kind == vk::DeviceKind::kSoftware || with.size() < kTimings || without.size() < kTimings) return false;
    std::array<double, 2> worst{};
    std::ranges::partial_sort_copy(without, worst, std::greater{});
    return std::ranges::min(with) > std::max(kSlowdown * worst[1], kShortestSlowSeconds);
}

}  // namespace vkserve::gpu
