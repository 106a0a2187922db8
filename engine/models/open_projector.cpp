// A projector's metadata, and whether it suits the language model.

#include "engine/models/open_projector.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "engine/base/utf8.h"

namespace vkserve::models {
namespace {

using images::Family;

constexpr std::array kProjectorTypes{
    ProjectorType{"gemma3", Family::kGemma, {"gemma3"}, 4},
    ProjectorType{"idefics3", Family::kSmolVlm, {"llama"}},
    ProjectorType{.name = "qwen2vl_merger",
                  .family = Family::kQwen,
                  .architectures = {"qwen2vl"},
                  .least_tokens = 4,
                  .has_positions = false},
    ProjectorType{.name = "qwen2.5vl_merger",
                  .family = Family::kQwen,
                  .architectures = {"qwen2vl"},
                  .least_tokens = 4,
                  .has_windows = true,
                  .has_positions = false},
    ProjectorType{.name = "qwen3vl_merger",
                  .family = Family::kQwen,
                  .architectures = {"qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe"},
                  .least_tokens = 64},
};

constexpr uint32_t kUsualMostTokens = 4096;
constexpr uint32_t kUsualWindowPixels = 112;

/// The metadata below "clip.vision.".
struct VisionSettings {
    const Gguf& file;

    static std::string key(std::string_view name) { return fmt::format("clip.vision.{}", name); }

    [[nodiscard]] uint32_t count(std::string_view name, uint32_t most, std::optional<uint32_t> fallback = {}) const {
        if (fallback && !file.has(key(name))) return *fallback;
        return check_range(file.name(), fmt::format("value of {}", key(name)), file.get<uint32_t>(key(name)), most);
    }

