#pragma once

// How far two outputs of one request are apart.

#include <optional>
#include <vector>

#include "server/promote/report.h"

namespace vkserve::promote {

/// Differences of log probabilities.
struct DriftLimits {
    double greatest = 0.1;
    double mean = 0.02;
    double tie = 0.1;  // between two tokens at which outputs may part
};

struct Drift {
    std::vector<double> at;  // the greatest change of a log probability at each token, to the divergence inclusive
    std::optional<size_t> divergence;  // the first token that differs, from 0

    [[nodiscard]] double greatest() const;
    /// Over at least five, so that one token alone is not held to the limit for a mean.
    [[nodiscard]] double mean() const;
};

Drift drift_between(const Output& before, const Output& after);

/// By what share of its length an input's embedding moved, at most. Infinite if the sizes differ.
double embedding_distance(const Output& before, const Output& after);

}  // namespace vkserve::promote
