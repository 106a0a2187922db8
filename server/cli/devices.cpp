// `vkserve devices`, and --list-devices.

#include "engine/gpu/devices.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "engine/runtime/gpu_choice.h"
#include "server/cli/commands.h"

namespace vkserve::cli {
namespace {

const char* kind_of(const gpu::DeviceReport& device) {
    if (device.software) return "software, used only when --device names it";
    return device.discrete ? "discrete" : "integrated";
}

void print_device(const gpu::DeviceReport& device) {
    constexpr double kGibibyte = 1 << 30;
    fmt::print("{}: {}\n", device.name, device.description);
    fmt::print("  {:.1f} GiB, {}\n", static_cast<double>(device.memory_bytes) / kGibibyte, kind_of(device));
    if (device.is_duplicate()) fmt::print("  the same card as {}, so used only when named\n", device.card);
    fmt::print("  shader cores: {}{}\n", device.cores,
               device.cores_guessed ? ", a guess since the driver does not say" : "");
    if (!device.refusal.empty()) fmt::print("  cannot be used: {}\n", device.refusal);
    for (const gpu::RungReport& rung : device.rungs) {
        fmt::print("  {}: {}\n", rung.name, rung.missing.empty() ? "yes" : "no, " + rung.missing);
    }
}

}  // namespace

void run_devices(const std::string& profile) {
    const gpu::Survey survey = gpu::survey_devices(profile);
    if (survey.devices.empty()) fmt::print("No Vulkan device: {}\n", survey.problem);
    for (const gpu::DeviceReport& device : survey.devices) print_device(device);
    fmt::print("CPU: always there, as --device none\n");
    for (const gpu::Obstacle& obstacle : survey.obstacles) {
        fmt::print("\nMissing GPU: {}\n  remedy: {}\n", obstacle.cause, obstacle.remedy);
    }
    if (!survey.loader_complaints.empty()) fmt::print("\nThe loader reports: {}\n", survey.loader_complaints);
}

// Scripts that read llama-server's list can read this one.
void list_devices() {
    const gpu::Survey survey = gpu::survey_devices("");
    fmt::print("Available devices:\n");
    for (const gpu::DeviceReport& device : survey.devices) {
        if (!device.refusal.empty() || (device.is_duplicate() && !survey.listed_by_user)) continue;
        fmt::print("  {}: {} ({} MiB, {} MiB free)\n", device.name, device.description, device.memory_bytes >> 20,
                   device.free_bytes >> 20);
    }
    if (survey.devices.empty()) spdlog::warn("there is no Vulkan device: {}", runtime::explain_no_gpu(survey));
}

}  // namespace vkserve::cli
