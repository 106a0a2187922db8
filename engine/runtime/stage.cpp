#include "engine/runtime/stage.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/runtime/loader.h"

namespace vkserve::runtime {
namespace {

/// The longer runs of drafts all draw, and their shapes recur as those of decoding do.
bool is_of_prompt(const models::StepShape& shape) { return shape.has_prompt() && 2 * shape.sampled < shape.rows(); }

}  // namespace

Stage::Stage(std::shared_ptr<const models::Model> model, std::shared_ptr<ops::Executor> executor, const Site& site,
             const Runner::Limits& limits, bool fused_attention, ops::CacheTypes cache_types)
    : model_(std::move(model)),
      executor_(std::move(executor)),
      part_(load_part(*model_, site, limits, cache_types, *executor_, made_weights_)),
      inputs_(executor_->allocate(max_input_bytes(limits, hyper()))) {
    part_.fused_attention = fused_attention;
}

std::vector<ops::Op> Stage::ops_for(const models::StepShape& shape) const {
    return models::forward(*model_, part_, shape, locate_inputs(inputs_, shape, hyper()));
}

void Stage::prepare(const models::StepShape& largest) { executor_->prepare(ops_for(largest)); }

void Stage::make_room_for(const models::StepShape& shape) {
    const auto has_prompt = [](const auto& entry) { return is_of_prompt(entry.first); };
    const bool among_prompts =
        is_of_prompt(shape) && std::cmp_equal(std::ranges::count_if(programs_, has_prompt), kMaxPromptPrograms);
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
    checker_ = std::make_unique<selftest::ResultChecker>(*executor_, threads);
    std::map<const models::StoredMatrix*, std::string> places{{&model_->weights.head(), "the output layer"}};
    for (uint32_t layer = part.first_layer; layer < part.first_layer + part.layers; ++layer) {
        const models::StoredLayer& stored = model_->weights.layers[layer];
        const std::string place = fmt::format("layer {}", layer);
        for (const models::Projection* projection : stored.projections()) {
            for (const models::StoredMatrix& segment : projection->segments) places[&segment] = place;
        }
        for (const models::ExpertProjection* projection : stored.expert_projections())
            places[&projection->weights] = place;
    }
    places.try_emplace(&model_->weights.embeddings, "the embeddings");
    for (const auto& [stored, loaded] : part_.matrices) {
        const char* other = hyper().predictor ? "the prediction layer" : "the embeddings";
        const std::string& place = places.try_emplace(stored, other).first->second;
        checker_->add_weights(loaded, stored->read(made_weights_.emplace_back()), place);
    }
}

size_t Stage::residual_bytes_of(std::span<const std::byte> rows) const {
    return rows.size() / (hyper().width + hyper().layer_inputs_width()) * hyper().width;
}

void Stage::receive(std::span<const std::byte> rows) {
    const size_t residual = residual_bytes_of(rows);
    executor_->write(workspace().residual, rows.first(residual));
    if (residual < rows.size()) executor_->write(workspace().layer_inputs, rows.subspan(residual));
}

void Stage::hand_on(std::span<std::byte> rows) {
    const size_t residual = residual_bytes_of(rows);
    executor_->read(workspace().residual, rows.first(residual));
    if (residual < rows.size()) executor_->read(workspace().layer_inputs, rows.subspan(residual));
}

void Stage::write_images(const PackedStep& step) {
    const size_t width = hyper().width;
    const size_t end = std::min<size_t>(hyper().images.planes, part_.first_layer + part_.layers.size());
    uint64_t written = 0;  // bytes
    for (size_t plane = part_.first_layer; plane < end; ++plane) {
        for (const auto& [embedding, first, tokens] : step.images) {
            const auto rows = std::span(embedding->planes[plane]).subspan(first * width, tokens * width);
            executor_->write(workspace().images.slice(written, rows.size_bytes()), std::as_bytes(rows));
            written += rows.size_bytes();
        }
    }
}

void Stage::run(const PackedStep& step) {
    if (part_.layers.empty() && step.shape.sampled == 0 && !hyper().predictor)
        return;  // a head alone has nothing to do
    write_images(step);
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
