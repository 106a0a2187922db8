#pragma once

#include <cstdint>

#include "engine/images/decode.h"
#include "engine/images/recipe.h"

namespace vkserve::images {

/// The tiles that a picture of some size has: those of a grid, row by row, and then one of the whole.
struct Layout {
    uint32_t grid_columns = 0;  // 0: there is no grid
    uint32_t grid_rows = 0;
    Size tile;  // of each, in pixels

    [[nodiscard]] uint32_t tiles() const { return grid_columns * grid_rows + 1; }

    /// The columns and rows of tokens that each tile becomes.
    [[nodiscard]] Size token_grid(const Recipe& recipe) const {
        return {tile.width / recipe.token_side(), tile.height / recipe.token_side()};
    }
    [[nodiscard]] uint32_t tile_tokens(const Recipe& recipe) const {
        return token_grid(recipe).width * token_grid(recipe).height;
    }
};

/// It needs no pixels, so a prompt's length is known before anything is decoded. No tile has more than
/// Recipe::most_tokens. For kQwen, it fails if one side is more than 200 times the other.
Layout lay_out(Size picture, const Recipe& recipe);

/// The size that a kSmolVlm picture is given first, on its way to that of the grid.
Size fit_longest_side(Size picture, const Recipe& recipe);

}  // namespace vkserve::images
