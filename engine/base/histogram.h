#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace vkserve {

/// Counts durations, in seconds.
struct Histogram {
    static constexpr std::array kBounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,   0.25, 0.5,
                                        1.0,   2.5,    5.0,   10.0, 25.0,  60.0, 120.0, 300.0};

    /// Each counts those up to its bound and over the one before. The last counts those over every bound.
    std::array<uint64_t, kBounds.size() + 1> counts{};
    double sum = 0;

    void add(double seconds) {
        ++counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
        sum += seconds;
    }
};

}  // namespace vkserve
