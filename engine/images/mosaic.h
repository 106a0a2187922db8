#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/images/decode.h"

namespace vkserve::images {

/// A picture that is held as a grid of equal pieces.
struct Mosaic {
    uint32_t columns = 1;
    std::vector<Bitmap> pieces;  // row by row

    static Mosaic blank(uint32_t columns, uint32_t rows, Size piece) {
        Mosaic mosaic{columns, std::vector<Bitmap>(size_t{columns} * rows)};
        for (Bitmap& bitmap : mosaic.pieces) {
            bitmap = {piece.width, piece.height, std::vector<uint8_t>(piece.pixels() * kChannels)};
        }
        return mosaic;
    }

    [[nodiscard]] Size size() const {
        return {pieces[0].width * columns, pieces[0].height * static_cast<uint32_t>(pieces.size() / columns)};
    }

    void read_row(uint32_t y, uint8_t* row) const {
        const size_t bytes = size_t{pieces[0].width} * kChannels;
        const uint32_t height = pieces[0].height;
        for (uint32_t i = 0; i < columns; ++i) {
            std::copy_n(&pieces[y / height * columns + i].rgb[y % height * bytes], bytes, row + i * bytes);
        }
    }

    void write_row(uint32_t y, const uint8_t* row) {
        const size_t bytes = size_t{pieces[0].width} * kChannels;
        const uint32_t height = pieces[0].height;
        for (uint32_t i = 0; i < columns; ++i) {
            std::copy_n(row + i * bytes, bytes, &pieces[y / height * columns + i].rgb[y % height * bytes]);
        }
    }
};

}  // namespace vkserve::images
