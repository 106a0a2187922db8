#include "engine/ops/cases/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace vkserve::ops {
namespace {

/// `scale` is called for each block, which in a float format is a single value.
std::vector<std::byte> invent(const Format& format, size_t count, bool exact, Random& random, auto scale) {
    std::vector<std::byte> data(format.row_bytes(count));
    for (size_t start = 0; start < data.size(); start += format.block_bytes) {
        if (format.quantized()) {
            std::generate_n(&data[start], format.block_bytes, [&] { return static_cast<std::byte>(random.bits()); });
        }
        format.invent(&data[start], scale(), exact);
    }
    return data;
}

/// The deviation of the values at a scale of 1.
float spread_of(const Format& format, Random& random) {
    std::vector<float> values(1024);
    format.decode(invent(format, values.size(), false, random, [] { return 1.0F; }).data(), values);
    const float squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0F);
    return std::sqrt(squares / static_cast<float>(values.size()));
}

}  // namespace

std::vector<std::byte> random_weights(const Format& format, size_t count, float deviation, Random& random) {
    const float typical = deviation / spread_of(format, random);
    return invent(format, count, false, random, [&] {
        const float factor = format.quantized() ? random.sign() : random.normal();
        return factor * random.uniform(0.5F, 1.5F) * typical;
    });
}

std::vector<std::byte> subnormal_weights(const Format& format, size_t count, Random& random) {
    return invent(format, count, false, random, [&] {
        const float sign = random.sign();
        return sign * random.uniform(1e-5F, 5e-5F);
    });
}

std::vector<std::byte> whole_weights(const Format& format, size_t count, Random& random) {
    return invent(format, count, true, random, [&] {
        const auto factor = static_cast<float>(format.quantized() ? 1 : 1 + random.below(4));
        return factor * random.sign();
    });
}

}  // namespace vkserve::ops
