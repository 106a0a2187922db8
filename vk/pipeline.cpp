#include "vk/pipeline.h"

#include <fmt/ranges.h>

#include "vk/calls.h"
#include "vk/error.h"
#include "vk/spirv.h"

namespace vkserve::vk {
namespace {

/// The validation layer then names the kernel in its messages.
void name_object(const Device& device, VkObjectType type, const void* handle, const std::string& name) {
    if (device.instance().validation() == Validation::kOff) return;
    const VkDebugUtilsObjectNameInfoEXT info{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                             .objectType = type,
                                             .objectHandle = reinterpret_cast<uintptr_t>(handle),
                                             .pObjectName = name.c_str()};
    const auto set =
        instance_function<PFN_vkSetDebugUtilsObjectNameEXT>(device.instance().handle(), "vkSetDebugUtilsObjectNameEXT");
    if (set != nullptr) set(device.handle(), &info);
}

}  // namespace

PipelineCache::PipelineCache(const Device& device, std::span<const std::byte> saved) : device_(device) {
    for (const size_t bytes : {saved.size(), size_t{0}}) {
        const VkPipelineCacheCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = bytes,
                                             .pInitialData = bytes > 0 ? saved.data() : nullptr};
        if (vkCreatePipelineCache(device.handle(), &info, nullptr, &cache_) == VK_SUCCESS) return;
        cache_ = nullptr;
    }
}

PipelineCache::~PipelineCache() { vkDestroyPipelineCache(device_.handle(), cache_, nullptr); }

std::string PipelineCache::identity(const Instance& instance, const Snapshot& snapshot) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(instance.physical(snapshot.index), &properties);
    return fmt::format("{} {:x}:{:x}, {} {:x}, {:02x}", snapshot.product, properties.vendorID, properties.deviceID,
                       snapshot.driver, properties.driverVersion, fmt::join(properties.pipelineCacheUUID, ""));
}

std::vector<std::byte> PipelineCache::data() const {
    size_t bytes = 0;
    if (cache_ == nullptr || vkGetPipelineCacheData(device_.handle(), cache_, &bytes, nullptr) != VK_SUCCESS) return {};
    std::vector<std::byte> all(bytes);
    if (vkGetPipelineCacheData(device_.handle(), cache_, &bytes, all.data()) != VK_SUCCESS) return {};
    all.resize(bytes);
    return all;
}

Pipeline::Pipeline(const Device& device, std::string_view name, std::span<const uint32_t> spirv,
                   std::span<const uint32_t> constants, uint32_t argument_bytes, const PipelineCache* cache)
    : device_(device) {
    const std::string doing = fmt::format("building the kernel {}", name);
    const Features& features = device.snapshot().features;
    const Interface interface = reflect(spirv, constants);
    if (const std::string lack = why_unfit(interface, device.snapshot()); !lack.empty())
        throw Error(doing + ": " + lack);
    if (interface.constants != constants.size() || interface.argument_bytes != argument_bytes) {
        throw Error(fmt::format("{}: it takes {} constants and {} bytes of arguments, but was given {} and {}", doing,
                                interface.constants, interface.argument_bytes, constants.size(), argument_bytes));
    }

    std::vector<VkSpecializationMapEntry> entries(constants.size());
    for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, id * 4, 4};
    const VkSpecializationInfo specialization{.mapEntryCount = static_cast<uint32_t>(entries.size()),
                                              .pMapEntries = entries.data(),
                                              .dataSize = constants.size_bytes(),
                                              .pData = constants.data()};
    VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                     .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                               .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                               .pName = "main",
                                               .pSpecializationInfo = &specialization},
                                     .layout = device.pipeline_layout()};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo pinned{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = features.subgroup_size};
    if (interface.subgroups) {
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        if (features.pins_subgroup_size) chain(info.stage, pinned);
    }

    // A software driver spells an operation on matrices out in hundreds of instructions; unrolled ones take it minutes.
    std::vector<uint32_t> rolled;
    if (device.snapshot().kind == DeviceKind::kSoftware && interface.matrices)
        spirv = rolled = with_rolled_loops(spirv);
    const VkShaderModuleCreateInfo module{
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = spirv.size_bytes(), .pCode = spirv.data()};
    info.stage.module = create_object(vkCreateShaderModule, device.handle(), module, doing);
    const std::string label = object_name(kernel_name(name, constants));
    name_object(device, VK_OBJECT_TYPE_SHADER_MODULE, info.stage.module, label);
    const VkResult result = vkCreateComputePipelines(device.handle(), cache != nullptr ? cache->handle() : nullptr, 1,
                                                     &info, nullptr, &pipeline_);
    vkDestroyShaderModule(device.handle(), info.stage.module, nullptr);
    check(result, doing);
    name_object(device, VK_OBJECT_TYPE_PIPELINE, pipeline_, label);
}

Pipeline::~Pipeline() { vkDestroyPipeline(device_.handle(), pipeline_, nullptr); }

}  // namespace vkserve::vk
