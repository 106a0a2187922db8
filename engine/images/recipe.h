#pragma once

#include <cstdint>

namespace vkserve::images {

/// The families of encoders differ in how a picture becomes tiles, and in the tokens that surround those.
enum class Family : uint8_t {
    kGemma,    // one square tile, whatever the picture's shape
    kSmolVlm,  // a grid of square tiles, and then one of the whole picture
    kQwen,     // one tile of about the picture's own size and shape
};

/// How pictures are prepared for one encoder.
struct Recipe {
    Family family = Family::kGemma;
    uint32_t patch = 0;         // the side of a patch, in pixels
    uint32_t merge = 1;         // so many patches along each side make a token
    uint32_t side = 0;          // of a square tile, in pixels; any past the last whole token are not seen
    uint32_t longest_side = 0;  // kSmolVlm: of the picture before it is cut; 0: there is no grid
    uint32_t least_tokens = 0;  // kQwen: of a tile
    uint32_t most_tokens = 0;   // of a tile, in every family

    [[nodiscard]] uint32_t token_side() const { return patch * merge; }
};

}  // namespace vkserve::images
