// drive_images: answers each line of standard input with a line of JSON.
//   decode FILE OUT             writes the pixels to OUT
//   tiles FILE OUT RECIPE       writes the tiles' pixels to OUT, one after another
//   layout WIDTH HEIGHT RECIPE
// RECIPE is the fields of a Recipe, as numbers.

#include <fmt/ranges.h>

#include <fstream>
#include <iostream>
#include <sstream>

#include "engine/base/error.h"
#include "engine/images/picture.h"

namespace {

using namespace vkserve::images;

Recipe read_recipe(std::istream& words) {
    Recipe recipe;
    int family = 0;
    words >> family >> recipe.patch >> recipe.merge >> recipe.side >> recipe.longest_side >> recipe.least_tokens >>
        recipe.most_tokens;
    recipe.family = static_cast<Family>(family);
    return recipe;
}

std::string answer_layout(std::istream& words) {
    Size size;
    words >> size.width >> size.height;
    const Layout layout = lay_out(size, read_recipe(words));
    return fmt::format(R"({{"grid": [{}, {}], "tile": [{}, {}]}})", layout.grid_columns, layout.grid_rows,
                       layout.tile.width, layout.tile.height);
}

std::string answer(std::istream& words) {
    std::string command;
    words >> command;
    if (command == "layout") return answer_layout(words);

    std::string in_path;
    std::string out_path;
    words >> in_path >> out_path;
    const std::string file = (std::ostringstream() << std::ifstream(in_path, std::ios::binary).rdbuf()).str();
    std::ofstream out(out_path, std::ios::binary);
    const auto write = [&](const Bitmap& bitmap) {
        out.write(reinterpret_cast<const char*>(bitmap.rgb.data()), std::ssize(bitmap.rgb));
        return fmt::format(R"("size": [{}, {}])", bitmap.width, bitmap.height);
    };
    if (command == "decode") {
        const Size size = measure(file);
        return fmt::format(R"({{{}, "measured": [{}, {}]}})", write(decode(file)), size.width, size.height);
    }
    std::vector<std::string> tiles;
    for (const auto& tile : make_tiles(file, read_recipe(words))) {
        tiles.push_back(fmt::format(R"({{{}, "tokens": [{}, {}], "key": "{}"}})", write(tile->pixels), tile->columns,
                                    tile->rows, tile->key));
    }
    return fmt::format(R"({{"tiles": [{}]}})", fmt::join(tiles, ", "));
}

}  // namespace

int main() {
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        try {
            std::cout << answer(words) << '\n';
        } catch (const vkserve::Error& error) {
            std::cout << fmt::format(R"({{"error": {:?}}})", std::string_view(error.what())) << '\n';
        }
        std::cout.flush();
    }
}
