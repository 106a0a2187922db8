#pragma once

#include <string_view>

#include "engine/images/decode.h"

namespace vkserve::images {

/// How to turn a stored picture upright: first the mirrors, then the transposition.
struct Orientation {
    bool mirror_x = false;
    bool mirror_y = false;
    bool transpose = false;

    [[nodiscard]] Size upright(Size stored) const { return transpose ? Size{stored.height, stored.width} : stored; }
    bool operator==(const Orientation&) const = default;
};

/// What comes before the EXIF data in a JPEG file, and by mistake in some PNG files.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

/// Data that are absent or malformed leave the picture as it is.
Orientation read_orientation(std::string_view exif);

}  // namespace vkserve::images
