#include "engine/models/image_batch.h"

#include <algorithm>

namespace vkserve::models {
namespace {

/// The tokens of a tile, window by window.
std::vector<std::vector<uint32_t>> windows_of(const images::Tile& tile, uint32_t side) {
    if (side == 0) side = std::max(tile.rows, tile.columns);
    const uint32_t across = ceil_div(tile.columns, side);
    std::vector<std::vector<uint32_t>> windows(size_t{ceil_div(tile.rows, side)} * across);
    for (uint32_t token = 0; token < tile.tokens(); ++token) {
        windows[token / tile.columns / side * across + token % tile.columns / side].push_back(token);
    }
    return windows;
}

/// Each span has consecutive pages of its own, so the page list that they share only counts up.
void add_span(Spans& spans, uint32_t length, uint32_t block_rows) {
    for (uint32_t done = 0; done < length;) {
        const auto in_block = static_cast<uint32_t>(spans.cells.size() % block_rows);
        const uint32_t rows = std::min(length - done, block_rows - in_block);
        if (in_block == 0) spans.blocks.push_back({.first_run = static_cast<uint32_t>(spans.runs.size())});
        spans.runs.push_back({in_block, rows});
        spans.blocks.back().runs += 1;
        spans.blocks.back().max_run = std::max(spans.blocks.back().max_run, rows);
        for (uint32_t i = 0; i < rows; ++i) {
            spans.cells.push_back({done + i, spans.pages});
            spans.viewpoints.push_back({length - rows + i, spans.pages});
        }
        done += rows;
    }
    spans.longest = std::max(spans.longest, length);
    spans.pages += ceil_div(length, kPageTokens);
}

/// The two entries of a table that a patch lies between, when the table's ends are stretched to the first and the last.
struct Between {
    std::array<uint32_t, 2> entries;
    std::array<float, 2> shares;
};

Between stretch(uint32_t patch, uint32_t patches, uint32_t entries) {
    const uint32_t steps = std::max(patches - 1, 1U);
    const uint32_t scaled = patch * (entries - 1);
    const float past = static_cast<float>(scaled % steps) / static_cast<float>(steps);
    return {{scaled / steps, std::min(scaled / steps + 1, entries - 1)}, {1 - past, past}};
}

void place_patches(const Projector& projector, std::span<const images::Tile* const> tiles, ImageBatch& batch) {
    const uint32_t merge = projector.recipe.merge;
    const uint32_t corners = projector.position_corners();
    batch.corners.resize(size_t{corners} * batch.rows);
    batch.corner_shares.resize(batch.corners.size());
    for (uint32_t row = 0; row < batch.rows; ++row) {
        const auto [index, token] = batch.groups[row / projector.group_rows()];
        const images::Tile& tile = *tiles[index];
        const uint32_t y = token / tile.columns * merge + row / merge % merge;
        const uint32_t x = token % tile.columns * merge + row % merge;
        batch.coordinates.insert(batch.coordinates.end(), {y, x});
        if (corners == 0) continue;
        const Between down = stretch(y, tile.rows * merge, projector.position_side);
        const Between across = stretch(x, tile.columns * merge, projector.position_side);
        for (size_t corner = 0; corner < corners; ++corner) {
            const uint32_t entry =
                down.entries.at(corner / 2) * projector.position_side + across.entries.at(corner % 2);
            batch.corners[corner * batch.rows + row] = static_cast<Token>(entry);
            batch.corner_shares[corner * batch.rows + row] = down.shares.at(corner / 2) * across.shares.at(corner % 2);
        }
    }
}

}  // namespace

ImageLimits image_limits(const Projector& projector, uint32_t block_rows) {
    const uint32_t group = projector.group_rows();
    ImageLimits limits{.block_rows = std::max(block_rows / group, 1U) * group};
    limits.rows = std::max(limits.block_rows, projector.recipe.most_tokens * group);
    // But for the one in the corner, a window is whole along one side. That may or may not make it whole pages.
    const bool windows_fill_pages = projector.window * group % kPageTokens == 0;
    const uint32_t ragged = 1 + (windows_fill_pages ? 0 : limits.rows / group / projector.window);
    limits.pages = ceil_div(limits.rows, kPageTokens) + ragged;
    return limits;
}

ImageBatch lay_out_batch(const Projector& projector, const ImageLimits& limits,
                         std::span<const images::Tile* const> tiles) {
    ImageBatch batch{.block_rows = limits.block_rows};
    auto& [whole, windowed] = batch.spans;
    const uint32_t group = projector.group_rows();
    for (const images::Tile* tile : tiles) {
        const std::vector<std::vector<uint32_t>> windows = windows_of(*tile, projector.window);
        size_t pages = windowed.pages;
        for (const std::vector<uint32_t>& tokens : windows)
            pages += ceil_div(tokens.size() * group, size_t{kPageTokens});
        if (batch.rows + tile->tokens() * group > limits.rows || pages > limits.pages) break;

        add_span(whole, tile->tokens() * group, limits.block_rows);
        for (const std::vector<uint32_t>& tokens : windows) {
            add_span(windowed, static_cast<uint32_t>(tokens.size()) * group, limits.block_rows);
            for (const uint32_t token : tokens) batch.groups.push_back({batch.tiles, token});
        }
        batch.rows += tile->tokens() * group;
        batch.tiles += 1;
    }
    place_patches(projector, tiles, batch);
    return batch;
}

void cut_group(const Projector& projector, const images::Tile& tile, uint32_t token, std::span<float> out) {
    const size_t side = projector.recipe.token_side();
    const size_t stride = size_t{tile.pixels.width} * images::kChannels;
    const uint8_t* first =
        &tile.pixels.rgb[(token / tile.columns * stride + size_t{token % tile.columns} * images::kChannels) * side];
    float* next = out.data();
    for (size_t channel = 0; channel < images::kChannels; ++channel) {
        const float scale = 1 / (255 * projector.deviation.at(channel));
        const float offset = -projector.mean.at(channel) / projector.deviation.at(channel);
        for (size_t y = 0; y < side; ++y) {
            const uint8_t* line = first + y * stride + channel;
            for (size_t x = 0; x < side; ++x)
                *next++ = static_cast<float>(line[x * images::kChannels]) * scale + offset;
        }
    }
}

}  // namespace vkserve::models
