#include "engine/runtime/stage.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/runtime/footprint.h"

namespace vkserve::runtime {
namespace {

class Loader {
public:
    Loader(const models::Model& model, ops::Executor& executor, const Site& site)
        : model_(model), executor_(executor), site_(site) {}

    models::LoadedPart load(const Runner::Limits& limits, ops::CacheTypes cache_types) {
        const models::StoredWeights& weights = model_.weights;
        const Part& part = site_.part;
        models::LoadedPart loaded{.cache_types = cache_types};
        if (part.embeddings) loaded.embeddings = matrix(weights.embeddings, &ops::Executor::load_table);
        for (uint32_t i = 0; i < part.layers; ++i)
            loaded.layers.push_back({layer(weights.layers[part.first_layer + i])});
        if (part.head) {
            const bool shared = part.embeddings && !weights.output;
            loaded.head = {vector(weights.output_norm), shared ? *loaded.embeddings : matrix(weights.head())};
        }
        loaded.frequencies = vector(model_.hyper.rotation.frequencies);

        const uint64_t positions = uint64_t{kPageTokens} * limits.pages;
        for (models::LoadedPart::CachedLayer& cached : loaded.layers) {
            cached.keys = executor_.allocate(positions * model_.hyper.cached_bytes(cache_types.keys));
            cached.values = executor_.allocate(positions * model_.hyper.cached_bytes(cache_types.values));
        }
        loaded.workspace =
            make_workspace(model_, part, limits, [&](uint64_t size) { return executor_.allocate(size); });
        const std::vector<Token> no_tokens(limits.sequences);
        executor_.write(loaded.workspace.latest, std::as_bytes(std::span(no_tokens)));
        executor_.finish();
        return loaded;
    }

private:
    ops::Matrix matrix(const models::StoredMatrix& stored, decltype(&ops::Executor::load) how = &ops::Executor::load) {
        ops::Matrix loaded = (executor_.*how)(*stored.format, stored.rows, stored.columns, stored.data);
        loaded.scale = stored.scale;
        if (site_.gpu) model_.files->release(stored.data);
        return loaded;
    }

    template <typename T>
    ops::Region vector(const std::vector<T>& values) {
        if (values.empty()) return {};
        const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
        const ops::Region region = executor_.allocate(bytes.size());
        executor_.write(region, bytes);
        return region;
    }

    /// Initialisers run in order, so the segments of each Matmul are loaded one after another.
    models::LoadedLayer layer(const models::StoredLayer& stored) {
        return {
            .attention_norm = vector(stored.attention_norm),
            .query = matrix(stored.query),
            .key = matrix(stored.key),
            .value = matrix(stored.value),
            .qkv_bias = vector(stored.qkv_bias),
            .query_norm = vector(stored.query_norm),
            .key_norm = vector(stored.key_norm),
            .attention_output = matrix(stored.attention_output),
            .attention_output_bias = vector(stored.attention_output_bias),
            .ffn_norm = vector(stored.ffn_norm),
            .gate = matrix(stored.gate),
            .up = matrix(stored.up),
            .gate_up_bias = vector(stored.gate_up_bias),
            .down = matrix(stored.down),
            .down_bias = vector(stored.down_bias),
        };
    }

    const models::Model& model_;
    ops::Executor& executor_;
    const Site& site_;
};

}  // namespace

Stage::Stage(std::shared_ptr<const models::Model> model, std::unique_ptr<ops::Executor> executor, const Site& site,
             const Runner::Limits& limits, bool fused_attention, ops::CacheTypes cache_types)
    : model_(std::move(model)),
      executor_(std::move(executor)),
      part_(Loader(*model_, *executor_, site).load(limits, cache_types)),
      inputs_(executor_->allocate(max_input_bytes(limits))) {
    part_.fused_attention = fused_attention;
}

std::vector<ops::Op> Stage::ops_for(const models::StepShape& shape) const {
    return models::forward(hyper(), part_, shape, locate_inputs(inputs_, shape));
}

void Stage::prepare(const models::StepShape& largest) { executor_->prepare(ops_for(largest)); }

void Stage::make_room_for(const models::StepShape& shape) {
    const auto has_prompt = [](const auto& entry) { return entry.first.longer.rows > 0; };
    const bool among_prompts =
        shape.longer.rows > 0 && std::cmp_equal(std::ranges::count_if(programs_, has_prompt), kMaxPromptPrograms);
    if (!among_prompts && programs_.size() < kMaxPrograms) return;
    programs_.erase(std::ranges::min_element(programs_, {}, [&](const auto& entry) {
        return among_prompts && !has_prompt(entry) ? UINT64_MAX : entry.second.last_use;
    }));
}

const std::shared_ptr<ops::Program>& Stage::program(const models::StepShape& shape) {
    auto entry = programs_.find(shape);
    if (entry == programs_.end()) {
        make_room_for(shape);
        entry = programs_.emplace(shape, CachedProgram{executor_->compile(ops_for(shape))}).first;
    }
    entry->second.last_use = ++uses_;
    return entry->second.program;
}

void Stage::check_results(const Part& part, uint32_t threads) {
    const models::StoredWeights& stored = model_->weights;
    checker_ = std::make_unique<selftest::ResultChecker>(*executor_, threads);
    if (part_.embeddings) checker_->add_weights(*part_.embeddings, stored.embeddings.data, "the embeddings");
    if (part_.head) checker_->add_weights(part_.head->output, stored.head().data, "the output layer");
    for (uint32_t i = 0; i < part.layers; ++i) {
        const uint32_t layer = part.first_layer + i;
        const auto loaded = part_.layers[i].weights.matrices();
        for (size_t m = 0; m < loaded.size(); ++m) {
            checker_->add_weights(loaded[m], stored.layers[layer].matrices()[m].data, fmt::format("layer {}", layer));
        }
    }
}

void Stage::run(const PackedStep& step) {
    if (part_.layers.empty() && step.shape.sampled == 0) return;  // a head alone has nothing to do
    write_and_run(inputs_, step.inputs, step.shape, step.depths);
}

void Stage::run_draws(models::StepShape shape, std::span<const uint32_t> masks) {
    shape.phase = models::Phase::kDraws;
    write_and_run(part_.workspace.masks, std::as_bytes(masks), shape, {});
}

void Stage::write_and_run(ops::Region to, std::span<const std::byte> from, const models::StepShape& shape,
                          ops::Depths depths) {
    if (checker_) {
        executor_->write(to, from);
        checker_->run(ops_for(shape));
        return;
    }
    const std::shared_ptr<ops::Program>& compiled = program(shape);
    executor_->write(to, from);
    executor_->expect(depths);
    executor_->run(compiled);
}

}  // namespace vkserve::runtime
