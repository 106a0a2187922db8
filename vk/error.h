#pragma once

#include <stdexcept>

namespace vkserve::vk {

/// A failed Vulkan call, or a device that stopped doing what it was told. The message names the cause.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// On the device or on the host.
class OutOfMemory : public Error {
public:
    using Error::Error;
};

}  // namespace vkserve::vk
