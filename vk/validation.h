#pragma once

// What Khronos' validation layer has to say.

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vkserve::vk {

enum class Validation : uint8_t {
    kOff,
    kStrict,    // the first message is an error, and nothing more is run
    kCounting,  // messages are only counted
};

/// All the messages of one kind about one kernel.
struct LayerMessages {
    std::string id;      // usually a VUID
    std::string kernel;  // as kernel_name() gives it; empty if they name none
    uint64_t count = 0;
    std::string first;
};

/// A module with its specialization constants: "matmul/baseline.q4_k [128, 768, 1]".
std::string kernel_name(std::string_view module, std::span<const uint32_t> constants);

/// What to call a kernel's objects, so that it can be told from the text of a message about them.
std::string object_name(std::string_view kernel);

/// Any thread may use it.
class MessageLog {
public:
    void add(std::string_view id, std::string_view text);
    /// Returns what has come since the last call.
    std::vector<LayerMessages> take();
    /// Empty if there has been none.
    [[nodiscard]] std::string first() const;

private:
    mutable std::mutex mutex_;
    std::string first_;
    std::map<std::pair<std::string, std::string>, LayerMessages> kinds_;  // by id and kernel
};

/// The installed layer's, such as "1.4.341"; empty if there is none.
std::string validation_layer_version();

inline constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

}  // namespace vkserve::vk
