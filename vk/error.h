#pragma once

#include <stdexcept>

namespace vkserve::vk {

/// A failed Vulkan call, or a device that stopped doing what it was told. The message names the cause.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace vkserve::vk
