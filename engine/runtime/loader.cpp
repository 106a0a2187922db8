#include "engine/runtime/loader.h"

#include <algorithm>

#include "engine/models/projector.h"
#include "engine/runtime/host_experts.h"
#include "engine/runtime/part_weights.h"
#include "engine/runtime/workspace.h"

namespace vkserve::runtime {
namespace {

class Loader {
public:
    Loader(const models::Model& model, const Site& site, ops::Executor& executor, std::deque<models::Bytes>& made)
        : model_(model), site_(site), executor_(executor), made_(made) {}

    models::LoadedPart load(const Runner::Limits& limits, ops::CacheTypes cache_types) && {
        const Part& part = site_.part;
        loaded_ = {.embeddings = part.embeddings,
                   .first_layer = part.first_layer,
                   .head = part.head,
                   .cache_types = cache_types};
        if (has_table(model_, part)) load_tables(model_.weights);
        for (uint32_t i = part.first_layer; i < part.first_layer + part.layers; ++i) {
            load_layer(model_.weights.layers[i], std::ranges::binary_search(site_.host_experts, i));
        }
        if (has_predictor(model_, part)) load_predictor(model_.weights.predictor.value());
        if (part.head && !model_.hyper.encodes) {
            load(model_.weights.output_norm);
            if (!loaded_.matrices.contains(&model_.weights.head())) load(model_.weights.head(), &ops::Executor::load);
        }
        for (const models::Rotation& rotation : model_.hyper.rotations) {
            loaded_.frequencies.push_back(copy(rotation.frequencies_for(limits.context)));
        }

        for (const auto& [shape, weights] : layers_of(model_, part)) {
            const uint64_t positions = uint64_t{kPageTokens} * (shape->window > 0 ? limits.window_pages : limits.pages);
            auto& memory = loaded_.layers.size() < part.layers ? loaded_.layers.emplace_back() : loaded_.predictor;
            memory = {.keys = allocate(positions * shape->cached_bytes(cache_types.keys)),
                      .values = allocate(positions * shape->cached_bytes(cache_types.values)),
                      .states = allocate(limits.states * shape->state_bytes())};
        }
        loaded_.workspace = make_workspace(model_, part, limits, [&](uint64_t size) { return allocate(size); });
        const std::vector<Token> no_tokens(limits.sequences);
        executor_.write(loaded_.workspace.latest, std::as_bytes(std::span(no_tokens)));
        executor_.finish();
        return std::move(loaded_);
    }

    models::LoadedPart load(const models::Projector& projector) && {
        files_ = projector.files.get();
        for (const models::Projection* projection : projector.projections()) load(*projection);
        for (const models::ImageNorm* norm : projector.norms()) {
            load(norm->weight);
            load(norm->bias);
        }
        if (projector.position_side > 0) load(projector.positions, &ops::Executor::load_table);
        loaded_.frequencies = {copy(projector.frequencies)};
        return std::move(loaded_);
    }

private:
    using Way = decltype(&ops::Executor::load);

    ops::Region allocate(uint64_t bytes) { return bytes > 0 ? executor_.allocate(bytes) : ops::Region{}; }

    template <typename T>
    ops::Region copy(const std::vector<T>& values) {
        const ops::Region region = allocate(values.size() * sizeof(T));
        if (!values.empty()) executor_.write(region, std::as_bytes(std::span(values)));
        return region;
    }

    void load(const models::Vector& vector) {
        if (!vector.empty()) loaded_.vectors[&vector] = copy(vector);
    }

    void load(const models::StoredMatrix& stored, Way way) { load(stored, executor_, way); }

    void load(const models::StoredMatrix& stored, ops::Executor& holder, Way way) {
        const bool is_copied = site_.gpu && &holder == &executor_;
        models::Bytes passing;
        const std::span<const std::byte> data = stored.read(stored.make && !is_copied ? made_.emplace_back() : passing);
        ops::Matrix& matrix = loaded_.matrices[&stored] =
            (holder.*way)(*stored.format, stored.rows, stored.columns, data);
        matrix.scale = stored.scale;
        if (is_copied) files_->release(data);
    }

    /// Its segments come one after another, as a GPU wants them.
    void load(const models::Projection& projection) {
        load(projection.norm);
        for (const models::StoredMatrix& segment : projection.segments) load(segment, &ops::Executor::load);
        load(projection.bias);
    }

    void load_tables(const models::StoredWeights& weights) {
        load(weights.embeddings, &ops::Executor::load_table);
        if (const auto& positions = weights.positions) {
            load(positions->table, &ops::Executor::load_table);
            load(positions->closing.weight);
            load(positions->closing.bias);
        }
        if (const auto& inputs = weights.layer_inputs) {
            load(inputs->table, &ops::Executor::load_table);
            load(inputs->projection);
            load(inputs->norm);
        }
    }

    void load_predictor(const models::Predictor& predictor) {
        for (const models::Vector* norm : {&predictor.token_norm, &predictor.state_norm, &predictor.output_norm})
            load(*norm);
        load(predictor.join);
        load_layer(predictor.layer, /*experts_on_host=*/false);
    }

    void load_layer(const models::StoredLayer& layer, bool experts_on_host) {
        for (const models::Projection* projection : layer.projections()) load(*projection);
        for (const models::Vector* vector : layer.vectors()) load(*vector);
        auto* host = experts_on_host ? &dynamic_cast<HostExperts&>(executor_) : nullptr;
        ops::Executor& holder = host != nullptr ? host->cpu() : executor_;
        for (const models::ExpertProjection* projection : layer.expert_projections()) {
            load(projection->weights, holder, &ops::Executor::load_table);
            if (host != nullptr) host->adopt(loaded_.matrices.at(&projection->weights));
            load(projection->bias);
            load(projection->scales);
        }
    }

    const models::Model& model_;
    const TensorSet* files_ = model_.files.get();  // that the weights are in
    const Site& site_;
    ops::Executor& executor_;
    std::deque<models::Bytes>& made_;
    models::LoadedPart loaded_;
};

}  // namespace

models::LoadedPart load_part(const models::Model& model, const Site& site, const Runner::Limits& limits,
                             ops::CacheTypes cache_types, ops::Executor& executor, std::deque<models::Bytes>& made) {
    return Loader(model, site, executor, made).load(limits, cache_types);
}

models::LoadedPart load_projector(const models::Model& model, const Site& site, ops::Executor& executor,
                                  std::deque<models::Bytes>& made) {
    return Loader(model, site, executor, made).load(*model.projector);
}

}  // namespace vkserve::runtime
