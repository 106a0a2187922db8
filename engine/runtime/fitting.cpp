#include "engine/runtime/fitting.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <tuple>

#include "engine/base/error.h"
#include "engine/runtime/footprint.h"
#include "engine/runtime/memory_plan.h"

namespace vkserve::runtime {
namespace {

bool fits(const Plan& plan) { return find_shortage(plan).empty(); }

/// Those of -ts, or else the free memory, which the openings of one card have between them.
std::vector<float> proportions_of(const Machine& machine) {
    std::vector<float> proportions;
    for (const ChosenGpu& gpu : machine.gpus) {
        const auto openings = std::ranges::count_if(
            machine.gpus, [&](const ChosenGpu& other) { return other.device.card == gpu.device.card; });
        const auto free = static_cast<float>(gpu.device.free_bytes + 1) / static_cast<float>(openings);
        proportions.push_back(machine.has_proportions() ? gpu.proportion : free);
    }
    return proportions;
}

/// The largest value below `too_large` that works, or 0. Whatever is below one that works must work too.
uint32_t largest_that(uint32_t too_large, const std::function<bool(uint32_t)>& works) {
    uint32_t best = 0;
    while (too_large - best > 1) {
        const uint32_t middle = best + (too_large - best) / 2;
        (works(middle) ? best : too_large) = middle;
    }
    return best;
}

class Fitter {
public:
    Fitter(const models::Model& model, const Machine& machine, const LoadOptions& options)
        : model_(model), machine_(machine), options_(options), proportions_(proportions_of(machine)) {}

    /// If none fits, the one whose shortage says the most.
    [[nodiscard]] Plan best() const {
        const auto attempt = [this](uint32_t least_context, bool may_stream) {
            const uint32_t all = machine_.gpus.empty() ? 0 : model_.hyper.layer_count() + 1;
            if (options_.gpu_layers == kAutoLayers) return with_most_layers({all, least_context, may_stream});
            const uint32_t count = options_.gpu_layers < 0 ? all : std::min<uint32_t>(options_.gpu_layers, all);
            return plan_for({count, least_context, may_stream});
        };
        if (Plan plan = attempt(kUsefulContext, true); fits(plan) && plan.gpu_layers() > 0) return plan;
        if (Plan plan = attempt(kUsefulContext, false); fits(plan)) return plan;
        return attempt(kSmallestContext, false);
    }

private:
    struct Attempt {
        uint32_t gpu_layers;
        uint32_t least_context;
        bool may_stream;
    };

    /// Stops where main memory is short, since fewer layers on the GPUs would only make that worse.
    [[nodiscard]] Plan with_most_layers(Attempt attempt) const {
        Plan plan = plan_for(attempt);
        if (fits(plan) || attempt.gpu_layers == 0) return plan;
        const auto may_fit = [attempt, this](uint32_t count) {
            return gpus_have_room(in_proportion({count, attempt.least_context, attempt.may_stream}));
        };
        for (attempt.gpu_layers = largest_that(attempt.gpu_layers, may_fit);; --attempt.gpu_layers) {
            plan = plan_for(attempt);
            if (fits(plan) || cpu_is_short(plan) || attempt.gpu_layers == 0) return plan;
        }
    }

    [[nodiscard]] Plan in_proportion(const Attempt& attempt) const {
        if (attempt.gpu_layers == 0) return plan_on({cpu_site(place_layers({}).cpu)}, attempt);
        if (options_.split_mode == SplitMode::kRow) return split_rows(proportions_, attempt);
        return split_layers(deal_layers(attempt.gpu_layers, proportions_), attempt);
    }

    /// The output layer, the cache and a step's buffers are not in proportion, so one GPU may be too full while
    /// another has room. Without -ts, that is evened out.
    [[nodiscard]] Plan plan_for(const Attempt& attempt) const {
        Plan dealt = in_proportion(attempt);
        const bool may_even_out = !machine_.has_proportions() && machine_.gpus.size() > 1;
        if (fits(dealt) || !may_even_out || cpu_is_short(dealt) || !gpus_have_room(dealt)) return dealt;
        const Plan evened = options_.split_mode == SplitMode::kRow ? even_rows(dealt, attempt) : even_layers(attempt);
        return fits(evened) ? evened : dealt;
    }

    static bool cpu_is_short(const Plan& plan) { return !plan.sites.front().gpu && spare_bytes(plan, 0) < 0; }

