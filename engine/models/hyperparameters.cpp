#include "engine/models/hyperparameters.h"

#include <algorithm>

namespace vkserve::models {

uint32_t Hyperparameters::window() const {
    uint32_t widest = 0;
    for (const LayerShape& layer : layers) widest = std::max(widest, layer.window);
    return widest;
}

bool Hyperparameters::is_recurrent() const {
    return std::ranges::any_of(layers, [](const LayerShape& layer) { return layer.delta.has_value(); });
}

uint32_t Hyperparameters::first_joined_layer() const {
    uint32_t first = layer_count();
    for (const LayerShape& layer : layers) first = std::min(first, layer.cache_of.value_or(first));
    return first;
}

}  // namespace vkserve::models
