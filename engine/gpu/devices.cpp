#include "engine/gpu/devices.h"

#include <spdlog/spdlog.h>

#include "engine/base/error.h"
#include "engine/gpu/executor.h"
#include "engine/gpu/opening.h"
#include "engine/gpu/profiles.h"
#include "engine/gpu/settings.h"
#include "engine/gpu/verdicts.h"
#include "vk/error.h"

namespace vkserve::gpu {
namespace {

/// One instance serves the whole process, since starting a driver can take a second.
std::shared_ptr<const vk::Instance> shared_instance() {
    static const auto instance = std::make_shared<const vk::Instance>(validation_wanted());
    return instance;
}

std::string name_of(const vk::Snapshot& device) { return fmt::format("Vulkan{}", device.index); }

DeviceReport report_on(const vk::Snapshot& device) {
    const auto type = vk::choose_memory_type(device, vk::MemoryUse::kDevice);
    return {.name = name_of(device),
            .description = fmt::format("{} ({}, Vulkan 1.{})", device.product, device.driver, device.api_minor),
            .software = device.kind == vk::DeviceKind::kSoftware,
            .discrete = device.kind == vk::DeviceKind::kDiscrete,
            .memory_bytes = type ? device.heaps[device.memory_types[*type].heap].bytes : 0,
            .cores = device.cores,
            .cores_guessed = device.cores_guessed,
            .refusal = why_unusable(device),
            .rungs = {{"cooperative matrices", why_no_matrices(device)},
                      {"subgroups and integer dot products", why_no_subgroups(device)},
                      {"baseline", why_unusable(device)}}};
}

vk::Snapshot usable_device(const std::string& name, const std::string& profile) {
    for (const vk::Snapshot& found : shared_instance()->snapshots()) {
        if (name_of(found) != name) continue;
        vk::Snapshot device = apply_profile(found, profile);
        if (const std::string reason = why_unusable(device); !reason.empty()) fail("cannot use {}: {}", name, reason);
        return device;
    }
    fail("there is no device {:?}; `vkserve devices` lists them", name);
}

void warn_of(const std::string& name, std::span<const Rejection> rejections) {
    for (const auto& [rung, reason] : rejections) {
        if (rung != rungs::kBaseline) spdlog::warn("{} will use slower kernels in place of {}: {}", name, rung, reason);
    }
}

void require_baseline(const std::string& name, const Ladder& ladder) {
    if (ladder.has_baseline()) return;
    throw UnfitDevice(fmt::format("{} fails on the simplest kernels: {}", name, ladder.rejected.back().reason));
}

}  // namespace

Survey survey_devices(const std::string& profile) {
    Survey survey;
    try {
        for (const vk::Snapshot& device : shared_instance()->snapshots()) {
            survey.devices.push_back(report_on(apply_profile(device, profile)));
        }
        if (survey.devices.empty()) survey.problem = "the Vulkan drivers found no device";
    } catch (const vk::Error& error) {
        survey.problem = error.what();
    }
    return survey;
}

std::unique_ptr<Executor> open_untried(const std::string& name, const std::string& profile) {
    return std::make_unique<Executor>(name, shared_instance(), usable_device(name, profile));
}

Ladder tried_ladder(const std::string& name, const std::string& profile, Climb climb, bool deterministic) {
    submission_aim_seconds();  // a bad setting fails here, and is not taken for a fault of the device
    Ladder ladder =
        Verdicts(*shared_instance(), usable_device(name, profile), name, profile, deterministic).climb(climb);
    warn_of(name, ladder.rejected);
    return ladder;
}

std::unique_ptr<Executor> open_with(const std::string& name, const std::string& profile, Ladder ladder) {
    std::unique_ptr<Executor> executor = open_untried(name, profile);
    executor->set_ladder(std::move(ladder));
    return executor;
}

std::unique_ptr<Executor> open_executor(const std::string& name, const std::string& profile, bool deterministic) {
    return open_with(name, profile, tried_ladder(name, profile, Climb::kOnce, deterministic));
}

std::unique_ptr<ops::Executor> open_device(const std::string& name, const std::string& profile, bool deterministic) {
    Ladder ladder = tried_ladder(name, profile, Climb::kOnce, deterministic);
    require_baseline(name, ladder);
    return open_with(name, profile, std::move(ladder));
}

void prove_kernels(ops::Executor& opened, const std::string& profile, const std::vector<ops::Op>& largest) {
    auto& executor = dynamic_cast<Executor&>(opened);
    const size_t known = executor.ladder().rejected.size();
    Verdicts(*shared_instance(), executor.snapshot(), executor.name(), profile, executor.ladder().deterministic)
        .prove(executor, largest);
    warn_of(executor.name(), std::span(executor.ladder().rejected).subspan(known));
    require_baseline(executor.name(), executor.ladder());
}

}  // namespace vkserve::gpu