    /// Whether they would, if weights and caches could go anywhere.
    [[nodiscard]] bool gpus_have_room(const Plan& plan) const {
        int64_t room = 0;
        for (const ChosenGpu& gpu : machine_.gpus) {
            const std::optional<size_t> site = site_of(gpu, plan);
            if (!site) {
                room += static_cast<int64_t>(gpu.device.free_bytes);
                continue;
            }
            const Footprint& held = plan.footprints[*site];
            room += std::max(spare_bytes(plan, *site), -static_cast<int64_t>(held.weights + held.cache));
        }
        return room >= 0;
    }

    static std::optional<size_t> site_of(const ChosenGpu& gpu, const Plan& plan) {
        for (size_t i = 0; i < plan.sites.size(); ++i) {
            const Site& site = plan.sites[i];
            if (site.device == gpu.device.name && (site.role == Role::kHome || site.role == Role::kRows)) return i;
        }
        return std::nullopt;
    }

    /// Moves one layer at a time, in the way that leaves the least shortage, for as long as that lessens it.
    [[nodiscard]] Plan even_layers(const Attempt& attempt) const {
        const auto shortage = [&](const std::vector<uint32_t>& tried) {
            const Plan plan = split_layers(tried, attempt);
            int64_t missing = 0;
            for (size_t site = 0; site < plan.sites.size(); ++site) {
                if (plan.sites[site].gpu) missing -= std::min<int64_t>(spare_bytes(plan, site), 0);
            }
            return missing;
        };
        std::vector<uint32_t> counts = deal_layers(attempt.gpu_layers, proportions_);
        int64_t least = shortage(counts);
        for (std::vector<uint32_t> before; least > 0 && before != counts;) {
            before = counts;
            for (size_t move = 0; move < before.size() * before.size(); ++move) {
                std::vector<uint32_t> tried = before;
                if (tried[move / before.size()]-- == 0) continue;
                ++tried[move % before.size()];
                const int64_t missing = shortage(tried);
                if (missing < least) counts = tried;
                least = std::min(least, missing);
            }
        }
        return split_layers(counts, attempt);
    }

    /// In proportion to the room that each GPU has for its rows, once all else is there.
    [[nodiscard]] Plan even_rows(const Plan& dealt, const Attempt& attempt) const {
        const Site whole{.part = place_layers({&attempt.gpu_layers, 1}).gpus.front(), .role = Role::kRows};
        const auto split_bytes = static_cast<double>(footprint_of(model_, whole, dealt.limits, {}).weights);
        std::vector<float> rooms;
        for (const ChosenGpu& gpu : machine_.gpus) {
            const std::optional<size_t> site = site_of(gpu, dealt);
            const double share = site ? dealt.sites[*site].rows.value_or(RowShare{}).size() : 0;
            const double spare = site ? static_cast<double>(spare_bytes(dealt, *site)) : 0;
            rooms.push_back(static_cast<float>(std::max(spare + share * split_bytes, 0.0)));
        }
        return std::ranges::max(rooms) > 0 ? split_rows(rooms, attempt) : dealt;
    }

    [[nodiscard]] Placement place_layers(std::span<const uint32_t> counts) const {
        return place(model_.hyper.layer_count(), counts, model_.hyper.first_joined_layer());
    }

    /// Adds a site for those that the options take from the last one, if there are any.
    void keep_experts_on_host(std::vector<Site>& sites) const {
        Site host = cpu_site(sites.back().part);
        host.role = Role::kExperts;
        for (uint32_t layer = host.part.first_layer; layer < host.part.first_layer + host.part.layers; ++layer) {
            if (model_.hyper.experts.count > 0 && options_.host_experts[layer]) host.host_experts.push_back(layer);
        }
        sites.back().host_experts = host.host_experts;
        if (!host.host_experts.empty()) sites.push_back(std::move(host));
    }

    [[nodiscard]] Plan split_layers(std::span<const uint32_t> counts, const Attempt& attempt) const {
        const Placement placement = place_layers(counts);
        std::vector<Site> on_gpus;
        for (size_t i = 0; i < counts.size(); ++i) {
            if (placement.gpus[i].empty()) continue;
            on_gpus.push_back(gpu_site(machine_.gpus[i], placement.gpus[i]));
            keep_experts_on_host(on_gpus);
        }
        return plan_with_cpu(placement.cpu, on_gpus, attempt);
    }

