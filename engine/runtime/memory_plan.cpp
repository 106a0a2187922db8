#include "engine/runtime/memory_plan.h"

#include <algorithm>
#include <limits>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/quant/tiles.h"
#include "engine/runtime/packed_step.h"

namespace vkserve::runtime {
namespace {

struct Defaults {
    uint32_t sequences;
    uint32_t micro_batch;

    bool operator==(const Defaults&) const = default;
};
constexpr Defaults kCpuDefaults{.sequences = 32, .micro_batch = 512};
constexpr Defaults kGpuDefaults{.sequences = 64, .micro_batch = 2048};

constexpr uint32_t kMaxSequences = 4096;
constexpr uint32_t kMaxStepTokens = 16384;
constexpr uint32_t kMaxCacheTokens = 1U << 30;

constexpr uint32_t kTypicalContext = 2048;  // tokens that the default cache holds for every sequence at once
constexpr uint32_t kSmallestContext = 512;  // that is chosen without being asked for
constexpr uint64_t kFixedScratchBytes = uint64_t{64} << 20;
constexpr uint64_t kScratchHeaderBytes = uint64_t{32} << 10;

std::string format_bytes(uint64_t bytes) {
    const double mebibytes = static_cast<double>(bytes) / (1 << 20);
    return mebibytes < 1024 ? fmt::format("{:.1f} MiB", mebibytes) : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

std::span<const models::StoredLayer> layers_of(const models::Model& model, const Part& part) {
    return std::span(model.weights.layers).subspan(part.first_layer, part.layers);
}

/// As a GPU stores them, which is never less than the file does.
uint64_t weight_bytes(const models::Model& model, const Part& part) {
    uint64_t bytes = 0;
    const auto add = [&](const models::StoredMatrix& matrix) {
        bytes += ceil_div(matrix.rows, kTileRows) * tile_bytes(*matrix.format, matrix.columns);
    };
    if (part.embeddings) add(model.weights.embeddings);
    for (const models::StoredLayer& layer : layers_of(model, part)) std::ranges::for_each(layer.matrices(), add);
    if (part.head && (model.weights.output || !part.embeddings)) add(model.weights.head());
    return bytes;
}

uint64_t page_bytes(const models::Model& model, const Part& part, ops::CacheTypes types) {
    return model.hyper.kv_bytes(types) * kPageTokens * part.layers;
}

/// An executor may copy a matmul's input into its own format.
uint64_t copied_input_bytes(const models::Hyperparameters& hyper, const Runner::Limits& limits) {
    return sizeof(float) * limits.step_tokens * std::max({hyper.width, hyper.ffn_width, hyper.query_width()});
}

/// It may copy the logits too, to adjust them.
uint64_t copied_logit_bytes(const models::Hyperparameters& hyper, const Part& part, const Runner::Limits& limits) {
    return part.head ? sizeof(float) * limits.sequences * hyper.vocabulary : 0;
}

uint64_t scratch_bytes(const models::Hyperparameters& hyper, const Part& part, const Runner::Limits& limits) {
    return kFixedScratchBytes + copied_input_bytes(hyper, limits) + copied_logit_bytes(hyper, part, limits);
}

/// Scratch memory is one buffer, in which a copy has summaries and counters beside it.
uint64_t largest_step_buffer(const models::Model& model, const Part& part, const Runner::Limits& limits) {
    const uint64_t copy =
        std::max(copied_input_bytes(model.hyper, limits), copied_logit_bytes(model.hyper, part, limits));
    uint64_t largest = std::max(copy + copy / 32 + kScratchHeaderBytes, max_input_bytes(limits));
    make_workspace(model, part, limits, [&](uint64_t bytes) {
        largest = std::max(largest, bytes);
        return ops::Region{};
    });
    return largest;
}

/// A layer's keys are one buffer, and its values another. This is a page of the larger.
uint64_t page_bytes_in_buffer(const models::Hyperparameters& hyper, ops::CacheTypes types) {
    return uint64_t{kPageTokens} * std::max(hyper.cached_bytes(types.keys), hyper.cached_bytes(types.values));
}

uint32_t most_cache_tokens(const models::Model& model, std::span<const Site> sites, ops::CacheTypes types) {
    uint64_t pages = kMaxCacheTokens / kPageTokens;
    for (const Site& site : sites) {
        if (site.part.layers > 0)
            pages = std::min(pages, site.largest_region / page_bytes_in_buffer(model.hyper, types));
    }
    return static_cast<uint32_t>(std::max<uint64_t>(pages, 1) * kPageTokens);
}

Footprint footprint_of(const models::Model& model, const Part& part, const Runner::Limits& limits,
                       ops::CacheTypes types) {
    uint64_t step = scratch_bytes(model.hyper, part, limits) + max_input_bytes(limits);
    make_workspace(model, part, limits, [&](uint64_t bytes) {
        step += bytes;
        return ops::Region{};
    });
    return {.weights = weight_bytes(model, part), .cache = limits.pages * page_bytes(model, part, types), .step = step};
}

Runner::Limits limits_for(uint32_t cache_tokens, uint32_t trained_context, const LoadOptions& options,
                          const Defaults& defaults) {
    const auto given_or = [](uint32_t given, uint32_t fallback) { return given > 0 ? given : fallback; };
    const uint32_t sequences = given_or(options.sequences, defaults.sequences);
    const uint32_t step_tokens = std::min({given_or(options.micro_batch, defaults.micro_batch),
                                           given_or(options.batch, kMaxStepTokens), kMaxStepTokens, cache_tokens});
    return {
        .step_tokens = std::max(step_tokens, sequences),
        .sequences = sequences,
        .pages = ceil_div(cache_tokens, kPageTokens),
        .context = std::min(cache_tokens, trained_context),
    };
}

/// Halves the defaults until no buffer of a step is too large for its device, or until that cannot help.
Defaults within_regions(const models::Model& model, std::span<const Site> sites, const LoadOptions& options,
                        uint32_t cache_tokens, Defaults defaults) {
    const auto fits = [&](const Defaults& tried) {
        const Runner::Limits limits = limits_for(cache_tokens, model.hyper.context, options, tried);
        return std::ranges::all_of(sites, [&](const Site& site) {
            return largest_step_buffer(model, site.part, limits) <= site.largest_region;
        });
    };
    while (defaults.sequences > 1 && !fits({defaults.sequences, 1})) defaults.sequences /= 2;
    while (defaults.micro_batch > 1 && !fits(defaults)) defaults.micro_batch /= 2;
    return defaults;
}

/// One full context comes first and may take all the memory. Room for many sequences takes no more than half.
uint32_t default_cache_tokens(const models::Model& model, std::span<const Site> sites, Runner::Limits largest,
                              ops::CacheTypes types) {
    largest.pages = 0;
    uint64_t fitting = std::numeric_limits<uint64_t>::max();
    for (const Site& site : sites) {
        if (site.part.layers == 0) continue;
        const uint64_t spare =
            site.free_bytes - std::min(site.free_bytes, footprint_of(model, site.part, largest, types).total());
        fitting = std::min(fitting, spare / page_bytes(model, site.part, types) * kPageTokens);
    }
    const uint64_t trained = model.hyper.context;
    const uint64_t for_one = std::max(std::min(trained, fitting), std::min<uint64_t>(trained, kSmallestContext));
    const uint64_t half = fitting / 2 / kPageTokens * kPageTokens;
    const uint64_t for_many = std::min(largest.sequences * std::min<uint64_t>(trained, kTypicalContext), half);
    return static_cast<uint32_t>(std::max(for_one, for_many));
}

void check_cache_type(std::string_view flag, ops::CacheType type, uint32_t head_size) {
    if (!quantized(type) || head_size % ops::kCacheBlock == 0) return;
    fail("{} {} needs a head size that is a multiple of {}, but this model's is {}. Use f16 or bf16.", flag,
         name_of(type), ops::kCacheBlock, head_size);
}

void check_fits(const Site& site, const Footprint& footprint, const Runner::Limits& limits) {
    if (footprint.total() <= site.free_bytes) return;
    const bool weights_fit = footprint.weights < site.free_bytes;
    const char* advice = site.gpu ? "Lower -c, -ub, -np or -ngl." : "Lower -c, -ub or -np.";
    if (!weights_fit) advice = site.gpu ? "Lower -ngl." : "Use a smaller model.";
    fail("{} has {} free, but the model needs {} there with a cache of {} tokens: {}. {}", site.device,
         format_bytes(site.free_bytes), format_bytes(footprint.total()), limits.pages * kPageTokens,
         to_string(footprint), advice);
}

void check_regions(const models::Model& model, const Site& site, const Runner::Limits& limits, ops::CacheTypes types) {
    const uint64_t page = page_bytes_in_buffer(model.hyper, types);
    if (site.part.layers > 0 && limits.pages * page > site.largest_region) {
        fail(
            "{} allows {} in one buffer, but a layer's keys or values take {} in a cache of {} tokens. Lower -c to {}.",
            site.device, format_bytes(site.largest_region), format_bytes(limits.pages * page),
            limits.pages * kPageTokens, site.largest_region / page * kPageTokens);
    }
    const uint64_t step = largest_step_buffer(model, site.part, limits);
    if (step <= site.largest_region) return;
    fail("{} allows {} in one buffer, but a step of {} tokens and {} sequences needs one of {}. Lower -ub or -np.",
         site.device, format_bytes(site.largest_region), limits.step_tokens, limits.sequences, format_bytes(step));
}

}  // namespace

MemoryPlan plan_memory(const models::Model& model, std::span<const Site> sites, const LoadOptions& options) {
    if (options.sequences > kMaxSequences) fail("-np is {}, but can be at most {}", options.sequences, kMaxSequences);
    if (options.context > kMaxCacheTokens) fail("-c is {}, but can be at most {}", options.context, kMaxCacheTokens);
    check_cache_type("-ctk", options.cache_types.keys, model.hyper.heads.size);
    check_cache_type("-ctv", options.cache_types.values, model.hyper.heads.size);
    const uint32_t most_tokens =
        options.context > 0 ? options.context : most_cache_tokens(model, sites, options.cache_types);
    const Defaults& usual = std::ranges::all_of(sites, &Site::gpu) ? kGpuDefaults : kCpuDefaults;
    const Defaults defaults = within_regions(model, sites, options, most_tokens, usual);
    const auto limits = [&](uint32_t tokens) { return limits_for(tokens, model.hyper.context, options, defaults); };

    const uint32_t cache_tokens =
        options.context > 0 ? options.context
                            : default_cache_tokens(model, sites, limits(kMaxCacheTokens), options.cache_types);
    MemoryPlan plan{.limits = limits(std::min(cache_tokens, most_tokens)),
                    .cut_to_regions = defaults != usual || cache_tokens > most_tokens};
    for (const Site& site : sites) {
        plan.footprints.push_back(footprint_of(model, site.part, plan.limits, options.cache_types));
        check_fits(site, plan.footprints.back(), plan.limits);
        check_regions(model, site, plan.limits, options.cache_types);
    }
    return plan;
}

models::Workspace make_workspace(const models::Model& model, const Part& part, const Runner::Limits& limits,
                                 const std::function<ops::Region(uint64_t)>& allocate) {
    const models::Hyperparameters& hyper = model.hyper;
    const auto words = [&](uint64_t count) { return count > 0 ? allocate(count * sizeof(float)) : ops::Region{}; };
    const uint64_t rows = part.layers > 0 ? limits.step_tokens : 0;
    const uint64_t sampled = part.head ? limits.sequences : 0;
    const bool fused_gates = std::ranges::all_of(layers_of(model, part), &models::StoredLayer::has_plain_gate);
    return {
        .latest = words(2 * limits.sequences),
        .residual = words(uint64_t{limits.step_tokens} * hyper.width),
        .qkv = words(rows * hyper.qkv_width()),
        .queries = words(rows * hyper.query_width()),
        .attended = words(rows * hyper.query_width()),
        .gate_up = words(fused_gates ? 0 : rows * 2 * hyper.ffn_width),
        .hidden = words(rows * hyper.ffn_width),
        .picked = words(sampled * hyper.width),
        .logits = words(sampled * hyper.vocabulary),
        .drawn = words(sampled),
        .logprobs = words(sampled * sizeof(Logprobs) / sizeof(float)),
        .masks = words(sampled * mask_words(hyper.vocabulary)),
    };
}

std::string to_string(const Footprint& footprint) {
    return fmt::format("{} of weights, {} of KV cache and {} for a step", format_bytes(footprint.weights),
                       format_bytes(footprint.cache), format_bytes(footprint.step));
}

}  // namespace vkserve::runtime
