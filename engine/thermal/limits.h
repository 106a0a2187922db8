#pragma once

#include <optional>

namespace vkserve::thermal {

/// What a governor holds each GPU to.
struct Limits {
    double duty = 1;                // --gpu-duty: the largest share of the time in which it works
    std::optional<double> celsius;  // --max-temp
    std::optional<double> watts;    // --max-power

    [[nodiscard]] bool steers() const { return celsius || watts; }
    [[nodiscard]] bool any() const { return duty < 1 || steers(); }
};

/// A value is absent if it has no limit, or if its sensor failed.
struct Reading {
    std::optional<double> celsius;
    std::optional<double> watts;
};

}  // namespace vkserve::thermal
