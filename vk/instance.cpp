#include "vk/instance.h"

#include <spdlog/spdlog.h>

#include <cstdlib>
#include <string_view>

#include "vk/calls.h"
#include "vk/capture.h"
#include "vk/error.h"

namespace vkserve::vk {
namespace {

/// GPU-assisted validation turns some on for itself. Version 1.4.309 says so under the id with which it also gives up.
bool announces_own_feature(std::string_view id, std::string_view text) {
    if (id == "WARNING-Setting-Limit-Adjusted") return true;
    const auto has = [text](std::string_view words) { return text.find(words) != std::string_view::npos; };
    return id.ends_with("GPU-Assisted-Validation") &&
           (has("Internal Warning: Forcing ") || has("Internal Warning: Adding a VkPhysicalDevice"));
}

VkBool32 on_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/, VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                    const VkDebugUtilsMessengerCallbackDataEXT* data, void* user) {
    const std::string_view id = data->pMessageIdName != nullptr ? data->pMessageIdName : "";
    if (announces_own_feature(id, data->pMessage)) return VK_FALSE;
    const auto& instance = *static_cast<const Instance*>(user);
    if (instance.validation() == Validation::kStrict) spdlog::error("Vulkan validation: {}", data->pMessage);
    instance.messages().add(id, data->pMessage);
    return VK_FALSE;
}

VkBool32 on_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/, VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                      const VkDebugUtilsMessengerCallbackDataEXT* data, void* user) {
    auto& complaints = *static_cast<std::vector<std::string>*>(user);
    if (std::ranges::count(complaints, data->pMessage) == 0) complaints.emplace_back(data->pMessage);
    return VK_FALSE;
}

VkInstance create_instance(bool validate, const VkDebugUtilsMessengerCreateInfoEXT* listener = nullptr) {
    open_loader();
    // A Vulkan 1.0 device needs the first two to describe itself and to give buffers addresses.
    const auto offered = enumerate(VkExtensionProperties{}, vkEnumerateInstanceExtensionProperties, nullptr);
    std::vector<const char*> extensions;
    for (const char* name : {VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME,
                             VK_KHR_DEVICE_GROUP_CREATION_EXTENSION_NAME, VK_EXT_DEBUG_UTILS_EXTENSION_NAME}) {
        if (has_extension(offered, name)) extensions.push_back(name);
    }
    const VkApplicationInfo application{
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "vkserve", .apiVersion = VK_API_VERSION_1_3};
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pNext = listener,
                                    .pApplicationInfo = &application,
                                    .enabledLayerCount = validate ? 1U : 0U,
                                    .ppEnabledLayerNames = &kValidationLayer,
                                    .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                    .ppEnabledExtensionNames = extensions.data()};
    VkInstance instance = nullptr;
    check(vkCreateInstance(&info, nullptr, &instance),
          validate ? "starting Vulkan with the validation layer" : "starting Vulkan");
    return instance;
}

}  // namespace

std::vector<std::string> loader_complaints() {
    std::vector<std::string> complaints;
    const VkDebugUtilsMessengerCreateInfoEXT listener{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
                                                      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
                                                      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT,
                                                      .pfnUserCallback = on_complaint,
                                                      .pUserData = &complaints};
    try {
        VkInstance instance = create_instance(/*validate=*/false, &listener);
        vkDestroyInstance(instance, nullptr);
    } catch (const Error& error) {
        spdlog::debug("{}", error.what());  // the complaints say more
    }
    return complaints;
}

Instance::Instance(Validation validation)
    : validation_(validation), instance_(create_instance(validation != Validation::kOff)) {
    if (validation != Validation::kOff) {
        const VkDebugUtilsMessengerCreateInfoEXT info{
            .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
            .messageSeverity =
                VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
            .pfnUserCallback = on_message,
            .pUserData = this};
        const auto create =
            instance_function<PFN_vkCreateDebugUtilsMessengerEXT>(instance_, "vkCreateDebugUtilsMessengerEXT");
        if (create == nullptr || create(instance_, &info, nullptr, &messenger_) != VK_SUCCESS) {
            vkDestroyInstance(instance_, nullptr);
            throw Error("the validation layer's messages cannot be received");
        }
    }
    devices_ = enumerate(VkPhysicalDevice{}, vkEnumeratePhysicalDevices, instance_);
}

Instance::~Instance() {
    if (messenger_ != nullptr) {
        instance_function<PFN_vkDestroyDebugUtilsMessengerEXT>(instance_, "vkDestroyDebugUtilsMessengerEXT")(
            instance_, messenger_, nullptr);
    }
    vkDestroyInstance(instance_, nullptr);
}

std::vector<Snapshot> Instance::snapshots() const {
    std::vector<Snapshot> all;
    for (uint32_t index = 0; index < devices_.size(); ++index) {
        all.push_back(capture(instance_, devices_[index]));
        all.back().index = index;
    }
    return all;
}

bool Instance::gpu_assisted() const {
    static const bool asked = std::getenv("VK_LAYER_GPUAV_ENABLE") != nullptr;
    return messenger_ != nullptr && asked;
}

void Instance::check_validation() const {
    if (validation_ != Validation::kStrict) return;
    if (const std::string first = messages_.first(); !first.empty()) throw Error("Vulkan validation: " + first);
}

}  // namespace vkserve::vk
