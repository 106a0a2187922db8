#include "engine/runtime/fitting.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "engine/base/error.h"
#include "engine/runtime/footprint.h"
#include "engine/runtime/memory_plan.h"

namespace vkserve::runtime {
namespace {

bool fits(const Plan& plan) { return find_shortage(plan).empty(); }

bool has_proportions(const Machine& machine) {
    return std::ranges::any_of(machine.gpus, [](const ChosenGpu& gpu) { return gpu.proportion > 0; });
}

/// Those of -ts, or else the free memory, which the openings of one card have between them.
std::vector<float> proportions_of(const Machine& machine) {
    std::vector<float> proportions;
    for (const ChosenGpu& gpu : machine.gpus) {
        const auto openings = std::ranges::count_if(
            machine.gpus, [&](const ChosenGpu& other) { return other.device.card == gpu.device.card; });
        const auto free = static_cast<float>(gpu.device.free_bytes + 1) / static_cast<float>(openings);
        proportions.push_back(has_proportions(machine) ? gpu.proportion : free);
    }
    return proportions;
}

class Fitter {
public:
    Fitter(const models::Model& model, const Machine& machine, const LoadOptions& options)
        : model_(model), machine_(machine), options_(options), proportions_(proportions_of(machine)) {}

    /// If none fits, the one that the options ask for.
    [[nodiscard]] Plan best() const {
        const uint32_t all = machine_.gpus.empty() ? 0 : model_.hyper.layers + 1;
        if (options_.gpu_layers != kAutoLayers) {
            const uint32_t count = options_.gpu_layers < 0 ? all : std::min<uint32_t>(options_.gpu_layers, all);
            const Plan streaming = plan_for({count, kSmallestContext, true});
            return fits(streaming) ? streaming : plan_for({count, kSmallestContext, false});
        }
        for (const uint32_t least_context : {kLeastAutoContext, kSmallestContext}) {
            for (const bool may_stream : {true, false}) {
                for (uint32_t count = all; count > 0; --count) {
                    if (Plan plan = plan_for({count, least_context, may_stream}); fits(plan)) return plan;
                }
            }
            if (Plan plan = plan_for({0, least_context, false}); fits(plan)) return plan;
        }
        return plan_for({all, kSmallestContext, false});
    }

private:
    struct Attempt {
        uint32_t gpu_layers;
        uint32_t least_context;
        bool may_stream;
    };

    [[nodiscard]] Plan plan_for(const Attempt& attempt) const {
        if (attempt.gpu_layers == 0) return plan_on({cpu_site(place(model_.hyper.layers, {}).cpu)}, attempt);
        if (options_.split_mode == SplitMode::kRow) return split_rows(attempt);
        std::vector<uint32_t> counts = deal_layers(attempt.gpu_layers, proportions_);
        const Plan dealt = split_layers(counts, attempt);
        if (fits(dealt) || has_proportions(machine_) || counts.size() == 1) return dealt;

        // The output layer, the embeddings and a step's buffers are not in proportion, so one GPU may be too full.
        for (uint32_t moves = 0; moves < attempt.gpu_layers; ++moves) {
            if (!move_a_layer(counts, attempt)) break;
            if (Plan plan = split_layers(counts, attempt); fits(plan)) return plan;
        }
        return dealt;
    }

    /// From the fullest GPU, to the one where that leaves the least shortage. False if no move lessens that.
    bool move_a_layer(std::vector<uint32_t>& counts, const Attempt& attempt) const {
        const auto shortage = [&](const std::vector<uint32_t>& tried) {
            const Plan plan = split_layers(tried, attempt);
            int64_t missing = 0;
            for (size_t site = 0; site < plan.sites.size(); ++site) {
                if (plan.sites[site].gpu) missing -= std::min<int64_t>(spare_bytes(plan, site), 0);
            }
            return missing;
        };
        const std::vector<uint32_t> before = counts;
        int64_t least = shortage(before);
        for (size_t from = 0; from < before.size(); ++from) {
            for (size_t to = 0; to < before.size() && before[from] > 0; ++to) {
                std::vector<uint32_t> tried = before;
                --tried[from];
                ++tried[to];
                const int64_t missing = shortage(tried);
                if (missing < least) counts = tried;
                least = std::min(least, missing);
            }
        }
        return counts != before;
    }

    [[nodiscard]] Plan split_layers(std::span<const uint32_t> counts, const Attempt& attempt) const {
        const Placement placement = place(model_.hyper.layers, counts);
        std::vector<Site> on_gpus;
        for (size_t i = 0; i < counts.size(); ++i) {
            if (counts[i] > 0) on_gpus.push_back(gpu_site(machine_.gpus[i], placement.gpus[i]));
        }
        return plan_with_cpu(placement.cpu, on_gpus, attempt);
    }

    [[nodiscard]] Plan split_rows(const Attempt& attempt) const {
        const Placement placement = place(model_.hyper.layers, {&attempt.gpu_layers, 1});
        const std::vector<RowShare> shares = deal_rows(proportions_);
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
        Plan plan = plan_memory(model_, sites, options_, attempt.least_context);
        const uint32_t least = options_.least_streamed_rows > 0 ? options_.least_streamed_rows : kLeastStreamedRows;
        if (std::erase_if(sites, [](const Site& site) { return site.role == Role::kStreams; }) == 0) return plan;
        if (plan.limits.step_tokens < least) return plan_memory(model_, sites, options_, attempt.least_context);
        plan.least_streamed_rows = least;
        return plan;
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
                .free_host_bytes = gpu.device.discrete ? 0 : machine_.free_host_bytes,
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

/// The largest value below `too_large` that works, or 0. Whatever is below one that works must work too.
uint32_t largest_that(uint32_t too_large, const std::function<bool(uint32_t)>& works) {
    uint32_t best = 0;
    while (too_large - best > 1) {
        const uint32_t middle = best + (too_large - best) / 2;
        (works(middle) ? best : too_large) = middle;
    }
    return best;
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
    Machine by_memory = machine;
    for (ChosenGpu& gpu : by_memory.gpus) gpu.proportion = 0;
    if (has_proportions(machine) && plan_that_fits(model, by_memory, options)) remedies.emplace_back("no -ts");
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

}  // namespace

Plan fit_model(const models::Model& model, const Machine& machine, const LoadOptions& options) {
    Plan plan = Fitter(model, machine, options).best();
    if (!fits(plan)) fail("{}. {}", find_shortage(plan), advise(model, machine, options, plan));
    return plan;
}

}  // namespace vkserve::runtime
