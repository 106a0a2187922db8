#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/images/bytes.h"
#include "engine/images/codecs.h"

namespace vkserve::images {
namespace {

constexpr size_t kFirstChunk = 8;
constexpr uint64_t kChunkFrame = 12;  // length, type and checksum

// libpng inflates all that follows the last row, which can be a thousand times the file. So a row may take only this
// much of the file: twice the largest pixels, and room for buffers.
constexpr size_t kRowAllowancePerPixel = 16;
constexpr size_t kRowAllowance = size_t{128} << 10;

/// From RGBA, in place.
void lay_over_white(std::vector<uint8_t>& samples) {
    const size_t pixels = samples.size() / 4;
    uint8_t* data = samples.data();
    for (size_t i = 0; i < pixels; ++i) {
        const uint32_t alpha = data[4 * i + 3];
        if (alpha == 255) {
            std::memmove(data + kChannels * i, data + 4 * i, 4);
            continue;
        }
        for (size_t c = 0; c < kChannels; ++c) {
            data[kChannels * i + c] = 255 - ((255 - data[4 * i + c]) * alpha + 127) / 255;
        }
    }
    samples.resize(pixels * kChannels);
}

class PngReader {
public:
    explicit PngReader(std::string_view file) : unread_(file), allowance_(file.size()) {}
    PngReader(const PngReader&) = delete;
    PngReader& operator=(const PngReader&) = delete;
    ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

    Bitmap read() {
        guard([&] {
            png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, const char*) {});
            info_ = png_create_info_struct(png_);
        });
        if (info_ == nullptr) throw std::bad_alloc();
        guard([&] { start(); });

        // It grows row by row, so that a header alone does not take the memory.
        Bitmap bitmap{png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
        const size_t row_bytes = png_get_rowbytes(png_, info_);
        reserve_in_huge_pages(bitmap.rgb, row_bytes * bitmap.height);
        for (int pass = 0; pass < passes_; ++pass) {
            for (size_t y = 0; y < bitmap.height; ++y) {
                if (pass == 0) bitmap.rgb.resize((y + 1) * row_bytes);
                allowance_ = kRowAllowance + kRowAllowancePerPixel * bitmap.width;
                guard([&] { png_read_row(png_, &bitmap.rgb[y * row_bytes], nullptr); });
            }
        }
        if (png_get_channels(png_, info_) > kChannels) lay_over_white(bitmap.rgb);
        return bitmap;
    }

private:
    /// libpng leaves `calls` by longjmp, so nothing in there may need a destructor.
    template <typename Calls>
    void guard(const Calls& calls) {
        if (setjmp(exit_) != 0) fail("the PNG image cannot be read: {}", message_.data());
        calls();
    }

    /// Asks for RGB or RGBA of 8 bits.
    void start() {
        png_set_read_fn(png_, this, on_read);
        // Skips every optional chunk but tRNS, and so inflates no text or colour profile.
        png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
        png_read_info(png_, info_);
        png_set_expand(png_);
        png_set_strip_16(png_);
        png_set_gray_to_rgb(png_);
        passes_ = png_set_interlace_handling(png_);
        png_read_update_info(png_, info_);
    }

    [[noreturn]] static void on_error(png_structp png, const char* message) {
        auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
        std::snprintf(reader.message_.data(), reader.message_.size(), "%s", message);
        std::longjmp(reader.exit_, 1);
    }

    static void on_read(png_structp png, uint8_t* bytes, size_t count) {
        auto& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
        if (count > reader.unread_.size()) on_error(png, "it is cut short");
        if (count > reader.allowance_) on_error(png, "it has far more data than its pixels need");
        std::memcpy(bytes, reader.unread_.data(), count);
        reader.unread_.remove_prefix(count);
        reader.allowance_ -= count;
    }

    std::string_view unread_;
    size_t allowance_;  // bytes that may still be read
    png_structp png_ = nullptr;
    png_infop info_ = nullptr;
    int passes_ = 1;
    std::jmp_buf exit_{};
    std::array<char, 256> message_{};
};

}  // namespace

// Without libpng, which would have to decode the pixels to reach an eXIf chunk that follows them.
Header read_png_header(std::string_view file) {
    if (file.size() < kFirstChunk + 16) fail("the PNG image cannot be read: it is cut short");
    if (file.substr(kFirstChunk + 4, 4) != "IHDR") fail("the PNG image cannot be read: it does not begin with IHDR");
    Header header{{number_at(file, kFirstChunk + 8, 4), number_at(file, kFirstChunk + 12, 4)}};
    for (uint64_t at = kFirstChunk; at + kChunkFrame <= file.size(); at += kChunkFrame + number_at(file, at, 4)) {
        const std::string_view type = file.substr(at + 4, 4);
        if (type == "eXIf") header.exif = file.substr(at + 8, number_at(file, at, 4));
        if (type == "eXIf" || type == "IEND") break;
    }
    return header;
}

Bitmap decode_png(std::string_view file) { return PngReader(file).read(); }

}  // namespace vkserve::images
