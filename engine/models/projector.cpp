#include "engine/models/projector.h"

namespace vkserve::models {

uint32_t Projector::position_corners() const {
    if (position_side == 0) return 0;
    return recipe.side > 0 ? 1 : 4;
}

std::vector<const Projection*> Projector::projections() const {
    std::vector<const Projection*> all{&patches};
    for (const ImageLayer& layer : layers)
        all.insert(all.end(), {&layer.input, &layer.output, &layer.gate_up, &layer.down});
    for (const Merger& merger : mergers) {
        for (const Projection& projection : merger.projections) all.push_back(&projection);
    }
    return all;
}

std::vector<const ImageNorm*> Projector::norms() const {
    std::vector<const ImageNorm*> all;
    for (const ImageLayer& layer : layers) all.insert(all.end(), {&layer.before_mixing, &layer.before_feed_forward});
    for (const Merger& merger : mergers) all.push_back(&merger.norm);
    return all;
}

}  // namespace vkserve::models
