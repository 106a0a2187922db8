#include "engine/runtime/chunk_images.h"

#include <algorithm>

namespace vkserve::runtime {

std::array<uint32_t, 3> Stretch::coordinates_of(uint32_t row) const {
    if (image == nullptr) return {position + row - lag, position + row - lag, position + row - lag};
    const uint32_t time = image->position - lag;
    const uint32_t token = position + row - image->position;
    return {time, time + token / image->tile->columns, time + token % image->tile->columns};
}

std::vector<Stretch> stretches_of(const Chunk& chunk) {
    const uint32_t end = chunk.end();
    std::vector<Stretch> stretches;
    uint32_t position = chunk.position;
    uint32_t lag = 0;
    const auto extend_to = [&](uint32_t stop, const PromptImage* image) {
        stop = std::min(stop, end);
        if (stop <= position) return;
        stretches.push_back({position, stop - position, image, lag});
        position = stop;
    };
    for (const PromptImage& image : chunk.images) {
        extend_to(image.position, nullptr);
        extend_to(image.end(), &image);
        lag += image.tile->tokens() - std::max(image.tile->rows, image.tile->columns);
    }
    extend_to(end, nullptr);
    return stretches;
}

}  // namespace vkserve::runtime
