// Converts standard input to standard output, for tests/engine/quant.
//
//   drive_quant types                    a line for each GGUF type: id, name, and its block's sizes if supported
//   drive_quant decode TYPE              blocks to floats
//   drive_quant repack TYPE COLUMNS      rows to the bound, a float, and then their tile
//   drive_quant narrow                   each float to a half, a saturated half and a bfloat
//   drive_quant cache TYPE HEAD_SIZE     whole pages of heads into a KV cache: the cache, and then its values

#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "engine/base/half.h"
#include "engine/ops/cache.h"
#include "engine/quant/tiles.h"

namespace {

using namespace vkserve;

template <typename T>
std::vector<T> read_all() {
    std::vector<T> values;
    for (T value; std::fread(&value, sizeof value, 1, stdin) == 1;) values.push_back(value);
    return values;
}

void write_all(const auto& values) { std::fwrite(values.data(), sizeof values[0], values.size(), stdout); }

void list_types() {
    for (uint32_t id = 0; !gguf_type_name(id).empty(); ++id) {
        fmt::print("{} {}", id, gguf_type_name(id));
        if (const Format* format = find_format(id)) {
            fmt::print(" {} {} {}", format->name, format->block_values, format->block_bytes);
        }
        fmt::print("\n");
    }
}

void decode(const Format& format) {
    const auto blocks = read_all<std::byte>();
    std::vector<float> values(blocks.size() / format.block_bytes * format.block_values);
    format.decode(blocks.data(), values);
    write_all(values);
}

void repack(const Format& format, uint32_t columns) {
    const auto rows = read_all<std::byte>();
    std::vector<std::byte> tile(tile_bytes(format, columns));
    write_all(std::array{format.repack(rows.data(), rows.size() / format.row_bytes(columns), columns, tile.data())});
    write_all(tile);
}

void narrow() {
    for (const float x : read_all<float>()) {
        write_all(std::array{float_to_half(x), float_to_half_saturating(x), float_to_bfloat(x)});
    }
}

void through_cache(const ops::CacheLayout& layout) {
    auto values = read_all<float>();
    const size_t cells = values.size() / layout.head_size;
    const auto head = [&](size_t cell) { return std::span(values).subspan(cell * layout.head_size, layout.head_size); };
    std::vector<std::byte> cache(cells * layout.cell_bytes());
    for (size_t cell = 0; cell < cells; ++cell) layout.encode(head(cell), cache, cell);
    for (size_t cell = 0; cell < cells; ++cell) layout.decode(cache, cell, head(cell));
    write_all(cache);
    write_all(values);
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> args(argv + 1, argv + argc);
    if (args.at(0) == "types") list_types();
    if (args.at(0) == "decode") decode(*find_format(std::stoul(args.at(1))));
    if (args.at(0) == "repack") repack(*find_format(std::stoul(args.at(1))), std::stoul(args.at(2)));
    if (args.at(0) == "narrow") narrow();
    if (args.at(0) == "cache")
        through_cache({ops::parse_cache_type(args.at(1)), static_cast<uint32_t>(std::stoul(args.at(2)))});
}
