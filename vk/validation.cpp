#include "vk/validation.h"

#include <fmt/ranges.h>

#include "vk/calls.h"
#include "vk/error.h"

namespace vkserve::vk {
namespace {

constexpr std::string_view kNameStart = "<kernel ";
constexpr char kNameEnd = '>';

std::string kernel_in(std::string_view text) {
    const size_t start = text.find(kNameStart);
    if (start == std::string_view::npos) return {};
    text.remove_prefix(start + kNameStart.size());
    return std::string(text.substr(0, text.find(kNameEnd)));
}

}  // namespace

std::string kernel_name(std::string_view module, std::span<const uint32_t> constants) {
    return fmt::format("{} {}", module, constants);
}

std::string object_name(std::string_view kernel) { return fmt::format("{}{}{}", kNameStart, kernel, kNameEnd); }

void MessageLog::add(std::string_view id, std::string_view text) {
    const std::string kernel = kernel_in(text);
    const std::scoped_lock lock(mutex_);
    if (first_.empty()) first_ = text;
    LayerMessages& kind = kinds_[{std::string(id), kernel}];
    if (kind.count == 0) kind = {std::string(id), kernel, 0, std::string(text)};
    ++kind.count;
}

std::vector<LayerMessages> MessageLog::take() {
    const std::scoped_lock lock(mutex_);
    std::vector<LayerMessages> all;
    for (auto& [key, kind] : std::exchange(kinds_, {})) all.push_back(std::move(kind));
    return all;
}

std::string MessageLog::first() const {
    const std::scoped_lock lock(mutex_);
    return first_;
}

std::string validation_layer_version() {
    try {
        open_loader();
    } catch (const NoLoader&) {
        return {};
    }
    for (const VkLayerProperties& layer : enumerate(VkLayerProperties{}, vkEnumerateInstanceLayerProperties)) {
        if (std::string_view(layer.layerName) != kValidationLayer) continue;
        const uint32_t version = layer.specVersion;
        return fmt::format("{}.{}.{}", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version),
                           VK_API_VERSION_PATCH(version));
    }
    return {};
}

}  // namespace vkserve::vk
