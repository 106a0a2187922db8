#include "engine/images/decode.h"

#include "engine/base/error.h"
#include "engine/images/codecs.h"
#include "engine/images/exif.h"
#include "engine/images/formats.h"
#include "engine/images/upright.h"

namespace vkserve::images {
namespace {

Header checked_header(std::string_view file) {
    if (file.size() > kMaxFileBytes) fail("the image has {} bytes, and the limit is {}", file.size(), kMaxFileBytes);
    const Header header = format_of(file) == Format::kJpeg ? read_jpeg_header(file) : read_png_header(file);
    const auto [width, height] = header.size;
    if (header.size.pixels() == 0) fail("the image is {}x{}, and so has no pixels", width, height);
    if (header.size.pixels() > kMaxPixels) {
        fail("the image is {}x{}, and the limit is {} pixels", width, height, kMaxPixels);
    }
    if (width > kMaxSide || height > kMaxSide) {
        fail("the image is {}x{}, and the limit for a side is {} pixels", width, height, kMaxSide);
    }
    return header;
}

}  // namespace

Size measure(std::string_view file) {
    const auto [size, exif] = checked_header(file);
    return read_orientation(exif).upright(size);
}

Upright decode_unturned(std::string_view file) {
    const Orientation orientation = read_orientation(checked_header(file).exif);
    return {format_of(file) == Format::kJpeg ? decode_jpeg(file) : decode_png(file), orientation};
}

Bitmap decode(std::string_view file) { return decode_unturned(file).to_bitmap(); }

}  // namespace vkserve::images
