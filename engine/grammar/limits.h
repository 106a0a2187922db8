#pragma once

// docs/structured-output.md states these.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "engine/base/error.h"

namespace vkserve::grammar {

inline constexpr size_t kMaxGrammarSize = 2'000'000;  // nodes, their parts, and bytes of literals
inline constexpr size_t kMaxGbnfBytes = 1 << 20;
inline constexpr size_t kMaxPatternBytes = 1 << 14;
inline constexpr size_t kMaxNesting = 128;  // of groups in GBNF or a pattern, and of $ref, allOf and the like
inline constexpr size_t kMaxAutomatonStates = 20'000;

// A unit of work is some tens of nanoseconds.
inline constexpr size_t kMaxBuildWork = 20'000'000;   // for one grammar
inline constexpr size_t kMaxPatternWork = 4'000'000;  // of that, for one pattern
inline constexpr size_t kMaxStepWork = 5'000'000;     // for one mask or one token

inline constexpr size_t kMatcherCacheBytes = 16 << 20;  // past this, the next step starts a new cache
inline constexpr size_t kMaxMatcherBytes = 64 << 20;    // past this, the step fails

inline constexpr uint32_t kUnbounded = UINT32_MAX;

/// How many there may be of something.
struct Count {
    uint32_t least = 0;
    uint32_t most = kUnbounded;

    bool operator==(const Count&) const = default;
    [[nodiscard]] bool empty() const { return least > most; }
    [[nodiscard]] bool contains(size_t count) const { return count >= least && count <= most; }
    [[nodiscard]] Count within(Count other) const { return {std::max(least, other.least), std::min(most, other.most)}; }

    /// What is left after `taken`, which is at most `most`.
    [[nodiscard]] Count after(uint32_t taken) const {
        return {least - std::min(least, taken), most == kUnbounded ? most : most - taken};
    }
};

/// Stops work that a request could make endless. Once it has run out, all spending fails.
class Budget {
public:
    Budget(size_t units, const char* complaint) : left_(units), complaint_(complaint) {}

    void spend(size_t units) {
        left_ -= std::min(left_, units);
        if (left_ == 0) throw Error(complaint_);
    }

    [[nodiscard]] size_t left() const { return left_; }

private:
    friend class Allowance;

    size_t left_;
    const char* complaint_;
};

/// While it lives, only so much of a budget can be spent. One awkward part thus leaves something for the others.
class Allowance {
public:
    Allowance(Budget& budget, size_t units) : budget_(budget), withheld_(budget.left_ - std::min(budget.left_, units)) {
        budget_.left_ -= withheld_;
    }
    Allowance(const Allowance&) = delete;
    Allowance& operator=(const Allowance&) = delete;
    ~Allowance() { budget_.left_ += withheld_; }

private:
    Budget& budget_;
    size_t withheld_;
};

}  // namespace vkserve::grammar
