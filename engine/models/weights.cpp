#include "engine/models/weights.h"

#include <cmath>
#include <numeric>

namespace vkserve::models {

uint32_t Projection::outputs() const {
    uint32_t rows = 0;
    for (const StoredMatrix& segment : segments) rows += segment.rows;
    return joins_gate() ? rows / 2 : rows;
}

uint64_t Projection::bytes() const {
    uint64_t sum = 0;
    for (const StoredMatrix& segment : segments) sum += segment.bytes();
    return sum;
}

std::vector<const Projection*> StoredLayer::projections() const {
    std::vector<const Projection*> all;
    const auto add = [&](const Projection& projection) {
        if (!projection.empty()) all.push_back(&projection);
        for (const Projection& half : projection.adapter) all.push_back(&half);
    };
    for (const Projection* own : {&input, &output_gate, &output, &gate_up, &down}) add(*own);
    add(layer_input.gate);
    add(layer_input.output);
    if (experts) {
        add(experts->router);
        add(experts->dense_gate);
    }
    return all;
}

std::vector<const ExpertProjection*> StoredLayer::expert_projections() const {
    if (!experts) return {};
    std::vector<const ExpertProjection*> all;
    all.reserve(experts->gate_up.size() + 1);
    for (const ExpertProjection& projection : experts->gate_up) all.push_back(&projection);
    all.push_back(&experts->down);
    return all;
}

std::vector<const Vector*> StoredLayer::vectors() const {
    std::vector all{&query_norm, &key_norm, &sinks, &delta.taps, &delta.decays, &delta.step_bias, &delta.norm};
    for (const ClosingNorm* norm : {&after_mixing, &after_feed_forward, &layer_input.closing}) {
        all.insert(all.end(), {&norm->weight, &norm->bias});
    }
    if (experts) all.insert(all.end(), {&experts->norm, &experts->dense_norm, &experts->sum_norm});
    return all;
}

float Ranker::operator()(std::span<const float> state) const {
    double sum = score_bias;
    for (size_t i = 0; i < score.size(); ++i) {
        const float* row = &pooler[i * state.size()];
        sum += score[i] * std::tanh(std::inner_product(state.begin(), state.end(), row, double{pooler_bias[i]}));
    }
    return static_cast<float>(sum);
}

}  // namespace vkserve::models
