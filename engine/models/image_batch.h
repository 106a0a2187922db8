#pragma once

// Where the patches of some tiles go among the encoder's rows. The rows of a group are consecutive, and so are the
// groups of a window and the windows of a tile. Ops take them in *blocks*, which bounds their buffers and their time.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/integers.h"
#include "engine/models/projector.h"

namespace vkserve::models {

/// How much an encoder has room for.
struct ImageLimits {
    uint32_t block_rows = 0;  // whole groups
    uint32_t rows = 0;        // in a batch; any one tile fits
    uint32_t pages = 0;       // of keys and values; likewise
};

/// `block_rows` is a wish.
ImageLimits image_limits(const Projector& projector, uint32_t block_rows);

/// A division of the rows into *spans*, each of which attends to itself.
struct Spans {
    struct Block {
        uint32_t first_run = 0;
        uint32_t runs = 0;
        uint32_t max_run = 0;
    };

    std::vector<ops::RowPlace> cells;  // [rows]: where each leaves its key and value
    // [rows]: a run sees its span up to its own last position, so there each run stands at the end of its span.
    std::vector<ops::RowPlace> viewpoints;
    std::vector<ops::RowRun> runs;  // the parts of the spans in each block, counting rows from the block's start
    std::vector<Block> blocks;
    uint32_t longest = 0;  // in rows
    uint32_t pages = 0;
};

struct ImageBatch {
    struct Group {
        uint32_t tile;
        uint32_t token;  // within it, row by row
    };

    uint32_t tiles = 0;
    uint32_t rows = 0;
    uint32_t block_rows = 0;
    std::vector<Group> groups;
    std::vector<uint32_t> coordinates;  // [rows][2]: down and across, in patches
    // [corners][rows]: entries of Projector::positions, and their weights.
    std::vector<Token> corners;
    std::vector<float> corner_shares;
    std::array<Spans, 2> spans;  // by ImageLayer::windowed

    [[nodiscard]] uint32_t blocks() const { return ceil_div(rows, block_rows); }
    [[nodiscard]] uint32_t rows_in(uint32_t block) const { return std::min(block_rows, rows - block * block_rows); }
};

/// Takes as many of the first tiles as fit.
ImageBatch lay_out_batch(const Projector& projector, const ImageLimits& limits,
                         std::span<const images::Tile* const> tiles);

/// Writes a group's normalised pixels, [channels][token_side()][token_side()].
void cut_group(const Projector& projector, const images::Tile& tile, uint32_t token, std::span<float> out);

}  // namespace vkserve::models
