#pragma once

// The weights of a resize along one axis. They are those of Pillow for 8-bit pictures, to the bit.

#include <cstdint>
#include <span>
#include <vector>

namespace vkserve::images {

enum class Filter : uint8_t { kBilinear, kBicubic, kLanczos };

inline constexpr int kWeightBits = 22;  // after the binary point

/// Each output is a weighted sum of consecutive inputs. Later outputs begin and end no earlier.
class Taps {
public:
    Taps(uint32_t inputs, uint32_t outputs, Filter filter);

    [[nodiscard]] uint32_t first(uint32_t output) const { return firsts_[output]; }
    [[nodiscard]] std::span<const int32_t> weights(uint32_t output) const {
        return {&weights_[starts_[output]], starts_[output + 1] - starts_[output]};
    }
    /// The most inputs of any output.
    [[nodiscard]] uint32_t widest() const { return widest_; }

private:
    std::vector<uint32_t> firsts_;  // [outputs]
    std::vector<size_t> starts_;    // [outputs + 1], in weights_
    std::vector<int32_t> weights_;
    uint32_t widest_ = 0;
};

/// weigh_lines() works in whole multiples of so many bytes.
inline constexpr size_t kLineMultiple = 64;

/// out[i] is the sum over t of lines[t][i] * weights[t], rounded and clamped to a byte.
void weigh_lines(const uint8_t* const* lines, std::span<const int32_t> weights, std::span<uint8_t> out);

}  // namespace vkserve::images
