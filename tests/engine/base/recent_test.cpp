#include "engine/base/recent.h"

#include <gtest/gtest.h>

namespace vkserve {
namespace {

TEST(Recent, EvictsWhatWasUsedLongestAgo) {
    Recent<int> recent(10);
    recent.add("a", 1, 4);
    recent.add("b", 2, 4);
    EXPECT_EQ(recent.find("a"), 1);
    recent.add("c", 3, 4);
    EXPECT_EQ(recent.find("b"), 0);
    EXPECT_EQ(recent.find("a"), 1);
    EXPECT_EQ(recent.find("c"), 3);
}

TEST(Recent, ARepeatedOrOversizedValueEvictsNothing) {
    Recent<int> recent(10);
    recent.add("a", 1, 10);
    recent.add("a", 2, 10);
    recent.add("b", 3, 11);
    EXPECT_EQ(recent.find("a"), 1);
    EXPECT_EQ(recent.find("b"), 0);
}

}  // namespace
}  // namespace vkserve
