#include "server/promote/statistics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace vkserve::promote {
namespace {

/// How many of the ratios of all pairs lie below the interval, which is the test's critical value; -1 if there is none.
long critical_value(size_t m, size_t n, double risk) {
    std::mt19937 random(1);
    const auto draw = [&](size_t count) {
        std::vector<double> samples(count);
        for (double& sample : samples) sample = std::uniform_real_distribution(1.0, 2.0)(random);
        return samples;
    };
    const std::vector<double> after = draw(m);
    const std::vector<double> before = draw(n);
    const std::optional<Interval> interval = ratio_of(after, before, risk).interval;
    if (!interval) return -1;
    long below = 0;
    long above = 0;
    for (const double one : after) {
        below += std::ranges::count_if(before, [&](double other) { return one / other < interval->low; });
        above += std::ranges::count_if(before, [&](double other) { return one / other > interval->high; });
    }
    EXPECT_EQ(below, above);
    return below;
}

TEST(Ratio, HasTheCriticalValuesOfTheMannWhitneyTables) {
    EXPECT_EQ(critical_value(3, 3, 0.05), -1);
    EXPECT_EQ(critical_value(4, 4, 0.05), 0);
    EXPECT_EQ(critical_value(5, 5, 0.05), 2);
    EXPECT_EQ(critical_value(10, 10, 0.05), 23);
    EXPECT_EQ(critical_value(10, 10, 0.01), 16);
    EXPECT_EQ(critical_value(5, 20, 0.05), 20);
    EXPECT_EQ(critical_value(20, 5, 0.05), 20);
    EXPECT_EQ(critical_value(20, 20, 0.05), 127);
    EXPECT_EQ(critical_value(30, 30, 0.05), 317);
}

TEST(Ratio, MissesTheTrueFactorAboutAsOftenAsItSays) {
    std::mt19937 random(2);
    std::lognormal_distribution<double> time(0, 0.5);
    for (const size_t count : {10, 32}) {  // exact, and approximate
        int misses = 0;
        for (int trial = 0; trial < 1000; ++trial) {
            std::vector<double> before(count);
            std::vector<double> after(count);
            for (double& sample : before) sample = time(random);
            for (double& sample : after) sample = 1.3 * time(random);
            const Interval interval = ratio_of(after, before, 0.05).interval.value();
            misses += interval.low > 1.3 || interval.high < 1.3 ? 1 : 0;
        }
        EXPECT_NEAR(misses, 47, 21) << count;  // three standard deviations
    }
}

}  // namespace
}  // namespace vkserve::promote
