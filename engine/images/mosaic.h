#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "engine/images/row_source.h"

namespace vkserve::images {

/// A picture that is held as a grid of equal pieces.
class Mosaic final : public RowSource {
public:
    Mosaic(uint32_t columns, uint32_t rows, Size piece);

    [[nodiscard]] Size size() const override { return {piece_.width * columns_, piece_.height * rows_}; }
    void read_rows(uint32_t first, std::span<uint8_t* const> rows) const override;
    void write_row(uint32_t y, const uint8_t* row);

    /// Row by row.
    std::vector<Bitmap> pieces() && { return std::move(pieces_); }

private:
    uint32_t columns_;
    uint32_t rows_;
    Size piece_;
    std::vector<Bitmap> pieces_;
};

}  // namespace vkserve::images
