#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/cpu/executor.h"
#include "engine/ops/cases.h"
#include "engine/ops/cases/weights.h"
#include "engine/quant/blocks.h"

namespace vkserve::cpu {
namespace {

constexpr std::array kIntegerFormats{&formats::q4_0, &formats::q5_0, &formats::q8_0,
                                     &formats::q4_k, &formats::q5_k, &formats::q6_k};
constexpr std::array<uint32_t, 2> kFewAndManyRows{7, 41};
constexpr uint32_t kColumns = 512;

/// [rows][outputs], for weights and inputs of kColumns columns.
std::vector<float> products_of(ops::Executor& executor, const Format& format, std::span<const std::byte> weights,
                               std::span<const float> inputs) {
    const auto region = [](std::span<const float> values) {
        return ops::Region{reinterpret_cast<uintptr_t>(values.data()), values.size_bytes()};
    };
    const auto outputs = static_cast<uint32_t>(weights.size() / format.row_bytes(kColumns));
    const auto rows = static_cast<uint32_t>(inputs.size() / kColumns);
    std::vector<float> out(size_t{rows} * outputs);
    executor.run(executor.compile({ops::Matmul{.segments = {executor.load(format, outputs, kColumns, weights)},
                                               .in = region(inputs),
                                               .out = region(out),
                                               .rows = rows}}));
    return out;
}

/// Runs on one instruction set, and on lesser ones for the kernels that are not compiled for it.
class IntegerProducts : public testing::TestWithParam<int64_t> {
protected:
    void SetUp() override {
        if ((hwy::SupportedTargets() & GetParam()) == 0) GTEST_SKIP() << "this processor lacks it";
        hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~(GetParam() - 1));
    }
    void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(IntegerProducts, MatchTheReference) {
    const auto executor = make_executor(2);
    for (const Format* format : kIntegerFormats) {
        for (const uint32_t rows : kFewAndManyRows) {
            for (const auto data : {ops::MatmulData::kOrdinary, ops::MatmulData::kWholeNumbers}) {
                const ops::Case test = ops::matmul_case({.segments = {{format, 67}},
                                                         .columns = 256 + 3 * format->block_values,
                                                         .rows = rows,
                                                         .data = data});
                EXPECT_TRUE(test.run(*executor).passed()) << test.name;
            }
        }
    }
}

// The operands are parallel, which is the worst case. Their squares add up to about a power of two.
TEST_P(IntegerProducts, DoNotOverflow) {
    const auto executor = make_executor(1);
    for (const auto& [code, scale] :
         {std::pair<int8_t, float>{-128, 1.999F}, {-128, 1.412F}, {-128, 1.4141F}, {127, 1.426F}, {-128, kMaxHalf}}) {
        quant::BlockQ8 block{quant::Half::of(scale), {}};
        block.codes.fill(code);
        const std::vector<quant::BlockQ8> weights(kColumns / 32, block);
        for (const float input : {1.4127F, 1.41421F, -1.4143F, 1.99999F, -2.0F, 1e25F, 1e-25F}) {
            for (const uint32_t rows : kFewAndManyRows) {
                const std::vector<float> inputs(size_t{rows} * kColumns, input);
                const float expected = block.scale.value() * code * input * kColumns;
                for (const float product :
                     products_of(*executor, formats::q8_0, std::as_bytes(std::span(weights)), inputs)) {
                    ASSERT_NEAR(product / expected, 1, 1e-3) << scale << " by " << input << ", " << rows << " rows";
                }
            }
        }
    }
}

// An input that dwarfs the others of its span is bounded by 16 bits, and not by the squares.
TEST_P(IntegerProducts, KeepALoneOutlier) {
    const auto executor = make_executor(1);
    quant::BlockQ8 block{quant::Half::of(1), {}};
    block.codes.fill(1);
    const std::vector<quant::BlockQ8> weights(kColumns / 32, block);
    for (const float outlier : {1.0F, 1.4F, 1.99999F, -3e38F}) {
        for (const uint32_t rows : kFewAndManyRows) {
            std::vector<float> inputs(size_t{rows} * kColumns);
            inputs[77] = outlier;
            const float product = products_of(*executor, formats::q8_0, std::as_bytes(std::span(weights)), inputs)[0];
            EXPECT_NEAR(product / outlier, 1, 1e-4) << outlier << ", " << rows << " rows";
        }
    }
}

TEST_P(IntegerProducts, SpoilJustTheRowOrTheOutputThatIsNotFinite) {
    constexpr size_t kOutputs = 5;
    const auto executor = make_executor(1);
    ops::Random random(1);
    for (const Format* format : kIntegerFormats) {
        for (const float bad : {NAN, INFINITY, -INFINITY}) {
            std::vector<std::byte> weights = ops::random_weights(*format, kOutputs * kColumns, 1, random);
            format->invent(&weights[format->row_bytes(3 * kColumns + 256)], bad, false);
            for (const uint32_t rows : kFewAndManyRows) {
                std::vector<float> inputs = random.normals(size_t{rows} * kColumns);
                inputs[2 * kColumns + random.below(kColumns)] = bad;
                const std::vector<float> out = products_of(*executor, *format, weights, inputs);
                for (size_t i = 0; i < out.size(); ++i) {
                    ASSERT_EQ(std::isfinite(out[i]), i / kOutputs != 2 && i % kOutputs != 3)
                        << format->name << ", " << bad << ", " << rows << " rows, element " << i;
                }
            }
        }
    }
}

TEST_P(IntegerProducts, AreDeterministicOnRequest) {
    constexpr size_t kOutputs = 37;
    const auto alone = make_executor(1, true);
    const auto together = make_executor(3, true);
    ops::Random random(2);
    for (const Format* format : all_formats()) {
        const std::vector<std::byte> weights = ops::random_weights(*format, kOutputs * kColumns, 1, random);
        const std::vector<float> inputs = random.normals(size_t{103} * kColumns);
        const std::vector<float> all = products_of(*together, *format, weights, inputs);
        for (const size_t row : {0, 3, 96, 101, 102}) {
            const auto one = products_of(*alone, *format, weights, std::span(inputs).subspan(row * kColumns, kColumns));
            EXPECT_TRUE(std::ranges::equal(one, std::span(all).subspan(row * kOutputs, kOutputs)))
                << format->name << ", row " << row;
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Sets, IntegerProducts,
#if HWY_ARCH_X86
                         testing::Values(HWY_AVX3_DL, HWY_AVX3, HWY_AVX2, HWY_SSE2),
#else
                         testing::Values(HWY_STATIC_TARGET),
#endif
                         [](const auto& set) { return std::string(hwy::TargetName(set.param)); });

TEST(CpuMatmul, CutsManyRowsIntoBands) {
    const ops::Case test = ops::matmul_case({.segments = {{&formats::q8_0, 260}, {&formats::q8_0, 260}},
                                             .columns = 288,
                                             .rows = 550,
                                             .epilogue = ops::Epilogue::kSiluGate});
    for (const uint32_t threads : {1, 7}) EXPECT_TRUE(test.run(*make_executor(threads)).passed()) << threads;
}

TEST(CpuMatmul, GivesEachSegmentItsOwnKernel) {
    const ops::Case test =
        ops::matmul_case({.segments = {{&formats::q4_k, 70}, {&formats::f16, 33}, {&formats::q3_k, 70}},
                          .columns = 512,
                          .rows = 12,
                          .bias = true});
    EXPECT_TRUE(test.run(*make_executor(2)).passed());
}

}  // namespace
}  // namespace vkserve::cpu
