#pragma once

#include <string>

#include "engine/selftest/mirror.h"

namespace vkserve::selftest {

/// How far a device's result is from the reference's.
struct Finding {
    static constexpr double kTolerance = 5e-4;  // of the squared error, relative to a row

    std::string op;
    std::string shape;
    double error = 0;
    double tolerance = kTolerance;

    [[nodiscard]] bool agrees() const { return error <= tolerance; }
};

/// Runs an op of the mirror's device there, and on the reference with copies of its operands. Fails if it is of a
/// kind that no model has.
Finding compare(Mirror& mirror, const ops::Op& op);

}  // namespace vkserve::selftest
