#include "engine/images/upright.h"

#include <algorithm>
#include <cstring>

namespace vkserve::images {
namespace {

/// A transposition goes through so many stored rows at a time, and keeps a cache line of each.
constexpr uint32_t kTurnBlock = 32;

}  // namespace

void Upright::read_rows(uint32_t first, std::span<uint8_t* const> rows) const {
    const auto [mirror_x, mirror_y, transpose] = orientation_;

    // Where the upright picture begins in the stored one, and the bytes from a pixel to its neighbours.
    const ptrdiff_t row_bytes = ptrdiff_t{stored_.width} * kChannels;
    const uint8_t* corner =
        stored_.rgb.data() + (mirror_x ? row_bytes - kChannels : 0) + (mirror_y ? row_bytes * (stored_.height - 1) : 0);
    ptrdiff_t right = mirror_x ? -ptrdiff_t{kChannels} : ptrdiff_t{kChannels};
    ptrdiff_t down = mirror_y ? -row_bytes : row_bytes;
    if (transpose) std::swap(right, down);

    const uint32_t width = size().width;
    const uint32_t block = transpose ? kTurnBlock : width;
    for (uint32_t left = 0; left < width; left += block) {
        const uint32_t count = std::min(block, width - left);
        for (uint32_t i = 0; i < rows.size(); ++i) {
            const uint8_t* from = corner + (first + i) * down + left * right;
            uint8_t* to = rows[i] + left * kChannels;
            if (right == kChannels) {
                std::memcpy(to, from, count * kChannels);
            } else {
                for (ptrdiff_t x = 0; x < count; ++x) std::memcpy(to + x * kChannels, from + x * right, kChannels);
            }
        }
    }
}

Bitmap Upright::to_bitmap() && {
    if (orientation_ == Orientation{}) return std::move(stored_);
    Bitmap bitmap{size().width, size().height, std::vector<uint8_t>(stored_.rgb.size())};
    std::vector<uint8_t*> rows(bitmap.height);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = &bitmap.rgb[y * bitmap.width * kChannels];
    read_rows(0, rows);
    return bitmap;
}

}  // namespace vkserve::images
