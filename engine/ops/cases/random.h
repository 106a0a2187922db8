#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace vkserve::ops {

/// The same numbers on every platform, which the standard distributions do not promise.
class Random {
public:
    explicit Random(uint64_t seed) : state_(seed) {}

    /// SplitMix64.
    uint64_t bits() {
        uint64_t x = state_ += 0x9E3779B97F4A7C15;
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
        x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
        return x ^ (x >> 31);
    }

    uint32_t below(uint64_t bound) { return static_cast<uint32_t>(bits() % bound); }
    float sign() { return below(2) == 0 ? 1.0F : -1.0F; }
    float uniform(float low, float high) { return low + (high - low) * static_cast<float>(bits() >> 40) * 0x1p-24F; }

    /// Close to normal, with mean 0 and deviation 1: a sum of four uniform numbers.
    float normal() {
        const uint64_t x = bits();
        const uint64_t sum = (x & 0xFFFF) + ((x >> 16) & 0xFFFF) + ((x >> 32) & 0xFFFF) + (x >> 48);
        return (static_cast<float>(sum) - 131070) / 37837;
    }

    std::vector<float> normals(size_t count, float deviation = 1, float mean = 0) {
        std::vector<float> values(count);
        for (float& value : values) value = mean + deviation * normal();
        return values;
    }

    /// 0 to count - 1, shuffled.
    std::vector<uint32_t> permutation(uint32_t count) {
        std::vector<uint32_t> order(count);
        for (uint32_t i = 0; i < count; ++i) {
            order[i] = i;
            std::swap(order[i], order[below(i + 1)]);
        }
        return order;
    }

private:
    uint64_t state_;
};

}  // namespace vkserve::ops