    [[nodiscard]] Plan split_rows(std::span<const float> proportions, const Attempt& attempt) const {
        const Placement placement = place_layers({&attempt.gpu_layers, 1});
        const std::vector<RowShare> shares = deal_rows(proportions);
        const std::vector<ChosenGpu>& gpus = machine_.gpus;
        const size_t main = std::ranges::max_element(gpus, {}, &ChosenGpu::is_main) - gpus.begin();
        std::vector<Site> on_gpus{gpu_site(gpus[main], placement.gpus.front())};
        for (size_t i = 0; i < gpus.size(); ++i) {
            if (i == main || shares[i].size() == 0) continue;
            on_gpus.push_back(gpu_site(gpus[i], placement.gpus.front(), Role::kRows));
            on_gpus.back().rows = shares[i];
            on_gpus.front().rows = shares[main];
        }
        return plan_with_cpu(placement.cpu, on_gpus, attempt);
    }

    [[nodiscard]] Plan plan_with_cpu(const Part& on_cpu, std::vector<Site> sites, const Attempt& attempt) const {
        if (on_cpu.empty()) return plan_on(sites, attempt);
        if (attempt.may_stream && can_stream(sites.front(), on_cpu)) {
            Site streamer = sites.front();
            streamer.part = on_cpu;
            streamer.role = Role::kStreams;
            streamer.rows.reset();
            streamer.host_experts.clear();
            sites.insert(sites.begin(), streamer);
        }
        sites.insert(sites.begin(), cpu_site(on_cpu));
        return plan_on(sites, attempt);
    }

    /// A GPU that shares the host's memory may well be no faster, so it streams only when told to. In deterministic
    /// mode, a row's arithmetic must not depend on the size of its step.
    [[nodiscard]] bool can_stream(const Site& gpu, const Part& on_cpu) const {
        const bool is_worthwhile = gpu.free_host_bytes == 0 || options_.least_streamed_rows > 0;
        return options_.streams_weights && !options_.deterministic && is_worthwhile &&
               streamed_weight_bytes(model_, on_cpu) <= gpu.largest_region;
    }

    [[nodiscard]] Plan plan_on(std::vector<Site> sites, const Attempt& attempt) const {
        if (model_.draft) sites.push_back(draft_site());
        if (model_.projector) sites.push_back(lone_site(Role::kImages, options_.offloads_projector));
        Plan plan = plan_memory(model_, sites, options_, attempt.least_context);
        const uint32_t least = options_.least_streamed_rows > 0 ? options_.least_streamed_rows : kLeastStreamedRows;
        if (std::erase_if(sites, [](const Site& site) { return site.role == Role::kStreams; }) == 0) return plan;
        if (plan.limits.step_tokens < least) return plan_memory(model_, sites, options_, attempt.least_context);
        plan.least_streamed_rows = least;
        return plan;
    }

    /// On the GPU with this name, or the main one, or else the first that has a share of the model.
    [[nodiscard]] Site lone_site(Role role, bool offloads, std::string_view name = {}) const {
        Site site = cpu_site({});
        if (offloads && !machine_.gpus.empty()) {
            const auto rank = [name](const ChosenGpu& gpu) {
                return std::tuple(gpu.device.name == name, gpu.is_main, gpu.proportion > 0);
            };
            site = gpu_site(*std::ranges::max_element(machine_.gpus, {}, rank), {});
        }
        site.role = role;
        return site;
    }

    [[nodiscard]] Site draft_site() const {
        const bool offloads = options_.offloads_draft && options_.draft_device != "none";
        Site site = lone_site(Role::kDrafts, offloads, options_.draft_device);
        site.part = {.embeddings = true, .layers = model_.draft->hyper.layer_count(), .head = true};
        return site;
    }

    [[nodiscard]] Site cpu_site(const Part& part) const {
        const uint64_t free = machine_.free_host_bytes;
        return {.device = "CPU", .free_bytes = free, .part = part, .free_host_bytes = free};
    }

    [[nodiscard]] Site gpu_site(const ChosenGpu& gpu, const Part& part, Role role = Role::kHome) const {
        return {.device = gpu.device.name,
                .gpu = true,
                .free_bytes = gpu.device.free_bytes,
                .part = part,
                .largest_region = gpu.device.largest_region,
                .role = role,
                .card = gpu.device.card,
                .free_host_bytes = gpu.device.discrete || gpu.device.carved_out ? 0 : machine_.free_host_bytes,
                .profile = gpu.profile};
    }

