#pragma once

#include <cstdint>
#include <string_view>

namespace vkserve::images {

/// The unsigned number of `size` bytes, at most 4, at `offset`. 0 if they are not all there.
inline uint32_t number_at(std::string_view bytes, uint64_t offset, size_t size, bool big_endian = true) {
    if (offset + size > bytes.size()) return 0;
    uint32_t number = 0;
    for (size_t i = 0; i < size; ++i) {
        number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : size - 1 - i)]);
    }
    return number;
}

}  // namespace vkserve::images
