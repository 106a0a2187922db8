#include "engine/gpu/listing.h"

#include <algorithm>
#include <charconv>

#include "engine/base/error.h"
#include "engine/base/strings.h"
#include "engine/base/utf8.h"
#include "engine/gpu/ladder.h"

namespace vkserve::gpu {
namespace {

bool are_one_card(const vk::Snapshot& a, const vk::Snapshot& b) {
    if (a.index == b.index) return true;
    if (!a.pci_address.empty() && !b.pci_address.empty()) return a.pci_address == b.pci_address;
    if (a.uuid != b.uuid || a.uuid == decltype(a.uuid){}) return false;
    // Some drivers give every card of one model the same UUID.
    return a.driver != b.driver || a.kind != vk::DeviceKind::kDiscrete;
}

/// The lower, the better.
std::pair<bool, bool> driver_rank(const vk::Snapshot& device) {
    return {!why_unusable(device).empty(), device.second_choice};
}

std::vector<vk::Snapshot> visible_among(std::span<const vk::Snapshot> found, std::string_view visible) {
    std::string list(visible);
    std::ranges::replace(list, ' ', ',');
    std::vector<vk::Snapshot> chosen;
    for (const std::string_view word : split_trimmed(list, ',')) {
        size_t index = 0;
        const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), index);
        if (error != std::errc() || end != word.data() + word.size() || index >= found.size()) {
            fail("{} has '{}', but takes numbers from 0 to {}; without it, `vkserve devices` lists them",
                 kVisibleDevices, printable(word), found.size() - 1);
        }
        chosen.push_back(found[index]);
    }
    return chosen;
}

}  // namespace

std::vector<Listed> list_devices(std::span<const vk::Snapshot> found, std::optional<std::string_view> visible) {
    if (found.empty()) return {};
    std::vector<Listed> listed;
    for (vk::Snapshot& device : visible ? visible_among(found, *visible) : std::vector(found.begin(), found.end())) {
        listed.push_back({.name = fmt::format("Vulkan{}", listed.size()), .snapshot = std::move(device)});
    }
    for (Listed& entry : listed) {
        const Listed* best = nullptr;
        for (const Listed& other : listed) {
            if (!are_one_card(entry.snapshot, other.snapshot)) continue;
            if (best == nullptr || driver_rank(other.snapshot) < driver_rank(best->snapshot)) best = &other;
        }
        entry.card = best != nullptr ? best->name : entry.name;
    }
    return listed;
}

}  // namespace vkserve::gpu