    const models::Model& model_;
    const Machine& machine_;
    const LoadOptions& options_;
    std::vector<float> proportions_;
};

/// A flag that would not do for another reason, such as a buffer's size, is no remedy either.
std::optional<Plan> plan_that_fits(const models::Model& model, const Machine& machine, const LoadOptions& options) {
    try {
        if (Plan plan = Fitter(model, machine, options).best(); fits(plan)) return plan;
    } catch (const Error&) {
        return std::nullopt;
    }
    return std::nullopt;
}

LoadOptions with_encoder_on_cpu(LoadOptions options) {
    options.offloads_projector = false;
    return options;
}

/// Single changes to the options, each of which has been tried.
std::vector<std::string> find_remedies(const models::Model& model, const Machine& machine, const LoadOptions& options,
                                       const Plan& refused) {
    const auto works_with = [&](auto LoadOptions::* option, uint32_t value) {
        LoadOptions changed = options;
        changed.*option = value;
        return plan_that_fits(model, machine, changed).has_value();
    };
    std::vector<std::string> remedies;
    const auto lower = [&](const char* flag, uint32_t LoadOptions::* option, uint32_t unit) {
        const auto works = [&](uint32_t units) { return works_with(option, units * unit); };
        const uint32_t units = largest_that((options.*option + unit - 1) / unit, works);
        if (units > 0) remedies.push_back(fmt::format("{} {}", flag, units * unit));
    };
    for (uint32_t count = refused.gpu_layers(); options.gpu_layers != kAutoLayers && count-- > 0;) {
        if (!works_with(&LoadOptions::gpu_layers, count)) continue;
        remedies.push_back(fmt::format("-ngl {}", count));
        break;
    }
    lower("-c", &LoadOptions::context, 256);
    lower("-ub", &LoadOptions::micro_batch, 32);
    lower("-np", &LoadOptions::sequences, 1);
    LoadOptions without_experts = options;
    without_experts.host_experts.set();
    if (model.hyper.experts.count > 0 && plan_that_fits(model, machine, without_experts)) {
        remedies.emplace_back("--cpu-moe");
    }
    if (model.projector && plan_that_fits(model, machine, with_encoder_on_cpu(options))) {
        remedies.emplace_back("--no-mmproj-offload");
    }
    Machine by_memory = machine;
    for (ChosenGpu& gpu : by_memory.gpus) gpu.proportion = 0;
    if (machine.has_proportions() && plan_that_fits(model, by_memory, options)) remedies.emplace_back("no -ts");
    return remedies;
}

std::string advise(const models::Model& model, const Machine& machine, const LoadOptions& options,
                   const Plan& refused) {
    const std::vector<std::string> remedies = find_remedies(model, machine, options, refused);
    if (!remedies.empty()) return fmt::format("It would fit with {}.", fmt::join(remedies, ", or with "));
    LoadOptions least = options;
    least.gpu_layers = kAutoLayers;
    least.context = kSmallestContext;
    least.micro_batch = 32;
    least.sequences = 1;
    if (!plan_that_fits(model, machine, least)) return "Use a smaller model, or a smaller quantization.";
    return fmt::format("It would fit with -ngl auto -c {} -ub {} -np {}.", least.context, least.micro_batch,
                       least.sequences);
}

/// Those whose embeddings take an eighth of the free main memory.
uint32_t affordable_image_tokens(const models::Hyperparameters& hyper, const Machine& machine,
                                 const Runner::Limits& limits) {
    const uint64_t tokens = machine.free_host_bytes / 8 / (sizeof(float) * hyper.images.planes * hyper.width);
    return std::min<uint64_t>(std::max<uint64_t>(tokens, limits.cached_image_tokens), limits.context);
}

}  // namespace

bool Machine::has_proportions() const {
    return std::ranges::any_of(gpus, [](const ChosenGpu& gpu) { return gpu.proportion > 0; });
}

Plan fit_model(const models::Model& model, const Machine& machine, const LoadOptions& options) {
    Plan plan = Fitter(model, machine, options).best();
    if (model.projector && options.gpu_layers == kAutoLayers && (!fits(plan) || plan.gpu_layers() == 0)) {
        plan = Fitter(model, machine, with_encoder_on_cpu(options)).best();
    }
    if (!fits(plan)) fail("{}. {}", find_shortage(plan), advise(model, machine, options, plan));
    if (model.projector) plan.limits.request_image_tokens = affordable_image_tokens(model.hyper, machine, plan.limits);
    return plan;
}

}  // namespace vkserve::runtime
