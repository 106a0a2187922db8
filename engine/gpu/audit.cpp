#include "engine/gpu/audit.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/gpu/executor.h"
#include "engine/gpu/opening.h"
#include "shaders/modules.h"

namespace vkserve::gpu {
namespace {

struct AlignedStore {
    static constexpr std::string_view kShader = "control/aligned_store";
    using Constants = kernels::Workgroup;
    struct Args {
        kernels::Address word;
    };
};

constexpr std::string_view kMisalignment = "VUID-RuntimeSpirv-PhysicalStorageBuffer64-06315";

/// Such a variable could turn a check off, or filter its messages.
bool configures_layer(std::string_view name) {
    if (name == "VK_LAYER_PATH") return false;
    return name.starts_with("VK_LAYER_") || name.starts_with("VK_KHRONOS_VALIDATION_") ||
           name.starts_with("VK_VALIDATION_");
}

bool forces_layer(std::string_view name, std::string_view value) {
    if (name != "VK_INSTANCE_LAYERS" && name != "VK_LOADER_LAYERS_ENABLE") return false;
    return ascii_lowercase(value).find("validation") != std::string::npos;
}

}  // namespace

std::vector<ShaderCode> workload_shaders() {
    std::vector<ShaderCode> all;
    for (const auto& [name, spirv] : shaders::modules()) {
        if (name != AlignedStore::kShader && name != "matmul/probe") all.push_back({name, std::as_bytes(spirv)});
    }
    return all;
}

Hardware hardware_of(const std::string& device) {
    const vk::Snapshot snapshot = usable_device(device, "");
    return {snapshot.product, snapshot.driver};
}

void keep_validation_off() {
    std::vector<std::string> names{"VKSERVE_VULKAN_VALIDATION"};
    for (char** variable = environ; *variable != nullptr; ++variable) {
        const std::string_view both = *variable;
        const std::string_view name = both.substr(0, both.find('='));
        if (configures_layer(name) || forces_layer(name, both.substr(name.size()))) names.emplace_back(name);
    }
    for (const std::string& name : names) unsetenv(name.c_str());
}

void count_validation_messages() {
    if (vk::validation_layer_version().empty()) fail("Khronos' validation layer is not installed");
    keep_validation_off();
    setenv("VK_LAYER_SETTINGS_PATH", "/dev/null", 1);
    setenv("VK_LAYER_GPUAV_ENABLE", "1", 1);
    setenv("VK_LAYER_VALIDATE_CORE", "0", 1);             // the layer advises against both at once
    setenv("VK_LAYER_GPUAV_VALIDATE_RAY_QUERY", "0", 1);  // 1.4.309 warns if a device has none to check
    setenv("VK_LAYER_ENABLE_MESSAGE_LIMIT", "0", 1);
    setenv("VK_LAYER_DUPLICATE_MESSAGE_LIMIT", "0", 1);
    shared_instance(vk::Validation::kCounting);
}

std::vector<vk::LayerMessages> take_validation_messages() { return shared_instance()->messages().take(); }

void prove_validation(const std::string& device, const std::string& profile) {
    const std::unique_ptr<Executor> executor = open_untried(device, profile);
    const ops::Region room = executor->allocate(32);
    const auto is_reported = [&](uint64_t offset) {
        const std::vector<Stage> stages{{{launch<AlignedStore>({}, {room.address + offset}, {1, 1, 1})}, {}, {room}}};
        executor->build(stages);
        executor->run(executor->record(stages));
        executor->finish();
        return std::ranges::any_of(take_validation_messages(), [](const vk::LayerMessages& messages) {
            return messages.id == kMisalignment && messages.kernel.starts_with(AlignedStore::kShader);
        });
    };
    if (is_reported(0)) fail("on {}, the validation layer reports a sound store as misaligned", device);
    if (!is_reported(4)) fail("on {}, the validation layer missed the control, a store that is misaligned", device);
}

}  // namespace vkserve::gpu
