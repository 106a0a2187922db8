#include "engine/images/picture.h"

#include <fmt/format.h>

#include "engine/files/digest.h"
#include "engine/images/crew.h"
#include "engine/images/resize.h"
#include "engine/images/upright.h"

namespace vkserve::images {
namespace {

Filter filter_of(Family family) {
    if (family == Family::kGemma) return Filter::kBilinear;
    return family == Family::kQwen ? Filter::kBicubic : Filter::kLanczos;
}

/// Some tiles, and how they are made from what comes before them.
struct Cut {
    Resize resize;
    Mosaic tiles;
};

/// The tile of the whole is made from the grid, if there is one.
std::vector<Cut> plan_cuts(Size picture, const Layout& layout, const Recipe& recipe) {
    const Filter filter = filter_of(recipe.family);
    std::vector<Size> sizes{picture};
    if (recipe.family == Family::kSmolVlm && recipe.longest_side > 0)
        sizes.push_back(fit_longest_side(picture, recipe));
    std::vector<Cut> cuts;
    const auto add_cut = [&](uint32_t columns, uint32_t rows) {
        sizes.push_back({columns * layout.tile.width, rows * layout.tile.height});
        cuts.push_back({Resize(sizes, filter), Mosaic(columns, rows, layout.tile)});
        sizes.erase(sizes.begin(), sizes.end() - 1);
    };
    if (layout.grid_columns > 0) add_cut(layout.grid_columns, layout.grid_rows);
    add_cut(1, 1);
    return cuts;
}

}  // namespace

std::vector<std::shared_ptr<const Tile>> make_tiles(std::string_view file, const Recipe& recipe) {
    const Size size = measure(file);
    const Layout layout = lay_out(size, recipe);
    Crew crew(size.pixels() + layout.tile.pixels() * layout.tiles());
    cpu::ThreadPool& pool = crew.pool();

    // Decoding is serial, so whatever needs no pixels is done beside it.
    Upright picture;
    std::vector<Cut> cuts;
    std::string digest;
    pool.run(2, [&](uint32_t task, uint32_t /*thread*/) {
        if (task == 0) {
            picture = decode_unturned(file);
        } else {
            cuts = plan_cuts(size, layout, recipe);
            digest = sha256(file);
        }
    });

    const RowSource* source = &picture;
    for (Cut& cut : cuts) {
        const uint32_t bands = pool.threads();
        pool.run(bands, [&](uint32_t band, uint32_t /*thread*/) { cut.resize.run(*source, cut.tiles, band, bands); });
        source = &cut.tiles;
    }

    const Size grid = layout.token_grid(recipe);
    std::vector<std::shared_ptr<const Tile>> tiles;
    for (Cut& cut : cuts) {
        for (Bitmap& pixels : std::move(cut.tiles).pieces()) {
            const std::string key = fmt::format("{}:{}", digest, tiles.size());
            tiles.push_back(std::make_shared<const Tile>(Tile{std::move(pixels), grid.width, grid.height, key}));
        }
    }
    return tiles;
}

}  // namespace vkserve::images
