#include "vk/capture.h"

#include <fmt/format.h>

#include "vk/calls.h"
#include "vk/error.h"

namespace vkserve::vk {
namespace {

/// One device's answers to the queries that take a chain of structures.
class Queries {
public:
    Queries(VkInstance instance, VkPhysicalDevice device)
        : instance_(instance),
          device_(device),
          extensions_(enumerate(VkExtensionProperties{}, vkEnumerateDeviceExtensionProperties, device, nullptr)) {}

    [[nodiscard]] bool has(std::string_view extension) const { return has_extension(extensions_, extension); }

    template <typename T>
    [[nodiscard]] T features(VkStructureType type) const {
        T answer{.sType = type};
        VkPhysicalDeviceFeatures2 head{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &answer};
        function<PFN_vkGetPhysicalDeviceFeatures2>("vkGetPhysicalDeviceFeatures2KHR")(device_, &head);
        return answer;
    }

    template <typename T>
    [[nodiscard]] T properties(VkStructureType type) const {
        T answer{.sType = type};
        VkPhysicalDeviceProperties2 head{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &answer};
        function<PFN_vkGetPhysicalDeviceProperties2>("vkGetPhysicalDeviceProperties2KHR")(device_, &head);
        return answer;
    }

    [[nodiscard]] VkPhysicalDeviceMemoryBudgetPropertiesEXT budget() const {
        VkPhysicalDeviceMemoryBudgetPropertiesEXT answer{
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
        VkPhysicalDeviceMemoryProperties2 head{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                               .pNext = &answer};
        function<PFN_vkGetPhysicalDeviceMemoryProperties2>("vkGetPhysicalDeviceMemoryProperties2KHR")(device_, &head);
        return answer;
    }

    [[nodiscard]] std::vector<VkCooperativeMatrixPropertiesKHR> matrices() const {
        return enumerate(VkCooperativeMatrixPropertiesKHR{.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
                         function<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
                             "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"),
                         device_);
    }

private:
    template <typename Function>
    Function function(const char* name) const {
        const auto found = instance_function<Function>(instance_, name);
        if (found == nullptr) throw Error(fmt::format("the Vulkan loader lacks {}", name));
        return found;
    }

    VkInstance instance_;
    VkPhysicalDevice device_;
    std::vector<VkExtensionProperties> extensions_;
};

DeviceKind kind_of(VkPhysicalDeviceType type) {
    switch (type) {
        case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
            return DeviceKind::kDiscrete;
        case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
            return DeviceKind::kIntegrated;
        case VK_PHYSICAL_DEVICE_TYPE_CPU:
            return DeviceKind::kSoftware;
        default:
            return DeviceKind::kOther;
    }
}

/// 0 if no vendor's extension tells.
uint32_t reported_cores(const Queries& queries) {
    if (queries.has(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
        const auto nvidia = queries.properties<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
        return nvidia.shaderSMCount;
    }
    if (queries.has(VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) {
        const auto amd = queries.properties<VkPhysicalDeviceShaderCorePropertiesAMD>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD);
        return amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray;
    }
    if (queries.has(VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME)) {
        const auto arm = queries.properties<VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM);
        return arm.shaderCoreCount;
    }
    return 0;
}

void capture_cores(const Queries& queries, Snapshot& snapshot) {
    constexpr uint32_t kTypicalCard = 32;
    constexpr uint32_t kTypicalOther = 8;
    snapshot.cores = reported_cores(queries);
    snapshot.cores_guessed = snapshot.cores == 0;
    if (snapshot.cores_guessed) snapshot.cores = snapshot.kind == DeviceKind::kDiscrete ? kTypicalCard : kTypicalOther;
}

std::vector<MatrixShape> half_matrix_shapes(const Queries& queries, VkComponentTypeKHR sums) {
    if (!queries.has(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) return {};
    const auto v12 =
        queries.features<VkPhysicalDeviceVulkan12Features>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    const auto matrix = queries.features<VkPhysicalDeviceCooperativeMatrixFeaturesKHR>(
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
    if (!matrix.cooperativeMatrix || !v12.shaderFloat16 || !v12.vulkanMemoryModelDeviceScope) return {};
    std::vector<MatrixShape> shapes;
    for (const auto& entry : queries.matrices()) {
        if (entry.scope == VK_SCOPE_SUBGROUP_KHR && entry.AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
            entry.BType == VK_COMPONENT_TYPE_FLOAT16_KHR && entry.CType == sums && entry.ResultType == sums) {
            shapes.push_back({entry.MSize, entry.NSize, entry.KSize});
        }
    }
    return shapes;
}

/// Everything past the baseline needs Vulkan 1.3, the first version that can promise full subgroups.
void capture_fast_features(const Queries& queries, Snapshot& snapshot) {
    const auto v11 =
        queries.properties<VkPhysicalDeviceVulkan11Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    const auto v13 =
        queries.properties<VkPhysicalDeviceVulkan13Properties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
    snapshot.limits.allocation_bytes = std::min(snapshot.limits.allocation_bytes, v13.maxBufferSize);

    constexpr VkSubgroupFeatureFlags kNeeded =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    const bool varies = v13.minSubgroupSize != v13.maxSubgroupSize;
    const bool can_pin = (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
    if ((v11.subgroupSupportedOperations & kNeeded) != kNeeded || (varies && !can_pin)) return;

    Features& features = snapshot.features;
    features.subgroup_size = std::clamp(32U, v13.minSubgroupSize, v13.maxSubgroupSize);
    features.pins_subgroup_size = varies;
    if (varies) {
        snapshot.limits.threads = std::min(snapshot.limits.threads,
                                           std::min(v13.maxComputeWorkgroupSubgroups, 1024U) * features.subgroup_size);
    }
    // A software driver calls nothing accelerated, and is only there to run the kernels under test.
    features.integer_dot = v13.integerDotProduct4x8BitPackedSignedAccelerated || snapshot.kind == DeviceKind::kSoftware;
    features.matrix_shapes = half_matrix_shapes(queries, VK_COMPONENT_TYPE_FLOAT32_KHR);
    features.half_sum_shapes = half_matrix_shapes(queries, VK_COMPONENT_TYPE_FLOAT16_KHR);
}

void capture_memory(const Queries& queries, VkPhysicalDevice device, Snapshot& snapshot) {
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(device, &memory);
    const bool has_budget = queries.has(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    const auto budget = has_budget ? queries.budget() : VkPhysicalDeviceMemoryBudgetPropertiesEXT{};
    for (uint32_t heap = 0; heap < memory.memoryHeapCount; ++heap) {
        // Drivers have reported budgets above the heap's size, and usage above the budget.
        const uint64_t bytes = memory.memoryHeaps[heap].size;
        const uint64_t allowed = has_budget ? std::min(budget.heapBudget[heap], bytes) : bytes;
        snapshot.heaps.push_back({bytes, allowed - std::min(allowed, budget.heapUsage[heap])});
    }
    constexpr VkMemoryPropertyFlags kMappable =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    constexpr VkMemoryPropertyFlags kOrdinary =
        kMappable | VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
    for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
        const VkMemoryPropertyFlags flags = memory.memoryTypes[type].propertyFlags;
        snapshot.memory_types.push_back({.heap = memory.memoryTypes[type].heapIndex,
                                         .device_local = (flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0,
                                         .mappable = (flags & kMappable) == kMappable,
                                         .host_cached = (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) != 0,
                                         .special = (flags & ~kOrdinary) != 0});
    }
}

void capture_identity(const Queries& queries, Snapshot& snapshot) {
    if (snapshot.api_minor >= 2 || queries.has(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) {
        const auto driver =
            queries.properties<VkPhysicalDeviceDriverProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
        snapshot.driver = fmt::format("{} {}", driver.driverName, driver.driverInfo);
        snapshot.second_choice = driver.driverID == VK_DRIVER_ID_AMD_OPEN_SOURCE ||
                                 driver.driverID == VK_DRIVER_ID_AMD_PROPRIETARY ||
                                 driver.driverID == VK_DRIVER_ID_MESA_NVK || driver.driverID == VK_DRIVER_ID_MESA_DOZEN;
    }
    if (snapshot.api_minor >= 1) {
        const auto ids =
            queries.properties<VkPhysicalDeviceIDProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
        snapshot.uuid = std::to_array(ids.deviceUUID);
    }
    if (queries.has(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) {
        const auto bus = queries.properties<VkPhysicalDevicePCIBusInfoPropertiesEXT>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT);
        snapshot.pci_address =
            fmt::format("{:04x}:{:02x}:{:02x}.{:x}", bus.pciDomain, bus.pciBus, bus.pciDevice, bus.pciFunction);
    }
}

}  // namespace

Snapshot capture(VkInstance instance, VkPhysicalDevice device) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(device, &properties);
    const VkPhysicalDeviceLimits& limits = properties.limits;
    Snapshot snapshot{
        .product = properties.deviceName,
        .driver = "unknown driver",
        .vendor = properties.vendorID,
        .api_minor = VK_API_VERSION_MINOR(properties.apiVersion),
        .kind = kind_of(properties.deviceType),
        .limits = {.threads = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
                   .shared_bytes = limits.maxComputeSharedMemorySize,
                   .groups = std::to_array(limits.maxComputeWorkGroupCount),
                   .allocation_bytes = uint64_t{1} << 30}};  // the least that Vulkan allows

    const Queries queries(instance, device);
    capture_identity(queries, snapshot);
    if (snapshot.api_minor >= 2 || queries.has(VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME)) {
        const auto addresses = queries.features<VkPhysicalDeviceBufferDeviceAddressFeatures>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES);
        snapshot.features.buffer_addresses = addresses.bufferDeviceAddress == VK_TRUE;
    }
    if (snapshot.api_minor >= 1) {
        const auto sizes = queries.properties<VkPhysicalDeviceMaintenance3Properties>(
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
        snapshot.limits.allocation_bytes = sizes.maxMemoryAllocationSize;
    }
    if (snapshot.api_minor >= 3) capture_fast_features(queries, snapshot);
    capture_cores(queries, snapshot);
    capture_memory(queries, device, snapshot);
    if (const auto family = compute_family(device); family && family->timestamp_bits > 0) {
        snapshot.timestamp_seconds = limits.timestampPeriod * 1e-9;
    }
    return snapshot;
}

std::optional<QueueFamily> compute_family(VkPhysicalDevice device) {
    const auto families = enumerate(VkQueueFamilyProperties{}, vkGetPhysicalDeviceQueueFamilyProperties, device);
    std::optional<QueueFamily> chosen;
    for (uint32_t index = 0; index < families.size(); ++index) {
        const VkQueueFlags flags = families[index].queueFlags;
        if ((flags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
        const QueueFamily family{index, families[index].timestampValidBits};
        if ((flags & VK_QUEUE_GRAPHICS_BIT) == 0) return family;
        if (!chosen) chosen = family;
    }
    return chosen;
}

}  // namespace vkserve::vk
