#include "engine/gpu/ladder.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "engine/gpu/kernels.h"

namespace vkserve::gpu {
namespace {

std::string why_no_full_subgroups(const vk::Snapshot& device) {
    if (device.api_minor < 3) return "needs Vulkan 1.3";
    const uint32_t lanes = device.features.subgroup_size;
    if (lanes == 0) return "needs full subgroups of a known size, with shuffles";
    if (lanes < 8) return fmt::format("needs subgroups of 8 lanes or more, not {}", lanes);
    return "";
}

}  // namespace

std::string why_unusable(const vk::Snapshot& device) {
    if (!device.features.buffer_addresses) return "it lacks buffer device addresses (VK_KHR_buffer_device_address)";
    if (device.limits.threads < kernels::kBaselineThreads) return "its workgroups have under 128 threads";
    return "";
}

std::string why_no_subgroups(const vk::Snapshot& device) {
    if (std::string reason = why_no_full_subgroups(device); !reason.empty()) return reason;
    return device.features.integer_dot ? "" : "needs accelerated dot products of packed bytes";
}

std::string why_no_matrices(const vk::Snapshot& device) {
    if (std::string reason = why_no_full_subgroups(device); !reason.empty()) return reason;
    if (device.features.matrix_shapes.empty())
        return "needs VK_KHR_cooperative_matrix with fp16 products and fp32 sums";
    return usable_shapes(device).empty() ? "has no matrix shape that suits its subgroups" : "";
}

std::vector<vk::MatrixShape> usable_shapes(const vk::Snapshot& device) {
    const uint32_t lanes = device.features.subgroup_size;
    const auto side = [](uint32_t size) { return size == 8 || size == 16; };
    std::vector<vk::MatrixShape> shapes;
    for (const vk::MatrixShape& shape : device.features.matrix_shapes) {
        if (side(shape.m) && side(shape.n) && side(shape.k) && lanes >= shape.m) shapes.push_back(shape);
    }
    std::ranges::sort(shapes, std::ranges::greater{}, [](vk::MatrixShape s) { return std::tuple(s.m, s.k, s.n); });
    std::erase_if(shapes, [widest = shapes.empty() ? vk::MatrixShape{} : shapes.front()](vk::MatrixShape shape) {
        return shape.m != widest.m || shape.k != widest.k;
    });
    return shapes;
}

}  // namespace vkserve::gpu
