#include "engine/models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace vkserve::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double unscaled_turns(const Rope& rope, uint32_t pair) {
    return std::pow(rope.base, -2.0 * pair / rope.dimensions) / kTurn;
}

// How much of the scaling's factor a pair takes, from 0 to 1.

double slowed_share(const LinearScaling& /*scaling*/, const Rope& /*rope*/, uint32_t /*pair*/) { return 1; }

double slowed_share(const Llama3Scaling& scaling, const Rope& rope, uint32_t pair) {
    const double turns = unscaled_turns(rope, pair) * scaling.original_context;
    return std::clamp((scaling.high_turns - turns) / (scaling.high_turns - scaling.low_turns), 0.0, 1.0);
}

double slowed_share(const YarnScaling& scaling, const Rope& rope, uint32_t pair) {
    const auto pair_that_makes = [&](double turns) {
        return rope.dimensions * std::log(scaling.original_context / (turns * kTurn)) / (2 * std::log(rope.base));
    };
    double first = pair_that_makes(scaling.high_turns);
    double last = pair_that_makes(scaling.low_turns);
    if (scaling.whole_pairs) {
        first = std::floor(first);
        last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, rope.dimensions - 1.0);  // dimensions, not pairs: the models were trained with this bound
    return std::clamp((pair - first) / std::max(last - first, 1e-3), 0.0, 1.0);
}

bool is_positive(double value) { return std::isfinite(value) && value > 0; }

/// Empty if one is not positive and finite.
std::vector<uint32_t> frequencies_of(const Rope& rope, const std::vector<float>& divisors) {
    std::vector<uint32_t> frequencies;
    for (uint32_t pair = 0; pair < rope.dimensions / 2; ++pair) {
        const auto speed = [&](const auto& scaling) {
            return std::lerp(1.0, 1 / scaling.factor, slowed_share(scaling, rope, pair));
        };
        double turns = unscaled_turns(rope, pair) * std::visit(speed, rope.scaling);
        if (!divisors.empty()) turns /= divisors[pair];
        if (!is_positive(turns)) return {};
        frequencies.push_back(static_cast<uint32_t>(std::llround(std::ldexp(std::fmod(turns, 1), 32))));
    }
    return frequencies;
}

}  // namespace

double yarn_magnitude(double factor, double strength) {
    return factor <= 1 ? 1 : 1 + (0.1 * strength * std::log(factor));
}

std::vector<uint32_t> spread_over_axes(const std::vector<uint32_t>& frequencies, const RopeSections& sections) {
    const auto axis_of = [&](size_t pair) -> size_t {
        const std::array<uint32_t, 3>& counts = sections.pairs;
        if (sections.interleaved) return pair / 3 < counts.at(pair % 3) ? pair % 3 : 0;
        if (pair < counts[0]) return 0;
        return pair - counts[0] < counts[1] ? 1 : 2;
    };
    std::vector<uint32_t> spread(sections.pairs.size() * frequencies.size());
    for (size_t pair = 0; pair < frequencies.size(); ++pair) {
        spread[axis_of(pair) * frequencies.size() + pair] = frequencies[pair];
    }
    return spread;
}

std::optional<Rotation> make_rotation(const Rope& rope, uint32_t short_context) {
    double magnitude = rope.magnitude;
    if (const auto* yarn = std::get_if<YarnScaling>(&rope.scaling)) {
        magnitude *= yarn->magnitude.value_or(yarn_magnitude(yarn->factor));
    }
    Rotation rotation{rope.pairing, frequencies_of(rope, rope.divisors), static_cast<float>(magnitude)};
    if (!is_positive(rotation.magnitude) || rotation.frequencies.empty()) return std::nullopt;
    if (rope.short_divisors.empty()) return rotation;
    rotation.short_frequencies = frequencies_of(rope, rope.short_divisors);
    rotation.short_context = short_context;
    if (rotation.short_frequencies.empty()) return std::nullopt;
    return rotation;
}

}  // namespace vkserve::models
