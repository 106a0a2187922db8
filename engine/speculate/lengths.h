#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/speculate/step_costs.h"

namespace vkserve::speculate {

/// A draft that one stream could have.
struct Offer {
    bool is_computed = false;     // a pass for each token, which all such drafts share
    std::vector<double> chances;  // that it is accepted up to and with each token, so they never rise
};

struct Lengths {
    std::vector<uint32_t> tokens;  // for each offer
    double speedup = 1;            // expected, in tokens a second of all the streams together
    double price = 1;              // see Prices
};

/// The lengths that promise most, of at most `most_tokens` together. There is an offer for every stream of the step.
Lengths choose_lengths(std::span<const Offer> offers, const Prices& prices, uint32_t most_tokens);

/// As long as they can be, and as even.
Lengths longest_lengths(std::span<const Offer> offers, uint32_t most_tokens);

}  // namespace vkserve::speculate
