#pragma once

// Which of a model's weights a part has.

#include <vector>

#include "engine/models/model.h"
#include "engine/runtime/placement.h"

namespace vkserve::runtime {

/// Whether the part runs the model's Predictor, which goes with the head.
inline bool has_predictor(const models::Model& model, const Part& part) { return part.head && model.hyper.predictor; }

/// The Predictor embeds tokens too.
inline bool has_table(const models::Model& model, const Part& part) {
    return part.embeddings || has_predictor(model, part);
}

struct Layer {
    const models::LayerShape* shape;
    const models::StoredLayer* weights;
};

/// The part's, and then the Predictor's if it has that.
std::vector<Layer> layers_of(const models::Model& model, const Part& part);

/// All that the part multiplies by, but for the head and any experts.
std::vector<const models::Projection*> projections_of(const models::Model& model, const Part& part);

}  // namespace vkserve::runtime
