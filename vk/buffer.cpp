#include "vk/buffer.h"

#include <fmt/format.h>

#include "vk/calls.h"
#include "vk/error.h"

namespace vkserve::vk {

Buffer::Buffer(const Device& device, uint64_t bytes, MemoryUse use) : device_(device), bytes_(bytes) {
    try {
        create(use);
    } catch (const Error&) {
        destroy();
        throw;
    }
}

Buffer::~Buffer() { destroy(); }

void Buffer::create(MemoryUse use) {
    const Snapshot& snapshot = device_.snapshot();
    const std::string doing = fmt::format("allocating {} MiB on {}", bytes_ >> 20, snapshot.product);
    if (bytes_ > snapshot.limits.allocation_bytes) throw Error(doing + ": that is past its largest allocation");
    VkDevice device = device_.handle();
    const VkBufferCreateInfo buffer{
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = bytes_,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    buffer_ = create_object(vkCreateBuffer, device, buffer, doing);

    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer_, &needs);
    const auto type = choose_memory_type(snapshot, use, needs.memoryTypeBits);
    if (!type) throw Error(doing + ": its driver allows buffers no suitable kind of memory");
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .pNext = &flags,
                                      .allocationSize = needs.size,
                                      .memoryTypeIndex = *type};
    memory_ = create_object(vkAllocateMemory, device, memory, doing);
    check(vkBindBufferMemory(device, buffer_, memory_, 0), doing);

    const auto address_of = reinterpret_cast<PFN_vkGetBufferDeviceAddress>(vkGetDeviceProcAddr(
        device, snapshot.api_minor >= 2 ? "vkGetBufferDeviceAddress" : "vkGetBufferDeviceAddressKHR"));
    if (address_of == nullptr) throw Error(doing + ": the driver gives buffers no addresses");
    const VkBufferDeviceAddressInfo address{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer_};
    address_ = address_of(device, &address);

    if (is_mapped(snapshot, use, *type)) {
        void* mapped = nullptr;
        check(vkMapMemory(device, memory_, 0, VK_WHOLE_SIZE, 0, &mapped), doing);
        mapped_ = static_cast<std::byte*>(mapped);
    }
}

void Buffer::destroy() {
    vkDestroyBuffer(device_.handle(), buffer_, nullptr);
    vkFreeMemory(device_.handle(), memory_, nullptr);
}

}  // namespace vkserve::vk
