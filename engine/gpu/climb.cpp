#include "engine/gpu/climb.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <exception>
#include <functional>

#include "engine/base/error.h"
#include "engine/ops/cases.h"

namespace vkserve::gpu {
namespace {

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

void expect_known_answer(Executor& executor, const ops::Case& test) {
    const ops::CaseResult result = test.run(executor);
    if (result.passed()) return;
    fail("wrong result for {} {}: error {:.3g}, tolerance {:.3g} {}", test.op, test.name, result.error,
         result.tolerance, result.problem);
}

using AddRung = std::function<void(Ladder&)>;

/// Keeps the rung if it passes the tests. Otherwise returns why not.
std::optional<std::string> climb(Executor& executor, const AddRung& add, const std::vector<ops::Case>& tests) {
    const Ladder before = executor.ladder();
    try {
        Ladder with = before;
        add(with);
        executor.set_ladder(with);
        for (const ops::Case& test : tests) expect_known_answer(executor, test);
        return std::nullopt;
    } catch (const std::exception& error) {
        executor.finish();  // throws if it is the device that has failed, and not the kernel
        executor.set_ladder(before);
        return error.what();
    }
}

ops::Case product_case(uint32_t rows) {
    return ops::matmul_case({.segments = {{&formats::q4_k, 72}}, .columns = 1280, .rows = rows, .norm = true});
}

/// Its weights are as far under their bound as subnormal halves may be, so a device that flushes those loses them all.
ops::Case faint_weights_case() {
    return ops::matmul_case({.segments = {{&formats::q4_k, 72}},
                             .columns = 1280,
                             .rows = 40,
                             .norm = true,
                             .data = ops::MatmulData::kOneLargeRow});
}

vk::MatrixShape attention_shape(const vk::Snapshot& device) {
    const vk::MatrixShape shape = usable_shapes(device).front();
    if (std::ranges::count(device.features.half_sum_shapes, shape) == 0) fail("its sums cannot be converted to fp16");
    return shape;
}

ops::Case attention_case() { return ops::attention_case({.heads = {4, 2, 64}, .runs = {{150, 3}}}); }

}  // namespace

void climb_ladder(Executor& executor) {
    try {
        expect_known_answer(executor, product_case(1));
    } catch (const std::exception& error) {
        fail("{} fails on the simplest kernels: {}", executor.name(), error.what());
    }

    std::vector<Rejection> rejections;
    const auto try_rung = [&](std::string_view rung, const AddRung& add, const std::vector<ops::Case>& tests) {
        if (const auto failure = climb(executor, add, tests)) rejections.push_back({std::string(rung), *failure});
    };
    const vk::Snapshot& device = executor.snapshot();
    if (why_no_subgroups(device).empty()) {
        try_rung("the one-row product", [](Ladder& ladder) { ladder.one_row = true; }, {product_case(1)});
    }
    if (why_no_matrices(device).empty()) {
        const auto products = [&](bool subnormal_halves) {
            return [&executor, subnormal_halves](Ladder& ladder) {
                ladder.matrix_products = probe_all_shapes(executor);
                ladder.subnormal_halves = subnormal_halves;
            };
        };
        const std::vector<ops::Case> tests{product_case(3),
                                           faint_weights_case()};  // the narrowest shape and the widest
        // A device may flush subnormal halves, so that failure is no fault.
        if (climb(executor, products(true), tests)) try_rung("the matrix product", products(false), tests);
        try_rung("matrix attention", [&](Ladder& ladder) { ladder.matrix_attention = attention_shape(device); },
                 {attention_case()});
        try_rung("decode attention", [&](Ladder& ladder) { ladder.decode_attention = usable_shapes(device).back(); },
                 {ops::rotated_attention_case({.heads = {4, 2, 64}, .runs = {{300, 1}}})});
    }
    Ladder ladder = executor.ladder();
    ladder.rejected = rejections;
    executor.set_ladder(ladder);
}

}  // namespace vkserve::gpu
