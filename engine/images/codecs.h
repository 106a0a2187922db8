#pragma once

// The readers of each format. Sizes and pixels are as stored, not yet upright.

#include <string_view>

#include "engine/images/decode.h"

namespace vkserve::images {

struct Header {
    Size size;
    std::string_view exif;  // a part of the file; empty if it has none
};

Header read_jpeg_header(std::string_view file);
Header read_png_header(std::string_view file);

// The caller has checked the header's size against the limits.
Bitmap decode_jpeg(std::string_view file);
Bitmap decode_png(std::string_view file);

}  // namespace vkserve::images
