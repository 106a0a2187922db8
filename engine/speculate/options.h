#pragma once

#include <cstdint>

namespace vkserve::speculate {

/// In a step, and so for one sequence too. Beyond this, products are bound by arithmetic and drafts are not cheap.
inline constexpr uint32_t kMostDraftTokens = 128;

// Of a request's latest tokens with an earlier place in its text.
inline constexpr uint32_t kShortestMatch = 2;
inline constexpr uint32_t kLongestMatch = 64;  // a longer one counts as this

/// The --spec-* flags that the engine needs. A draft model or a prediction layer is used if the runner has one.
struct Options {
    bool looks_up = false;                  // in the request's own text
    uint32_t least_match = kShortestMatch;  // tokens that must agree with an earlier place for that
    uint32_t most_copied = 48;              // tokens in a draft from there
    uint32_t most_computed = 16;            // and in one from a model or a layer
    bool is_fixed = false;                  // drafts are as long as they can be, whatever that costs
};

}  // namespace vkserve::speculate
