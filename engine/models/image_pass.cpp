#include "engine/models/image_pass.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/models/pass.h"

namespace vkserve::models {
namespace {

/// The ops of one task. Its `rows` are the block's, and become its groups in a merger.
class ImagePass : public OpList {
public:
    ImagePass(const Projector& projector, const LoadedPart& weights, const ImageWorkspace& work,
              const ImageBatch& batch, uint32_t block)
        : OpList{weights, projector.norm_epsilon, batch.rows_in(block)},
          projector_(projector),
          work_(work),
          batch_(batch),
          block_(block),
          first_(block * batch.block_rows),
          residual_(own(work.residual, projector.width)) {}

    void embed() {
        const images::Recipe& recipe = projector_.recipe;
        const ops::Slide across{.inputs = recipe.token_side(), .taps = recipe.patch, .stride = recipe.patch};
        const ops::Slide still{.taps = projector_.frames, .dilation = projector_.frames > 1 ? 0U : 1U};
        const ops::Patches patches{work_.pixels, groups(), images::kChannels, still, across, across};
        const ops::Region cut = all_rows(work_.wide[0], patches.values());
        add(ops::Im2Col{.patches = patches, .out = cut});
        project(projector_.patches, cut, residual_);
        for (uint32_t corner = 0; corner < projector_.position_corners(); ++corner) {
            const uint32_t first = corner * batch_.rows + first_;
            const ops::Region entry = entries<Token>(work_.corners, first, rows);
            add(ops::Embed{loaded(projector_.positions), entry, entry, narrow(), rows});
            add(ops::Blend{.row_scales = entries(work_.corner_shares, first, rows),
                           .in = narrow(),
                           .addend = residual_,
                           .out = residual_,
                           .rows = rows,
                           .width = projector_.width,
                           .stride = projector_.width});
        }
    }

    void cache(const ImageLayer& layer) {
        const bool rotates = !projector_.frequencies.empty();
        add(ops::RotateAndCache{.heads = projector_.heads,
                                .pairing = ops::RopePairs::kHalves,
                                .frequencies = part.frequencies.front(),
                                .qkv = project(layer.input, normalised(layer.before_mixing), work_.wide[0]),
                                .queries = own(work_.queries, projector_.width),
                                .cache = pages(work_.spans.at(layer.windowed).cells),
                                .rows = rows,
                                .axes = rotates ? 2U : 1U,
                                .coordinates = rotates ? own(work_.coordinates, 2) : ops::Region{}});
    }

    void attend(const ImageLayer& layer) {
        const Spans& spans = batch_.spans.at(layer.windowed);
        const Spans::Block& block = spans.blocks[block_];
        const ImageWorkspace::SpanInputs& inputs = work_.spans.at(layer.windowed);
        add(ops::Attention{.heads = projector_.heads,
                           .scale = 1 / std::sqrt(static_cast<float>(projector_.heads.size)),
                           .fused = part.fused_attention,
                           .queries = own(work_.queries, projector_.width),
                           .cache = pages(inputs.viewpoints),
                           .runs = entries<ops::RowRun>(inputs.runs, block.first_run, block.runs),
                           .out = narrow(),
                           .rows = rows,
                           .run_count = block.runs,
                           .max_run = block.max_run,
                           .max_context = spans.longest,
                           .causal = false});
        project(layer.output, narrow(), residual_, /*accumulates=*/true);
    }

    void feed_forward(const ImageLayer& layer) {
        const ops::Region gate_up = project(layer.gate_up, normalised(layer.before_feed_forward), work_.wide[0]);
        const ops::Region hidden = all_rows(work_.wide[1], layer.down.inputs());
        add(ops::Glu{.activation = projector_.activation,
                     .gate = gate_up,
                     .up = layer.has_gate() ? after(gate_up, layer.down.inputs()) : ops::Region{},
                     .out = hidden,
                     .rows = rows,
                     .width = layer.down.inputs(),
                     .stride = layer.gate_up.outputs()});
        project(layer.down, hidden, residual_, /*accumulates=*/true);
    }

    void merge(const Merger& merger) {
        ops::Region in = normalised(merger.norm);
        if (merger.averages) {
            const ops::Slide by_groups{
                .inputs = rows, .taps = projector_.group_rows(), .stride = projector_.group_rows()};
            const ops::Region means = entries(work_.wide[1], 0, groups(), projector_.width);
            add(ops::Pool2d{{.images = in, .count = 1, .channels = 1, .height = by_groups, .width = {projector_.width}},
                            ops::Pooling::kAverage,
                            means});
            in = means;
        }
        rows = groups();
        if (merger.projections.size() > 1) {
            in = project(merger.projections.front(), in, work_.wide[0]);
            const uint32_t width = merger.projections.front().outputs();
            add(ops::Glu{.activation = ops::Activation::kGeluErf,
                         .gate = in,
                         .out = in,
                         .rows = rows,
                         .width = width,
                         .stride = width});
        }
        project(merger.projections.back(), in, work_.merged);
    }

private:
    [[nodiscard]] uint32_t groups() const { return rows / projector_.group_rows(); }
    [[nodiscard]] ops::Region narrow() const { return all_rows(work_.narrow, projector_.width); }

