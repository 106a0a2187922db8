#pragma once

// Helpers for calling Vulkan. Private to this layer.

#include <algorithm>
#include <string_view>
#include <vector>

#include "vk/loader.h"

namespace vkserve::vk {

/// Throws an Error that says what `doing` ran into, unless `result` is a success.
void check(VkResult result, std::string_view doing);

/// Runs one of Vulkan's count-then-fill queries. `blank` carries the sType where entries have one.
template <typename T, typename Query, typename... Args>
std::vector<T> enumerate(const T& blank, Query query, Args... args) {
    uint32_t count = 0;
    query(args..., &count, nullptr);
    std::vector<T> entries(count, blank);
    query(args..., &count, entries.data());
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
