#pragma once

#include <optional>
#include <vector>

#include "engine/grammar/builder.h"

namespace vkserve::grammar {

/// Holds every double and every 64-bit integer exactly.
using Number = long double;

struct Bound {
    Number value;
    bool exclusive;

    auto operator<=>(const Bound&) const = default;
};

struct NumberRules {
    std::optional<Bound> lower;
    std::optional<Bound> upper;
    std::vector<Number> steps;  // of multipleOf

    auto operator<=>(const NumberRules&) const = default;
    void raise_lower(Bound bound);
    void drop_upper(Bound bound);
    [[nodiscard]] bool has_empty_range() const;
    [[nodiscard]] bool admits(Number value) const;
};

/// Whether it is positive and has at most nine significant digits, and so can be among the steps.
bool is_usable_step(Number step);

/// A number with bounds or steps is written without an exponent. Fails if a step needs too large an automaton.
Node add_number(Builder& builder, const NumberRules& rules, bool whole);

}  // namespace vkserve::grammar
