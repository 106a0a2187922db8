#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace vkserve::images {

inline constexpr uint32_t kChannels = 3;

struct Bitmap {
    uint32_t width = 0;
    uint32_t height = 0;
    std::vector<uint8_t> rgb;  // [height][width][kChannels]
};

/// What an image encoder takes at once: a whole picture, or a piece of one. Each square of Recipe::token_side() pixels
/// becomes one token.
struct Tile {
    Bitmap pixels;
    uint32_t columns = 0;  // of tokens
    uint32_t rows = 0;
    std::string key;  // names the content: under one Recipe, tiles with the same key have the same pixels

    [[nodiscard]] uint32_t tokens() const { return columns * rows; }
};

}  // namespace vkserve::images
