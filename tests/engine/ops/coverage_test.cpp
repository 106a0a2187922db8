#include "engine/ops/coverage.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "engine/base/strings.h"
#include "engine/ops/cases.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/reference.h"

namespace vkserve::ops {
namespace {

// A workload names ops in one way, both to run their self-test and to require them.
TEST(Coverage, NamesEachOpAsTheSelftestDoes) {
    std::map<std::string, std::vector<Case>> by_op;
    for (Case& test : all_cases()) by_op[test.op].push_back(std::move(test));
    std::set<size_t> kinds;
    for (const auto& [name, cases] : by_op) {
        for (size_t i = 0; i < cases.size(); i += 1 + cases.size() / 16) {
            const std::unique_ptr<Executor> executor = make_reference_executor();
            Trial trial(*executor);
            const Op op = cases[i].stage(trial);
            kinds.insert(op.index());
            const Label label = label_of(op);
            EXPECT_EQ(std::ranges::count(split_trimmed(label.op, '+'), name), 1) << label.op << ": " << cases[i].name;
        }
    }
    EXPECT_EQ(kinds.size(), std::variant_size_v<Op>);
}

}  // namespace
}  // namespace vkserve::ops
