#pragma once

#include <optional>
#include <span>
#include <vector>

namespace vkserve::promote {

/// There must be a value.
double median(std::vector<double> values);

struct Interval {
    double low = 0;
    double high = 0;
};

struct Ratio {
    double estimate = 0;
    std::optional<Interval> interval;  // none if the samples are too few for one
};

/// By what factor `after` exceeds `before`: the median ratio of all pairs (Hodges and Lehmann), with the interval of
/// the Mann-Whitney test, which misses the true factor with a probability of at most `risk`. It assumes no
/// distribution, so a few stalls do not move it. Each side has at least one sample, and all are positive.
Ratio ratio_of(std::span<const double> after, std::span<const double> before, double risk);

}  // namespace vkserve::promote
