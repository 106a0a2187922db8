// The arithmetic is in doubles and in the order of transformers', since a rounding can decide the number of tokens.

#include "engine/images/layout.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/integers.h"

namespace vkserve::images {
namespace {

constexpr uint32_t kMaxAspectRatio = 200;   // kQwen
constexpr uint32_t kMaxLongestSide = 4096;  // kSmolVlm

/// The size of the same shape whose longer side is `longer`. The shorter is rounded down, possibly to 0.
Size with_longer_side(Size size, uint32_t longer) {
    const double aspect = static_cast<double>(size.width) / size.height;
    if (size.width >= size.height) return {longer, static_cast<uint32_t>(longer / aspect)};
    return {static_cast<uint32_t>(longer * aspect), longer};
}

Size not_empty(Size size) { return {std::max(size.width, 1U), std::max(size.height, 1U)}; }

Layout grid_of_squares(Size picture, const Recipe& recipe) {
    const Size square{recipe.side, recipe.side};
    const Size fitted = fit_longest_side(picture, recipe);
    const uint32_t longer = round_up(std::max(fitted.width, fitted.height), recipe.side);
    if (longer == recipe.side) return {.tile = square};
    const Size covered = not_empty(with_longer_side(fitted, longer));
    return {ceil_div(covered.width, recipe.side), ceil_div(covered.height, recipe.side), square};
}

Size native_tile(Size picture, const Recipe& recipe) {
    const auto [shorter, longer] = std::minmax(picture.width, picture.height);
    if (longer > uint64_t{shorter} * kMaxAspectRatio) {
        fail("the image is {}x{}, and this model takes none with one side more than {} times the other", picture.width,
             picture.height, kMaxAspectRatio);
    }
    const double side = recipe.token_side();
    const double width = picture.width;
    const double height = picture.height;
    const double most = recipe.most_tokens;
    const double least = std::max(recipe.least_tokens, 1U);

    double columns = std::nearbyint(width / side);  // halves go to the even number, as in Python
    double rows = std::nearbyint(height / side);
    if (columns * rows > most) {
        const double shrink = std::sqrt(width * height / (most * side * side));
        columns = std::max(std::floor(width / shrink / side), 1.0);
        rows = std::max(std::floor(height / shrink / side), 1.0);
    } else if (columns * rows < least) {
        const double growth = std::sqrt(least * side * side / (width * height));
        columns = std::ceil(width * growth / side);
        rows = std::ceil(height * growth / side);
    }
    // Where a side was rounded up, transformers can pass the limit.
    while (columns * rows > std::max(most, 1.0)) --(columns > rows ? columns : rows);
    return {static_cast<uint32_t>(columns * side), static_cast<uint32_t>(rows * side)};
}

}  // namespace

Size fit_longest_side(Size picture, const Recipe& recipe) {
    Size size = with_longer_side(picture, recipe.longest_side);
    uint32_t& shorter = picture.width >= picture.height ? size.height : size.width;
    shorter = std::max(round_up(shorter, 2), 1U);
    if (std::max(size.width, size.height) <= kMaxLongestSide) return size;
    return not_empty(with_longer_side(size, kMaxLongestSide));
}

Layout lay_out(Size picture, const Recipe& recipe) {
    if (recipe.family == Family::kQwen) return {.tile = native_tile(picture, recipe)};
    if (recipe.family == Family::kSmolVlm && recipe.longest_side > 0) return grid_of_squares(picture, recipe);
    return {.tile = {recipe.side, recipe.side}};
}

}  // namespace vkserve::images
