#include "engine/images/formats.h"

#include <array>

#include "engine/base/error.h"

namespace vkserve::images {
namespace {

using namespace std::string_view_literals;

struct Signature {
    std::string_view name;
    std::string_view bytes;
    size_t offset = 0;
};

constexpr std::array kOtherFormats{
    Signature{"GIF", "GIF8"},
    Signature{"WebP", "WEBP", 8},
    Signature{"TIFF", "II*\0"sv},
    Signature{"TIFF", "MM\0*"sv},
    Signature{"TIFF", "II+\0"sv},
    Signature{"TIFF", "MM\0+"sv},
    Signature{"JPEG XL", "\xff\x0a"},
    Signature{"JPEG XL", "JXL \r\n", 4},
    Signature{"JPEG 2000", "jP  \r\n", 4},
    Signature{"JPEG 2000", "\xff\x4f\xff\x51"},
    Signature{"JPEG XR", "II\xbc"},
    Signature{"PDF", "%PDF-"},
    Signature{"PostScript", "%!PS"},
    Signature{"ICO", "\0\0\1\0"sv},
    Signature{"ICNS", "icns"},
    Signature{"PSD", "8BPS"},
    Signature{"QOI", "qoif"},
    Signature{"DDS", "DDS "},
    Signature{"OpenEXR", "\x76\x2f\x31\x01"},
    Signature{"DICOM", "DICM", 128},
    Signature{"BMP", "BM"},
};

bool has_at(std::string_view file, size_t offset, std::string_view bytes) {
    return file.size() >= offset && file.substr(offset).starts_with(bytes);
}

/// These share a container, whose first box lists brands.
std::string_view name_by_brand(std::string_view file) {
    const auto has = [&](std::string_view brand) { return file.substr(0, 48).find(brand) != std::string_view::npos; };
    if (has("avif") || has("avis")) return "AVIF";
    return has("hei") || has("hev") || has("mif1") || has("msf1") ? "HEIC" : "MP4";
}

/// Empty if it is unknown.
std::string_view name_of_other(std::string_view file) {
    if (has_at(file, 4, "ftyp")) return name_by_brand(file);
    for (const auto& [name, bytes, offset] : kOtherFormats) {
        if (has_at(file, offset, bytes)) return name;
    }
    if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '7' && (file[2] == '\n' || file[2] == ' ')) {
        return "Netpbm";
    }
    const auto has = [&](std::string_view tag) { return file.substr(0, 1024).find(tag) != std::string_view::npos; };
    if (has("<html") || has("<!DOCTYPE html")) return "HTML";
    return has("<svg") ? "SVG" : "";
}

}  // namespace

Format format_of(std::string_view file) {
    if (file.starts_with("\xff\xd8\xff")) return Format::kJpeg;
    if (file.starts_with("\x89PNG\r\n\x1a\n")) return Format::kPng;
    if (file.empty()) fail("the image is empty");
    const std::string_view name = name_of_other(file);
    if (name.empty()) fail("the image is neither JPEG nor PNG, and only those are supported");
    fail("the image is in {} format, and only JPEG and PNG are supported", name);
}

}  // namespace vkserve::images
