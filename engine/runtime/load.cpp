#include "engine/runtime/load.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <optional>
#include <thread>

#include "engine/base/error.h"
#include "engine/base/utf8.h"
#include "engine/cpu/executor.h"
#include "engine/gpu/devices.h"
#include "engine/ops/reference.h"
#include "engine/runtime/memory_plan.h"
#include "engine/runtime/placement.h"
#include "engine/runtime/staged_runner.h"
#include "engine/runtime/warm_up.h"

namespace vkserve::runtime {
namespace {

constexpr std::string_view kNoDevice = "none";
constexpr std::string_view kReferenceDevice = "reference";

void check_profile(const std::string& profile) {
    const std::vector<std::string> known = gpu::profile_names();
    if (profile.empty() || std::ranges::find(known, profile) != known.end()) return;
    fail("there is no device profile \"{}\"; --device-profile takes one of: {}", printable(profile),
         fmt::join(known, ", "));
}

/// Does not touch Vulkan if the options rule a GPU out.
std::optional<gpu::DeviceReport> find_gpu(const LoadOptions& options) {
    if (options.gpu_layers == 0 || options.device == kNoDevice || options.device == kReferenceDevice) return {};
    const gpu::Survey survey = gpu::survey_devices(options.device_profile);
    const gpu::DeviceReport* device = choose_gpu(survey, options.device);
    if (device == nullptr) {
        spdlog::warn("running on the CPU, as there is no usable GPU: {}", explain_no_gpu(survey));
        return {};
    }
    spdlog::info("{}: {}", device->name, device->description);
    return *device;
}

std::unique_ptr<ops::Executor> open_host(const LoadOptions& options) {
    if (options.device != kReferenceDevice) return cpu::make_executor(options.threads, options.deterministic);
    const uint32_t cores = std::max(1U, std::thread::hardware_concurrency());
    return ops::make_reference_executor(options.threads > 0 ? options.threads : cores);
}

void log_plan(const MemoryPlan& plan, std::span<const Site> sites, uint32_t layers, ops::CacheTypes types) {
    for (size_t i = 0; i < sites.size(); ++i) {
        spdlog::info("{} runs {} of {} layers{}: {}", sites[i].device, sites[i].part.layers, layers,
                     sites[i].part.head ? " and the output layer" : "", to_string(plan.footprints[i]));
    }
    const Runner::Limits& limits = plan.limits;
    spdlog::info("KV cache of {} tokens; up to {} tokens in a sequence, {} sequences at once, {} tokens in a step",
                 limits.pages * kPageTokens, limits.context, limits.sequences, limits.step_tokens);
    if (plan.cut_to_regions) spdlog::info("these are under the defaults, since the device limits the size of a buffer");
    spdlog::info("keys are cached as {} and values as {}", name_of(types.keys), name_of(types.values));
}

std::unique_ptr<ModelRunner> load_on(const std::optional<gpu::DeviceReport>& gpu,
                                     const std::shared_ptr<const models::Model>& model, const LoadOptions& options) {
    const Placement placement = place(model->hyper.layers, gpu ? options.gpu_layers : 0);

    std::vector<std::unique_ptr<ops::Executor>> executors;
    std::vector<Site> sites;
    const auto add_site = [&](std::unique_ptr<ops::Executor> executor, bool is_gpu, const Part& part) {
        sites.push_back({executor->name(), is_gpu, executor->free_bytes(), part, executor->largest_region()});
        executors.push_back(std::move(executor));
    };
    if (!placement.cpu.empty()) add_site(open_host(options), false, placement.cpu);
    if (!placement.gpu.empty()) {
        add_site(gpu::open_device(gpu->name, options.device_profile, options.deterministic), true, placement.gpu);
    }

    const MemoryPlan plan = plan_memory(*model, sites, options);
    log_plan(plan, sites, model->hyper.layers, options.cache_types);

    std::vector<std::unique_ptr<Stage>> stages;
    for (size_t i = 0; i < sites.size(); ++i) {
        stages.push_back(std::make_unique<Stage>(model, std::move(executors[i]), sites[i], plan.limits,
                                                 options.flash_attention, options.cache_types));
        if (sites[i].gpu) {
            gpu::prove_kernels(stages.back()->executor(), options.device_profile,
                               largest_ops(*stages.back(), plan.limits));
        }
        warm_up(*stages.back(), plan.limits, sites[i].gpu && !gpu->software);
        stages.back()->executor().save_kernels();
        if (options.check_results) stages.back()->check_results(sites[i].part, options.threads);
    }
    return make_staged_runner(std::move(stages), plan.limits);
}

}  // namespace

std::unique_ptr<ModelRunner> make_runner(const std::shared_ptr<const models::Model>& model,
                                         const LoadOptions& options) {
    check_profile(options.device_profile);
    try {
        return load_on(find_gpu(options), model, options);
    } catch (const gpu::UnfitDevice& error) {
        spdlog::warn("RUNNING ON THE CPU, as {}. `vkserve selftest` shows more.", error.what());
    }
    return load_on(std::nullopt, model, options);
}

}  // namespace vkserve::runtime
