#pragma once

// GPU work as plain data, before any of it is recorded.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/ops/ops.h"
#include "vk/commands.h"

namespace vkserve::gpu {

/// Everything that tells one pipeline from another.
struct PipelineKey {
    std::string_view shader;
    std::string_view format;  // Format::name, for a shader that is built per format
    std::vector<uint32_t> constants;
    uint32_t argument_bytes = 0;

    auto operator<=>(const PipelineKey&) const = default;
};

struct Launch {
    PipelineKey pipeline;
    std::array<std::byte, vk::kArgumentBytes> argument_storage{};
    vk::Grid grid{};
    uint32_t weight_rows = 0;  // these three describe a product, for profiles
    uint32_t weight_columns = 0;
    uint64_t weight_bytes = 0;

    [[nodiscard]] std::span<const std::byte> arguments() const {
        return std::span(argument_storage).first(pipeline.argument_bytes);
    }
};

/// Launches that may run at the same time, and all the memory that they touch apart from weights.
/// Memory that is both read and written need only be among the writes.
struct Stage {
    std::vector<Launch> launches;
    std::vector<ops::Region> reads;
    std::vector<ops::Region> writes;
};

template <typename Kernel>
Launch launch(const typename Kernel::Constants& constants, const typename Kernel::Args& args, vk::Grid grid,
              const Format* format = nullptr) {
    static_assert(sizeof(args) <= vk::kArgumentBytes);
    const auto words = std::bit_cast<std::array<uint32_t, sizeof(constants) / 4>>(constants);
    Launch made{.pipeline = {.shader = Kernel::kShader,
                             .format = format != nullptr ? format->name : "",
                             .constants = {words.begin(), words.end()},
                             .argument_bytes = sizeof(args)},
                .grid = grid};
    std::ranges::copy(std::as_bytes(std::span(&args, 1)), made.argument_storage.begin());
    return made;
}

}  // namespace vkserve::gpu
