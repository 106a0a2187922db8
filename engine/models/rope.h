#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "engine/models/hyperparameters.h"

namespace vkserve::models {

/// Slows every pair by the factor.
struct LinearScaling {
    double factor = 1;
};

/// Slows the pairs that turn fewer than `low_turns` times in the original context by the factor, keeps those that
/// turn more than `high_turns` times, and blends in between.
struct Llama3Scaling {
    double factor = 1;
    double original_context = 0;
    double low_turns = 1;
    double high_turns = 4;
};

/// Like Llama3Scaling, but the blend is linear in the pair's index, and the rotated values grow (arXiv:2309.00071).
struct YarnScaling {
    double factor = 1;
    double original_context = 0;
    double low_turns = 1;             // "beta_slow"
    double high_turns = 32;           // "beta_fast"
    bool whole_pairs = true;          // the blend starts and ends at whole indices
    std::optional<double> magnitude;  // absent: yarn_magnitude(factor)
};

double yarn_magnitude(double factor, double strength = 1);

/// How many pairs follow time, height and width.
struct RopeSections {
    std::array<uint32_t, 3> pairs{};
    bool interleaved = false;  // they are dealt out in turn, and time has the rest; otherwise they are consecutive
};

/// From one table of frequencies to one for each axis.
std::vector<uint32_t> spread_over_axes(const std::vector<uint32_t>& frequencies, const RopeSections& sections);

/// Rotary position embedding, as files describe it.
struct Rope {
    ops::RopePairs pairing = ops::RopePairs::kAdjacent;
    uint32_t dimensions = 0;  // of a head that are rotated; even
    double base = 10000;
    std::variant<LinearScaling, Llama3Scaling, YarnScaling> scaling;
    std::vector<float> divisors;  // [dimensions / 2] or empty: slow each pair further
    double magnitude = 1;
    std::vector<float> short_divisors;  // or empty: take their place in Rotation::short_frequencies
};

/// Nothing if the settings give a frequency or a magnitude that is not positive and finite.
std::optional<Rotation> make_rotation(const Rope& rope, uint32_t short_context);

}  // namespace vkserve::models
