#pragma once

// Reads JPEG and PNG files. An Error names the cause, and is for the client to read.

#include <cstdint>
#include <string_view>

#include "engine/images/tile.h"

namespace vkserve::images {

struct Size {
    uint32_t width = 0;
    uint32_t height = 0;

    [[nodiscard]] uint64_t pixels() const { return uint64_t{width} * height; }
    bool operator==(const Size&) const = default;
};

inline constexpr uint64_t kMaxFileBytes = uint64_t{32} << 20;
inline constexpr uint64_t kMaxPixels = uint64_t{1} << 26;
inline constexpr uint32_t kMaxSide = 65500;  // as libjpeg has it

/// The size of what decode() would give, from the headers alone. The format is told by the content. Fails if it is
/// another, which it names, or if the file is past a limit above.
Size measure(std::string_view file);

/// The picture, turned upright as its EXIF data says, and laid over white.
Bitmap decode(std::string_view file);

}  // namespace vkserve::images
