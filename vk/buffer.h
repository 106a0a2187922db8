#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "vk/device.h"
#include "vk/memory_choice.h"

namespace vkserve::vk {

/// One allocation of device memory, which shaders reach by its address.
class Buffer : Pinned {
public:
    Buffer(const Device& device, uint64_t bytes, MemoryUse use);
    ~Buffer();

    [[nodiscard]] uint64_t address() const { return address_; }
    [[nodiscard]] uint64_t bytes() const { return bytes_; }
    /// Empty unless the memory is mapped: see MemoryUse.
    [[nodiscard]] std::span<std::byte> mapped() const { return {mapped_, mapped_ != nullptr ? bytes_ : 0}; }

private:
    void create(MemoryUse use);
    void destroy();

    const Device& device_;
    uint64_t bytes_;
    VkBuffer_T* buffer_ = nullptr;
    VkDeviceMemory_T* memory_ = nullptr;
    uint64_t address_ = 0;
    std::byte* mapped_ = nullptr;
};

}  // namespace vkserve::vk
