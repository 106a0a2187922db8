#pragma once

// From a picture to an encoder's tiles, as transformers' image processors have it.

#include <memory>
#include <string_view>
#include <vector>

#include "engine/images/layout.h"
#include "engine/images/tile.h"

namespace vkserve::images {

/// Decodes a file and makes the tiles of its Layout. Fails as decode() does.
std::vector<std::shared_ptr<const Tile>> make_tiles(std::string_view file, const Recipe& recipe);

}  // namespace vkserve::images
