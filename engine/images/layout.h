#pragma once

#include "engine/images/picture.h"

namespace vkserve::images {

/// The size that a kSmolVlm picture is given first, on its way to that of the grid.
Size fit_longest_side(Size picture, const Recipe& recipe);

}  // namespace vkserve::images
