#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs it first

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "engine/base/error.h"
#include "engine/base/host.h"
#include "engine/images/bytes.h"
#include "engine/images/codecs.h"
#include "engine/images/exif.h"

namespace vkserve::images {
namespace {

/// A scan of a few bytes can cost a pass over the whole picture. Encoders write about ten.
constexpr int kMaxScans = 64;

/// After any other warning, libjpeg makes up pixels.
constexpr std::array kHarmlessWarnings{JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL};

/// In place. Files hold CMYK as Adobe's programs write it, where 255 is no ink.
void inks_to_rgb(uint8_t* row, size_t width) {
    for (size_t x = 0; x < width; ++x) {
        const uint32_t black = row[4 * x + 3];
        for (size_t c = 0; c < kChannels; ++c) row[kChannels * x + c] = (row[4 * x + c] * black + 127) / 255;
    }
}

class JpegReader {
public:
    explicit JpegReader(std::string_view file) : file_(file) {
        info_.err = jpeg_std_error(&errors_);
        info_.client_data = this;
        errors_.error_exit = on_error;
        errors_.emit_message = on_message;
        progress_.progress_monitor = on_progress;
    }
    JpegReader(const JpegReader&) = delete;
    JpegReader& operator=(const JpegReader&) = delete;
    ~JpegReader() { jpeg_destroy_decompress(&info_); }

    Header read_header() {
        guard([&] {
            jpeg_create_decompress(&info_);
            info_.progress = &progress_;
            jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(file_.data()), file_.size());
            jpeg_set_marker_processor(&info_, JPEG_APP0 + 1, on_app1);
            jpeg_read_header(&info_, TRUE);
        });
        if (info_.data_precision != 8) {
            fail("the JPEG image has data precision {}, and only 8 bits are supported", info_.data_precision);
        }
        // Its decoder cannot tell when data are missing.
        if (info_.arith_code != FALSE) fail("the JPEG image has arithmetic coding, which is not supported");
        return {{info_.image_width, info_.image_height}, exif_};
    }

    /// After read_header().
    Bitmap read_pixels() {
        const bool has_inks = info_.num_components == 4;
        info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
        guard([&] {
            may_lack_end_ = jpeg_has_multiple_scans(&info_) == FALSE;
            jpeg_start_decompress(&info_);
        });
        for (int i = 0; i < info_.num_components; ++i) {
            if (info_.comp_info[i].quant_table == nullptr) fail("the JPEG image has no lossy scan of a channel");
        }

        // It grows row by row, so that a header alone does not take the memory.
        Bitmap bitmap{info_.output_width, info_.output_height};
        const size_t row_bytes = size_t{bitmap.width} * kChannels;
        const size_t spare = has_inks ? bitmap.width : 0;
        reserve_in_huge_pages(bitmap.rgb, row_bytes * bitmap.height + spare);
        for (size_t y = 0; y < bitmap.height; ++y) {
            bitmap.rgb.resize((y + 1) * row_bytes + spare);
            uint8_t* row = &bitmap.rgb[y * row_bytes];
            guard([&] { jpeg_read_scanlines(&info_, &row, 1); });
            if (has_inks) inks_to_rgb(row, bitmap.width);
        }
        bitmap.rgb.resize(row_bytes * bitmap.height);
        return bitmap;
    }

private:
    /// libjpeg leaves `calls` by longjmp, so nothing in there may need a destructor.
    template <typename Calls>
    void guard(const Calls& calls) {
        if (setjmp(exit_) != 0) report();
        calls();
    }

    [[noreturn]] void report() {
        if (info_.input_scan_number > kMaxScans) fail("the JPEG image has more than {} scans", kMaxScans);
        if (has_run_out_) fail("the JPEG image is cut short");
        std::array<char, JMSG_LENGTH_MAX> message{};
        errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
        fail("the JPEG image cannot be read: {}", message.data());
    }

    static JpegReader& owner(void* client_data) { return *static_cast<JpegReader*>(client_data); }

    [[noreturn]] static void on_error(j_common_ptr info) { std::longjmp(owner(info->client_data).exit_, 1); }

    static void on_message(j_common_ptr info, int level) {
        const int code = info->err->msg_code;
        if (level >= 0 || std::ranges::count(kHarmlessWarnings, code) > 0) return;
        JpegReader& reader = owner(info->client_data);
        if (code == JWRN_JPEG_EOF) reader.has_run_out_ = true;
        if (code != JWRN_JPEG_EOF || !reader.may_lack_end_) on_error(info);
    }

    static void on_progress(j_common_ptr info) {
        if (owner(info->client_data).info_.input_scan_number > kMaxScans) on_error(info);
    }

    /// jpeg_save_markers() would copy every such segment, and some versions take quadratic time over it.
    static boolean on_app1(j_decompress_ptr info) {
        const std::string_view rest(reinterpret_cast<const char*>(info->src->next_input_byte),
                                    info->src->bytes_in_buffer);
        const uint32_t length = std::max(number_at(rest, 0, 2), 2U);  // it counts its own two bytes
        info->src->skip_input_data(info, length);
        JpegReader& reader = owner(info->client_data);
        if (length <= rest.size() && reader.exif_.empty() && rest.substr(2).starts_with(kExifPrefix)) {
            reader.exif_ = rest.substr(2, length - 2);
        }
        return TRUE;
    }

    std::string_view file_;
    std::string_view exif_;
    jpeg_decompress_struct info_{};
    jpeg_error_mgr errors_{};
    jpeg_progress_mgr progress_{};
    std::jmp_buf exit_{};
    bool has_run_out_ = false;
    bool may_lack_end_ = false;  // a lone scan needs no end marker: missing data have a warning of their own
};

}  // namespace

Header read_jpeg_header(std::string_view file) { return JpegReader(file).read_header(); }

Bitmap decode_jpeg(std::string_view file) {
    JpegReader reader(file);
    reader.read_header();
    return reader.read_pixels();
}

}  // namespace vkserve::images
