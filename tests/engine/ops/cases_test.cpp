#include "engine/ops/cases.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "engine/ops/cases/trial.h"
#include "engine/ops/host_executor.h"
#include "engine/ops/reference.h"

namespace vkserve::ops {
namespace {

/// The reference, except that `fault` stands between it and each op of one kind.
template <typename Kind>
class Faulty final : public HostExecutor {
public:
    using Run = std::function<void(const Kind&)>;
    using Fault = std::function<void(Kind, const Run&)>;

    explicit Faulty(Fault fault) : fault_(std::move(fault)) {}
    [[nodiscard]] std::string name() const override { return "Faulty"; }

private:
    void execute(const Op& op) override {
        fault_(std::get<Kind>(op), [&](const Kind& changed) { reference_->run(reference_->compile({changed})); });
    }

    Fault fault_;
    std::unique_ptr<Executor> reference_ = make_reference_executor();
};

template <typename Kind>
CaseResult run_with(const Case& test, typename Faulty<Kind>::Fault fault) {
    Faulty<Kind> executor(std::move(fault));
    return test.run(executor);
}

/// Runs with one element of an input changed, and changes it back so that only the result tells.
template <typename T, typename Kind>
void run_changed(const Kind& op, const auto& run, T& place, T value) {
    const T saved = std::exchange(place, value);
    run(op);
    place = saved;
}

CaseResult sample_with(const Case& test, const std::function<void(Draw&)>& change) {
    return run_with<Sample>(test, [&](Sample op, const auto& run) {
        const std::span<Draw> given = elements<Draw>(op.draws, 0, op.rows);
        std::vector<Draw> draws(given.begin(), given.end());
        for (Draw& draw : draws) change(draw);
        op.draws.address = reinterpret_cast<uintptr_t>(draws.data());
        run(op);
    });
}

Case small_matmul() { return matmul_case({.segments = {{&formats::q4_k, 50}}, .columns = 256, .rows = 3}); }

TEST(Cases, HaveUniqueNamesAndCoverEveryOp) {
    std::set<std::string> names;
    std::set<size_t> ops;
    for (const Case& test : all_cases()) {
        EXPECT_TRUE(names.insert(test.op + test.name).second) << test.name;
        const std::unique_ptr<Executor> reference = make_reference_executor();
        Trial trial(*reference);
        ops.insert(test.stage(trial).index());
    }
    EXPECT_EQ(ops.size(), std::variant_size_v<Op>);
}

TEST(Cases, FindNoErrorInTheReferenceOnSeveralThreads) {
    const CaseResult result = small_matmul().run(*make_reference_executor(7));
    EXPECT_TRUE(result.passed());
    EXPECT_EQ(result.error, 0);
}

TEST(Cases, CatchAnExecutorThatDoesNothing) {
    struct Idle final : HostExecutor {
        [[nodiscard]] std::string name() const override { return "Idle"; }
        void execute(const Op& /*op*/) override {}
    } idle;
    for (const Case& test : all_cases()) {
        const bool adds_zero =
            test.name.ends_with("residual, 1 rows, zero rows") && test.name.find("bias") == std::string::npos;
        EXPECT_EQ(test.run(idle).passed(), adds_zero) << test.op << " " << test.name;
    }
}

TEST(Cases, CatchStrayWrites) {
    const auto problem = [](const std::function<float*(const Matmul&)>& place) {
        const CaseResult result = run_with<Matmul>(small_matmul(), [&](const Matmul& op, const auto& run) {
            run(op);
            *place(op) = 0;
        });
        EXPECT_FALSE(result.passed());
        return result.problem;
    };
    EXPECT_EQ(problem([](const Matmul& op) { return &element<float>(op.out, 0) - 1; }),
              "wrote before a buffer of 600 bytes");
    EXPECT_EQ(problem([](const Matmul& op) { return &element<float>(op.out, 149) + 1; }),
              "wrote past a buffer of 600 bytes");
    EXPECT_EQ(problem([](const Matmul& op) { return &element<float>(op.in, 5); }), "changed an input of 3072 bytes");
}

TEST(Cases, CatchOneDroppedTermInAWideMatmul) {
    const Case test =
        matmul_case({.segments = {{&formats::q6_k, 50}}, .columns = 14336, .data = MatmulData::kWholeNumbers});
    const auto drop = [](const Matmul& op, const auto& run) {
        run_changed(op, run, element<float>(op.in, 14335), 0.0F);
    };
    EXPECT_FALSE(run_with<Matmul>(test, drop).passed());
}

TEST(Cases, CatchOneDroppedTermInABatchedOrAnExpertProduct) {
    const auto drop_batched = [](const BatchedMatmul& op, const auto& run) {
        run_changed(op, run, element<float>(op.b.data, op.b.first + (op.columns - 1) * op.b.strides.column), 0.0F);
    };
    const auto drop_expert = [](const ExpertMatmul& op, const auto& run) {
        run_changed(op, run, element<float>(op.in, op.weights.columns - 1), 0.0F);
    };
    std::vector<Case> cases;
    add_product_cases(cases);
    int tried = 0;
    for (const Case& test : cases) {
        if (!test.name.ends_with("whole numbers")) continue;
        const bool batched = test.name.find("batched") != std::string::npos;
        const CaseResult result =
            batched ? run_with<BatchedMatmul>(test, drop_batched) : run_with<ExpertMatmul>(test, drop_expert);
        EXPECT_FALSE(result.passed()) << test.name;
        ++tried;
    }
    EXPECT_GT(tried, 100);
}

// Any two ids differ in some bit, so each pair of experts is nudged both together and apart.
TEST(Cases, ChooseNoExpertThatRoundingCouldChange) {
    std::vector<Case> cases;
    add_product_cases(cases);
    std::erase_if(
        cases, [](const Case& test) { return test.op != "MOE_ROUTE" || test.name.find("bias") == std::string::npos; });
    ASSERT_FALSE(cases.empty());
    for (const Case& test : cases) {
        for (uint32_t round = 0; round < 20; ++round) {
            const auto nudge = [&](Route op, const auto& run) {
                const std::span<float> given = row_of(op.selection_bias, 0, op.experts);
                std::vector<float> bias(given.begin(), given.end());
                for (uint32_t e = 0; e < op.experts; ++e) bias[e] += (e >> round / 2 ^ round) % 2 == 0 ? 2e-6F : 0;
                op.selection_bias.address = reinterpret_cast<uintptr_t>(bias.data());
                run(op);
            };
            EXPECT_TRUE(run_with<Route>(test, nudge).passed()) << test.name;
        }
    }
}

TEST(Cases, CatchATinyRowLostAmongOrdinaryOnes) {
    const Case test =
        matmul_case({.segments = {{&formats::f16, 50}}, .columns = 100, .rows = 5, .data = MatmulData::kTinyRows});
    const auto flush = [](const Matmul& op, const auto& run) {
        run(op);
        std::ranges::fill(row_of(op.out, 2, 50), 0.0F);
    };
    EXPECT_FALSE(run_with<Matmul>(test, flush).passed());
}

TEST(Cases, CatchAttentionThatIsOnePositionOff) {
    const Case test = attention_case({.heads = {8, 2, 128}, .runs = {{1499, 1}}});
    for (const uint32_t position : {1498, 1500}) {
        const auto shift = [&](const Attention& op, const auto& run) {
            run_changed(op, run, element<RowPlace>(op.cache.places, 0).position, position);
        };
        EXPECT_FALSE(run_with<Attention>(test, shift).passed()) << position;
    }
}

TEST(Cases, CatchAWriteToACellThatNoRowOwns) {
    const auto spill = [](const RotateAndCache& op, const auto& run) {
        run(op);
        element<uint16_t>(op.cache.values, cache_cell(op.cache, op.heads, 0, 0, 4) * op.heads.size) = 0;
    };
    EXPECT_FALSE(run_with<RotateAndCache>(rotation_case({.heads = {2, 2, 64}, .runs = {{3, 1}}}), spill).passed());
}

TEST(Cases, CatchOneCodeThatIsOneStepOff) {
    const auto nudge = [](const RotateAndCache& op, const auto& run) {
        run(op);
        const CacheLayout layout{op.cache.types.keys, op.heads.size};
        // The last code: the extremes of this cell's first block happen to tie, which leaves its codes free.
        const uint64_t first = layout.codes_of(cache_cell(op.cache, op.heads, 0, 1, 3));
        element<uint8_t>(op.cache.keys, first + layout.code_bytes() - 1) ^= 0x10;
    };
    const Case test = rotation_case({.heads = {2, 2, 64}, .runs = {{3, 1}}, .types = {.keys = CacheType::kQ4}});
    EXPECT_FALSE(run_with<RotateAndCache>(test, nudge).passed());
}

TEST(Cases, CatchEachSamplerSettingGoingWrong) {
    const std::vector<std::function<void(Draw&)>> faults{
        [](Draw& draw) { draw.temperature *= 1.2F; },
        [](Draw& draw) { draw.top_k += draw.top_k > 1 ? 1 : 0; },
        [](Draw& draw) { draw.top_p *= draw.top_p < 1 ? 0.95F : 1; },
        [](Draw& draw) { draw.min_p *= 1.2F; },
        [](Draw& draw) { draw.repeat_penalty = 1; },
        [](Draw& draw) { draw.frequency_penalty = 0; },
        [](Draw& draw) { draw.presence_penalty = 0; },
        [](Draw& draw) { draw.recent_count -= draw.recent_count > 0 ? 1 : 0; },
        [](Draw& draw) { draw.bias_count -= draw.bias_count > 0 ? 1 : 0; },
        [](Draw& draw) { draw.key_high = 0; },
        [](Draw& draw) { draw.mask_words -= draw.mask_words > 0 ? 1 : 0; },
    };
    for (size_t i = 0; i < faults.size(); ++i)
        EXPECT_FALSE(sample_with(sample_case(1000, 16), faults[i]).passed()) << i;
}

TEST(Cases, ChooseNoTokenThatRoundingCouldChange) {
    for (const Case& test : all_cases()) {
        if (test.op != "SAMPLE") continue;
        for (const float nudge : {1 - 2e-5F, 1 + 2e-5F}) {
            const auto change = [&](Draw& draw) {
                draw.temperature *= nudge;
                draw.top_p *= draw.top_p < 1 ? nudge : 1;
                draw.min_p *= nudge;
            };
            EXPECT_TRUE(sample_with(test, change).passed()) << test.name;
        }
    }
}

}  // namespace
}  // namespace vkserve::ops
