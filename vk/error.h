#pragma once

#include <stdexcept>

namespace vkserve::vk {

/// A failed Vulkan call, or a device that stopped doing what it was told. The message names the cause.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Vulkan's loader library cannot be opened. The message is the dynamic linker's.
class NoLoader : public Error {
public:
    using Error::Error;
};

class OutOfDeviceMemory : public Error {
public:
    using Error::Error;
};

/// Some drivers also say this of a shader that they cannot compile.
class OutOfHostMemory : public Error {
public:
    using Error::Error;
};

}  // namespace vkserve::vk
