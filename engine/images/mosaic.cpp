#include "engine/images/mosaic.h"

#include <algorithm>

namespace vkserve::images {

Mosaic::Mosaic(uint32_t columns, uint32_t rows, Size piece) : columns_(columns), rows_(rows), piece_(piece) {
    for (uint32_t i = 0; i < columns * rows; ++i) {
        pieces_.push_back({piece.width, piece.height, std::vector<uint8_t>(piece.pixels() * kChannels)});
    }
}

void Mosaic::read_rows(uint32_t first, std::span<uint8_t* const> rows) const {
    const size_t bytes = size_t{piece_.width} * kChannels;
    for (size_t y = first; y < first + rows.size(); ++y) {
        for (uint32_t column = 0; column < columns_; ++column) {
            const Bitmap& piece = pieces_[y / piece_.height * columns_ + column];
            std::copy_n(&piece.rgb[y % piece_.height * bytes], bytes, rows[y - first] + column * bytes);
        }
    }
}

void Mosaic::write_row(uint32_t y, const uint8_t* row) {
    const size_t bytes = size_t{piece_.width} * kChannels;
    for (uint32_t column = 0; column < columns_; ++column) {
        Bitmap& piece = pieces_[y / piece_.height * columns_ + column];
        std::copy_n(row + column * bytes, bytes, &piece.rgb[y % piece_.height * bytes]);
    }
}

}  // namespace vkserve::images
