#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/images/tile.h"

namespace vkserve {

using SharedTile = std::shared_ptr<const images::Tile>;

/// What an encoder makes of a tile. The first *plane* stands for its tokens' embeddings; plane p is added to their
/// rows before layer p.
struct ImageEmbedding {
    std::string key;  // the tile's
    uint32_t tokens = 0;
    std::vector<std::vector<float>> planes;  // each [tokens][width]
};
using SharedEmbedding = std::shared_ptr<const ImageEmbedding>;

/// A tile whose embedding takes the place of the prompt's tokens from `position` on, whatever those are.
struct PromptImage {
    uint32_t position = 0;
    SharedTile tile;
    SharedEmbedding embedding;  // the engine's to set, for as long as it needs it

    [[nodiscard]] uint32_t end() const { return position + tile->tokens(); }
};

}  // namespace vkserve
