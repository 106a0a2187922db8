#include "engine/images/exif.h"

#include <array>

#include "engine/images/bytes.h"

namespace vkserve::images {
namespace {

constexpr uint32_t kOrientationTag = 0x0112;
constexpr uint32_t kLongType = 4;
constexpr uint64_t kEntryBytes = 12;  // tag (2), type (2), count (4), value (4)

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

}  // namespace vkserve::images