    [[nodiscard]] std::array<float, images::kChannels> channels(std::string_view name, bool divides) const {
        const auto values = file.get<std::vector<float>>(key(name));
        const auto is_fit = [&](float value) { return std::isfinite(value) && (!divides || value > 0); };
        if (values.size() != images::kChannels || !std::ranges::all_of(values, is_fit)) {
            fail("{}: {} must be three {} numbers", file.name(), key(name), divides ? "positive" : "finite");
        }
        return {values[0], values[1], values[2]};
    }
};

const ProjectorType& find_projector_type(const Gguf& file) {
    if (file.find<std::string_view>("general.architecture") != "clip") {
        fail("{}: this is no projector; --mmproj takes a file such as mmproj-F16.gguf", file.name());
    }
    const std::string_view name = file.find<std::string_view>("clip.projector_type")
                                      .value_or(file.find<std::string_view>("clip.vision.projector_type").value_or(""));
    const auto* type = std::ranges::find(kProjectorTypes, name, &ProjectorType::name);
    if (type != kProjectorTypes.end()) return *type;
    fail("{}: the projector type \"{}\" is not supported (supported: {})", file.name(), printable(name),
         fmt::join(kProjectorTypes | std::views::transform(&ProjectorType::name), ", "));
}

void choose_token_range(const ProjectorType& type, const OpenOptions& options, images::Recipe& recipe) {
    const uint32_t limit = kMaxImagePatches / (recipe.merge * recipe.merge);
    const uint32_t least = options.least_image_tokens;
    const uint32_t most = options.most_image_tokens;
    recipe.most_tokens = most > 0 ? most : std::max(std::min(kUsualMostTokens, limit), least);
    recipe.least_tokens = least > 0 ? least : std::min(type.least_tokens, recipe.most_tokens);
    if (recipe.least_tokens > recipe.most_tokens)
        fail("--image-min-tokens is {}, which is over --image-max-tokens", least);
    if (recipe.most_tokens > limit) {
        fail("--image-{}-tokens is {}, but can be at most {}", most > 0 ? "max" : "min", recipe.most_tokens, limit);
    }
}

images::Recipe read_recipe(const VisionSettings& settings, const ProjectorType& type, const OpenOptions& options) {
    const bool is_native = type.family == Family::kQwen;
    images::Recipe recipe{
        .family = type.family,
        .patch = settings.count("patch_size", kMaxPatchSide),
        .merge =
            settings.count(is_native ? "spatial_merge_size" : "projector.scale_factor", kMaxMerge, type.usual_merge),
    };
    if (is_native) {
        choose_token_range(type, options, recipe);
        return recipe;
    }
    const std::string& file = settings.file.name();
    if (options.least_image_tokens > 0 || options.most_image_tokens > 0) {
        spdlog::warn("--image-min-tokens and --image-max-tokens have no effect, as {} has tiles of one size", file);
    }
    recipe.side = settings.count("image_size", kMaxTileSide);
    const uint32_t patches = recipe.side / recipe.patch;
    if (patches % recipe.merge != 0)
        fail("{}: a tile's {} patches a side do not merge by {}", file, patches, recipe.merge);
    check_range(file, "number of patches in a tile", patches * patches, kMaxImagePatches);
    recipe.most_tokens = patches * patches / (recipe.merge * recipe.merge);
    if (type.family == Family::kSmolVlm) recipe.longest_side = settings.count("preproc_image_size", kMaxTileSide, 0);
    return recipe;
}

ops::Heads read_heads(const VisionSettings& settings, uint32_t width) {
    const uint32_t count = settings.count("attention.head_count", kMaxHeads);
    if (settings.count("attention.head_count_kv", kMaxHeads, count) != count) {
        fail("{}: an image encoder whose heads share keys is not supported", settings.file.name());
    }
    if (width % (4 * count) != 0 || width / count > ops::kMaxHeadSize) {
        fail("{}: {} heads cannot share a width of {}: each needs a multiple of 4, up to {}", settings.file.name(),
             count, width, ops::kMaxHeadSize);
    }
    return {count, count, width / count};
}

ops::Activation read_activation(const Gguf& file) {
    if (file.find<bool>("clip.use_gelu").value_or(false)) return ops::Activation::kGelu;
    return file.find<bool>("clip.use_silu").value_or(false) ? ops::Activation::kSilu : ops::Activation::kGeluQuick;
}

/// Half of the pairs follow the height and half the width, each from the highest frequency.
std::vector<uint32_t> frequencies_over_plane(uint32_t head_size) {
    const std::vector<uint32_t> half = make_rotation({.dimensions = head_size / 2}, 0).value_or(Rotation{}).frequencies;
    std::vector<uint32_t> table(4 * half.size());
    std::ranges::copy(half, table.begin());
    std::ranges::copy_backward(half, table.end());
    return table;
}

/// The last layer of each period sees the whole tile.
void deal_image_windows(const VisionSettings& settings, Projector& projector) {
    const uint32_t period = settings.count("n_wa_pattern", kMaxLayers);
    const uint32_t pixels = settings.count("window_size", kMaxTileSide, kUsualWindowPixels);
    projector.window = check_range(settings.file.name(), "side of a window in tokens",
                                   pixels / projector.recipe.token_side(), kMaxTileSide);
    for (size_t i = 0; i < projector.layers.size(); ++i) projector.layers[i].windowed = (i + 1) % period != 0;
}

Projector describe_projector(const Gguf& file, const ProjectorType& type, const OpenOptions& options) {
    const VisionSettings settings{file};
    if (file.has(VisionSettings::key("feature_layer"))) {
        fail("{}: {} is not supported", file.name(), VisionSettings::key("feature_layer"));
    }
    Projector projector{.path = options.projector,
                        .type = std::string(type.name),
                        .recipe = read_recipe(settings, type, options),
                        .mean = settings.channels("image_mean", false),
                        .deviation = settings.channels("image_std", true),
                        .width = settings.count("embedding_length", kMaxImageWidth),
                        .norm_epsilon = file.get<float>(VisionSettings::key("attention.layer_norm_epsilon")),
                        .activation = read_activation(file)};
    if (!(projector.norm_epsilon > 0 && projector.norm_epsilon < 1)) {
        fail("{}: the norm's epsilon is {}, but must be between 0 and 1", file.name(), projector.norm_epsilon);
    }
    projector.heads = read_heads(settings, projector.width);
    projector.layers.resize(settings.count("block_count", kMaxLayers));
    if (type.family == Family::kQwen) {
        projector.frames = 2;
        projector.frequencies = frequencies_over_plane(projector.heads.size);
    }
    if (type.has_windows) deal_image_windows(settings, projector);
    return projector;
}

ImageIntake intake_for(const Projector& projector, const std::string& file, const Description& text) {
    const Hyperparameters& hyper = text.hyper;
    const Family family = projector.recipe.family;
    const ImageIntake intake{.planes = static_cast<uint32_t>(projector.mergers.size()),
                             .mutual_tokens = family == Family::kGemma ? projector.recipe.most_tokens : 0,
                             .has_axes = family == Family::kQwen};
    if (intake.planes - 1 != text.deep_image_planes || intake.planes > hyper.layer_count()) {
        fail("{}: it has {} deepstack layers, but {} takes {} and has {} layers", file, intake.planes - 1, text.file,
             text.deep_image_planes, hyper.layer_count());
    }
    if (hyper.window() > 0 && hyper.window() < intake.mutual_tokens) {
        fail("{}: a picture's {} tokens do not fit the window of {}", file, intake.mutual_tokens, text.file);
    }
    const std::array<uint32_t, 3> sections = text.sections.value_or(RopeSections{}).pairs;
    if (intake.has_axes &&
        2 * std::accumulate(sections.begin(), sections.end(), uint64_t{0}) != text.ropes.front().dimensions) {
        fail("{}: rope.dimension_sections is missing, or does not add up to the rotated pairs", text.file);
    }
    return intake;
}

}  // namespace

std::shared_ptr<const Projector> open_projector(const OpenOptions& options, Description& text) {
    const auto file = std::make_shared<const Gguf>(options.projector);
    const ProjectorType& type = find_projector_type(*file);
    if (std::ranges::count(type.architectures, text.architecture->name) == 0) {
        fail("{}: a projector of type {} does not go with {}, whose architecture is {}", file->name(), type.name,
             text.file, text.architecture->name);
    }
    const auto width = file->find<uint32_t>(VisionSettings::key("projection_dim")).value_or(text.hyper.width);
    if (width != text.hyper.width) {
        fail("{}: it is for a model of width {}, but that of {} is {}", file->name(), width, text.file,
             text.hyper.width);
    }
    Projector projector = describe_projector(*file, type, options);
    bind_projector(*file, type, text.hyper.width, projector);
    projector.files = {file, &file->tensors()};
    text.hyper.images = intake_for(projector, file->name(), text);
    return std::make_shared<const Projector>(std::move(projector));
}

}  // namespace vkserve::models
