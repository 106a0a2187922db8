// Runs the kernels on the first Vulkan device, which scripts/test makes lavapipe with validation on.

#include <gtest/gtest.h>

#include <set>

#include "engine/gpu/executor.h"
#include "engine/ops/cases.h"

namespace vkserve::gpu {
namespace {

void expect_pass(Executor& executor, const ops::Case& test) {
    const ops::CaseResult result = test.run(executor);
    EXPECT_TRUE(result.passed()) << test.op << " " << test.name << ": error " << result.error << ", tolerance "
                                 << result.tolerance << " " << result.problem;
}

class KernelsTest : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(KernelsTest, MatchTheReference) {
    const auto& [profile, op] = GetParam();
    const auto executor = open_executor("Vulkan0", profile);
    ASSERT_EQ(executor->ladder().one_row, profile != "baseline");
    ASSERT_EQ(executor->ladder().matrix_products.empty(), !profile.empty());
    ASSERT_EQ(executor->ladder().matrix_attention.has_value(), profile.empty());
    for (const ops::Case& test : ops::all_cases()) {
        if (test.op == op) expect_pass(*executor, test);
    }
}

std::set<std::string> ops_with_cases() {
    std::set<std::string> names;
    for (const ops::Case& test : ops::all_cases()) names.insert(test.op);
    return names;
}

INSTANTIATE_TEST_SUITE_P(Rungs, KernelsTest,
                         testing::Combine(testing::Values("", "baseline"), testing::ValuesIn(ops_with_cases())),
                         [](const auto& test) {
                             const std::string& profile = std::get<0>(test.param);
                             return std::get<1>(test.param) + "_" + (profile.empty() ? "best" : profile);
                         });

}  // namespace
}  // namespace vkserve::gpu
