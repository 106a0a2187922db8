#pragma once

// Helpers for calling Vulkan. Private to this layer.

#include <algorithm>
#include <string_view>
#include <type_traits>
#include <vector>

#include "vk/loader.h"

namespace vkserve::vk {

/// Throws an Error that says what `doing` ran into, unless `result` is a success.
void check(VkResult result, std::string_view doing);

/// Makes an object of a device, or throws. A call that fails may leave anything in place of the handle, so that is
/// never handed on.
template <typename Info, typename Handle>
Handle create_object(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*), VkDevice device,
                     const Info& info, std::string_view doing) {
    Handle handle = nullptr;
    check(create(device, &info, nullptr, &handle), doing);
    return handle;
}

/// Runs one of Vulkan's count-then-fill queries. `blank` carries the sType where entries have one. A query that fails
/// has no entries: that is also how the loader says that no driver has a device.
template <typename T, typename Query, typename... Args>
std::vector<T> enumerate(const T& blank, Query query, Args... args) {
    uint32_t count = 0;
    const auto answers = [&](T* entries) {
        if constexpr (std::is_void_v<decltype(query(args..., &count, entries))>) {
            query(args..., &count, entries);
            return true;
        } else {
            return query(args..., &count, entries) >= VK_SUCCESS;
        }
    };
    if (!answers(nullptr) || count == 0) return {};
    std::vector<T> entries(count, blank);
    if (!answers(entries.data())) return {};
    entries.resize(count);
    return entries;
}

inline bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
    return std::ranges::any_of(extensions, [&](const auto& entry) { return name == entry.extensionName; });
}

/// Puts `link` into the pNext chain of `head`.
template <typename Head, typename Link>
void chain(Head& head, Link& link) {
    link.pNext = const_cast<void*>(static_cast<const void*>(head.pNext));
    head.pNext = &link;
}

/// An entry point that the loader does not export; null if the instance lacks it.
template <typename Function>
Function instance_function(VkInstance instance, const char* name) {
    return reinterpret_cast<Function>(vkGetInstanceProcAddr(instance, name));
}

}  // namespace vkserve::vk
