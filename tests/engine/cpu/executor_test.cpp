#include "engine/cpu/executor.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <array>
#include <atomic>
#include <cmath>
#include <stdexcept>

#include "engine/base/error.h"
#include "engine/base/half.h"
#include "engine/cpu/kernels.h"
#include "engine/cpu/thread_pool.h"
#include "engine/ops/cases.h"

namespace vkserve::cpu {
namespace {

/// Runs on one instruction set.
class CpuKernels : public testing::TestWithParam<int64_t> {
protected:
    void SetUp() override {
        if ((hwy::SupportedTargets() & GetParam()) == 0) GTEST_SKIP() << "this processor lacks it";
        hwy::SetSupportedTargetsForTest(GetParam());
    }
    void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(CpuKernels, PassEveryCase) {
    const auto executor = make_executor(3);
    for (const ops::Case& test : ops::all_cases()) {
        const ops::CaseResult result = test.run(*executor);
        EXPECT_TRUE(result.passed()) << test.op << " " << test.name << ": " << result.error << " " << result.problem;
    }
}

TEST_P(CpuKernels, KeepInfiniteAndNanWeightsVisible) {
    for (const uint16_t bits : {0x7C00, 0xFC00, 0x7E00}) {
        const std::array<uint16_t, 1> weight{bits};
        const std::array<float, kInputPadding> input{1};
        std::array<float, kTaskOutputs> products{};
        multiply({&formats::f16, std::as_bytes(std::span(weight)).data(), 1, 1, input.data(), 1, products.data()});
        EXPECT_FALSE(std::isfinite(products[0])) << bits;
    }
}

TEST_P(CpuKernels, KeepANanInAPromptFromTheRowsBeforeIt) {
    constexpr uint32_t kSize = 32;
    constexpr uint32_t kSpoiled = 9;
    const auto region = [](const auto& array) {
        return ops::Region{reinterpret_cast<uintptr_t>(array.data()), sizeof array};
    };
    std::array<ops::RowPlace, kPageTokens> places{};
    for (uint32_t row = 0; row < kPageTokens; ++row) places[row].position = row;
    const std::array<uint32_t, 1> pages{0};
    const std::array<ops::RowRun, 1> runs{{{0, kPageTokens}}};
    const std::array<float, size_t{kPageTokens} * kSize> queries{};
    for (const size_t spoiled_half : {0, 1}) {
        alignas(16) std::array<std::array<uint16_t, queries.size()>, 2> cache;
        for (auto& half : cache) half.fill(float_to_half(3));
        cache[spoiled_half][size_t{kSpoiled} * kSize] = float_to_half(NAN);
        auto out = queries;
        const auto executor = make_executor(1);
        executor->run(executor->compile({ops::Attention{
            .heads = {1, 1, kSize},
            .queries = region(queries),
            .cache = {region(cache[0]), region(cache[1]), region(places), region(pages)},
            .runs = region(runs),
            .out = region(out),
            .rows = kPageTokens,
            .run_count = 1,
            .max_run = kPageTokens,
            .max_context = kPageTokens,
        }}));
        for (size_t row = 0; row < kSpoiled; ++row) EXPECT_FLOAT_EQ(out[row * kSize], 3) << row;
        for (size_t row = kSpoiled; row < kPageTokens; ++row) EXPECT_TRUE(std::isnan(out[row * kSize])) << row;
    }
}

INSTANTIATE_TEST_SUITE_P(Sets, CpuKernels,
#if HWY_ARCH_X86
                         testing::Values(HWY_AVX3, HWY_AVX2, HWY_SSE2),
#else
                         testing::Values(HWY_STATIC_TARGET),
#endif
                         [](const auto& set) { return std::string(hwy::TargetName(set.param)); });

TEST(CpuExecutor, IsRightWithMoreThreadsThanWork) {
    const auto executor = make_executor(16);
    EXPECT_TRUE(ops::attention_case({.heads = {9, 3, 64}, .runs = {{40, 1}}}).run(*executor).passed());
    EXPECT_TRUE(ops::attention_case({.heads = {7, 1, 64}, .runs = {{40, 5}}}).run(*executor).passed());
    EXPECT_TRUE(ops::matmul_case({.segments = {{&formats::q8_0, 33}}, .columns = 64}).run(*executor).passed());
}

TEST(CpuExecutor, RefusesAbsurdRequests) {
    EXPECT_THROW(make_executor(1000000), Error);
    EXPECT_THROW(make_executor(1)->allocate(uint64_t{1} << 60), Error);
}

TEST(CpuExecutor, CountsMemoryThatItHasNotTouched) {
    const auto executor = make_executor(0);
    const uint64_t before = executor->free_bytes();
    EXPECT_EQ(executor->allocate(1 << 20).address % 128, 0);
    EXPECT_EQ(executor->free_bytes(), before - (1 << 20));
}

TEST(CpuExecutor, ProfilesEachKernel) {
    const auto executor = make_executor(1);
    const ops::Case test = ops::matmul_case({.segments = {{&formats::q8_0, 50}}, .columns = 64});
    test.run(*executor);
    executor->start_profile();
    test.run(*executor);
    test.run(*executor);
    const std::vector<ops::KernelTime> kernels = executor->stop_profile();
    ASSERT_EQ(kernels.size(), 1);
    EXPECT_EQ(kernels[0].name, "matmul Q8_0 50x64");
    EXPECT_EQ(kernels[0].calls, 2);
    EXPECT_EQ(kernels[0].weight_bytes, 2 * 50 * 2 * 34);
}

TEST(ThreadPool, RunsEveryTaskOnce) {
    ThreadPool pool(4);
    for (uint32_t round = 0; round < 2000; ++round) {
        std::vector<int> calls(round % 23);
        pool.run(calls.size(), [&](uint32_t index, uint32_t thread) { calls[index] += thread < 4 ? 1 : 100; });
        ASSERT_EQ(calls, std::vector<int>(calls.size(), 1));
    }
}

TEST(ThreadPool, WakesAllItsThreads) {
    ThreadPool pool(3);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // they fall asleep
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    std::atomic<uint32_t> seen = 0;
    pool.run(3, [&](uint32_t, uint32_t thread) {
        seen |= 1U << thread;
        while (seen != 0b111 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    });
    EXPECT_EQ(seen, 0b111);
}

TEST(ThreadPool, TakesOverTheRangeOfASlowThread) {
    ThreadPool pool(3);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    std::atomic<int> started = 0;
    int seen_by_the_first = 0;
    pool.run(30, [&](uint32_t, uint32_t) {
        if (started++ > 0) return;
        while (started < 30 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
        seen_by_the_first = started;
    });
    EXPECT_EQ(seen_by_the_first, 30);
}

TEST(ThreadPool, PassesOnAnExceptionAndCarriesOn) {
    ThreadPool pool(3);
    EXPECT_THROW(pool.run(50, [](uint32_t, uint32_t) { throw std::range_error("task"); }), std::range_error);
    std::atomic<int> calls = 0;
    pool.run(50, [&](uint32_t, uint32_t) { ++calls; });
    EXPECT_EQ(calls, 50);
}

}  // namespace
}  // namespace vkserve::cpu
