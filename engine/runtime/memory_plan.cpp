#include "engine/runtime/memory_plan.h"

#include <algorithm>
#include <limits>
#include <span>

#include "engine/base/error.h"
#include "engine/base/integers.h"
#include "engine/runtime/footprint.h"
#include "engine/runtime/part_weights.h"

namespace vkserve::runtime {
namespace {

struct Defaults {
    uint32_t sequences;
    uint32_t micro_batch;

    bool operator==(const Defaults&) const = default;
};
constexpr Defaults kModestDefaults{.sequences = 32, .micro_batch = 512};
constexpr Defaults kGpuDefaults{.sequences = 64, .micro_batch = 2048};

constexpr uint32_t kMaxSequences = 4096;
constexpr uint32_t kMaxStepTokens = 16384;
constexpr uint32_t kMaxCacheTokens = 1U << 30;

constexpr uint32_t kFewestSequences = 4;    // that windows and recurrent states may bring the default down to
constexpr uint32_t kTypicalContext = 2048;  // tokens that the default cache holds for every sequence at once
constexpr uint32_t kCachedImageTokens = 8192;

/// Memory that some sites draw on together.
struct Pool {
    std::string name;
    uint64_t free_bytes = 0;
    std::vector<size_t> sites;
};

/// One for each card and for the CPU, and then the host's memory, which GPUs may share with the CPU and each other.
std::vector<Pool> pools_of(std::span<const Site> sites) {
    std::vector<Pool> pools;
    Pool host{.name = "main memory, which the devices share,"};
    for (size_t i = 0; i < sites.size(); ++i) {
        const std::string& name = sites[i].card.empty() ? sites[i].device : sites[i].card;
        auto pool = std::ranges::find(pools, name, &Pool::name);
        if (pool == pools.end()) pool = pools.insert(pool, {name, sites[i].free_bytes});
        pool->sites.push_back(i);
        if (sites[i].free_host_bytes == 0) continue;
        host.free_bytes = sites[i].free_host_bytes;
        host.sites.push_back(i);
    }
    if (host.sites.size() > 1) pools.push_back(std::move(host));
    return pools;
}

Footprint drawn_from(const Pool& pool, const Plan& plan) {
    Footprint sum;
    for (const size_t site : pool.sites) {
        const Footprint& one = plan.footprints[site];
        sum = {sum.weights + one.weights, sum.cache + one.cache, sum.step + one.step};
    }
    return sum;
}

/// A layer's keys are one buffer, and its values another. This is a page of the larger, or 0 if the site has no cache.
uint64_t page_bytes_in_buffer(const models::Model& model, const Site& site, ops::CacheTypes types) {
    const bool drafts = site.role == Role::kDrafts;
    if (!drafts && (site.role != Role::kHome || layers_of(model, site.part).empty())) return 0;
    if (drafts) types = {};
    uint64_t largest = 1;
    for (const models::LayerShape& layer : (drafts ? *model.draft : model).hyper.layers) {
        largest = std::max({largest, layer.cached_bytes(types.keys), layer.cached_bytes(types.values)});
    }
    return kPageTokens * largest;
}

uint32_t most_cache_tokens(const models::Model& model, std::span<const Site> sites, ops::CacheTypes types) {
    uint64_t pages = kMaxCacheTokens / kPageTokens;
    for (const Site& site : sites) {
        if (const uint64_t page = page_bytes_in_buffer(model, site, types))
            pages = std::min(pages, site.largest_region / page);
    }
    return static_cast<uint32_t>(std::max<uint64_t>(pages, 1) * kPageTokens);
}

/// A window for each sequence and one to spare, each of which may straddle two more pages, and two steps in flight.
uint32_t window_pages_for(const Runner::Limits& limits) {
    const uint64_t each = ceil_div(limits.window, kPageTokens) + 2;
    return std::min<uint64_t>(limits.pages,
                              (limits.sequences + 1) * each + 2 * ceil_div(limits.step_tokens, kPageTokens));
}

uint32_t draft_tokens_for(const models::Model& model, const speculate::Options& options, const Runner::Limits& limits) {
    const uint32_t longest = std::max(options.looks_up ? options.most_copied : 0,
                                      model.draft || model.hyper.predictor ? options.most_computed : 0);
    if (limits.encodes) return 0;
    return std::min(
        {limits.sequences * longest, speculate::kMostDraftTokens, (limits.step_tokens - limits.sequences) / 2});
}

Runner::Limits limits_for(uint32_t cache_tokens, const models::Model& model, const LoadOptions& options,
                          const Defaults& defaults) {
    const models::Hyperparameters& hyper = model.hyper;
    const auto given_or = [](uint32_t given, uint32_t fallback) { return given > 0 ? given : fallback; };
    const uint32_t sequences = given_or(options.sequences, defaults.sequences);
    const uint32_t step_tokens = std::min({given_or(options.micro_batch, defaults.micro_batch),
                                           given_or(options.batch, kMaxStepTokens), kMaxStepTokens, cache_tokens});
    Runner::Limits limits{
        .step_tokens = std::max(step_tokens, sequences + hyper.images.mutual_tokens),
        .sequences = sequences,
        .pages = ceil_div(cache_tokens, kPageTokens),
        .context = std::min({cache_tokens, hyper.context, hyper.encodes ? step_tokens : UINT32_MAX}),
        .window = hyper.window(),
        .encodes = hyper.encodes,
        .whole_images = hyper.images.mutual_tokens > 0,
        .cached_image_tokens =
            hyper.images.planes > 0 ? std::max(kCachedImageTokens, options.weights.most_image_tokens) : 0,
    };
    if (limits.window > 0) limits.window_pages = options.full_windows ? limits.pages : window_pages_for(limits);
    limits.draft_tokens = draft_tokens_for(model, options.speculation, limits);
    const uint32_t states_each = limits.draft_tokens > 0 ? 3 : 2;  // its own, a snapshot, and one to borrow for drafts
    if (hyper.is_recurrent()) limits.states = given_or(options.states, (states_each * sequences) + 4);
    limits.predicts = hyper.predictor.has_value();
    return limits;
}

/// Halves the default number of sequences until their windows and states take at most a third of what the weights
/// leave.
Defaults within_memory(const models::Model& model, std::span<const Site> sites, const LoadOptions& options,
                       uint32_t cache_tokens, Defaults defaults) {
    const auto fits = [&](const Pool& pool) {
        Runner::Limits limits = limits_for(cache_tokens, model, options, defaults);
        limits.pages = 0;
        if (options.full_windows) limits.window_pages = 0;
        Footprint sum;
        for (const size_t site : pool.sites) {
            const Footprint one = footprint_of(model, sites[site], limits, options.cache_types);
            sum = {sum.weights + one.weights, sum.cache + one.cache};
        }
        return sum.cache == 0 || sum.weights + 3 * sum.cache <= pool.free_bytes;
    };
    const std::vector<Pool> pools = pools_of(sites);
    while (defaults.sequences > kFewestSequences && !std::ranges::all_of(pools, fits)) defaults.sequences /= 2;
    return defaults;
}

/// Halves the defaults until no buffer of a step is too large for its device, or until that cannot help.
Defaults within_regions(const models::Model& model, std::span<const Site> sites, const LoadOptions& options,
                        uint32_t cache_tokens, Defaults defaults) {
    const auto fits = [&](const Defaults& tried) {
        const Runner::Limits limits = limits_for(cache_tokens, model, options, tried);
        return std::ranges::all_of(
            sites, [&](const Site& site) { return largest_step_buffer(model, site, limits) <= site.largest_region; });
    };
    while (defaults.sequences > 1 && !fits({defaults.sequences, 1})) defaults.sequences /= 2;
    while (defaults.micro_batch > 1 && !fits(defaults)) defaults.micro_batch /= 2;
    return defaults;
}

/// One full context comes first and may take all the memory. Room for many sequences takes no more than half.
uint32_t default_cache_tokens(const models::Model& model, std::span<const Site> sites, Runner::Limits largest,
                              const LoadOptions& options, uint32_t least_context) {
    const ops::CacheTypes types = options.cache_types;
    largest.pages = 0;
    if (options.full_windows) largest.window_pages = 0;
    uint64_t fitting = std::numeric_limits<uint64_t>::max();
    for (const Pool& pool : pools_of(sites)) {
        uint64_t spare = pool.free_bytes;
        uint64_t page = 0;
        for (const size_t site : pool.sites) {
            spare -= std::min(spare, footprint_of(model, sites[site], largest, types).total());
            const CacheUnits units = cache_units(model, sites[site], types);
            page += units.page + (options.full_windows ? units.window_page : 0);
        }
        if (spare == 0) fitting = 0;
        if (page > 0) fitting = std::min(fitting, spare / page * kPageTokens);
    }
    const uint64_t trained = model.hyper.context;
    const uint64_t for_one = std::min(trained, std::max<uint64_t>(fitting, least_context));
    const uint64_t half = fitting / 2 / kPageTokens * kPageTokens;
    const uint64_t for_many = std::min(largest.sequences * std::min<uint64_t>(trained, kTypicalContext), half);
    return static_cast<uint32_t>(std::max(for_one, for_many));
}

void check_cache_type(std::string_view flag, ops::CacheType type, uint32_t head_size) {
    if (!quantized(type) || head_size % ops::kCacheBlock == 0) return;
    fail("{} {} needs a head size that is a multiple of {}, but this model's is {}. Use f16 or bf16.", flag,
         name_of(type), ops::kCacheBlock, head_size);
}

void check_regions(const models::Model& model, const Site& site, const Runner::Limits& limits, ops::CacheTypes types) {
    const uint64_t page = page_bytes_in_buffer(model, site, types);
    if (page > 0 && limits.pages * page > site.largest_region) {
        fail(
            "{} allows {} in one buffer, but a layer's keys or values take {} in a cache of {} tokens. Lower -c to {}.",
            site.device, format_bytes(site.largest_region), format_bytes(limits.pages * page),
            limits.pages * kPageTokens, site.largest_region / page * kPageTokens);
    }
    const uint64_t step = largest_step_buffer(model, site, limits);
    if (step <= site.largest_region) return;
    if (site.role == Role::kImages) {
        fail(
            "{} allows {} in one buffer, but the image encoder needs one of {}. Lower --image-max-tokens or -ub, or "
            "use --no-mmproj-offload.",
            site.device, format_bytes(site.largest_region), format_bytes(step));
    }
    fail("{} allows {} in one buffer, but a step of {} tokens and {} sequences needs one of {}. Lower -ub or -np.",
         site.device, format_bytes(site.largest_region), limits.step_tokens, limits.sequences, format_bytes(step));
}

Plan plan_with(const Defaults& ample, const models::Model& model, std::span<const Site> sites,
               const LoadOptions& options, uint32_t least_context) {
    const ops::CacheTypes types = options.cache_types;
    const uint32_t most_tokens = options.context > 0 ? options.context : most_cache_tokens(model, sites, types);
    const Defaults usual = within_memory(model, sites, options, most_tokens, ample);
    const Defaults defaults = within_regions(model, sites, options, most_tokens, usual);
    const auto limits = [&](uint32_t tokens) { return limits_for(tokens, model, options, defaults); };

    const uint32_t cache_tokens =
        options.context > 0 ? options.context
                            : default_cache_tokens(model, sites, limits(kMaxCacheTokens), options, least_context);
    Plan plan{.sites = {sites.begin(), sites.end()},
              .limits = limits(std::min(cache_tokens, most_tokens)),
              .cut_to_regions = defaults != usual || cache_tokens > most_tokens};
    for (const Site& site : sites) plan.footprints.push_back(footprint_of(model, site, plan.limits, types));
    return plan;
}

}  // namespace

Plan plan_memory(const models::Model& model, std::span<const Site> sites, const LoadOptions& options,
                 uint32_t least_context) {
    if (options.sequences > kMaxSequences) fail("-np is {}, but can be at most {}", options.sequences, kMaxSequences);
    if (options.context > kMaxCacheTokens) fail("-c is {}, but can be at most {}", options.context, kMaxCacheTokens);
    for (const models::LayerShape& layer : model.hyper.layers) {
        if (!layer.has_cache()) continue;
        check_cache_type("-ctk", options.cache_types.keys, layer.heads.size);
        check_cache_type("-ctv", options.cache_types.values, layer.heads.size);
    }
    const bool on_gpus = std::ranges::all_of(
        sites, [](const Site& site) { return site.gpu || site.role == Role::kImages || site.role == Role::kDrafts; });
    Plan plan = plan_with(on_gpus ? kGpuDefaults : kModestDefaults, model, sites, options, least_context);
    if (on_gpus && !find_shortage(plan).empty())
        plan = plan_with(kModestDefaults, model, sites, options, least_context);
    if (!find_shortage(plan).empty()) return plan;
    for (const Site& site : sites) check_regions(model, site, plan.limits, options.cache_types);
    return plan;
}

std::string find_shortage(const Plan& plan) {
    for (const Pool& pool : pools_of(plan.sites)) {
        const Footprint needed = drawn_from(pool, plan);
        if (needed.total() <= pool.free_bytes) continue;
        return fmt::format("{} has {} free, but the model needs {} there with a cache of {} tokens: {}", pool.name,
                           format_bytes(pool.free_bytes), format_bytes(needed.total()), plan.limits.pages * kPageTokens,
                           to_string(needed));
    }
    return {};
}

int64_t spare_bytes(const Plan& plan, size_t site) {
    int64_t least = std::numeric_limits<int64_t>::max();
    for (const Pool& pool : pools_of(plan.sites)) {
        if (std::ranges::count(pool.sites, site) == 0) continue;
        least = std::min(least, static_cast<int64_t>(pool.free_bytes - drawn_from(pool, plan).total()));
    }
    return least;
}

}  // namespace vkserve::runtime
