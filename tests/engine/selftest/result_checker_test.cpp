#include "engine/selftest/result_checker.h"

#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "engine/cpu/executor.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/host_executor.h"

namespace vkserve::selftest {
namespace {

using namespace ops;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Hands each op to `handler`, if there is one.
struct Delegate final : HostExecutor {
    [[nodiscard]] std::string name() const override { return "Delegate"; }
    void execute(const Op& op) override {
        if (handler) handler(op);
    }

    std::function<void(const Op&)> handler;
};

/// Checks the case's op on the CPU's kernels, with `fault` after them.
template <typename Kind>
void check_case(const Case& test, const std::function<void(const Kind&)>& fault = [](const Kind&) {}) {
    const std::unique_ptr<Executor> kernels = cpu::make_executor(1);
    Delegate device;
    Trial trial(device);
    Op op = test.stage(trial);
    trial.run(op);  // only fills the buffers
    device.handler = [&](const Op& one) {
        kernels->run(kernels->compile({one}));
        fault(std::get<Kind>(one));
    };
    ResultChecker checker(device, 1);
    if (auto* block = std::get_if<ExpertBlock>(&op)) {
        block->for_each_weights([&](const ExpertWeights& weights) {
            checker.add_weights(weights.matrix, bytes_of(weights.matrix.data), "layer 0");
        });
    }
    checker.run({&op, 1});
}

template <typename Kind>
void expect_only_the_fault_found(const Case& test, const std::function<void(const Kind&)>& fault) {
    EXPECT_NO_THROW(check_case<Kind>(test)) << test.op;
    EXPECT_THAT([&] { check_case<Kind>(test, fault); }, ThrowsMessage<Error>(HasSubstr(": " + test.op + " ")));
}

void spoil(Region region) { element<float>(region, 1) += 5; }

TEST(ResultChecker, JudgesTheOpsOnRows) {
    expect_only_the_fault_found<LayerNorm>(layer_norm_case(129, true, true), [](auto& op) { spoil(op.out); });
    const Case blend = blend_case(
        {.heads = 2, .width = 33, .gap = 5, .norm = true, .addend = true, .result = BlendShape::Result::kOverAddend});
    expect_only_the_fault_found<Blend>(blend, [](auto& op) { spoil(op.out); });
    const Case queries = rotation_case({.heads = {2, 0, 64}, .runs = {{40, 2}}, .head_norms = true});
    expect_only_the_fault_found<RotateAndCache>(queries, [](auto& op) { spoil(op.queries); });
}

TEST(ResultChecker, JudgesAMixtureOfExperts) {
    std::vector<Case> routes;
    add_route_cases(routes);
    expect_only_the_fault_found<Route>(routes.back(), [](auto& op) { spoil(op.weights); });
    expect_only_the_fault_found<Route>(routes.back(), [](auto& op) { element<uint32_t>(op.ids, 6 * op.used) ^= 1; });
    for (const BlockShape& shape : {BlockShape{}, BlockShape{.joined = true, .residual = false}}) {
        expect_only_the_fault_found<ExpertBlock>(expert_block_case(shape), [](auto& op) { spoil(op.out); });
    }
    expect_only_the_fault_found<SumExperts>(sum_experts_case(3, 4, 65, true), [](auto& op) { spoil(op.out); });
}

TEST(ResultChecker, AcceptsEitherOfTwoExpertsThatOnlyRoundingParts) {
    const auto with_bias = [](float bias) {
        const ops::Setup setup = [=](Trial& trial, Random&) {
            return Route{.selection_bias = trial.input(std::vector<float>{bias, 0}),
                         .logits = trial.input(std::vector<float>{1, 1}),
                         .ids = trial.output(1),
                         .weights = trial.output(1),
                         .rows = 1,
                         .experts = 2,
                         .used = 1};
        };
        check_case<Route>({.setup = setup}, [](const Route& op) { element<uint32_t>(op.ids, 0) = 1; });
    };
    EXPECT_NO_THROW(with_bias(1e-7F));
    EXPECT_THROW(with_bias(1e-4F), Error);
}

TEST(ResultChecker, JudgesTheOutputAndTheStatesOfADeltaNet) {
    const Case test = delta_case({1, 2, 8, 4}, {5, 1, 2});
    expect_only_the_fault_found<DeltaNet>(test, [](auto& op) { spoil(op.out); });
    for (const auto state : {&RunStates::to, &RunStates::snapshot}) {
        for (const bool in_memory : {true, false}) {
            expect_only_the_fault_found<DeltaNet>(test, [&](const DeltaNet& op) {
                const auto values =
                    row_of(op.states, element<RunStates>(op.run_states, 2).*state, op.shape.state_values());
                (in_memory ? values.front() : values.back()) += 5;
            });
        }
    }
}

}  // namespace
}  // namespace vkserve::selftest
