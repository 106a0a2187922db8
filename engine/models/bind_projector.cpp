#include <cmath>

#include "engine/models/binder.h"
#include "engine/models/open_projector.h"

namespace vkserve::models {
namespace {

class ProjectorBinder {
public:
    ProjectorBinder(const Gguf& file, const ProjectorType& type, uint32_t text_width, Projector& projector)
        : binder_(file), file_(file.name()), type_(type), text_width_(text_width), projector_(projector) {}

    void bind() {
        projector_.patches = patches();
        if (type_.has_positions) bind_positions();
        projector_.mergers.push_back(last_merger());
        for (uint32_t i = 0; i < projector_.layers.size(); ++i) {
            binder_.enter(fmt::format("v.blk.{}.", i));
            bind_layer(projector_.layers[i]);
            binder_.enter(fmt::format("v.deepstack.{}.", i));
            if (binder_.has({"fc1"}))
                projector_.mergers.push_back({i, norm({"norm"}, group_width()), false, two_layers({"fc1"}, {"fc2"})});
        }
        binder_.refuse_unused();
    }

private:
    [[nodiscard]] uint32_t width() const { return projector_.width; }
    [[nodiscard]] uint32_t group_width() const { return projector_.group_rows() * width(); }

    /// One of a tensor's dimensions, the innermost first. The metadata on feed-forward widths is often wrong.
    [[nodiscard]] uint32_t stated(Name name, size_t dimension, uint32_t most) const {
        const FileTensor* tensor = binder_.find(name);
        if (tensor == nullptr || tensor->dims.size() <= dimension) return 1;  // binding it will say what is wrong
        const auto size = static_cast<uint32_t>(std::min<uint64_t>(tensor->dims[dimension], UINT32_MAX));
        return check_range(file_, fmt::format("size of {}", tensor->name), size, most);
    }

    /// Only the type that has windows has RMS norms.
    ImageNorm norm(Name name, uint32_t size) {
        return {binder_.vector(name, {size}), type_.has_windows ? Vector() : binder_.vector(name, {size}, "bias")};
    }

    Projection biased(std::initializer_list<Name> names, uint32_t rows, uint32_t columns) {
        std::vector<Binder::Segment> segments;
        for (const Name name : names) segments.push_back({.name = name, .rows = rows, .needs_bias = true});
        return binder_.projection({}, segments, columns);
    }

    std::vector<Projection> two_layers(Name first, Name second) {
        const uint32_t hidden = stated(first, 1, kMaxFfnWidth);
        return {biased({first}, hidden, group_width()), biased({second}, text_width_, hidden)};
    }

    /// The file has the filters of each frame apart, but a patch has the frames within each channel.
    Projection patches() {
        constexpr Name kName{"v.patch_embd"};
        const uint32_t side = projector_.recipe.patch;
        const auto filters = [&](std::string_view suffix) {
            return binder_.filters(kName, suffix, width(), images::kChannels, side);
        };
        Projection bound{.segments = {filters("weight")}, .bias = binder_.vector_if_any(kName, {width()}, "bias")};
        if (projector_.frames == 1) return bound;
        const std::array frames{bound.segments.front(), filters("weight.1")};
        bound.segments = {
            compute_matrix(width(), 2 * frames[0].columns, [frames, area = side * side](std::span<float> joined) {
                for (size_t frame = 0; frame < frames.size(); ++frame) {
                    const Vector values = decode(frames.at(frame));
                    for (size_t i = 0; i < values.size(); ++i)
                        joined[(i / area * 2 + frame) * area + i % area] = values[i];
                }
            })};
        return bound;
    }

    void bind_positions() {
        constexpr Name kName{"v.position_embd"};
        const images::Recipe& recipe = projector_.recipe;
        const auto side = recipe.side > 0 ? recipe.side / recipe.patch
                                          : static_cast<uint32_t>(std::sqrt(stated(kName, 1, kMaxImagePatches)));
        projector_.position_side = side;
        projector_.positions = binder_.matrix(kName, side * side, width());
    }

    /// A product can apply an RMS norm to its own input.
    static void fuse(ImageNorm& norm, Projection& projection) {
        if (norm.bias.empty()) std::swap(norm.weight, projection.norm);
    }

    void bind_layer(ImageLayer& layer) {
        layer.before_mixing = norm({"ln1"}, width());
        layer.input = binder_.has({"attn_qkv"}) ? biased({{"attn_qkv"}}, 3 * width(), width())
                                                : biased({{"attn_q"}, {"attn_k"}, {"attn_v"}}, width(), width());
        layer.output = biased({{"attn_out"}}, width(), width());
        layer.before_feed_forward = norm({"ln2"}, width());

        Name up{"ffn_up"};
        Name down{"ffn_down"};
        if (stated(up, 0, kMaxFfnWidth) != width() && stated(down, 0, kMaxFfnWidth) == width()) {
            std::swap(up, down);  // as in the files of 2024 and early 2025
        }
        const uint32_t hidden = stated(up, 1, kMaxFfnWidth);
        layer.gate_up = type_.has_windows ? biased({{"ffn_gate"}, up}, hidden, width()) : biased({up}, hidden, width());
        layer.down = biased({down}, width(), hidden);
        fuse(layer.before_mixing, layer.input);
        fuse(layer.before_feed_forward, layer.gate_up);
    }

    /// The file has its matrix the other way round.
    Projection gemma_projection() {
        const StoredMatrix stored = binder_.matrix({"mm.input_projection"}, width(), text_width_);
        const auto transpose = [stored](std::span<float> turned) {
            const Vector values = decode(stored);
            for (size_t i = 0; i < values.size(); ++i)
                turned[i % stored.columns * stored.rows + i / stored.columns] = values[i];
        };
        return {.norm = binder_.vector({"mm.soft_emb_norm"}, {width()}),
                .segments = {compute_matrix(text_width_, width(), transpose)}};
    }

    Merger last_merger() {
        Merger merger{static_cast<uint32_t>(projector_.layers.size() - 1), norm({"v.post_ln"}, width())};
        switch (type_.family) {
            case images::Family::kGemma:
                merger.averages = true;
                merger.projections = {gemma_projection()};
                break;
            case images::Family::kSmolVlm:
                merger.projections = {binder_.projection({}, {{{"mm.model.fc"}, text_width_}}, group_width())};
                break;
            case images::Family::kQwen:
                merger.projections = two_layers({"mm.0"}, {"mm.2"});
                break;
        }
        return merger;
    }

    Binder binder_;
    std::string file_;
    const ProjectorType& type_;
    uint32_t text_width_;
    Projector& projector_;
};

}  // namespace

void bind_projector(const Gguf& file, const ProjectorType& type, uint32_t text_width, Projector& projector) {
    ProjectorBinder(file, type, text_width, projector).bind();
}

}  // namespace vkserve::models
