#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "engine/schedule/prompt_image.h"

namespace vkserve {

/// Turns tiles into embeddings, in steps that are short enough to alternate with those of the language model.
class ImageEncoder {
public:
    virtual ~ImageEncoder() = default;

    /// Throws Error unless the model's images::Recipe could have made the tile. Any thread may call it.
    virtual void check(const images::Tile& tile) const = 0;

    /// Works for about this long on a *batch*: the one under way if any of its tiles is still wanted, and otherwise as
    /// many of the first as it has room for. Returns the batch's embeddings once it is done.
    virtual std::vector<SharedEmbedding> step(std::span<const SharedTile> wanted,
                                              std::chrono::duration<double> budget) = 0;
};

}  // namespace vkserve
