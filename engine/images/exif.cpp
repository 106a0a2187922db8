#include "engine/images/exif.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/images/bytes.h"

namespace vkserve::images {
namespace {

constexpr uint32_t kOrientationTag = 0x0112;
constexpr uint32_t kLongType = 4;
constexpr uint64_t kEntryBytes = 12;  // tag (2), type (2), count (4), value (4)
constexpr uint32_t kTurnBlock = 64;   // rows: a transposition keeps a cache line of each

/// For the values 1 to 8.
constexpr std::array<Orientation, 8> kOrientations{{{false, false, false},
                                                    {true, false, false},
                                                    {true, true, false},
                                                    {false, true, false},
                                                    {false, false, true},
                                                    {false, true, true},
                                                    {true, true, true},
                                                    {true, false, true}}};

}  // namespace

Orientation read_orientation(std::string_view exif) {
    if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
    const bool big_endian = exif.starts_with("MM");
    if (!big_endian && !exif.starts_with("II")) return {};
    const auto number = [&](uint64_t offset, size_t size) { return number_at(exif, offset, size, big_endian); };
    const uint64_t directory = number(4, 4);
    for (uint32_t i = 0; i < number(directory, 2); ++i) {
        const uint64_t entry = directory + 2 + i * kEntryBytes;
        if (number(entry, 2) != kOrientationTag) continue;
        const uint32_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
        return value >= 1 && value <= kOrientations.size() ? kOrientations[value - 1] : Orientation{};
    }
    return {};
}

Bitmap turn_upright(Bitmap stored, Orientation orientation) {
    if (orientation == Orientation{}) return stored;
    const auto [mirror_x, mirror_y, transpose] = orientation;
    Bitmap upright{stored.width, stored.height, std::vector<uint8_t>(stored.rgb.size())};

    // Where the upright picture begins in the stored one, and the bytes from a pixel to its neighbours.
    const ptrdiff_t row_bytes = ptrdiff_t{stored.width} * kChannels;
    const uint8_t* corner =
        stored.rgb.data() + (mirror_x ? row_bytes - kChannels : 0) + (mirror_y ? row_bytes * (stored.height - 1) : 0);
    ptrdiff_t right = mirror_x ? -ptrdiff_t{kChannels} : ptrdiff_t{kChannels};
    ptrdiff_t down = mirror_y ? -row_bytes : row_bytes;
    if (transpose) {
        std::swap(right, down);
        std::swap(upright.width, upright.height);
    }

    const uint32_t block = transpose ? kTurnBlock : upright.width;
    for (uint32_t left = 0; left < upright.width; left += block) {
        const uint32_t end = std::min(left + block, upright.width);
        for (uint32_t y = 0; y < upright.height; ++y) {
            uint8_t* row = &upright.rgb[size_t{y} * upright.width * kChannels];
            for (uint32_t x = left; x < end; ++x) {
                std::memcpy(row + x * kChannels, corner + y * down + x * right, kChannels);
            }
        }
    }
    return upright;
}

}  // namespace vkserve::images
