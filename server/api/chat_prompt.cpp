#include "server/api/chat_prompt.h"

#include "server/api/checks.h"
#include "server/chat/picture_tokens.h"

namespace vkserve::api {
namespace {

/// The tiles of a request, which count against the server's memory for as long as anything points to one.
struct HeldTiles {
    PictureMemory::Share share;
    std::vector<SharedTile> tiles;
};

uint64_t tile_pixels(const images::Layout& layout) { return layout.tile.pixels() * layout.tiles(); }

std::vector<images::Layout> lay_out_all(const Backend& backend, std::span<const Picture> pictures) {
    std::vector<images::Layout> layouts;
    for (const Picture& picture : pictures) layouts.push_back(picture.lay_out(backend.model->image_recipe.value()));
    return layouts;
}

PromptTokens tokens_of(const Backend& backend, const ChatPrompt& prompt, std::span<const images::Layout> layouts) {
    if (layouts.empty()) return {backend.tokenizer.encode_prompt(prompt.text, prompt.from_request, /*add_bos=*/true)};
    return encode_with_pictures(prompt, layouts, backend.model->image_recipe.value(), backend.tokenizer);
}

void check_image_tokens(const Backend& backend, std::span<const images::Layout> layouts) {
    const images::Recipe& recipe = backend.model->image_recipe.value();
    uint64_t tokens = 0;
    for (const images::Layout& layout : layouts) tokens += uint64_t{layout.tiles()} * layout.tile_tokens(recipe);
    if (const uint32_t most = backend.engine.limits().request_image_tokens; tokens > most) {
        fail("the images have {} tokens, and the server's memory limits a request's to {}", tokens, most);
    }
}

std::vector<SharedTile> decode_in_turn(Backend& backend, const Picture& picture, const images::Layout& layout) {
    const PictureMemory::Share turn =
        backend.picture_memory.await_decoding(picture.size().pixels() + tile_pixels(layout));
    return picture.make_tiles(backend.model->image_recipe.value());
}

std::vector<SharedTile> recall_or_decode(Backend& backend, const Picture& picture, const images::Layout& layout) {
    std::string digest = picture.digest();
    std::vector<SharedTile> tiles = backend.picture_memory.recall(digest);
    if (!tiles.empty()) return tiles;
    tiles = decode_in_turn(backend, picture, layout);
    backend.picture_memory.remember(std::move(digest), tiles);
    return tiles;
}

}  // namespace

Prompt make_prompt(Backend& backend, const ChatPrompt& prompt, std::span<const Picture> pictures,
                   const Decoding& decoding) {
    const std::vector<images::Layout> layouts = lay_out_all(backend, pictures);
    uint64_t bytes = 0;
    for (const images::Layout& layout : layouts) bytes += tile_pixels(layout) * images::kChannels;
    PictureMemory::check_tile_bytes(bytes);
    PromptTokens encoded = tokens_of(backend, prompt, layouts);
    Prompt result{std::move(encoded.tokens)};
    if (pictures.empty()) return result;
    check_prompt_length(result.tokens.size(), backend, /*continued=*/true);
    check_image_tokens(backend, layouts);

    const auto held = std::make_shared<HeldTiles>(HeldTiles{backend.picture_memory.hold_tiles(bytes)});
    const auto tiles_of = decoding.uses_cache ? recall_or_decode : decode_in_turn;
    for (const PlacedPicture& placed : prompt.pictures) {
        if (decoding.before_each) decoding.before_each();
        for (SharedTile& tile : tiles_of(backend, pictures[placed.picture], layouts[placed.picture])) {
            result.images.push_back({encoded.tile_positions.at(held->tiles.size()), {held, tile.get()}});
            held->tiles.push_back(std::move(tile));
        }
    }
    return result;
}

size_t prompt_length(const Backend& backend, const ChatPrompt& prompt, std::span<const Picture> pictures) {
    return tokens_of(backend, prompt, lay_out_all(backend, pictures)).tokens.size();
}

}  // namespace vkserve::api
