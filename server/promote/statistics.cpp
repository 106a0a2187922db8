#include "server/promote/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace vkserve::promote {
namespace {

constexpr size_t kMostExactPairs = 900;  // past it the normal approximation is good, and exact counts lose digits

/// [u]: the probability that u of the m * n pairs are in one order, if both samples have one distribution. These are
/// the coefficients of the Gaussian binomial, the product over i of (1 - q^(n + i)) / (1 - q^i), over their sum.
std::vector<double> exact_shares(size_t m, size_t n) {
    std::vector<double> shares(m * n / 2 + 1);
    shares[0] = 1;
    for (size_t i = 1; i <= m; ++i) {
        for (size_t u = shares.size(); u-- > n + i;) shares[u] -= shares[u - n - i];
        for (size_t u = i; u < shares.size(); ++u) shares[u] += shares[u - i];
        for (double& share : shares) share *= static_cast<double>(i) / static_cast<double>(n + i);
    }
    return shares;
}

/// The greatest k for which the probability of fewer than k such pairs is at most `tail`.
size_t critical_rank(size_t m, size_t n, double tail) {
    size_t rank = 0;
    if (m * n <= kMostExactPairs) {
        const std::vector<double> shares = exact_shares(m, n);
        for (double below = shares[0]; below <= tail && rank + 1 < shares.size();) below += shares[++rank];
        return rank;
    }
    const auto pairs = static_cast<double>(m * n);
    const double deviation = std::sqrt(pairs * static_cast<double>(m + n + 1) / 12);
    const auto at_most = [&](size_t u) {
        return std::erfc((pairs / 2 - static_cast<double>(u) - 0.5) / deviation / std::numbers::sqrt2) / 2;
    };
    while (at_most(rank) <= tail) ++rank;
    return rank;
}

}  // namespace

double median(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Ratio ratio_of(std::span<const double> after, std::span<const double> before, double risk) {
    std::vector<double> ratios;
    for (const double one : after) {
        for (const double other : before) ratios.push_back(one / other);
    }
    std::ranges::sort(ratios);
    Ratio ratio{median(ratios)};
    const size_t rank = critical_rank(after.size(), before.size(), risk / 2);
    if (rank > 0) ratio.interval = {ratios[rank - 1], ratios[ratios.size() - rank]};
    return ratio;
}

}  // namespace vkserve::promote
