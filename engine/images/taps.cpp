#include "engine/images/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace vkserve::images {
namespace {

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

/// Keys' cubic with a = -1/2.
double cubic(double signed_x) {
    const double x = std::abs(signed_x);
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }
double lanczos(double x) { return std::abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0; }

struct Curve {
    double (*at)(double);
    double radius;
};

Curve curve_of(Filter filter) {
    if (filter == Filter::kBilinear) return {triangle, 1};
    return filter == Filter::kBicubic ? Curve{cubic, 2} : Curve{lanczos, 3};
}

}  // namespace

Taps::Taps(uint32_t inputs, uint32_t outputs, Filter filter) : starts_{0} {
    const Curve curve = curve_of(filter);
    const double step = static_cast<double>(inputs) / outputs;
    const double stretch = std::max(step, 1.0);  // against aliasing
    const double reach = curve.radius * stretch;
    std::vector<double> heights;
    for (uint32_t output = 0; output < outputs; ++output) {
        const double centre = (output + 0.5) * step;
        const auto begin = static_cast<uint32_t>(std::max(centre - reach + 0.5, 0.0));
        const uint32_t end = std::min(static_cast<uint32_t>(std::floor(centre + reach + 0.5)), inputs);
        heights.clear();
        for (uint32_t input = begin; input < end; ++input) {
            heights.push_back(curve.at((input - centre + 0.5) * (1 / stretch)));
        }
        const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
        for (const double height : heights) {
            weights_.push_back(static_cast<int32_t>(std::lround(height / total * (1 << kWeightBits))));
        }
        firsts_.push_back(begin);
        starts_.push_back(weights_.size());
        widest_ = std::max(widest_, end - begin);
    }
}

}  // namespace vkserve::images
