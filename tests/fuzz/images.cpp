#include <array>
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/images/picture.h"

namespace {

using namespace vkserve::images;

constexpr uint64_t kMaxFuzzedPixels = 1 << 16;  // larger pictures only take longer

constexpr std::array kRecipes{
    Recipe{.family = Family::kGemma, .patch = 4, .merge = 2, .side = 16, .most_tokens = 4},
    Recipe{.family = Family::kSmolVlm, .patch = 4, .merge = 2, .side = 16, .longest_side = 41, .most_tokens = 4},
    Recipe{.family = Family::kQwen, .patch = 3, .merge = 2, .least_tokens = 4, .most_tokens = 20},
};

void require(bool holds) {
    if (!holds) std::abort();
}

void require_size(const Bitmap& bitmap, Size size) {
    require(Size{bitmap.width, bitmap.height} == size && bitmap.rgb.size() == size.pixels() * kChannels);
}

void exercise(std::string_view file) {
    const Size size = measure(file);
    if (size.pixels() > kMaxFuzzedPixels) return;
    require_size(decode(file), size);

    const Recipe& recipe = kRecipes[file.size() % kRecipes.size()];
    const Layout layout = lay_out(size, recipe);
    const auto tiles = make_tiles(file, recipe);
    require(tiles.size() == layout.tiles());
    for (const auto& tile : tiles) {
        require_size(tile->pixels, layout.tile);
        require(tile->tokens() > 0 && tile->tokens() <= recipe.most_tokens);
    }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    try {
        exercise({reinterpret_cast<const char*>(data), size});
    } catch (const vkserve::Error&) {
        return 0;  // a refusal is an answer
    }
    return 0;
}
