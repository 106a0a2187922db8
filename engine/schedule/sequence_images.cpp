#include "engine/schedule/sequence_images.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace vkserve::schedule {

SequenceImages::SequenceImages(std::vector<PromptImage> images) : images_(std::move(images)) {
    for (const PromptImage& image : images_) {
        marks_[image.position / kPageTokens] += fmt::format("{} {}\n", image.position, image.tile->key);
    }
}

uint64_t SequenceImages::lacking_tokens() const {
    uint64_t tokens = 0;
    for (const SharedTile& tile : lacking_) tokens += tile->tokens();
    return tokens;
}

bool SequenceImages::holds_embeddings() const {
    return std::ranges::any_of(images_, [](const PromptImage& image) { return image.embedding != nullptr; });
}

void SequenceImages::gather(uint32_t position, EmbeddingCache* cache) {
    lacking_.clear();
    for (PromptImage& image : images_) {
        if (image.end() <= position || image.embedding) continue;
        if (cache != nullptr) image.embedding = cache->find(image.tile->key);
        if (!image.embedding) lacking_.push_back(image.tile);
    }
}

bool SequenceImages::take(const SharedEmbedding& embedding) {
    const auto is_its_tile = [&](const SharedTile& tile) { return tile->key == embedding->key; };
    if (std::erase_if(lacking_, is_its_tile) == 0) return false;
    for (PromptImage& image : images_) {
        if (is_its_tile(image.tile)) image.embedding = embedding;
    }
    return true;
}

void SequenceImages::drop_embeddings(uint32_t position) {
    for (PromptImage& image : images_) {
        if (image.end() <= position) image.embedding.reset();
    }
}

uint32_t SequenceImages::before_cut(uint32_t end) const {
    const auto image = std::ranges::upper_bound(images_, end, {}, &PromptImage::end);
    return image == images_.end() ? end : std::min(end, image->position);
}

}  // namespace vkserve::schedule