    /// The block's part of an array that has so many words for each row of the batch.
    [[nodiscard]] ops::Region own(ops::Region array, uint32_t words) const {
        return entries(array, first_, rows, words);
    }

    [[nodiscard]] ops::PagedKv pages(ops::Region places) const {
        return {work_.keys, work_.values, entries<ops::RowPlace>(places, first_, rows), work_.page_list};
    }

    /// The residual stream, after a norm.
    ops::Region normalised(const ImageNorm& weights) {
        if (weights.weight.empty()) return residual_;
        const auto width = static_cast<uint32_t>(weights.weight.size());
        const uint32_t count = rows / (width / projector_.width);
        if (weights.bias.empty()) {
            add(ops::Norm{
                .norm = norm(weights.weight), .in = residual_, .out = narrow(), .rows = count, .width = width});
        } else {
            add(ops::LayerNorm{loaded(weights.weight), loaded(weights.bias), norm_epsilon, residual_, narrow(), count,
                               width});
        }
        return narrow();
    }

    const Projector& projector_;
    const ImageWorkspace& work_;
    const ImageBatch& batch_;
    uint32_t block_;
    uint32_t first_;  // row
    ops::Region residual_;
};

/// The most values that a group has in a buffer of ImageWorkspace::wide.
uint64_t widest_group(const Projector& projector) {
    uint32_t row = std::max(projector.patches.inputs(), 3 * projector.width);
    for (const ImageLayer& layer : projector.layers) row = std::max(row, layer.gate_up.outputs());
    uint64_t group = uint64_t{row} * projector.group_rows();
    for (const Merger& merger : projector.mergers)
        group = std::max<uint64_t>(group, merger.projections.front().outputs());
    return group;
}

}  // namespace

ImageWorkspace make_image_workspace(const Projector& projector, const ImageLimits& limits,
                                    const std::function<ops::Region(uint64_t)>& allocate) {
    const auto words = [&](uint64_t count) { return count > 0 ? allocate(count * sizeof(float)) : ops::Region{}; };
    const uint64_t rows = limits.rows;
    const uint64_t groups = limits.block_rows / projector.group_rows();
    const uint64_t side = projector.recipe.token_side();
    const uint64_t cached = uint64_t{limits.pages} * projector.heads.kv *
                            ops::CacheLayout{ops::CacheType::kF16, projector.heads.size}.slab_bytes();
    const auto span_inputs = [&] {
        return ImageWorkspace::SpanInputs{words(2 * rows), words(2 * rows), words(2 * rows)};
    };
    return {
        .coordinates = words(2 * rows),
        .corners = words(projector.position_corners() * rows),
        .corner_shares = words(projector.position_corners() * rows),
        .spans = {span_inputs(), span_inputs()},
        .page_list = words(limits.pages),
        .residual = words(rows * projector.width),
        .queries = words(rows * projector.width),
        .keys = allocate(cached),
        .values = allocate(cached),
        .pixels = words(groups * images::kChannels * side * side),
        .narrow = words(uint64_t{limits.block_rows} * projector.width),
        .wide = {words(groups * widest_group(projector)), words(groups * widest_group(projector))},
        .merged = words(groups * projector.output_width()),
    };
}

std::vector<ImageTask> image_tasks(const Projector& projector, const ImageBatch& batch) {
    using enum ImageTask::Kind;
    std::vector<ImageTask> tasks;
    const auto for_each_block = [&](ImageTask::Kind kind, uint32_t index) {
        for (uint32_t block = 0; block < batch.blocks(); ++block) tasks.push_back({kind, index, block});
    };
    for_each_block(kEmbed, 0);
    for (uint32_t layer = 0; layer < projector.layers.size(); ++layer) {
        for (const ImageTask::Kind kind : {kCache, kAttend, kFeedForward}) for_each_block(kind, layer);
        for (uint32_t plane = 0; plane < projector.mergers.size(); ++plane) {
            if (projector.mergers[plane].after_layer == layer) for_each_block(kMerge, plane);
        }
    }
    return tasks;
}

std::vector<ops::Op> image_ops(const Projector& projector, const LoadedPart& weights, const ImageWorkspace& work,
                               const ImageBatch& batch, ImageTask task) {
    ImagePass pass(projector, weights, work, batch, task.block);
    switch (task.kind) {
        using enum ImageTask::Kind;
        case kEmbed:
            pass.embed();
            break;
        case kCache:
            pass.cache(projector.layers[task.index]);
            break;
        case kAttend:
            pass.attend(projector.layers[task.index]);
            break;
        case kFeedForward:
            pass.feed_forward(projector.layers[task.index]);
            break;
        case kMerge:
            pass.merge(projector.mergers[task.index]);
            break;
    }
    return std::move(pass.ops);
}

}  // namespace vkserve::models
