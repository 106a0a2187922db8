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

/// How much a launch computes, from which its time is predicted (see pacing.h). A kernel whose threads each do little
/// leaves this empty. Only launches of one shader are compared, so it need only be in proportion to their times.
struct Work {
    double multiply_adds = 0;
    // For attention, the most positions that a row reads; `multiply_adds` is then for one position of every row.
    uint32_t positions = 0;
    bool single_rows = false;  // which of ops::Depths says how many they really read
};

struct Launch {
    PipelineKey pipeline;
    std::array<std::byte, vk::kArgumentBytes> argument_storage{};
    vk::Grid grid{};
    uint32_t weight_rows = 0;  // these three describe a product, for profiles
    uint32_t weight_columns = 0;
    uint64_t weight_bytes = 0;
    Work work;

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
    static_assert(sizeof(args) <= vk::kArgumentBytes && alignof(typename Kernel::Args) == 4);  // so all bytes are set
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
