#include "engine/runtime/placement.h"

#include <fmt/ranges.h>

#include <vector>

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve::runtime {
namespace {

const gpu::DeviceReport& named_gpu(const gpu::Survey& survey, const std::string& name) {
    std::string choices;
    for (const gpu::DeviceReport& device : survey.devices) {
        if (device.name != name) {
            choices += device.name + ", ";
            continue;
        }
        if (!device.refusal.empty()) fail("{} ({}) cannot be used: {}", name, device.description, device.refusal);
        return device;
    }
    fail("there is no device \"{}\"; --device takes one of: {}none, reference{}", printable(name), choices,
         survey.devices.empty() ? fmt::format(" ({})", survey.problem) : "");
}

}  // namespace

Placement place(uint32_t layers, int32_t gpu_layers) {
    const Part whole{.embeddings = true, .layers = layers, .head = true};
    if (gpu_layers == 0) return {.cpu = whole};
    if (gpu_layers < 0 || static_cast<uint32_t>(gpu_layers) > layers) return {.gpu = whole};
    const uint32_t moved = gpu_layers - 1;
    return {.cpu = {.embeddings = true, .layers = layers - moved},
            .gpu = {.first_layer = layers - moved, .layers = moved, .head = true}};
}

const gpu::DeviceReport* choose_gpu(const gpu::Survey& survey, const std::string& name) {
    if (!name.empty()) return &named_gpu(survey, name);
    const gpu::DeviceReport* integrated = nullptr;
    for (const gpu::DeviceReport& device : survey.devices) {
        if (device.software || !device.refusal.empty()) continue;
        if (device.discrete) return &device;
        if (integrated == nullptr) integrated = &device;
    }
    return integrated;
}

std::string explain_no_gpu(const gpu::Survey& survey) {
    if (survey.devices.empty()) return survey.problem;
    std::vector<std::string> reasons;
    reasons.reserve(survey.devices.size());
    for (const gpu::DeviceReport& device : survey.devices) {
        reasons.push_back(device.refusal.empty()
                              ? fmt::format("{0} is a software driver, used only with --device {0}", device.name)
                              : fmt::format("{}: {}", device.name, device.refusal));
    }
    return fmt::to_string(fmt::join(reasons, "; "));
}

}  // namespace vkserve::runtime
