#pragma once

#include <string_view>
#include <utility>

#include "engine/images/exif.h"
#include "engine/images/row_source.h"

namespace vkserve::images {

/// A picture as its file stores it, which is turned while it is read.
class Upright final : public RowSource {
public:
    Upright() = default;
    Upright(Bitmap stored, Orientation orientation) : stored_(std::move(stored)), orientation_(orientation) {}

    [[nodiscard]] Size size() const override { return orientation_.upright({stored_.width, stored_.height}); }
    void read_rows(uint32_t first, std::span<uint8_t* const> rows) const override;

    Bitmap to_bitmap() &&;

private:
    Bitmap stored_;
    Orientation orientation_;
};

/// As decode(), but leaves the turning for later.
Upright decode_unturned(std::string_view file);

}  // namespace vkserve::images
