#include "engine/gpu/devices.h"

#include <spdlog/spdlog.h>

#include <cstdlib>

#include "engine/base/error.h"
#include "engine/gpu/climb.h"
#include "engine/gpu/executor.h"
#include "engine/gpu/profiles.h"
#include "vk/error.h"

namespace vkserve::gpu {
namespace {

/// One instance serves the whole process, since starting a driver can take a second.
std::shared_ptr<const vk::Instance> shared_instance() {
    static const auto instance = [] {
        const char* validate = std::getenv("VKSERVE_VULKAN_VALIDATION");
        return std::make_shared<const vk::Instance>(validate != nullptr && std::string_view(validate) == "1");
    }();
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

std::unique_ptr<Executor> open_executor(const std::string& name, const std::string& profile) {
    const auto instance = shared_instance();
    for (const vk::Snapshot& found : instance->snapshots()) {
        if (name_of(found) != name) continue;
        const vk::Snapshot device = apply_profile(found, profile);
        if (const std::string reason = why_unusable(device); !reason.empty()) fail("cannot use {}: {}", name, reason);
        auto executor = std::make_unique<Executor>(name, instance, device);
        climb_ladder(*executor);
        for (const auto& [rung, reason] : executor->ladder().rejected) {
            spdlog::warn("{} will use slower kernels in place of {}: {}", name, rung, reason);
        }
        return executor;
    }
    fail("there is no device {:?}; `vkserve devices` lists them", name);
}

std::unique_ptr<ops::Executor> open_device(const std::string& name, const std::string& profile) {
    return open_executor(name, profile);
}

}  // namespace vkserve::gpu
