#include "engine/runtime/part_weights.h"

#include <algorithm>
#include <iterator>

namespace vkserve::runtime {

std::vector<Layer> layers_of(const models::Model& model, const Part& part) {
    std::vector<Layer> layers;
    for (uint32_t i = part.first_layer; i < part.first_layer + part.layers; ++i) {
        layers.push_back({&model.hyper.layers[i], &model.weights.layers[i]});
    }
    if (has_predictor(model, part))
        layers.push_back({&model.hyper.predictor.value(), &model.weights.predictor.value().layer});
    return layers;
}

std::vector<const models::Projection*> projections_of(const models::Model& model, const Part& part) {
    std::vector<const models::Projection*> all;
    if (const auto& inputs = model.weights.layer_inputs; part.embeddings && inputs) all.push_back(&inputs->projection);
    for (const Layer& layer : layers_of(model, part))
        std::ranges::copy(layer.weights->projections(), std::back_inserter(all));
    if (has_predictor(model, part)) all.push_back(&model.weights.predictor.value().join);
    return all;
}

}  // namespace vkserve::runtime
